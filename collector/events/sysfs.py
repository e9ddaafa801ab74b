"""The PMUs that the kernel describes under /sys/bus/event_source/devices. Files are read on first use."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

SYSFS = Path("/sys")


@dataclass(frozen=True)
class Pmu:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def type(self) -> int:
        return int((self.folder / "type").read_text())

    @cached_property
    def is_core(self) -> bool:
        return self.name == "cpu" or (self.folder / "cpus").exists()

    @cached_property
    def cpus(self) -> frozenset[int] | None:
        listed = self.read("cpus") or self.read("cpumask")
        if listed is None:
            return None
        spans = (span.partition("-") for span in listed.split(",") if span)
        return frozenset(cpu for low, _, high in spans for cpu in range(int(low), int(high or low) + 1))

    def read(self, name: str) -> str | None:
        try:
            return (self.folder / name).read_text().strip()
        except FileNotFoundError:
            return None


class Pmus:
    def __init__(self, sysfs: Path = SYSFS) -> None:
        self._folder = sysfs / "bus/event_source/devices"

    @cached_property
    def by_name(self) -> dict[str, Pmu]:
        names = os.listdir(self._folder) if self._folder.is_dir() else []
        return {name.lower(): Pmu(self._folder / name) for name in sorted(names)}

    @cached_property
    def cores(self) -> list[Pmu]:
        """One PMU for each kind of core."""
        if (self._folder / "cpu").exists():  # spares a server the look at its hundreds of uncore PMUs
            return [Pmu(self._folder / "cpu")]
        return sorted((pmu for pmu in self.by_name.values() if pmu.is_core), key=lambda pmu: pmu.type)
