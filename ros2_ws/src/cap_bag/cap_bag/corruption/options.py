"""The specification of a depth corruption, and its command-line options."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, Tuple, cast, get_args

from tyro.conf import UseAppendAction

from cap_core.errors import CapError
from cap_core.utils.settings import require_known, require_range, setting
from cap_sim.depth_noise.profiles import Profile, Severity, interpolate_severity

Channel = Literal["gaussian", "salt_pepper", "patch", "edge", "failure"]
IntervalArguments = UseAppendAction[Tuple[str, ...]]
DEFAULT_PROFILE: Profile = "degraded"
DEFAULT_LEVEL = 8.0

_CHANNEL_FIELDS: dict[Channel, tuple[str, ...]] = {
    "gaussian": ("bias_std_m", "noise_std_m"),
    "salt_pepper": ("invalid_probability",),
    "patch": ("patch_probability",),
    "edge": ("edge_probability",),
    "failure": ("failure_ratio",),
}
"""The `Severity` fields (the paper's Table A5) that disable each channel when they are zero."""


class FaultInterval(NamedTuple):
    """A timed fault (cover, glare, freeze or dropout), in seconds from the start of the bag."""

    fault: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Corruption:
    """A subset of the paper's corruption channels at one profile and level, plus timed faults."""

    profile: Profile
    level: float
    channels: tuple[Channel, ...]
    intervals: tuple[FaultInterval, ...]
    seed: int

    def compute_severity(self) -> Severity:
        """Return the severity of `profile` at `level`, with only `channels` enabled."""
        disabled = {
            name: 0.0 for channel, names in _CHANNEL_FIELDS.items() if channel not in self.channels for name in names
        }
        return interpolate_severity(self.profile, self.level)._replace(**disabled)

    def get_active_faults(self, time_s: float) -> set[str]:
        """Return the names of the timed faults that are active at `time_s`."""
        return {interval.fault for interval in self.intervals if interval.start_s <= time_s < interval.end_s}

    def require_within_duration(self, duration_s: float) -> None:
        """Raise `CapError` if a timed fault starts after the end of a bag of `duration_s`."""
        for fault, start_s, _ in self.intervals:
            if start_s > duration_s:
                raise CapError(
                    f"--{fault} starts at {start_s:g} s, but the bag lasts {duration_s:.1f} s. "
                    "Times are relative to the start of the bag."
                )

    def __str__(self) -> str:
        channel_list = "" if len(self.channels) == len(_CHANNEL_FIELDS) else f" ({', '.join(self.channels)})"
        parts = [f"{self.profile}:{self.level:g}{channel_list}"] if self.channels else []
        parts += [f"{fault} {start_s:g}:{end_s:g}" for fault, start_s, end_s in self.intervals]
        return f"{', '.join(parts)}, seed {self.seed}"


@dataclass(frozen=True)
class CorruptionOptions:
    """The options that `cap corrupt` and `cap replay` share. Each command has its own for the profile and the level."""

    channels: Tuple[Channel, ...] = setting((), "Apply only these of the paper's five corruption channels.")
    cover: IntervalArguments = setting(
        (),
        "Interval in which the lens is covered, in seconds from the start of the bag: 2:3.5, or 2: for the rest. "
        "Repeatable.",
    )
    glare: IntervalArguments = setting((), "Interval in which glare invalidates a third of the field of view.")
    freeze: IntervalArguments = setting((), "Interval in which the last image is repeated.")
    dropout: IntervalArguments = setting((), "Interval in which the images are dropped.")
    seed: int = setting(0, "Random seed of the corruption.")

    def make_corruption(self, profile: str | None, level: float | None) -> Corruption | None:
        """Return the requested corruption, or None if there is none. Timed faults alone do not enable any channel."""
        require_range("seed", self.seed, 0, 2**31 - 1)
        arguments = {"cover": self.cover, "glare": self.glare, "freeze": self.freeze, "dropout": self.dropout}
        intervals = tuple(_parse_interval(fault, text) for fault, texts in arguments.items() for text in texts)
        has_noise = profile is not None or level is not None or bool(self.channels)
        if not (has_noise or intervals):
            return None
        profile = DEFAULT_PROFILE if profile is None else profile.lower()
        require_known("profile", [profile], get_args(Profile))
        requested_channels = self.channels or _CHANNEL_FIELDS
        channels = tuple(channel for channel in _CHANNEL_FIELDS if has_noise and channel in requested_channels)
        level = DEFAULT_LEVEL if level is None else level
        corruption = Corruption(cast(Profile, profile), level, channels, intervals, self.seed)
        corruption.compute_severity()  # Validates the level.
        return corruption


def parse_profile_and_level(text: str) -> tuple[str | None, float | None]:
    """Parse the PROFILE:LEVEL value of `--corrupt`. An empty string gives (None, None)."""
    if not text:
        return None, None
    profile, _, level = text.partition(":")
    try:
        return profile, float(level)
    except ValueError:
        raise CapError(f"--corrupt is '{text}'. Pass PROFILE:LEVEL, as in degraded:8.") from None


def _parse_interval(fault: str, text: str) -> FaultInterval:
    try:
        start, end = text.split(":")
        interval = FaultInterval(fault, float(start or 0), float(end or math.inf))
        if 0 <= interval.start_s < interval.end_s:
            return interval
    except ValueError:
        pass
    raise CapError(f"--{fault} is '{text}'. Pass START:END in seconds from the start of the bag, as in 2:3.5.")
