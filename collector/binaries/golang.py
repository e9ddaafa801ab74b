"""Go's own table of functions, which stripping leaves because the runtime needs it. Go writes no FDEs."""

import numpy as np

from collector.binaries.elf import ADDRESS_LIMIT, Elf
from collector.binaries.frames import Addresses

_MAGIC_SINCE_1_18 = (0xFFFFFFF0, 0xFFFFFFF1)
_TEXT_PADDING = 64


def go_functions(elf: Elf) -> tuple[Addresses, Addresses, Addresses, bytes] | None:
    """Starts, ends, the places of their names, and the names."""
    section = elf.section(b".gopclntab") or elf.section(b".data.rel.ro.gopclntab")
    text = elf.section(b".text")
    data = elf.contents(section) if section else b""
    if not text or len(data) < 72 or np.frombuffer(data, elf.order + "u4", 1)[0] not in _MAGIC_SINCE_1_18:
        return None
    header = np.frombuffer(data, elf.order + elf.word, 8, 8).tolist()
    count, _, base, names_at, names_end, _, _, table_at = header
    if not (all(0 <= field < ADDRESS_LIMIT for field in header) and 0 < 8 * count < len(data) - table_at - 4):
        return None
    # Pairs of an entry point and the place of its record, then the end of the last function.
    table = np.frombuffer(data, elf.order + "u4", 2 * count + 1, table_at).astype(np.int64)
    if not base:  # Left to a relocation, or out: it is known only where Go's code fills the section.
        if not 0 <= text.size - table[-1] <= _TEXT_PADDING:
            return None
        base = text.address
    words = np.ndarray(len(data) - 3, elf.order + "u4", data, strides=(1,))
    # `take` would first copy this overlapping view, to four times the section's size.
    places = words[np.minimum(table_at + table[1::2] + 4, len(words) - 1)].astype(np.int64)
    names = data[names_at:names_end] + b"\0"
    return base + table[:-1:2], base + table[2::2], np.minimum(places, len(names) - 1), names
