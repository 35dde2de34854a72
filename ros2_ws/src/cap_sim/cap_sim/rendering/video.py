"""Renders a video of the robot beside its raw and denoised depth. It uses EGL, and needs no display."""

from __future__ import annotations

import bisect
import contextlib
from pathlib import Path
from typing import Iterator

import mujoco
import numpy as np

from cap_core.errors import CapError
from cap_core.robot.observation import DEPTH_SHAPE
from cap_core.utils.files import require_writable
from cap_sim.config import SceneConfig
from cap_sim.rendering.frame_buffer import VIDEO_FPS, FrameBuffer
from cap_sim.rendering.video_recorder import (
    PANEL_HEIGHT,
    PANEL_WIDTH,
    PANEL_ZOOM,
    VIEW_WIDTH,
    colorize_depth,
    draw_title,
    open_video,
)
from cap_sim.rendering.viewer import track_robot
from cap_sim.scene.builder import build_scene
from cap_sim.scene.episode import sample_episode


def check_video_output(path: Path) -> None:
    """Raise `CapError` if no video can be written to `path`. Call it before the run."""
    if path.suffix.lower() != ".mp4" or path.is_dir():
        raise CapError(f"Cannot write a video to {path}. Use a file name that ends in .mp4.")
    require_writable(path.resolve().parent)
    with _open_gl_context():
        pass


def write_video(path: Path, config: SceneConfig, frame_buffer: FrameBuffer) -> None:
    """Render `frame_buffer`, which was recorded in the scene `config`, to an MP4 file."""
    with open_video(path, (VIEW_WIDTH + 2 * PANEL_WIDTH, PANEL_HEIGHT), VIDEO_FPS) as add_frame:
        model = build_scene(config, sample_episode(config))
        for index, robot_image in enumerate(_render_robot(model, frame_buffer.poses)):
            time_s = index / VIDEO_FPS
            raw_image = _render_depth_panel(frame_buffer.input_times_s, frame_buffer.inputs_m, time_s)
            denoised_image = _render_depth_panel(frame_buffer.denoised_times_s, frame_buffer.denoised_m, time_s)
            panels = [
                draw_title(robot_image, f"{config.terrain}, {config.depth} depth (simulated)"),
                draw_title(raw_image, "raw depth"),
                draw_title(denoised_image, "denoised depth"),
            ]
            add_frame(np.hstack(panels))


@contextlib.contextmanager
def _open_gl_context() -> Iterator[None]:
    try:
        from mujoco.egl import GLContext

        context = GLContext(VIEW_WIDTH, PANEL_HEIGHT)
    except (ImportError, AttributeError, RuntimeError) as error:
        raise CapError(f"A video needs EGL ({error}). Run: apt install libegl1 libopengl0 libgl1-mesa-dri") from None
    with contextlib.ExitStack() as stack:
        stack.callback(context.free)
        context.make_current()
        yield


def _render_robot(model: mujoco.MjModel, poses: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield one [PANEL_HEIGHT, VIEW_WIDTH, 3] uint8 RGB image for each `qpos` in `poses`."""
    model.vis.global_.offwidth, model.vis.global_.offheight = VIEW_WIDTH, PANEL_HEIGHT
    model.vis.quality.numslices = model.vis.quality.numstacks = 12  # Most machines render this in software.
    data, scene, camera = mujoco.MjData(model), mujoco.MjvScene(model, maxgeom=2000), mujoco.MjvCamera()
    track_robot(model, camera)
    scene.flags[[mujoco.mjtRndFlag.mjRND_SHADOW.value, mujoco.mjtRndFlag.mjRND_REFLECTION.value]] = False
    viewport = mujoco.MjrRect(0, 0, VIEW_WIDTH, PANEL_HEIGHT)
    pixels = np.empty((PANEL_HEIGHT, VIEW_WIDTH, 3), np.uint8)
    with _open_gl_context():
        context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        for qpos in poses:
            data.qpos[:] = qpos
            mujoco.mj_fwdPosition(model, data)
            mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene)
            mujoco.mjr_render(viewport, scene, context)
            mujoco.mjr_readPixels(pixels, None, viewport, context)
            yield pixels[::-1].copy()
        context.free()


def _render_depth_panel(times_s: list[float], images_m: list[np.ndarray], time_s: float) -> np.ndarray:
    """Return the latest of the [48, 64] `images_m` at `time_s` as an RGB panel, or a black one if there is none."""
    past_count = bisect.bisect_right(times_s, time_s)
    return colorize_depth(images_m[past_count - 1] if past_count else np.zeros(DEPTH_SHAPE), PANEL_ZOOM)
