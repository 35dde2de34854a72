"""Runs all preflight checks, in the order of their prerequisites."""

from __future__ import annotations

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from typing import Any, Callable, Iterable, Mapping, TypeVar

from cap_bringup.options import StackOptions, resolve_node_configs
from cap_bringup.preflight import camera, computer, robot
from cap_control.controller.config import ControllerConfig
from cap_core.bundle.manifest import Manifest
from cap_core.bundle.storage import Bundle
from cap_core.diagnostics import DiagnosticStatus, Level
from cap_core.errors import CapError
from cap_core.unitree import dds

T = TypeVar("T")

CHECK_NAMES = ("versions", "bundle", "inference", "interface", *robot.CHECK_NAMES, *camera.CHECK_NAMES)
"""Public: `cap doctor --json` lists the checks under these names, in this order."""


class _CheckResults:
    """The status of each check that has run."""

    def __init__(self) -> None:
        self._statuses: dict[str, DiagnosticStatus] = {}

    def add_statuses(self, statuses: Iterable[DiagnosticStatus]) -> None:
        self._statuses.update({status.name: status for status in statuses})

    def get_status(self, check_name: str) -> DiagnosticStatus:
        skipped_status = DiagnosticStatus(check_name, Level.STALE, "Needs an earlier check to pass.")
        return self._statuses.get(check_name, skipped_status)

    def try_call(self, check_name: str, function: Callable[..., T], *arguments: Any) -> T | None:
        """Return `function(*arguments)`. On `CapError` or a missing module, fail `check_name` and return None."""
        try:
            return function(*arguments)
        except CapError as error:
            message = str(error)
        except ModuleNotFoundError as error:
            message = f"{error.name} is missing. Install it (docs/how-to/install.md)."
        self.add_statuses([DiagnosticStatus(check_name, Level.ERROR, message)])
        return None

    def run_check(self, check_name: str, check: Callable[[], DiagnosticStatus]) -> None:
        if status := self.try_call(check_name, check):
            self.add_statuses([status])


def run_preflight_checks(options: StackOptions) -> list[DiagnosticStatus]:
    """Return a status for each of `CHECK_NAMES`. It is STALE for a check whose prerequisite failed.

    This sends no motor command. It sets the stack's ROS domain and discovery range in this process's environment.
    """
    configs, results = resolve_node_configs(options), _CheckResults()
    manifest = _check_computer(results, configs)
    interface = _check_interface(results, configs["controller"])

    os.environ.update(options.get_ros_environment())
    # The robot is monitored while the images are read, so that the mount checks can compare the two.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        robot_future = None
        if interface:
            robot_future = pool.submit(robot.monitor_robot, configs["controller"], interface, manifest.mode_machines)
        if options.opens_camera:
            sequence = results.try_call("camera", camera.read_from_device, configs["camera"])
        else:
            sequence = results.try_call("camera", camera.read_from_topics, configs["world_model"])
        robot_result = results.try_call("state", robot_future.result) if robot_future else None
    robot_statuses, stationary_state = robot_result or robot.RobotCheckResult([], None)
    results.add_statuses(robot_statuses)
    if sequence:
        camera_statuses = results.try_call("camera", camera.check_camera, sequence, manifest.camera, stationary_state)
        results.add_statuses(camera_statuses or [])
    return [results.get_status(check_name) for check_name in CHECK_NAMES]


def _check_computer(results: _CheckResults, configs: Mapping[str, Any]) -> Manifest:
    """Return the manifest for the remaining checks: the configured bundle's, or the default one's if that failed."""
    results.run_check("versions", computer.check_versions)
    sessions = results.try_call("bundle", computer.BundleSessions, configs["controller"], configs["world_model"])
    if sessions is None:
        return Bundle.load().manifest
    results.add_statuses([sessions.get_bundle_status()])
    results.run_check("inference", sessions.check_inference_time)
    return sessions.bundle.manifest


def _check_interface(results: _CheckResults, config: ControllerConfig) -> str | None:
    """Return the name of the robot's network interface, or None if there is none."""
    interface = results.try_call("interface", dds.find_interface, config.interface, config.interface_wait_s)
    if interface:
        results.add_statuses([DiagnosticStatus("interface", Level.OK, f"{interface}, DDS domain {config.dds_domain}.")])
    return interface
