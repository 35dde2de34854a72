"""The G1's constants and kinematics, and the layout of the policy's observations."""
