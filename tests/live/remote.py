"""A backend that lives inside a lab, where its batch system can be reached."""

import pickle
import subprocess

_SERVER = """
import pickle, sys
from backends.registry import backend_class
requests, replies = sys.stdin.buffer, sys.stdout.buffer
name, options = pickle.load(requests)
backend = backend_class(name)(options)
while requests.peek(1):
    method, arguments = pickle.load(requests)
    try:
        outcome = getattr(backend, method)(*arguments), None
    except Exception as error:
        outcome = None, error
    pickle.dump(outcome, replies)
    replies.flush()
"""


class RemoteBackend:
    """Use it in a `with`. Every method call is made on the real backend."""

    def __init__(self, lab, name, options):
        self._server = lab.popen(
            "python", "-c", _SERVER, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._send(name, options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.communicate(timeout=60)

    def __getattr__(self, method):
        def forward(*arguments):
            self._send(method, arguments)
            value, error = pickle.load(self._server.stdout)
            if error:
                raise error
            return value

        return forward

    def _send(self, *message):
        pickle.dump(message, self._server.stdin)
        self._server.stdin.flush()
