"""The code that the kernel maps into every process. It has no file, so ours stands in for theirs."""

import ctypes
from functools import cache
from pathlib import Path

from collector.binaries.elf import Elf
from collector.binaries.files import File

VDSO_PATH = b"[vdso]"


@cache
def own_vdso() -> Elf | None:
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        if line.split()[5:] == [VDSO_PATH]:
            start, end = (int(address, 16) for address in line.split()[0].split(b"-"))
            return Elf(File.in_memory(ctypes.string_at(start, end - start)))
    return None
