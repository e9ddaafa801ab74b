"""Which CPUs there are, and which came or went."""

import contextlib
import re
from pathlib import Path

from collector.errors import PmuscopeError
from collector.kernel.descriptor import Descriptor, Site, dummy_attr

_SYSFS = Path("/sys/devices/system/cpu")
MOST_CPUS = 65536


def parse_cpu_list(text: str) -> frozenset[int]:
    cpus: set[int] = set()
    for item in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,5})\s*(?:-\s*(\d{1,5})\s*)?", item, re.ASCII)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if not first <= last < MOST_CPUS:
            raise PmuscopeError(f"'{text}' is not a list of CPUs; write it like 0,2,4-7")
        cpus.update(range(first, last + 1))
    return frozenset(cpus)


def online_cpus() -> frozenset[int]:
    return parse_cpu_list((_SYSFS / "online").read_text())


def present_cpus() -> frozenset[int]:
    """Offline ones too."""
    return parse_cpu_list((_SYSFS / "present").read_text())


class CpuWatch:
    """CPU-wide events freeze for good when their CPU goes offline, however briefly. A dummy's clock too."""

    def __init__(self, wanted: frozenset[int] | None) -> None:
        self._wanted = wanted
        self._dummies: dict[int, Descriptor] = {}

    def changes(self) -> tuple[list[int], list[int]]:
        """The CPUs whose events are dead, and those that need new ones: at first, all that are online."""
        dead = [cpu for cpu in self._dummies if self._is_frozen(cpu)]
        for cpu in dead:
            self.forget(cpu)
        online = online_cpus()
        new = sorted((online if self._wanted is None else online & self._wanted) - self._dummies.keys())
        for cpu in new:
            # Whatever the reason, the real events will meet it too, and explain it.
            with contextlib.suppress(OSError):
                self._dummies[cpu] = Descriptor(dummy_attr(), Site(cpu=cpu))
        return dead, new

    def forget(self, cpu: int) -> None:
        """Offers the CPU as new again, once it is online."""
        if dummy := self._dummies.pop(cpu, None):
            dummy.close()

    def close(self) -> None:
        for cpu in list(self._dummies):
            self.forget(cpu)

    def _is_frozen(self, cpu: int) -> bool:
        first = self._dummies[cpu].read()
        return all(self._dummies[cpu].read() == first for _ in range(3))
