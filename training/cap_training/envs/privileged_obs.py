"""Layout of the privileged observation, which the critic and the losses read but the actor never does.

Values are scaled to about ±1.
"""

VELOCITY = slice(0, 3)
"""Linear velocity of the pelvis in the pelvis frame, in m/s."""
EXTERNAL_FORCE = slice(3, 6)
"""Disturbance force of the next control step in the world frame, in units of `FORCE_UNIT_N`."""
SCAN = slice(6, 193)
"""The height scan, flattened from `SCAN_SHAPE`."""
LATERAL_OFFSET = 193
"""Offset from the course's center line. On open ground, the drift across the commanded heading."""
SPEED_RATIO = 194
"""Filtered ratio of the actual to the commanded speed, on which the stall termination depends."""
SIZE = 195

FORCE_UNIT_N = 50.0
SCAN_SHAPE = (17, 11)
"""Rows run from behind the robot to ahead of it, and columns from right to left."""
SCAN_SIZE = SCAN_SHAPE[0] * SCAN_SHAPE[1]
SCAN_BEHIND_M, SCAN_SPACING_M = -0.4, 0.1
SCAN_ZERO_M, SCAN_UNIT_M = 0.74, 0.5
"""A scan value is 0 for ground `SCAN_ZERO_M` below the pelvis, and increases by 1 for each `SCAN_UNIT_M` above that."""

PROFILE_ROWS, PROFILE_SUBSAMPLES = 17, 4
"""Each row of the height profile is the mean of its subsamples, which locates an edge to 2.5 cm."""
PROFILE_BEHIND_M, PROFILE_LANE_M, PROFILE_UNIT_M = -0.3, 0.12, 0.4
