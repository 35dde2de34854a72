import json
import math

import numpy as np
import pytest

from cap_core.termination import TerminationReason
from cap_sim.terrains.courses import make_course
from cap_sim.trial import TrialOutcome, check_termination

UPRIGHT_WXYZ = (1, 0, 0, 0)


def make_hardest_course(terrain):
    return make_course(terrain, 1.0, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("position_m", "quat_wxyz", "time_s", "expected"),
    [
        ((9.49, 0.74, 0.31), UPRIGHT_WXYZ, 19.9, TerminationReason.NONE),
        ((9.5, 0, 0.7), UPRIGHT_WXYZ, 20, TerminationReason.SUCCESS),
        ((9.5, 0, 0.29), UPRIGHT_WXYZ, 5, TerminationReason.FALL),
        ((3, 0, math.nan), UPRIGHT_WXYZ, 5, TerminationReason.FALL),
        ((3, 0, 0.7), (math.cos(0.51), math.sin(0.51), 0, 0), 5, TerminationReason.FALL),
        ((3, 0, 0.7), (math.cos(0.51), 0, -math.sin(0.51), 0), 5, TerminationReason.FALL),
        ((3, -0.76, 0.7), UPRIGHT_WXYZ, 5, TerminationReason.OFF_COURSE),
        ((3, 0, 0.7), UPRIGHT_WXYZ, 20, TerminationReason.TIMEOUT),
    ],
)
def test_termination_follows_paper_protocol(position_m, quat_wxyz, time_s, expected):
    assert check_termination(make_hardest_course("flat"), position_m, quat_wxyz, time_s) is expected


def test_pelvis_height_is_relative_to_obstacle_but_not_to_pit():
    platform, gap = make_hardest_course("platform"), make_hardest_course("gap")
    above_platform_m = (platform.boxes[1].center_m[0], 0, 0.7)
    above_pit_m = (gap.boxes[1].center_m[0] + gap.boxes[1].half_size_m[0] + 0.3, 0, 0.2)
    assert check_termination(platform, above_platform_m, UPRIGHT_WXYZ, 1) is TerminationReason.FALL
    assert check_termination(gap, above_pit_m, UPRIGHT_WXYZ, 1) is TerminationReason.FALL


def test_outcome_round_trips_through_public_keys():
    outcome = TrialOutcome(3, 0.9, TerminationReason.OFF_COURSE, 4.5, 6.0, ("blind",))
    document = json.loads(json.dumps(outcome.to_document()))
    assert document == {
        "seed": 3,
        "difficulty": 0.9,
        "ending": "off_course",
        "x_m": 4.5,
        "time_s": 6.0,
        "stops": ["blind"],
    }
    assert TrialOutcome.from_document(document) == outcome
