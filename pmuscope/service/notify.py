"""systemd's readiness and watchdog protocol. Outside systemd it does nothing."""

import contextlib
import math
import os
import socket


def notify(message: str) -> None:
    if name := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            address = f"\0{name[1:]}" if name.startswith("@") else name
            manager.sendto(os.fsencode(message), socket.MSG_DONTWAIT, address)


def watchdog_seconds() -> float:
    return int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6 or math.inf
