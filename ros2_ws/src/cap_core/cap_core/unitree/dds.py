"""Unitree's DDS topics as raw payloads, on the domain that unitree_sdk2py opens.

Payloads bypass the SDK's message classes through cyclonedds' private C layer, one reason for its version pin.
"""

from __future__ import annotations

import importlib.metadata
import importlib.util
import ipaddress
import os
import socket
import sys
import time
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import psutil

from cap_core.errors import CapError

if TYPE_CHECKING:
    from cyclonedds.pub import DataWriter
    from cyclonedds.sub import DataReader

CYCLONEDDS_VERSION = "0.10.2"
ROBOT_DOMAIN = 0
MAX_DOMAIN = 101
"""Higher domains use ports from Linux's ephemeral range."""
ROBOT_NETWORK = ipaddress.ip_network("192.168.123.0/24")
LOOPBACK = "lo"
LOWCMD, LOWSTATE, BATTERY = "rt/lowcmd", "rt/lowstate", "rt/lf/bmsstate"


class Sample(NamedTuple):
    """One received message. `source_timestamp_ns` is on the sender's clock, and `writer_id` identifies its writer."""

    payload: bytes
    source_timestamp_ns: int
    writer_id: int


def check_installation() -> None:
    """Raise `CapError` without the SDK, or with a cyclonedds version that can crash the robot's peers at discovery."""
    try:
        version = importlib.metadata.version("cyclonedds")
    except importlib.metadata.PackageNotFoundError:
        version = "none"
    if version != CYCLONEDDS_VERSION:
        raise CapError(
            f"The G1 needs cyclonedds {CYCLONEDDS_VERSION}, but the installed version is {version}; others can crash "
            f"its DDS peers. Run: pip install cyclonedds=={CYCLONEDDS_VERSION}"
        )
    if importlib.util.find_spec("unitree_sdk2py") is None:
        raise CapError("unitree_sdk2py is missing. Install it from github.com/unitreerobotics/unitree_sdk2_python.")


def find_interface(name: str, timeout_s: float) -> str:
    """Wait until the interface `name` is up with an IPv4 address, and return its name.

    `auto` selects the interface on `ROBOT_NETWORK`. Raises `CapError` after `timeout_s`.
    """
    deadline_s = time.monotonic() + timeout_s
    while True:
        stats = psutil.net_if_stats()
        active_interfaces = [
            (interface, address.address)
            for interface, addresses in psutil.net_if_addrs().items()
            for address in addresses
            if address.family == socket.AF_INET and interface in stats and stats[interface].isup
        ]
        for interface, address in active_interfaces:
            if interface == name or (name == "auto" and ipaddress.ip_address(address) in ROBOT_NETWORK):
                return interface
        if time.monotonic() >= deadline_s:
            expected = f"on the robot's network ({ROBOT_NETWORK})" if name == "auto" else f"named '{name}'"
            actual = ", ".join(f"{interface} ({address})" for interface, address in active_interfaces)
            raise CapError(
                f"No network interface {expected} is up. Found: {actual}. "
                "Check the cable, or set `interface` to the interface that is connected to the robot."
            )
        time.sleep(0.1)


def exit_process(exit_code: int) -> NoReturn:
    """Exit a process that has a `Participant`, without finalizing the interpreter.

    The SDK's threads call into Python, which crashes the interpreter during finalization.
    """
    sys.stdout.flush()
    os._exit(exit_code)


class Participant:
    """This process's connection to a Unitree DDS domain. The SDK allows one per process."""

    def __init__(self, domain: int, interface: str) -> None:
        check_installation()  # Before the imports, which may fail with another version.
        from cyclonedds.domain import DomainParticipant
        from cyclonedds.topic import Topic
        from unitree_sdk2py.core.channel import ChannelFactory
        from unitree_sdk2py.idl.unitree_hg.msg.dds_ import BmsState_, LowCmd_, LowState_

        if not ChannelFactory().Init(domain, interface):
            raise CapError(
                f"unitree_sdk2py could not open DDS domain {domain} on {interface}. "
                "If another user owns its log, /tmp/cdds.LOG, delete that file."
            )
        self._participant = DomainParticipant(domain)
        self._topics = {
            LOWCMD: Topic(self._participant, LOWCMD, LowCmd_),
            LOWSTATE: Topic(self._participant, LOWSTATE, LowState_),
            BATTERY: Topic(self._participant, BATTERY, BmsState_),
        }

    def create_writer(self, topic: str) -> Writer:
        """Create a writer with the SDK's QoS on `LOWCMD`, `LOWSTATE` or `BATTERY`."""
        from cyclonedds.pub import DataWriter

        return Writer(DataWriter(self._participant, self._topics[topic]))

    def create_reader(self, topic: str, depth: int = 1) -> Reader:
        """Create a reader that keeps the newest `depth` payloads that other processes publish on `topic`."""
        from cyclonedds.qos import Policy, Qos
        from cyclonedds.sub import DataReader

        qos = Qos(Policy.History.KeepLast(depth), Policy.IgnoreLocal.Participant)
        return Reader(DataReader(self._participant, self._topics[topic], qos), depth)


class Writer:
    """Sends CDR payloads."""

    def __init__(self, writer: DataWriter) -> None:
        from cyclonedds._clayer import ddspy_write

        self._writer, self._write = writer, ddspy_write

    def write(self, payload: bytes) -> None:
        """Send one payload."""
        return_code = self._write(self._writer._ref, payload)
        if return_code < 0:
            raise OSError(f"DDS write failed with code {return_code}")


class Reader:
    """Receives CDR payloads without blocking."""

    def __init__(self, reader: DataReader, depth: int) -> None:
        from cyclonedds._clayer import ddspy_take

        self._reader, self._take, self._depth = reader, ddspy_take, depth

    def take(self) -> list[Sample]:
        """Return the samples received since the last call, oldest first."""
        samples = self._take(self._reader._ref, self._depth)
        return [
            Sample(payload, info.source_timestamp, info.publication_handle)
            for payload, info in samples
            if info.valid_data
        ]


def decode_battery_percent(payload: bytes) -> int:
    """Return the state of charge in a `BATTERY` payload."""
    from unitree_sdk2py.idl.unitree_hg.msg.dds_ import BmsState_

    return int(BmsState_.deserialize(payload).soc)
