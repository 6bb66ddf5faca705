"""Serves the metrics over HTTP. Each request gets a child, so a slow client delays nobody."""

from __future__ import annotations

import signal
import socket
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ForkingTCPServer
from typing import Any

_LONGEST_REQUEST_S = 15


class Endpoint(ForkingTCPServer):
    allow_reuse_address = True
    block_on_close = False
    max_children = 16
    timeout = 0

    def __init__(
        self, address: tuple[str, int], text: Callable[[], str], private: socket.socket
    ) -> None:
        """`private` is closed in the children."""
        self.text, self._private = text, private
        self.address_family, *_, found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
        super().__init__(found, _Handler)  # type: ignore[arg-type]

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """With as many children as it allows, the library would wait for one of them."""
        self.collect_children()
        return len(self.active_children or ()) < self.max_children - 1

    def finish_request(self, request: Any, client_address: Any) -> None:
        self.socket.close()
        self._private.close()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.alarm(_LONGEST_REQUEST_S)
        super().finish_request(request, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up is not worth a line of the scanner's log."""


class _Handler(BaseHTTPRequestHandler):
    server: Endpoint

    def do_GET(self) -> None:
        if self.path.partition("?")[0] not in ("/", "/metrics"):
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        body = self.server.text().encode()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
