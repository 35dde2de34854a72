"""World model inference: computes latents from depth images and the controller's requests."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cap_core.bundle.session import DECODER, WORLD_MODEL, Provider
from cap_core.bundle.storage import Bundle
from cap_core.camera.intrinsics import Intrinsics
from cap_core.camera.mount import fit_floor
from cap_core.camera.preprocessing import DepthResampler
from cap_core.messages import DepthHealth, DepthStatus, FrameUse, Latent, StepRequest
from cap_core.utils.log_events import LogEventQueue
from cap_perception.world_model.depth_health import classify_depth
from cap_perception.world_model.frame_buffer import FrameBuffer, FrameSelection

MIN_COVERAGE = 0.9
"""A camera that covers a smaller fraction of the trained field of view causes a warning."""
FLOOR_FIT_PERIOD_TICKS = 10
"""The floor plane is fitted at this interval, and only while the policy is not running."""


@dataclass(frozen=True)
class InferenceResult:
    """The inputs and outputs of one world model step."""

    request: StepRequest
    latent: Latent
    depth_m: np.ndarray
    """The network's input image [48, 64]."""
    stoch: np.ndarray | None
    """The stochastic state [1024], if the graph outputs it."""


@dataclass(frozen=True)
class DepthAssessment:
    """The health of one tick's image, and the world model's reconstruction of it."""

    depth_health: DepthHealth
    denoised_m: np.ndarray | None
    """The noise-free, level view [48, 64]. None if the bundle has no decoder."""


class WorldModel:
    """Buffers frames and runs the network. All times are on one clock.

    The recurrent state travels in the requests, so a restart does not lose it.
    """

    def __init__(self, bundle: Bundle, provider: Provider = "cpu") -> None:
        self.log_events = LogEventQueue()
        self._bundle_tag = bundle.tag
        self._camera_spec = bundle.manifest.camera
        self._network = bundle.open_session(WORLD_MODEL, provider)
        self._decoder = bundle.open_session(DECODER, provider) if DECODER in bundle.graphs else None
        self._resampler: DepthResampler | None = None
        self.frame_buffer = FrameBuffer()
        self._has_used_frame = False

    def on_frame(
        self, stamp_s: float, arrival_s: float, pixels: np.ndarray, intrinsics: Intrinsics, image_id: str = ""
    ) -> None:
        """Preprocess and buffer a depth image.

        Args:
            stamp_s: The image's stamp, which may be on the camera's clock.
            arrival_s: When the image was received.
            pixels: [height, width], in uint16 millimeters or float32 meters.
            intrinsics: The geometry of `pixels`.
            image_id: Copied into each latent that is computed from this image.
        """
        self.frame_buffer.add(stamp_s, arrival_s, self.preprocess(pixels, intrinsics), image_id)

    def preprocess(self, pixels: np.ndarray, intrinsics: Intrinsics) -> np.ndarray:
        """Resample `pixels`, as `on_frame` takes them, to the network's input: float32 [48, 64], in m."""
        if self._resampler is None or self._resampler.source != intrinsics:
            self._resampler = DepthResampler(intrinsics, self._camera_spec.intrinsics)
            if warning := self.describe_coverage():
                self.log_events.warn(warning)
        return self._resampler(pixels)

    def describe_coverage(self) -> str | None:
        """Return a warning if the camera covers less than `MIN_COVERAGE` of the trained field of view."""
        if self._resampler is None or self._resampler.coverage >= MIN_COVERAGE:
            return None
        return (
            f"The camera sees {self._resampler.coverage:.0%} of the trained view, and the rest is treated as occluded. "
            "Use a wider mode or camera."
        )

    def step(self, request: StepRequest, selection: FrameSelection | None = None) -> InferenceResult:
        """Run the network on the frame captured nearest to the request's stamp, or on a replay's `selection`."""
        frame_use, depth_m, image_id = selection or self.frame_buffer.select_frame(request.stamp_s)
        if frame_use is FrameUse.FRAME:
            self._has_used_frame = True
            self.log_events.clear_fault("Depth images have resumed.")
        elif frame_use is FrameUse.OUTAGE and self._has_used_frame:
            self.log_events.set_fault(
                "Depth images are missing, late or frozen, so the robot is blind. Check the camera."
            )
        outputs = self._network(
            deter=request.deter,
            depth=depth_m,
            depth_valid=frame_use is not FrameUse.DROPPED,
            proprio=request.proprio,
            actions=request.actions,
            reset=request.reset,
        )
        latent = Latent(
            request.session, request.tick, request.stamp_s, self._bundle_tag, frame_use, outputs["next_deter"], image_id
        )
        return InferenceResult(request, latent, depth_m, outputs.get("stoch"))

    def assess_depth(self, result: InferenceResult) -> DepthAssessment:
        """Run the decoder and classify a tick's image. This is separate from `step`, so it cannot delay the latent."""
        request, camera_spec, denoised_m, floor_m = result.request, self._camera_spec, None, None
        if self._decoder is not None and result.stoch is not None:
            denoised_m = self._decoder(deter=request.deter, stoch=result.stoch)["denoised"]
        if result.latent.frame_use is FrameUse.FRAME:
            status, health = classify_depth(result.depth_m, denoised_m, camera_spec.far_m)
            if request.reset and request.tick % FLOOR_FIT_PERIOD_TICKS == 0:
                floor_m = fit_floor(result.depth_m, camera_spec)
        elif (frozen_m := self.frame_buffer.get_frozen_frame(request.stamp_s)) is None:
            status, health = DepthStatus.MISSING, 0.0
        else:  # A completely covered camera also produces identical images.
            is_covered = classify_depth(frozen_m, None, camera_spec.far_m)[0] is DepthStatus.COVERED
            status, health = DepthStatus.COVERED if is_covered else DepthStatus.FROZEN, 0.0
        depth_health = DepthHealth(
            request.session, request.tick, request.stamp_s, status, health, np.zeros(3) if floor_m is None else floor_m
        )
        return DepthAssessment(depth_health, denoised_m)
