"""Decides how each event is sampled before anything is opened, so that the cost is known first."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field

from collector.errors import PmuscopeError
from collector.events.model import Event, EventGroup, EventKind
from collector.recording.options import SamplingOptions
from collector.recording.periods import (
    SHORTEST_CLOCK_PERIOD,
    SHORTEST_MULTIPLIER,
    Plan,
    Rate,
    fixed_plan,
    randomized_plan,
)
from collector.recording.tallies import descriptors_for_a_tally

# Every fork copies every inherited event, so past this many, two lanes serve in place of four.
_MOST_INHERITED_WITH_FOUR_LANES = 1024
LONGEST_PERIOD = 2**62


@dataclass(frozen=True)
class Unit:
    """Events that are opened as one group, once for each lane."""

    events: EventGroup
    indices: tuple[int, ...]
    """The events' numbers in the profile."""
    plans: tuple[Plan, ...]
    cpu_wide: bool
    is_tallied: bool

    @property
    def lanes(self) -> int:
        return len(self.plans[0].lanes)

    @property
    def counts_itself(self) -> bool:
        """Counters and debug registers are too scarce for a second, counting copy."""
        return self.events[0].kind not in (EventKind.CLOCK, EventKind.SOFTWARE)


@dataclass
class Layout:
    cpu_wide: bool
    """Tasks are watched from the CPUs' side, which is fair to short ones and costs a fork nothing."""
    count_by_cgroup: bool
    units: list[Unit] = field(default_factory=list)
    fastest_rate: float = 0
    notices: list[str] = field(default_factory=list)

    @property
    def has_tallies(self) -> bool:
        return self.count_by_cgroup or any(unit.is_tallied for unit in self.units)

    def descriptors(self, cpus: int, tasks: int) -> int:
        """At most; with those for rings, tracking, totals and noticing hotplug."""
        events = sum(len(unit.events) for unit in self.units)
        for_a_tally = descriptors_for_a_tally(by_cgroup=self.count_by_cgroup)
        sampling = sum(
            (unit.lanes * len(unit.events) + for_a_tally * unit.is_tallied) * (1 if unit.cpu_wide else tasks)
            for unit in self.units
        )
        tracking = 3 if self.cpu_wide else tasks
        copies = sum(not unit.counts_itself for unit in self.units) * self.count_by_cgroup
        tallying = self.has_tallies * (1 + copies + for_a_tally)
        return cpus * (1 + tracking + sampling + tallying) + (events + 1) * (tasks or cpus)


def lay_out(
    groups: Sequence[EventGroup],
    options: SamplingOptions,
    *,
    cpus: int,
    tasks: int,
    may_watch_cpus: bool,
    highest_rate: int,
    seed: int,
) -> Layout:
    """`tasks` is 0 where the target is CPUs or a cgroup."""
    events = [event for group in groups for event in group]
    layout = Layout(not tasks or (may_watch_cpus and not options.fixed_period), options.count_by_cgroup)
    is_crowded = not layout.cpu_wide and 4 * len(events) * cpus * tasks > _MOST_INHERITED_WITH_FOUR_LANES
    draw = random.Random(seed)
    for members in _sampled_together(groups):
        kind = members[0].kind
        # Other programs have their own data at a watched address. Their faults' stacks would flood a ring.
        floods = kind == EventKind.SOFTWARE and options.call_graph == "dwarf"
        cpu_wide = layout.cpu_wide and not (
            tasks and (floods or kind in (EventKind.WATCHPOINT, EventKind.OTHER))
        )
        rates = [_rate(event, options, highest_rate, layout) for event in members]
        plans = [
            fixed_plan(event, rate)
            if options.fixed_period
            else randomized_plan(
                event,
                rate,
                draw,
                cpu_wide=cpu_wide,
                lanes=2 if is_crowded else 4,
                oversampling=options.oversampling,
            )
            for event, rate in zip(members, rates, strict=True)
        ]
        is_tallied = cpu_wide and kind == EventKind.HARDWARE and (bool(tasks) or options.count_by_cgroup)
        indices = tuple(events.index(event) for event in members)
        layout.units.append(Unit(members, indices, tuple(plans), cpu_wide, is_tallied))
    return layout


def _sampled_together(groups: Sequence[EventGroup]) -> list[EventGroup]:
    """Only hardware events gain from a group: nothing else is multiplexed."""
    together: list[EventGroup] = []
    for group in groups:
        if hardware := tuple(event for event in group if event.kind == EventKind.HARDWARE):
            together.append(hardware)
        together += [(event,) for event in group if event.kind != EventKind.HARDWARE]
    return together


def _rate(event: Event, options: SamplingOptions, highest_rate: int, layout: Layout) -> Rate:
    period = event.period or (None if event.frequency else options.period)
    frequency = float(event.frequency or options.frequency)
    if (period or 0) > LONGEST_PERIOD:
        raise PmuscopeError(f"the period of {event.name} is too long; give one up to 2**62")
    is_clock = event.kind == EventKind.CLOCK
    if is_clock and period:
        frequency = 1e9 / period
    allowed = min(highest_rate, 1e9 / SHORTEST_CLOCK_PERIOD) * (
        1 if options.fixed_period else SHORTEST_MULTIPLIER
    )
    if frequency > allowed and (is_clock or not period):
        notice = (
            f"the rate is lowered from {frequency:,.0f} to {allowed:,.0f} Hz, to stay under "
            f"kernel.perf_event_max_sample_rate ({highest_rate:,}); ask for less, or raise that setting"
        )
        layout.notices += [notice] * (notice not in layout.notices)
        period, frequency = None, allowed
    layout.fastest_rate = max(layout.fastest_rate, frequency)
    return Rate(period, frequency)
