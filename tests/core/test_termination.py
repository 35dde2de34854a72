import pytest

from cap_core.termination import TerminationReason


def test_stored_values_and_public_keys_are_stable():
    expected = ["none", "success", "fall", "off_course", "timeout", "stall", "blow_up", "stopped"]
    assert {reason.value: reason.key for reason in TerminationReason} == dict(enumerate(expected))


@pytest.mark.parametrize("reason", TerminationReason)
def test_key_round_trips(reason):
    assert TerminationReason.from_key(reason.key) is reason


def test_member_name_is_not_a_key():
    with pytest.raises(KeyError, match="diverged"):
        TerminationReason.from_key("diverged")
