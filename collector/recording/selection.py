"""From the events that were asked for to those that will really count here."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from collector._native import lib
from collector.errors import PmuscopeError
from collector.events.model import Event, EventGroup, EventKind
from collector.events.parser import parse_events
from collector.events.presets import default_groups
from collector.kernel.descriptor import Attr
from collector.kernel.probe import gets_counters, negotiate, pmu_is_hollow, sharpen
from collector.kernel.refusals import Refusal

SOFTWARE_DEFAULTS = "cpu-clock,page-faults"
NEVER_RUNS = (
    "it opens but never gets a counter; stop other users of the PMU, or free the NMI watchdog's counter "
    "with `sudo sysctl kernel.nmi_watchdog=0`"
)
_SWITCHES = (3, 4, 11)  # context-switches, cpu-migrations, cgroup-switches
_HOLLOW = "the virtual PMU here counts nothing; use cpu-clock or page-faults, or enable it in the hypervisor"


@dataclass
class Selection:
    groups: list[EventGroup] = field(default_factory=list)
    requested: dict[str, str] = field(default_factory=dict)
    """From each name as opened to the name as asked for."""
    refused: dict[str, Refusal] = field(default_factory=dict)
    """Optional events that were left out."""
    notices: list[str] = field(default_factory=list)

    @property
    def events(self) -> list[Event]:
        return [event for group in self.groups for event in group]


def select_events(
    asked: Sequence[EventGroup], *, cpu_wide: bool, sampling: Attr | None = None, optional: bool = False
) -> Selection:
    """With nothing asked, the defaults. Unless `optional`, a named event opens or raises Refusal."""
    selection = Selection()
    _add(selection, asked or default_groups(), cpu_wide, sampling, optional or not asked)
    if not asked and not selection.groups:
        refusal = next(iter(selection.refused.values()))
        try:
            _add(selection, parse_events(SOFTWARE_DEFAULTS), cpu_wide, sampling, optional=False)
        except Refusal:
            if refusal.reason == "no_pmu":
                raise
            raise refusal from None
        cause = "this machine has no PMU" if refusal.reason == "no_pmu" else "no hardware event opens here"
        selection.notices.append(f"{cause}, so the default events are cpu-clock and page-faults")
    elif selection.refused and not (asked and optional):
        selection.notices.append(
            f"left out, since they do not count on this PMU: {', '.join(selection.refused)}"
        )
    if lacking := [event.name for event in selection.events if event.unimplemented]:
        selection.notices.append(f"a core here says that it lacks {', '.join(lacking)}, so expect 0 from it")
    if blind := [event.name for event in selection.events if _is_blind(event)]:
        selection.notices.append(f"{', '.join(blind)} will read 0, since only the kernel switches tasks")
    if any(name != requested for name, requested in selection.requested.items()):
        selection.notices.append(
            "measuring user code only (:u); the kernel needs root, CAP_PERFMON or perf_event_paranoid=1"
        )
    return selection


def _is_blind(event: Event) -> bool:
    encoding = event.encodings[0]
    return (
        "kernel" in event.exclude and encoding.type == lib.PERF_TYPE_SOFTWARE and encoding.config in _SWITCHES
    )


def _add(
    selection: Selection, groups: Sequence[EventGroup], cpu_wide: bool, sampling: Attr | None, optional: bool
) -> None:
    for group in groups:
        pieces = _Pieces(cpu_wide, None if group[0].counted_only else sampling)
        refused: dict[str, Refusal] = {}
        for event in group:
            try:
                opened = pieces.negotiate(event)
                # Samples are told apart by their event's name, so one that two presets share is sampled once.
                if not (sampling and opened.name in selection.requested):
                    pieces.place(opened, event)
                    selection.requested[opened.name] = event.name
            except Refusal as refusal:
                refused[event.name] = refusal
                # A preset does without some of its events, but it takes two to make a ratio.
                if not optional and not (event.optional and len(group) - len(refused) > 1):
                    raise
        selection.refused |= refused
        selection.groups += pieces.finish(selection.notices)


@dataclass
class _Pieces:
    """One group that was asked for, cut where it does not fit on the counters."""

    cpu_wide: bool
    sampling: Attr | None
    _pieces: list[list[Event]] = field(default_factory=list)
    _asked: dict[Event, Event] = field(default_factory=dict)

    def negotiate(self, event: Event) -> Event:
        if not self.cpu_wide and not all(encoding.counts_tasks for encoding in event.encodings):
            raise PmuscopeError(f"{event.name} counts a whole socket or device, not a task; add -a")
        if event.kind == EventKind.HARDWARE and pmu_is_hollow():
            raise Refusal(event.name, "no_pmu", _HOLLOW)
        leader = self._pieces[-1][0] if self._pieces else None
        return negotiate(event, self.sampling, cpu_wide=self.cpu_wide, leader=leader)

    def place(self, event: Event, asked: Event) -> None:
        """In the last piece if that still runs with the event, else in a new one."""
        is_scarce = event.kind in (EventKind.HARDWARE, EventKind.OTHER)
        if self._pieces and (not is_scarce or self._runs([*self._pieces[-1], event])):
            self._pieces[-1].append(event)
        elif not is_scarce or self._runs([event]):
            self._pieces.append([event])
        else:
            raise Refusal(event.name, "never_runs", NEVER_RUNS)
        self._asked[event] = asked

    def finish(self, notices: list[str]) -> list[EventGroup]:
        if len(self._pieces) > 1:
            notices.append(
                f"the group of {self._pieces[0][0].name} does not fit on the counters at once, so it is "
                f"split in {len(self._pieces)}; ratios across the pieces compare different moments"
            )
        return [tuple(self._sharpened(piece, notices)) for piece in self._pieces]

    def _runs(self, piece: list[Event]) -> bool:
        return gets_counters(piece, self.sampling, cpu_wide=self.cpu_wide)

    def _sharpened(self, piece: list[Event], notices: list[str]) -> list[Event]:
        if not self.sampling:
            return piece
        asked = [self._asked[event] for event in piece]
        granted = sharpen(piece, asked, self.sampling, cpu_wide=self.cpu_wide)
        notices += [
            f"{event.name} is sampled at precision {event.precise}, the most that it gets here"
            for event, wish in zip(granted, asked, strict=True)
            if (event.precise or 0) < (wish.precise or 0)
        ]
        return granted
