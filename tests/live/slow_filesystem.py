"""A stand-in for a network filesystem: a FUSE passthrough, with delays and faults to order.

It speaks the kernel's protocol (linux/fuse.h) itself. libfuse's bindings hide the interrupts and
the node ids, by which a hang becomes killable and a handle stale.
"""

import errno
import heapq
import itertools
import os
import select
import struct
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

_OPERATIONS = {1: "lookup", 3: "getattr", 4: "setattr", 5: "readlink", 10: "unlink", 12: "rename"}
_OPERATIONS |= {14: "open", 15: "read", 16: "write", 17: "statfs", 18: "release", 20: "fsync"}
_OPERATIONS |= {26: "init", 27: "opendir", 28: "readdir", 29: "releasedir", 35: "create"}
_OPERATIONS |= {2: "forget", 36: "interrupt", 42: "forget"}
_NEVER_DISTURBED = {"init", "release", "releasedir"}
# Where in its request an operation has the name of a directory's entry.
_NAME_AT = {"lookup": 0, "unlink": 0, "rename": 8, "create": 16}
_HEADER = struct.Struct("4xIQQII8x")
_MOST_BYTES = 128 << 10
_ATOMIC_O_TRUNC, _BIG_WRITES, _PARALLEL_DIROPS, _DIRECT_IO = 1 << 3, 1 << 5, 1 << 18, 1
_SET_MODE, _SET_UID, _SET_GID, _SET_SIZE, _SET_MTIME = 1, 2, 4, 8, 32
_ROOT_NODE = 1


class Error(NamedTuple):
    number: int = errno.EIO
    done: bool = False  # the operation takes effect all the same, as when only the reply is lost
    torn: bool = False  # of a write, half takes effect


class Hang(NamedTuple):
    """Until heal(), when the operation takes effect."""

    killable: bool = True


class _Request(NamedTuple):
    number: int
    operation: str
    node: int
    path: str | None  # None if the handle is stale
    uid: int
    gid: int
    body: bytes


class SlowFilesystem:
    """Shows the directory `real`. Namespace.mount() mounts it.

    Set `fault` to a function of the operation and the real path that gives an Error, a Hang or
    nothing. As with NFS, a client keeps names and attributes for `cache_s`.
    """

    def __init__(self, real, latency_s=0.0, sync_s=0.0, cache_s=3):
        self.real, self.latency_s, self.sync_s, self.cache_s = str(real), latency_s, sync_s, cache_s
        self.fault, self.counts, self.hanging = _no_fault, Counter(), {}
        self._lock, self._thread = threading.Lock(), None

    def connect(self):
        """Returns a descriptor to mount. Call serve() once it is mounted."""
        self._device = os.open("/dev/fuse", os.O_RDWR | os.O_NONBLOCK)
        self._server, self._delayed = _Passthrough(self.real, self.cache_s), []
        return self._device

    def serve(self):
        self._connected = True
        self._thread = threading.Thread(target=self._loop, daemon=True)
        self._thread.start()

    def disconnect(self):
        """Every call that waits, and every file that is open, gets an error."""
        if self._thread:
            self._connected = False
            self._thread.join()
            self._thread, self.hanging = None, {}

    def heal(self):
        with self._lock:
            self.fault, hanging, self.hanging = _no_fault, self.hanging, {}
            for request, _ in hanging.values():
                self._answer(request, None)

    def fail_over(self):
        """Handles that were given out are stale, and new lookups work."""
        with self._lock:
            self._server.forget_nodes()

    def _loop(self):
        try:
            while self._connected:
                wait_s = self._delayed[0][0] - time.monotonic() if self._delayed else 0.02
                readable, _, _ = select.select([self._device], [], [], max(wait_s, 0))
                with self._lock:
                    with suppress(BlockingIOError):
                        if readable:
                            self._receive(os.read(self._device, 2 * _MOST_BYTES))
                    while self._delayed and self._delayed[0][0] <= time.monotonic():
                        _, request, error = heapq.heappop(self._delayed)
                        self._answer(request, error)
        except OSError as error:
            if error.errno not in (errno.ENODEV, errno.ECONNABORTED):  # it has been unmounted
                raise
        finally:
            os.close(self._device)
            self._server.close()

    def _receive(self, data):
        code, number, node, uid, gid = _HEADER.unpack_from(data)
        operation, body = _OPERATIONS.get(code), data[_HEADER.size :]
        path = self._server.paths.get(node)
        if path and operation in _NAME_AT:
            path += "/" + os.fsdecode(body[_NAME_AT[operation] :].partition(b"\0")[0])
        request = _Request(number, operation, node, path, uid, gid, body)
        if operation is None:
            self._answer(request, Error(errno.ENOSYS))
        elif operation == "interrupt":
            self._interrupt(*struct.unpack("Q", body))
        elif operation in _NEVER_DISTURBED:
            self._answer(request, None)
        elif operation != "forget":
            self.counts[operation] += 1
            fault = self.fault(operation, path) if path else Error(errno.ESTALE)
            if isinstance(fault, Hang):
                self.hanging[number] = request, fault
            else:
                delay_s = self.sync_s if operation == "fsync" else self.latency_s
                heapq.heappush(self._delayed, (time.monotonic() + delay_s, request, fault or None))

    def _interrupt(self, number):
        request, hang = self.hanging.get(number, (None, None))
        if hang and hang.killable:
            del self.hanging[number]
            self._answer(request, Error(errno.EINTR))

    def _answer(self, request, error):
        reply, status = b"", error.number if error else 0
        try:
            if not error or error.done:
                reply = getattr(self._server, request.operation)(request) or b""
            elif error.torn and request.operation == "write":
                self._server.write(request, share=0.5)
        except OSError as failure:
            status = status or failure.errno
        reply = b"" if status else reply
        with suppress(FileNotFoundError):  # nobody waits for it any more
            header = struct.pack("IiQ", 16 + len(reply), -status, request.number)
            os.write(self._device, header + reply)


