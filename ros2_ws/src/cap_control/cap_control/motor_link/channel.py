"""The socket pair between the controller and the motor link. It is unnamed, so no other process can connect to it."""

from __future__ import annotations

import contextlib
import socket

MAX_PACKET_BYTES = 8192


def receive_latest(channel: socket.socket) -> bytes | None:
    """Drain the channel and return its last packet, if any. Raises `ConnectionError` once the peer has closed it."""
    latest_packet = None
    try:
        while packet := channel.recv(MAX_PACKET_BYTES, socket.MSG_DONTWAIT):
            latest_packet = packet
    except BlockingIOError:
        return latest_packet
    raise ConnectionResetError


def send_or_drop(channel: socket.socket, packet: bytes) -> None:
    """Send without blocking. The channel is only full if the peer hangs, which the watchdogs detect."""
    with contextlib.suppress(BlockingIOError):
        channel.send(packet, socket.MSG_DONTWAIT)
