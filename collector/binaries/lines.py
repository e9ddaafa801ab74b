"""Source lines and inline frames, from one run of llvm-symbolizer or addr2line."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from collector.binaries.elf import ADDRESS_LIMIT, Elf
from collector.binaries.finder import Binary
from collector.binaries.names import readable
from collector.errors import PmuscopeError
from collector.profile.model import NO_INDEX, UNKNOWN, as_text

_TIMEOUT_SECONDS = 600
_TOOLS = {
    "llvm-symbolizer": ["--output-style=GNU", "--addresses", "--inlines", "--no-demangle", "--obj"],
    "addr2line": ["--addresses", "--inlines", "--functions", "--exe"],
}
_ADDRESS = re.compile(rb"^0x[0-9a-f]+\n", re.MULTILINE)
_FRAME = re.compile(rb"(.*)\n(.*):(\d+|\?)(?: \(discriminator \d+\))?\n")


class SourceFrame(NamedTuple):
    function: str
    file: str
    line: int
    """0 where the compiler gave the code no line."""


def source_lines(binary: Binary, addresses: Iterable[int]) -> list[list[SourceFrame]]:
    """For each ELF address, its frames, innermost inline frame first; none without debug information.

    The last frame has the name that a profile gives the function.
    """
    wanted = [int(address) for address in addresses]
    elf = binary.elf if _has_lines(binary.elf) else binary.debug_file
    distinct = sorted({address for address in wanted if 0 <= address < ADDRESS_LIMIT})
    if elf is None or not _has_lines(elf) or not distinct:
        return [[] for _ in wanted]
    found = dict(zip(distinct, _look_up(binary, elf, distinct), strict=True))
    rows = binary.symbols.find(np.array(distinct)).tolist()
    names = {row: binary.symbols.name(row, binary.module.short_name) for row in set(rows) - {NO_INDEX}}
    for frames, row in zip(found.values(), rows, strict=True):
        if frames and row in names and frames[-1].function != names[row]:
            frames[-1] = frames[-1]._replace(function=names[row])
    return [list(found.get(address, ())) for address in wanted]


def _has_lines(elf: Elf) -> bool:
    return bool(elf.section(b".debug_line") or elf.section(b".zdebug_line"))


def _look_up(binary: Binary, elf: Elf, addresses: list[int]) -> list[list[SourceFrame]]:
    tools = [tool for tool in _TOOLS if shutil.which(tool)]
    for tool in tools:
        if answers := _run(tool, elf, addresses):
            return answers
    if not tools:
        from collector.binaries.dwarf import read_frames

        if read := read_frames(elf, addresses):
            return [[_frame(*frame) for frame in frames] for frames in read]
    raise PmuscopeError(
        f"the debug information of {binary.module.name} cannot be read; rebuild it, or install a newer "
        "llvm-symbolizer"
    )


def _frame(function: bytes, file: bytes, line: int) -> SourceFrame:
    name = UNKNOWN if function in (b"", b"??") else readable(function)
    return SourceFrame(name, as_text(os.path.normpath(file)), line)


def _run(tool: str, elf: Elf, addresses: list[int]) -> list[list[SourceFrame]] | None:
    # With these variables, the tools would fetch from the network or change their output.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("DEBUGINFOD", "LLVM_SYMBOLIZER"))}
    try:
        # The descriptor names the file that was verified, whatever is at its path by now.
        output = subprocess.run(
            [tool, *_TOOLS[tool], elf.file.path],
            input="".join(f"{address:#x}\n" for address in addresses).encode(),
            capture_output=True,
            check=True,
            env=environment,
            pass_fds=[elf.file.number],
            timeout=_TIMEOUT_SECONDS,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    # Neighbouring instructions share whole answers, and answers share frames.
    parse = cache(partial(_parse, cache(_frame)))
    answers = [list(parse(answer)) for answer in _ADDRESS.split(output)[1:]]
    return answers if len(answers) == len(addresses) else None


def _parse(make_frame: Callable[[bytes, bytes, int], SourceFrame], answer: bytes) -> list[SourceFrame]:
    frames = [(name, file, int(line.replace(b"?", b"0"))) for name, file, line in _FRAME.findall(answer)]
    # For code without debug information, the tools offer a file name from the symbol table, or `??`.
    return [make_frame(*frame) for frame in frames] if any(line for _, _, line in frames) else []
