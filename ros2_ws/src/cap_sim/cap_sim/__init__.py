"""The G1 model, the courses, depth corruption and the simulated robot."""
