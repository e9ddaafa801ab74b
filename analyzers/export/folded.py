"""Folded stacks, `main;walk 1943000000`, as flamegraph.pl, inferno and speedscope read them."""

import re
from collections import Counter

import numpy as np

from analyzers.export.frames import CallPaths, frame_name, without_addresses
from collector.profile.model import Profile

# Readers take a number after a space for a second count, and a line that starts with "#" for a comment.
_MISREAD = re.compile(r"^[# ]| (?=[\d.]*$)")


def _one_frame(name: str) -> str:
    """The format has no quoting, so whatever would end the frame or the line is replaced."""
    if not name.isprintable():
        name = repr(name)[1:-1]
    return _MISREAD.sub("_", name.replace(";", ":"))


def encode_folded(profile: Profile, event: int, *, by_process: bool = False) -> bytes:
    """One line for each stack, outermost frame first, with the sum of its samples' weights."""
    paths = CallPaths(without_addresses(profile), event, by_process=by_process)
    names = np.array([_one_frame(frame_name(profile, function)) for function in profile.functions], object)
    roots = [f"{_one_frame(name)};" if by_process else "" for name in paths.process_names]
    lines: Counter[str] = Counter()
    for path, (process, weight) in enumerate(zip(paths.process.tolist(), paths.weight.tolist(), strict=True)):
        lines[roots[process] + ";".join(names[paths.functions[path][::-1]].tolist())] += weight
    return "".join(f"{stack} {weight}\n" for stack, weight in sorted(lines.items())).encode()
