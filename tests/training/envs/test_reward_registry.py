import dataclasses
import subprocess
import sys

import pytest
import warp as wp

from cap_core.errors import CapError
from cap_core.utils.public_keys import from_document, to_document
from cap_training.envs.config import RewardWeights, TaskConfig, fill_missing_weights
from cap_training.envs.mdp.reward_registry import RewardRegistry
from cap_training.envs.mdp.rewards import REWARD_TERMS, compute_flight

STEP_WITH_EXTRA_TERM = '''
import pytest
import warp as wp

from cap_training.envs.mdp.reward_inputs import RewardInputs
from cap_training.envs.mdp.rewards import REWARD_TERMS

@REWARD_TERMS.register("extra", weight=-2.0, is_added_after_clip=True)
@wp.func
def compute_extra(inputs: RewardInputs) -> float:
    """A test term."""
    return inputs.action[0]

from cap_sim.depth_noise.profiles import DEPTH_CONDITIONS
from cap_training.envs.assignment import make_evaluation_assignment
from cap_training.envs.config import RewardWeights, TaskConfig
from cap_training.envs.env import Env
from cap_training.presets import EVALUATION_TASK, PRESETS
from motionless_physics import MujocoWarpPhysics

assert PRESETS["default"].task.rewards.extra == -2
assert PRESETS["paper"].task.rewards.extra == EVALUATION_TASK.rewards.extra == 0
task = TaskConfig(rewards=RewardWeights.from_dict({"extra": -2.0}))
env = Env(task, make_evaluation_assignment(DEPTH_CONDITIONS["clean"], ["flat"], 1, 0), MujocoWarpPhysics)
env.action.fill_(0.5)
env.compute_rewards()
assert (env.reward_terms[0, -1].item(), env.reward.item()) == pytest.approx((0.5, -2 * 0.5 * 0.02))
'''


def test_weight_fields_derive_from_registry():
    actual = [(field.name, field.default, field.metadata["help"]) for field in dataclasses.fields(RewardWeights)]
    assert actual == [(term.name, term.default_weight, term.description) for term in REWARD_TERMS.values()]


def test_description_is_first_docstring_paragraph():
    expected = "Squared excess descent speed of a foot near the ground, doubled on level ground."
    assert REWARD_TERMS["feet_touchdown"].description == expected


@pytest.mark.parametrize(("weight", "expected"), [(2, (0, 1000)), (-2, (-1000, 0)), (0, (-1000, 1000))])
def test_weight_bounds_follow_sign_of_default(weight, expected):
    registry = RewardRegistry()
    registry.register("term", weight)(compute_flight)
    assert registry["term"].weight_bounds == expected


def test_rejects_duplicate_name():
    with pytest.raises(ValueError, match="'flight' is already registered"):
        REWARD_TERMS.register("flight", weight=-1.0)(compute_flight)


def test_rejects_plain_python_function():
    with pytest.raises(TypeError, match=r"Put @wp\.func below"):
        RewardRegistry().register("term", weight=-1.0)(lambda inputs: wp.abs(inputs.heading_error_rad))


def test_from_dict_zeroes_unlisted_terms():
    weights = RewardWeights.from_dict({"gait": 1.0}).to_dict()
    assert weights == {**dict.fromkeys(REWARD_TERMS, 0.0), "gait": 1.0}
    with pytest.raises(CapError, match="Did you mean 'gait'"):
        RewardWeights.from_dict({"gaits": 1.0})


def test_weights_missing_from_stored_task_are_zero():
    document = to_document(TaskConfig())
    del document["rewards"]["gait"], document["curriculum"]["terrains"]["rough"]
    task = from_document(TaskConfig, fill_missing_weights(document))
    assert task.rewards == RewardWeights(gait=0.0)
    assert task.curriculum.terrains == dataclasses.replace(TaskConfig().curriculum.terrains, rough=0.0)
    assert "gait" not in document["rewards"]


def test_registered_term_reaches_reward_but_not_paper_preset(tmp_path, pytestconfig):
    script = tmp_path / "extra_term.py"  # Warp reads the source of a function from its file.
    script.write_text(f"import sys\nsys.path.append({str(pytestconfig.rootpath / 'tests')!r}){STEP_WITH_EXTRA_TERM}")
    subprocess.run([sys.executable, script], check=True)
