"""Chooses the depth and camera info topics among those that are published."""

from __future__ import annotations

import math
import os
import re
from typing import Collection, NamedTuple

from cap_core.camera.intrinsics import CAMERA_INFO_TOPIC, DEPTH_TOPIC
from cap_ros.domain import get_ros_domain

SETTLE_TIME_S = 2.0
"""The candidates must be unchanged for this long, because discovery reports publishers one at a time."""
_CAP_NAMESPACE = "/cap/depth/"
_OTHER_STREAM_PATTERN = re.compile(r"(?<!_to)[/_](color|rgb|infra\d*|infrared|ir|confidence)(?![a-z])")
"""Matches the other streams of a camera with "depth" in its name, but not `aligned_depth_to_color`."""


class DepthTopics(NamedTuple):
    """The full topic names of one depth stream."""

    image: str
    camera_info: str


def find_depth_candidates(image_topics: Collection[str]) -> list[str]:
    """Return the sorted `image_topics` that are named like a camera's depth, without the world model's outputs."""
    return sorted(
        name
        for name in image_topics
        if "depth" in name.lower()
        and _CAP_NAMESPACE not in name
        and not _OTHER_STREAM_PATTERN.search(name.lower(), name.lower().rindex("depth"))
    )


class DepthTopicSelector:
    """Selects `DEPTH_TOPIC` once that has a publisher, and until then the only other depth topic.

    The selection survives the loss of its publisher, so a driver's restart never selects another camera.

    Args:
        depth_topic: The full name that the user set, which is never replaced. Empty to detect it.
        camera_info_topic: The same for the camera info.
    """

    def __init__(self, depth_topic: str, camera_info_topic: str) -> None:
        self.topics = DepthTopics(depth_topic or DEPTH_TOPIC, camera_info_topic or CAMERA_INFO_TOPIC)
        self._is_image_final = bool(depth_topic)
        self._is_info_final = bool(camera_info_topic)
        self._candidates: list[str] = []
        self._candidates_time_s = math.inf
        self._has_publisher = False
        self._is_settled = False

    @property
    def needs_user_choice(self) -> bool:
        """Whether the selected topic has no publisher, although other depth topics have had one for a while."""
        return self._is_settled and bool(self._candidates) and not self._has_publisher

    def keep_topics(self, image: bool, camera_info: bool) -> None:
        """Stop detecting the topics whose argument is true."""
        self._is_image_final |= image
        self._is_info_final |= camera_info

    def update_topics(self, image_topics: Collection[str], info_topics: Collection[str], now_s: float) -> None:
        """Update `topics` from the `Image` and `CameraInfo` topics that have a publisher at monotonic time `now_s`."""
        candidates = find_depth_candidates(image_topics)
        if candidates != self._candidates:
            self._candidates, self._candidates_time_s = candidates, now_s
        self._is_settled = now_s - self._candidates_time_s >= SETTLE_TIME_S
        image, camera_info = self.topics
        if not self._is_image_final:
            if DEPTH_TOPIC in image_topics:
                image, self._is_image_final = DEPTH_TOPIC, True
            elif image == DEPTH_TOPIC and len(candidates) == 1 and self._is_settled:
                image = candidates[0]
        sibling_info = f"{image.rpartition('/')[0]}/camera_info"
        # A topic from the user may be a filter's output, whose camera info is still the driver's.
        if not self._is_info_final and (image != self.topics.image or sibling_info in info_topics):
            camera_info = sibling_info
        self.topics, self._has_publisher = DepthTopics(image, camera_info), image in image_topics

    def describe_missing_images(self) -> str:
        """Return the error for a stream without images, with the other depth topics if there are any."""
        alternatives = [name for name in self._candidates if name != self.topics.image]
        if self._has_publisher:
            return f"No images on {self.topics.image}, although it has a publisher. Check the camera."
        if not alternatives:
            return (
                f"No images on {self.topics.image}, and no other depth topic. "
                f"Start the camera's driver with ROS_DOMAIN_ID={get_ros_domain(os.environ)}, or set `depth_topic`."
            )
        return (
            f"No images on {self.topics.image}. Start its publisher, or set `depth_topic` to the head camera's topic. "
            f"Published depth topics: {', '.join(alternatives)}."
        )
