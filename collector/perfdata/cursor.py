"""Reads the fields of perf's headers and records, and trusts none of their sizes."""

import struct
from typing import Any


class DamageError(Exception):
    """Bytes that cannot be what the format says. The message ends a sentence about the file."""


class Cursor:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    @property
    def left(self) -> int:
        return len(self._data) - self._at

    def take(self, size: int) -> bytes:
        if not 0 <= size <= self.left:
            raise DamageError("has a field that runs past the end of its record")
        self._at += size
        return self._data[self._at - size : self._at]

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}")))

    def u32(self) -> int:
        return int.from_bytes(self.take(4), "little")

    def u64(self) -> int:
        return int.from_bytes(self.take(8), "little")

    def words(self) -> list[int]:
        """All the whole 64-bit words that are left."""
        return list(self.unpack(f"{self.left // 8}Q"))

    def padded_text(self, size: int) -> bytes:
        return self.take(size).partition(b"\0")[0]

    def text(self) -> bytes:
        """A string with its length in front."""
        return self.padded_text(self.u32())
