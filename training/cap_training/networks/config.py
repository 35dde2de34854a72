"""Selects the network architecture among the paper's methods. The defaults are CAP."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from cap_core.utils.settings import setting


@dataclass(frozen=True)
class MethodConfig:
    """The architecture choices in which the baselines (B.2) and the ablations differ from CAP."""

    perception: Literal["world_model", "estimator", "frames", "none"] = setting(
        "world_model", "Depth encoder: CAP's world model, PIE's height-map estimator, Hiking's frame stack, or none."
    )
    history: Literal["vae", "raw", "none"] = setting("vae", "Encoding of the last five proprioceptive observations.")
    mixture: bool = setting(True, "Use a mixture of four gated experts instead of one MLP.")
    critic_scan: bool = setting(True, "Give the critic the height scan.")
    switch: Literal["none", "calibrated", "searched"] = setting(
        "none", "Give the actor one of the two latents at a time, by a calibrated (B.2) or searched (B.3) threshold."
    )
    switch_iterations: int = setting(20, "Iterations in each perceptive or blind phase of a switch.", (1, 10**6))

    @property
    def is_deployable(self) -> bool:
        """Whether the method can be exported as a bundle for the ROS stack."""
        return self.perception == "world_model" and self.switch == "none"

    @property
    def is_recurrent(self) -> bool:
        """Whether the depth encoder is a recurrent network that is trained from a replay buffer."""
        return self.perception in ("world_model", "estimator")
