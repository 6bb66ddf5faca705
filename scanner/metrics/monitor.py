"""The observer that keeps an exporter running, and tells it the scanner's figures.

Serving, the text file and the schedule are all that program's work, so none can delay a pass. One
socket is its standard input, on which it gets a Site and then Figures, and its standard error.
"""

from __future__ import annotations

import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from scanner.history.recorder import Recorder
from scanner.history.totals import LastPass
from scanner.metrics.programs import command_line
from scanner.passes.observer import Observer
from scanner.site import Site

_RESTART_AFTER_S = 5.0


class Figures(NamedTuple):
    counts: dict[str, float]
    last_pass: LastPass | None


class Monitor(Observer):
    def __init__(self, site: Site, recorder: Recorder) -> None:
        self._site, self._recorder = site, recorder
        self._channel: socket.socket | None = None
        self._start_at = 0.0
        self._latest = self._unsent = b""

    def idle(self) -> None:
        if self._channel is None and time.monotonic() >= self._start_at:
            self._start()
        if self._channel and not self._exchange(self._channel):
            self.close()
            raise ChildProcessError("the metrics exporter has died, and will be started again")

    def close(self) -> None:
        """The exporter writes its file once more, and ends by itself."""
        if self._channel:
            self._exchange(self._channel)
            self._channel.close()
            self._channel = None

    def _exchange(self, channel: socket.socket) -> bool:
        """Send the figures if they are new, and log what it has said. False if it has gone."""
        news = pickle.dumps(Figures(self._recorder.counts, self._recorder.last_pass))
        if news != self._latest and not self._unsent:
            self._latest = self._unsent = news
        with suppress(OSError):
            self._unsent = self._unsent[channel.send(self._unsent, socket.MSG_NOSIGNAL) :]
        try:
            said = channel.recv(1 << 16)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        with suppress(OSError):
            os.write(sys.stderr.fileno(), said)
        return bool(said)

    def _start(self) -> None:
        self._start_at = time.monotonic() + _RESTART_AFTER_S
        # As the scanner has it, since the files may have been spoilt since they were read.
        site = self._site.reread()
        site.arc, site.settings = self._site.arc, self._site.settings
        self._latest = pickle.dumps(Figures(self._recorder.counts, self._recorder.last_pass))
        self._unsent = pickle.dumps(site) + self._latest
        ours, theirs = socket.socketpair()
        with theirs:
            self._exporter = subprocess.Popen(
                command_line("scanner.metrics.exporter"),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=theirs.fileno(),
                start_new_session=True,
            )
        threading.Thread(target=self._exporter.wait, daemon=True).start()
        ours.setblocking(False)
        self._channel = ours
