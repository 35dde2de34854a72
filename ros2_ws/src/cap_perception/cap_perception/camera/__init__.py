"""The RealSense driver and the node `camera`."""
