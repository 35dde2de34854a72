"""Policy evaluation by the protocol of the paper's Appendix B.1."""
