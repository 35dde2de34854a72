import numpy as np
from sensor_msgs.msg import RegionOfInterest

from cap_core.camera.intrinsics import Intrinsics
from cap_ros.conversion import intrinsics_from_message, intrinsics_to_message

CAMERA = Intrinsics(640, 480, 400.0, 390.0, 319.5, 239.5)


def test_prefers_projection_matrix_over_camera_matrix():
    info = intrinsics_to_message(CAMERA, 0.0)
    info.k[0] = 111
    assert intrinsics_from_message(info) == CAMERA
    info.p = np.zeros(12)
    assert intrinsics_from_message(info).fx == 111


def test_applies_region_of_interest_and_binning():
    info = intrinsics_to_message(CAMERA, 0.0)
    info.roi = RegionOfInterest(x_offset=120, y_offset=40, width=400, height=400)
    info.binning_x, info.binning_y = 2, 4
    assert intrinsics_from_message(info) == Intrinsics(200, 100, 200.0, 97.5, 99.5, 49.5)
