"""The MuJoCo model of the G1, its motors, its gantry and its randomization."""
