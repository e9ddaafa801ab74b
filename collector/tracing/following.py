"""Reads the tracer's file while the command still writes it."""

import mmap
import os
import time
from contextlib import suppress

from collector.status import shell_status

_POLL_SECONDS = 0.01
_FREED_AT_ONCE = 4 << 20


class Follower:
    """Gives back the space of what it has read, so that the file holds only what is still to be read."""

    def __init__(self, descriptor: int, pid: int) -> None:
        self._descriptor, self._pid = descriptor, pid
        self._position = self._freed = 0
        self.status: int | None = None
        """The command's, as a shell gives it, once it has ended."""
        self.end = 0

    def read(self, size: int) -> bytes:
        """Fewer than `size` bytes only once the command has ended."""
        while len(data := os.pread(self._descriptor, size, self._position)) < size and self.status is None:
            self._wait()
        self._position += len(data)
        while self._position - self._freed >= _FREED_AT_ONCE:
            self._free()
        return data

    def _wait(self) -> None:
        ended, status = os.waitpid(self._pid, os.WNOHANG)
        if ended:
            self.end, self.status = time.time_ns(), shell_status(status)
        else:
            time.sleep(_POLL_SECONDS)

    def _free(self) -> None:
        # Python punches holes only through a mapping. A file system without holes just keeps the bytes.
        with suppress(OSError), mmap.mmap(self._descriptor, _FREED_AT_ONCE, offset=self._freed) as part:
            part.madvise(mmap.MADV_REMOVE)
        self._freed += _FREED_AT_ONCE
