import gc
import os

import pytest
from hypothesis import settings

import cap_training  # noqa: F401  Sets OMP_WAIT_POLICY before any test imports torch.
from cap_core.bundle.storage import Bundle
from cap_core.utils.process import get_localhost_environment

os.environ.update(get_localhost_environment(os.environ))
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"  # Up to Humble, messages always check the types of their fields.
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


def pytest_itemcollected(item):
    if item.path.parent.name == "live":
        item.add_marker("real_time")


def pytest_collection_finish():
    gc.freeze()  # Each graph capture runs the collector, which can then skip the imported modules.


def pytest_unconfigure():
    gc.unfreeze()  # Or triton reports its frozen objects as leaks.


@pytest.fixture(scope="session", autouse=True)
def ros_home(tmp_path_factory):
    """Redirect the logs and fault snapshots of the tests' launches."""
    os.environ["ROS_HOME"] = str(tmp_path_factory.mktemp("ros_home"))


@pytest.fixture(scope="session")
def bundle():
    return Bundle.load()
