"""Finds RealSense cameras on USB, and the other processes that have one open. It only reads sysfs and procfs."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path, PurePath
from typing import NamedTuple, Sequence

USB_DEVICES_DIRECTORY = Path("/sys/bus/usb/devices")
PROCESS_DIRECTORY = Path("/proc")
STOP_SERVICE_COMMAND = "/unitree/sbin/mscli stopservice"
HEAD_CAMERA_SERVICE = "video_hub_pc4"
_FACTORY_SERVICES = {"videohub_pc4": HEAD_CAMERA_SERVICE, "videohub_pc4_chest": "video_hub_pc4_chest"}
"""Unitree's service names, by executable name."""


class Holder(NamedTuple):
    """A process that has the camera open."""

    pid: int
    name: str


def find_usb_cameras() -> list[Path]:
    """Return the sysfs directory of each RealSense on USB."""
    directories = []
    for product in USB_DEVICES_DIRECTORY.glob("*/product"):
        with contextlib.suppress(OSError):  # A device may be unplugged while its entry is read.
            if b"RealSense" in product.read_bytes():
                directories.append(product.parent)
    return directories


def find_holders(physical_port: str = "") -> list[Holder]:
    """Return the other processes that have the camera open, in order of PID.

    Args:
        physical_port: librealsense's port of the camera: a sysfs path with V4L2, or BUS-PORT-ADDRESS with RSUSB. If it
            matches no USB device, the holders of every RealSense are returned.
    """
    cameras = find_usb_cameras()
    matching_cameras = [
        camera
        for camera in cameras
        if f"/{camera.name}/" in physical_port or physical_port.startswith(f"{camera.name}-")
    ]
    device_files = {path for camera in matching_cameras or cameras for path in _list_device_files(camera)}
    if not device_files:
        return []
    holders = []
    for process in PROCESS_DIRECTORY.glob("[0-9]*"):
        with contextlib.suppress(OSError):  # A process may exit while its entry is read.
            arguments = (process / "cmdline").read_bytes().decode(errors="replace").split("\0")
            if int(process.name) != os.getpid() and _holds_device(process, arguments, device_files):
                holders.append(Holder(int(process.name), _get_program_name(arguments)))
    return sorted(holders)


def describe_holders(holders: Sequence[Holder]) -> str:
    """Name each of `holders`, and say how the user frees the camera from it."""
    sentences = []
    for holder in holders:
        if service := _FACTORY_SERVICES.get(holder.name):
            sentences.append(
                f"Unitree's service {service} (PID {holder.pid}) holds the camera. "
                f"Run `{STOP_SERVICE_COMMAND} {service}`."
            )
        else:
            sentences.append(
                f"{holder.name} (PID {holder.pid}) holds the camera. "
                "Stop it, or set `camera` to false if it publishes the depth."
            )
    return " ".join(sentences)


def _list_device_files(camera: Path) -> list[str]:
    """Return the V4L2 device files of a USB device, and the one that libusb opens."""
    paths: list[str] = []
    with contextlib.suppress(OSError):
        paths += [f"/dev/{video.name}" for video in camera.glob("*/video4linux/video*")]
        bus, address = (int((camera / name).read_text()) for name in ("busnum", "devnum"))
        paths.append(f"/dev/bus/usb/{bus:03}/{address:03}")
    return paths


def _holds_device(process: Path, arguments: Sequence[str], device_files: set[str]) -> bool:
    try:
        descriptors = list((process / "fd").iterdir())
        return any(_read_link(descriptor) in device_files for descriptor in descriptors)
    except PermissionError:
        # Another user's descriptors are unreadable. Unitree's service runs as root, with its device as an argument.
        paths = {argument.rpartition("=")[2] for argument in arguments if "/dev/" in argument}
        return bool(paths & device_files) if paths else _get_program_name(arguments) == "videohub_pc4"


def _read_link(descriptor: Path) -> str:
    try:
        return os.readlink(descriptor)
    except FileNotFoundError:  # It was closed after the directory was listed.
        return ""


def _get_program_name(arguments: Sequence[str]) -> str:
    """Return the name of the executable, or of the script or module if the executable is Python."""
    names = [PurePath(argument).name for argument in arguments if argument and not argument.startswith("-")]
    if len(names) > 1 and names[0].startswith("python") and "-c" not in arguments:
        return names[1]
    return names[0] if names else "A process"
