"""The topics and the embedded bundle of a recording, from a robot or from `cap sim`."""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path

from cap_bag.io.entries import BUNDLE_DIRECTORY, RecordingLabel, Topic, make_standard_topic
from cap_bag.io.reader import Bag
from cap_core.bundle.storage import MANIFEST_FILENAME, Bundle
from cap_core.errors import CapError
from cap_core.utils.files import atomic_write
from cap_ros import conversion, topics

_CAP_TOPIC_TYPES = {
    topics.CONTROL: conversion.JOY,
    topics.STEP: conversion.JOY,
    topics.LATENT: conversion.JOY,
    topics.HEALTH: conversion.JOY,
    topics.DIAGNOSTICS: conversion.DIAGNOSTIC_ARRAY,
    topics.JOINT_STATES: conversion.JOINT_STATE,
    topics.IMU: conversion.IMU,
}


def get_recorded_topics(label: RecordingLabel) -> dict[str, Topic]:
    """Return the topics of a recording by name. None of them can move a robot when it is played back."""
    types = {label.depth_topic: conversion.IMAGE, label.camera_info_topic: conversion.CAMERA_INFO, **_CAP_TOPIC_TYPES}
    return {name: make_standard_topic(name, type_name) for name, type_name in types.items()}


def embed_bundle(bundle: Bundle, bag_directory: Path) -> None:
    """Copy `bundle` into `bag_directory`, so that the bag replays on any machine and with any later CAP version."""
    if not (bag_directory / BUNDLE_DIRECTORY).exists():
        with atomic_write(bag_directory / BUNDLE_DIRECTORY) as staging_directory:
            staging_directory.mkdir()
            shutil.copyfile(bundle.path / MANIFEST_FILENAME, staging_directory / MANIFEST_FILENAME)
            for filename in bundle.manifest.files:
                (staging_directory / filename).write_bytes(bundle.read_file(filename))


def load_embedded_bundle(bag: Bag) -> Bundle | None:
    """Return the bundle in the bag's directory, or None if it is missing, damaged or not the one in the label."""
    with contextlib.suppress(CapError):
        bundle = Bundle.load(bag.directory / BUNDLE_DIRECTORY)
        return bundle if bundle.identity == bag.label.bundle_identity else None
    return None


def select_bundle(bag: Bag, path: str) -> Bundle:
    """Load the bundle at `path`. If `path` is empty, load the embedded bundle, or else the default one."""
    return Bundle.load(path) if path else load_embedded_bundle(bag) or Bundle.load()
