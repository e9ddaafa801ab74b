"""String tables. Mangled names can be tens of megabytes, so a large table is read only where it is hit."""

import bisect
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from collector.binaries.elf import Elf, Section, string_at
from collector.binaries.files import File
from collector.binaries.names import MAX_NAME_BYTES
from collector.profile.model import Integers

MAX_HELD_BYTES = 512 << 10
_BLOCK_BITS = 20


class _Table(NamedTuple):
    base: int
    size: int
    text: bytes
    offset: int | None = None
    """Where it is in the binary, if it is not in `text`."""


class Strings:
    """Tables end to end, so that one number gives a name's place. Place 0 is the empty name."""

    def __init__(self, file: File) -> None:
        self.file: File | None = file
        """The binary. A long-lived owner sets it only while asking, so as not to keep it open."""
        self._tables = [_Table(0, 1, b"\0")]

    @property
    def nbytes(self) -> int:
        return sum(len(table.text) for table in self._tables)

    def add(self, text: bytes) -> range:
        """Returns the places that the table takes."""
        return self._append(len(text), text, None)

    def add_section(self, elf: Elf, section: Section | None) -> range:
        if section and section.size > MAX_HELD_BYTES and elf.file is self.file:
            return self._append(elf.available(section.offset, section.size), b"", section.offset)
        return self.add(elf.contents(section) if section else b"")

    def _append(self, size: int, text: bytes, offset: int | None) -> range:
        base = self._tables[-1].base + self._tables[-1].size
        self._tables.append(_Table(base, size, text, offset))
        return range(base, base + size)

    def _read(self, place: int, size: int) -> bytes:
        table = self._tables[bisect.bisect_right(self._tables, place, key=lambda table: table.base) - 1]
        within = place - table.base
        if table.offset is None:
            return table.text[within : within + size]
        return self.file.read(table.offset + within, min(size, table.size - within)) if self.file else b""

    def at(self, place: int) -> bytes:
        return string_at(self._read(place, MAX_NAME_BYTES), 0, MAX_NAME_BYTES)

    def initials(self, places: Integers) -> NDArray[np.uint8]:
        """The first byte of each name. All are in one table."""
        found, blocks = np.zeros(len(places), np.uint8), places >> _BLOCK_BITS
        for block in set(blocks.tolist()):
            inside = places[blocks == block]
            text = self._read(int(inside.min()), int(np.ptp(inside)) + 1) + b"\0"
            found[blocks == block] = np.frombuffer(text, np.uint8).take(inside - inside.min(), mode="clip")
        return found
