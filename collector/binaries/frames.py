"""The extents of functions, from the unwind tables that stripping leaves behind."""

import struct

import numpy as np
from numpy.typing import NDArray

from collector.binaries.elf import MAX_TABLE_BYTES, PF_X, PT_GNU_EH_FRAME, Elf

Addresses = NDArray[np.int64]
_USUAL_HEADER = bytes([1, 0x1B, 0x03, 0x3B])
"""Version 1; a pc-relative pointer, a count and a table relative to the header, all of 4 bytes."""
_MAX_WALKED_ENTRIES = 1 << 20


def function_ranges(elf: Elf) -> tuple[Addresses, Addresses]:
    """The start and end of each frame description entry (FDE), sorted."""
    base, frames, entries = _indexed_entries(elf) or _walked_entries(elf)
    entries = entries[(entries >= 0) & (entries + 16 <= len(frames))]
    if not len(entries):
        return entries, entries
    # An FDE is: length, CIE pointer, start, size. Compilers for all four architectures write the start
    # pc-relative in 4 bytes; in any other encoding it reads as nonsense and fails the check below.
    words = np.ndarray(len(frames) - 3, elf.order + "i4", frames, strides=(1,))
    starts = base + entries + 8 + words[entries + 8]
    ends = starts + words[entries + 12]
    in_code = np.zeros(len(starts), bool)
    for load in elf.loads:
        if load.flags & PF_X:
            in_code |= (starts >= load.address) & (ends <= load.address + load.file_size)
    valid = np.flatnonzero(in_code & (ends > starts))
    order = valid[np.argsort(starts[valid], kind="stable")]
    return starts[order], ends[order]


def _indexed_entries(elf: Elf) -> tuple[int, bytes, Addresses] | None:
    segment = elf.segment_of_type(PT_GNU_EH_FRAME)
    header = elf.table(segment.offset, segment.file_size) if segment else b""
    if not segment or len(header) < 20 or header[:4] != _USUAL_HEADER:
        return None
    distance, count = struct.unpack_from(elf.order + "iI", header, 4)
    table = elf.records(header[12:], [("start", "i4"), ("entry", "i4")])[:count]
    base = segment.address + 4 + distance
    entries = table["entry"].astype(np.int64) + (segment.address - base)
    return base, elf.read(base, min(int(entries.max(initial=0)) + 16, MAX_TABLE_BYTES)), entries


def _walked_entries(elf: Elf) -> tuple[int, bytes, Addresses]:
    """Static binaries often have no index."""
    section = elf.section(b".eh_frame")
    frames = elf.contents(section) if section else b""
    head, entries, at = struct.Struct(elf.order + "II"), [], 0
    for _ in range(_MAX_WALKED_ENTRIES):
        if at + head.size > len(frames):
            break
        length, parent = head.unpack_from(frames, at)
        if length and parent:
            entries.append(at)
        at += 4 + length
    return section.address if section else 0, frames, np.array(entries, np.int64)