def _no_fault(operation, path):
    return None


class _Passthrough:
    """A method for each operation, which returns the reply. The kernel checks permissions."""

    def __init__(self, real, cache_s):
        self._real, self._cache_s = real, cache_s
        self._numbers, self._files, self._listings = itertools.count(_ROOT_NODE + 1), set(), {}
        self.forget_nodes()

    def forget_nodes(self):
        self.paths, self._nodes = {_ROOT_NODE: self._real}, {}

    def close(self):
        for descriptor in self._files:
            os.close(descriptor)

    def init(self, request):
        flags = _ATOMIC_O_TRUNC | _BIG_WRITES | _PARALLEL_DIROPS
        return struct.pack("IIIIHHII36x", 7, 31, _MOST_BYTES, flags, 64, 48, _MOST_BYTES, 1)

    def lookup(self, request):
        status = os.lstat(request.path)
        node = self._nodes.setdefault((request.path, status.st_ino), next(self._numbers))
        self.paths[node] = request.path
        return struct.pack("Q8xQQ8x", node, self._cache_s, self._cache_s) + _attributes(status)

    def getattr(self, request):
        return struct.pack("Q8x", self._cache_s) + _attributes(os.lstat(request.path))

    def setattr(self, request):
        fields = struct.unpack_from("I12xQ16xQ12xI4xI4xII", request.body)
        which, size, mtime_s, mtime_ns, mode, uid, gid = fields
        if which & _SET_SIZE:
            os.truncate(request.path, size)
        elif which & _SET_MTIME:
            os.utime(request.path, ns=(mtime_s * 10**9 + mtime_ns,) * 2)
        if which & _SET_MODE:
            os.chmod(request.path, mode & 0o7777)
        if which & (_SET_UID | _SET_GID):
            os.chown(request.path, uid if which & _SET_UID else -1, gid if which & _SET_GID else -1)
        return self.getattr(request)

    def readlink(self, request):
        return os.fsencode(os.readlink(request.path))

    def unlink(self, request):
        self._nodes.pop((request.path, os.lstat(request.path).st_ino), None)
        os.unlink(request.path)

    def rename(self, request):
        (directory,) = struct.unpack_from("Q", request.body)
        if directory not in self.paths:
            raise OSError(errno.ESTALE, "stale")
        _, name, _ = request.body[8:].split(b"\0")
        target, inode = f"{self.paths[directory]}/{name.decode()}", os.lstat(request.path).st_ino
        os.rename(request.path, target)
        if node := self._nodes.pop((request.path, inode), None):
            self._nodes[target, inode], self.paths[node] = node, target

    def open(self, request, mode=0):
        (flags,) = struct.unpack_from("I", request.body)
        # As on NFS, the client works out where an append goes.
        flags &= os.O_ACCMODE | os.O_TRUNC | os.O_CREAT | os.O_EXCL
        descriptor = os.open(request.path, flags, mode)
        self._files.add(descriptor)
        return struct.pack("QI4x", descriptor, _DIRECT_IO)

    def create(self, request):
        (mode,) = struct.unpack_from("4xI", request.body)
        opened = self.open(request, mode & 0o777)
        os.chown(request.path, request.uid, request.gid)
        return self.lookup(request) + opened

    def read(self, request):
        descriptor, offset, size = struct.unpack_from("QQI", request.body)
        return os.pread(descriptor, size, offset)

    def write(self, request, share=1):
        descriptor, offset, size = struct.unpack_from("QQI", request.body)
        data = request.body[40 : 40 + int(size * share)]
        return struct.pack("I4x", os.pwrite(descriptor, data, offset))

    def fsync(self, request):
        """It costs only the delay, so that the real disk plays no part."""

    def release(self, request):
        (descriptor,) = struct.unpack_from("Q", request.body)
        self._files.remove(descriptor)
        os.close(descriptor)

    def statfs(self, request):
        real = os.statvfs(self._real)
        counts = real.f_blocks, real.f_bfree, real.f_bavail, real.f_files, real.f_ffree
        return struct.pack("5Q3I28x", *counts, real.f_bsize, real.f_namemax, real.f_frsize)

    def opendir(self, request):
        handle = next(self._numbers)
        self._listings[handle] = sorted(os.listdir(os.fsencode(request.path)))
        return struct.pack("Q8x", handle)

    def readdir(self, request):
        handle, offset, size = struct.unpack_from("QQI", request.body)
        reply = b""
        for number, name in enumerate(self._listings[handle][offset:], offset + 1):
            entry = struct.pack("QQI4x", number, number, len(name)) + name + bytes(-len(name) % 8)
            if len(reply) + len(entry) > size:
                break
            reply += entry
        return reply

    def releasedir(self, request):
        del self._listings[struct.unpack_from("Q", request.body)[0]]


def _attributes(status):
    instants_ns = status.st_atime_ns, status.st_mtime_ns, status.st_ctime_ns
    seconds, fractions = zip(*(divmod(each, 10**9) for each in instants_ns))
    sizes = status.st_ino, status.st_size, status.st_blocks
    owned = status.st_mode, status.st_nlink, status.st_uid, status.st_gid
    return struct.pack("6Q7I4xI4x", *sizes, *seconds, *fractions, *owned, 4096)
