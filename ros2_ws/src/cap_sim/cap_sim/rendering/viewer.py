"""Shows a running simulation in MuJoCo's passive viewer."""

from __future__ import annotations

import contextlib
import copy
import threading
from typing import Iterator

import mujoco

from cap_core.errors import CapError
from cap_core.robot.kinematics import PELVIS

_REFRESH_PERIOD_S = 1 / 30


def track_robot(model: mujoco.MjModel, camera: mujoco.MjvCamera) -> None:
    """Make `camera` track the pelvis from the right, slightly behind and above."""
    camera.type = mujoco.mjtCamera.mjCAMERA_TRACKING
    camera.trackbodyid = model.body(PELVIS).id
    camera.distance, camera.azimuth, camera.elevation = 2.7, 70, -20


@contextlib.contextmanager
def open_viewer(model: mujoco.MjModel, data: mujoco.MjData) -> Iterator[None]:
    """Show a copy of the simulation from another thread, so a slow or closed window never blocks the simulation."""
    import glfw
    from mujoco.viewer import launch_passive

    if not glfw.init():
        raise CapError("The viewer needs a display. Set DISPLAY, or use --video.")
    viewer_model = copy.copy(model)
    viewer_model.vis.quality.shadowsize = 0
    viewer_data = mujoco.MjData(viewer_model)
    stop_event = threading.Event()
    existing_threads = set(threading.enumerate())
    window = launch_passive(viewer_model, viewer_data, show_left_ui=False, show_right_ui=False)
    track_robot(model, window.cam)

    def refresh_window() -> None:
        while window.is_running() and not stop_event.wait(_REFRESH_PERIOD_S):
            viewer_data.qpos[:] = data.qpos
            mujoco.mj_fwdPosition(viewer_model, viewer_data)
            window.sync()
        window.close()

    threading.Thread(target=refresh_window).start()
    new_threads = set(threading.enumerate()) - existing_threads
    try:
        yield
    finally:
        stop_event.set()
        # These include the viewer's thread, which must exit before GLFW terminates.
        for thread in new_threads:
            thread.join()
