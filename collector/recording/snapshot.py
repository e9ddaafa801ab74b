"""Tells the timeline of tasks and mappings whose records came before the recording, or were lost."""

import contextlib
import os
import time
from collections.abc import Collection
from pathlib import Path

from collector.recording.timeline import Timeline


def all_processes() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def descendants(roots: Collection[int]) -> list[int]:
    """The roots too."""
    import psutil  # slow to import, and needed only after a loss

    found = list(roots)
    for root in roots:
        with contextlib.suppress(psutil.Error):
            found += [child.pid for child in psutil.Process(root).children(recursive=True)]
    return found


def describe_processes(timeline: Timeline, pids: Collection[int], *, with_data: bool) -> None:
    """A process that is gone, or whose mappings we may not read, is passed over."""
    for pid in pids:
        with contextlib.suppress(OSError):
            tids = os.listdir(f"/proc/{pid}/task")
            for tid in tids:
                with contextlib.suppress(OSError):
                    name = Path(f"/proc/{pid}/task/{tid}/comm").read_bytes().removesuffix(b"\n")
                    timeline.add_task(pid, int(tid), name, time.monotonic_ns())
            # A leader that has exited shows no mappings; any living thread does.
            maps = (
                Path(f"/proc/{pid}/maps").read_bytes()
                or Path(f"/proc/{pid}/task/{tids[-1]}/maps").read_bytes()
            )
            _describe_mappings(timeline, pid, maps, with_data)


def _describe_mappings(timeline: Timeline, pid: int, maps: bytes, with_data: bool) -> None:
    now = time.monotonic_ns()
    for line in maps.split(b"\n")[:-1]:
        span, rights, offset, device, inode, *name = line.split(None, 5)
        if with_data or b"x" in rights:
            start, end = span.split(b"-")
            timeline.add_mapping(
                name[0].replace(b"\\012", b"\n") if name else b"//anon",
                pid=pid,
                start=int(start, 16),
                end=int(end, 16),
                pgoff=int(offset, 16),
                device=os.makedev(*(int(number, 16) for number in device.split(b":"))),
                inode=int(inode),
                mapped_at=now,
            )
