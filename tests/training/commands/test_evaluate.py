"""The options of `cap-evaluate`. Its results on trained runs are tested in test_train.py and test_compare.py."""

import pytest

from cap_core.errors import CapError
from cap_training.commands.evaluate import EvaluateCommand


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trial_count": 6}, "multiple of 4"),
        ({"trial_count": 0}, "--trials is 0"),
        ({"seeds": (1, 1)}, "no duplicates"),
        ({"seeds": (-1,)}, "--seeds is -1"),
        ({"policy": "nowhere"}, "Cannot read nowhere"),
    ],
)
def test_rejects_invalid_options(options, message):
    with pytest.raises(CapError, match=message):
        EvaluateCommand(**options).run()
