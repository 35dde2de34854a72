import json

from cap_bag.io.entries import RecordingLabel
from cap_core.camera.intrinsics import Intrinsics


def test_label_round_trips_under_format_1_keys():
    document = {
        "format_version": 1,
        "bundle": "ab",
        "depth_topic": "/depth",
        "camera_info_topic": "",
        "intrinsics": {"width": 64, "height": 48, "fx": 40.0, "fy": 41.0, "cx": 31.5, "cy": 23.5},
        "metres_per_unit": 0.0001,
        "corruption": "degraded:8, seed 0",
    }
    label = RecordingLabel.from_json(json.dumps(document))
    assert (label.bundle_identity, label.meters_per_unit) == ("ab", 0.0001)
    assert label.intrinsics == Intrinsics(64, 48, fx=40.0, fy=41.0, cx=31.5, cy=23.5)
    assert json.loads(label.to_json()) == document
