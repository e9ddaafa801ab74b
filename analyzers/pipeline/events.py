"""Which events count instructions, cycles or time, under whatever name."""

import enum
import re

from collector.profile.info import EventInfo


class Unit(enum.Enum):
    INSTRUCTIONS = enum.auto()
    CYCLES = enum.auto()
    BRANCHES = enum.auto()
    TIME = enum.auto()


_NAMES = {
    Unit.INSTRUCTIONS: r"instructions|inst_retired(\.(any|any_p|prec_dist))?|retired_instructions",
    Unit.CYCLES: r"(cpu[-_])?cycles|cpu_clk_unhalted\.(thread|core)(_p)?|unhalted_core_cycles",
    Unit.BRANCHES: r"branches|branch-instructions|br_inst_retired\.all_branches|br_retired",
}


def unit_of(event: EventInfo) -> Unit | None:
    if event.kind == "clock":
        return Unit.TIME
    words = re.split(r"[/:,]", event.name.lower())
    return next((u for u, name in _NAMES.items() if any(re.fullmatch(name, word) for word in words)), None)


def scale_of(event: EventInfo) -> float:
    """Makes up for the time that multiplexing kept the event off the counters."""
    return 1 / event.running if event.running else 1.0


def events_in(unit: Unit, events: list[EventInfo], among: list[int]) -> list[int]:
    """The best-sampled event in this unit; on a hybrid CPU, one for each kind of core."""
    by_core: dict[str, int] = {}
    for index in sorted(among, key=lambda index: -events[index].samples):
        if events[index].samples and unit_of(events[index]) == unit:
            core = re.match(r"(cpu_(core|atom|lowpower)|armv\d\w*)/", events[index].name)
            by_core.setdefault(core[1] if core else "", index)
    return [by_core[""]] if "" in by_core else list(by_core.values())
