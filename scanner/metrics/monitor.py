"""The observer that keeps an exporter running, and tells it the scanner's figures.

Serving, the text file and the schedule are all that child's work, so none can delay a pass.
"""

from __future__ import annotations

import pickle
import socket
import time
from contextlib import suppress

from backends import process
from backends.base import ConfigError
from scanner.history.recorder import Recorder
from scanner.metrics.schedule import read_schedule
from scanner.passes.observer import Observer
from scanner.site import Site

_RESTART_AFTER_S = 5.0
_TIME_TO_STOP_S = 0.5


class Monitor(Observer):
    def __init__(self, site: Site, recorder: Recorder) -> None:
        self._site, self._recorder = site, recorder
        self._address = listen_address(site.settings.metrics_listen)
        self._schedule = read_schedule(site.settings)
        self._channel: socket.socket | None = None
        self._pid = 0
        self._start_at = 0.0
        self._sent = b""

    def idle(self) -> None:
        # The exporter never writes: if the channel is readable, it has gone.
        if self._channel and process.readable([self._channel.fileno()], 0):
            self.close()
            raise ChildProcessError("the metrics exporter has died, and will be started again")
        if self._channel is None and time.monotonic() >= self._start_at:
            self._start()
        self._send()

    def close(self) -> None:
        if self._channel:
            self._send()
            with suppress(OSError):
                self._channel.shutdown(socket.SHUT_WR)
            process.readable([self._channel.fileno()], _TIME_TO_STOP_S)
            process.kill(self._pid)
            self._channel.close()
            self._channel = None

    def _send(self) -> None:
        news = pickle.dumps((self._recorder.counts, self._recorder.last_pass))
        if self._channel and news != self._sent:
            with suppress(OSError):
                self._channel.send(news, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
                self._sent = news

    def _start(self) -> None:
        def export() -> None:
            from scanner.metrics.exporter import Exporter

            Exporter(self._site, theirs, self._address, self._schedule).run()

        self._start_at = time.monotonic() + _RESTART_AFTER_S
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._pid = process.fork(export, keep=[theirs.fileno()])
        self._channel, self._sent = ours, b""


def listen_address(text: str) -> tuple[str, int] | None:
    """From PORT, HOST:PORT or [IPv6]:PORT. Without a host, it is loopback."""
    if not text:
        return None
    host, _, port = (part.strip() for part in text.rpartition(":"))
    bracketed = host.startswith("[") and host.endswith("]")
    is_port = port.isascii() and port.isdigit() and len(port) < 6 and 0 < int(port) < 65536
    if not is_port or set(host) & set(" /" if bracketed else " /:[]"):
        raise ConfigError(f"metrics_listen: {text[:60]!r} is neither PORT nor HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)
