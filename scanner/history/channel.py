"""Messages between the recorder and its writer. Neither end ever waits for the other."""

from __future__ import annotations

import pickle
import select
import socket
from collections import deque
from contextlib import suppress
from typing import Any

_LENGTH_BYTES = 4


class Outbox:
    """It outlives a socket: a message that was cut short is sent whole on the next."""

    def __init__(self) -> None:
        self.waiting_bytes = 0
        self._messages: deque[bytes] = deque()
        self._sent_of_first = 0

    def put(self, message: object) -> None:
        body = pickle.dumps(message)
        self._messages.append(len(body).to_bytes(_LENGTH_BYTES, "big") + body)
        self.waiting_bytes += _LENGTH_BYTES + len(body)

    def send(self, channel: socket.socket, wait: bool = False) -> None:
        """As much as the socket takes. An end that has gone is noticed by Inbox."""
        flags = socket.MSG_NOSIGNAL | (0 if wait else socket.MSG_DONTWAIT)
        with suppress(BlockingIOError, ConnectionError):
            while self._messages:
                first = memoryview(self._messages[0])
                self._sent_of_first += channel.send(first[self._sent_of_first :], flags)
                if self._sent_of_first == len(first):
                    self.waiting_bytes -= len(self._messages.popleft())
                    self._sent_of_first = 0

    def rewind(self) -> None:
        self._sent_of_first = 0


class Inbox:
    def __init__(self, channel: socket.socket) -> None:
        self.has_ended = False
        self._channel = channel
        self._received = bytearray()

    def take(self) -> list[Any]:
        """The whole messages among what has come."""
        try:
            chunk = self._channel.recv(1 << 20, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return []
        except ConnectionError:
            chunk = b""
        self.has_ended = not chunk
        self._received += chunk
        messages = []
        while len(self._received) >= _LENGTH_BYTES:
            end = _LENGTH_BYTES + int.from_bytes(self._received[:_LENGTH_BYTES], "big")
            if len(self._received) < end:
                break
            messages.append(pickle.loads(self._received[_LENGTH_BYTES:end]))
            del self._received[:end]
        return messages

    def wait_for_end(self, timeout_s: float) -> bool:
        """Whether the other end has sent its last, even if we have not taken it all."""
        poller = select.poll()
        poller.register(self._channel, select.POLLRDHUP)
        return bool(poller.poll(timeout_s * 1000))
