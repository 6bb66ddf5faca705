"""sd_notify(3): readiness, the status line and the watchdog."""

from __future__ import annotations

import os
import socket
from contextlib import suppress

from backends.text import one_line


class Systemd:
    """Does nothing unless systemd started this very process."""

    def __init__(self, started_by_arex: bool) -> None:
        # A-REX's own unit passes its socket down. No child of ours is to use either.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "" if started_by_arex else address.replace("@", "\0", address[:1] == "@")

    def ready(self) -> None:
        self._send("READY=1")

    def alive(self) -> None:
        self._send("WATCHDOG=1")

    def status(self, text: str) -> None:
        self._send(f"STATUS={one_line(text)}")

    def _send(self, message: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)
