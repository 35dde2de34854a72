import pytest

from cap_core.camera.intrinsics import CAMERA_INFO_TOPIC, DEPTH_TOPIC
from cap_perception.depth_selection import SETTLE_TIME_S, DepthTopicSelector, find_depth_candidates
from cap_perception.world_model.config import WorldModelConfig
from cap_ros import topics

OLDER_TOPICS = ("/camera/depth/image_rect_raw", "/camera/depth/camera_info")
WRIST_TOPIC = "/wrist/depth/image_rect_raw"
CAP_TOPICS = [topics.DEPTH_INPUT, topics.DEPTH_DENOISED]


def publish_topics(selector, image_topics, info_topics=(), start_s=0):
    """Show the selector the same graph for `SETTLE_TIME_S`, and return its selection."""
    for now_s in (start_s, start_s + SETTLE_TIME_S):
        selector.update_topics([*image_topics, *CAP_TOPICS], info_topics, now_s)
    return selector.topics


@pytest.fixture
def selector():
    config = WorldModelConfig()
    return DepthTopicSelector(config.depth_topic, config.camera_info_topic)


def test_selects_only_depth_topic_with_its_camera_info(selector):
    assert publish_topics(selector, [OLDER_TOPICS[0], "/camera/color/image_raw"], [CAMERA_INFO_TOPIC]) == OLDER_TOPICS
    assert not selector.needs_user_choice


@pytest.mark.parametrize(
    ("name", "is_candidate"),
    [
        ("/zed/zed_node/depth/depth_registered", True),
        ("/camera/aligned_depth_to_color/image_raw", True),
        ("/rgb_camera/depth/image", True),
        ("/depth_camera/depth/image_raw", True),
        ("/depth_camera/color/image_raw", False),
        ("/depth_camera/infra1/image_rect_raw", False),
        ("/camera/color/image_raw", False),
        (topics.DEPTH_INPUT, False),
        (f"/replayed{topics.DEPTH_DENOISED}", False),
    ],
)
def test_candidates_are_camera_depth_streams(name, is_candidate):
    assert find_depth_candidates([name]) == [name] * is_candidate


def test_never_selects_cap_topics(selector):
    assert publish_topics(selector, []) == (DEPTH_TOPIC, CAMERA_INFO_TOPIC)
    assert not selector.needs_user_choice
    assert "/cap/" not in selector.describe_missing_images()


def test_error_without_candidates_names_ros_domain(selector, monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "12")
    assert "ROS_DOMAIN_ID=12" in selector.describe_missing_images()


def test_lists_candidates_that_are_discovered_one_at_a_time(selector):
    selector.update_topics([WRIST_TOPIC], [], 0)
    selector.update_topics([WRIST_TOPIC], [], 1)
    assert publish_topics(selector, [WRIST_TOPIC, OLDER_TOPICS[0]], start_s=1.5).image == DEPTH_TOPIC
    assert selector.needs_user_choice
    assert f"{OLDER_TOPICS[0]}, {WRIST_TOPIC}." in selector.describe_missing_images()


@pytest.mark.parametrize("depth_topic", [DEPTH_TOPIC, "/head/depth"])
def test_never_replaces_topic_from_user(depth_topic):
    selector = DepthTopicSelector(depth_topic, "")
    assert publish_topics(selector, OLDER_TOPICS[:1], OLDER_TOPICS[1:]) == (depth_topic, CAMERA_INFO_TOPIC)
    assert OLDER_TOPICS[0] in selector.describe_missing_images()
    assert publish_topics(selector, [DEPTH_TOPIC], start_s=10).image == depth_topic


def test_camera_info_follows_depth_topic_unless_user_set_it():
    assert publish_topics(DepthTopicSelector(OLDER_TOPICS[0], ""), OLDER_TOPICS[:1], OLDER_TOPICS[1:]) == OLDER_TOPICS
    assert publish_topics(DepthTopicSelector("", "/info"), OLDER_TOPICS[:1], OLDER_TOPICS[1:]).camera_info == "/info"


@pytest.mark.parametrize("head_topic", [DEPTH_TOPIC, OLDER_TOPICS[0]])
def test_driver_restart_does_not_select_another_camera(selector, head_topic):
    publish_topics(selector, [head_topic])
    assert publish_topics(selector, [WRIST_TOPIC], start_s=10).image == head_topic


def test_default_topic_takes_precedence_when_its_driver_starts_late(selector):
    publish_topics(selector, [WRIST_TOPIC])
    assert publish_topics(selector, [WRIST_TOPIC, DEPTH_TOPIC], start_s=10) == (DEPTH_TOPIC, CAMERA_INFO_TOPIC)
