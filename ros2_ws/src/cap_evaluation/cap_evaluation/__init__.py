"""Closed-loop evaluation of the stack: trials, test drives, guard trials and latency measurements."""
