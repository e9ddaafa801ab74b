"""From the events that were asked for to those that will really count here."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from collector.errors import PmuscopeError
from collector.events.model import Event, EventGroup, EventKind
from collector.events.parser import parse_events
from collector.events.presets import default_groups
from collector.kernel.descriptor import Attr
from collector.kernel.probe import gets_counters, negotiate
from collector.kernel.refusals import Refusal

SOFTWARE_DEFAULTS = "cpu-clock,page-faults"
NEVER_RUNS = (
    "it opens but never gets a counter; stop other users of the PMU, or free the NMI watchdog's counter "
    "with `sudo sysctl kernel.nmi_watchdog=0`"
)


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
        _add(selection, parse_events(SOFTWARE_DEFAULTS), cpu_wide, sampling, optional=False)
        cause = "this machine has no PMU" if refusal.reason == "no_pmu" else "no hardware event opens here"
        selection.notices.append(f"{cause}, so the default events are cpu-clock and page-faults")
    elif not asked and selection.refused:
        selection.notices.append(
            f"left out, since this PMU does not offer them: {', '.join(selection.refused)}"
        )
    if any(name != requested for name, requested in selection.requested.items()):
        selection.notices.append(
            "measuring user code only (:u); the kernel needs root, CAP_PERFMON or perf_event_paranoid=1"
        )
    return selection


def _add(
    selection: Selection, groups: Sequence[EventGroup], cpu_wide: bool, sampling: Attr | None, optional: bool
) -> None:
    for group in groups:
        pieces: list[list[Event]] = []
        for event in group:
            if not cpu_wide and not all(encoding.counts_tasks for encoding in event.encodings):
                raise PmuscopeError(f"{event.name} counts a whole socket or device, not a task; add -a")
            try:
                opened = negotiate(event, sampling, cpu_wide=cpu_wide)
                # Samples are told apart by their event's name, so one that two presets share is sampled once.
                if not (sampling and opened.name in selection.requested):
                    _place(opened, pieces, sampling)
                    selection.requested[opened.name] = event.name
            except Refusal as refusal:
                if not optional:
                    raise
                selection.refused[event.name] = refusal
        selection.groups += map(tuple, pieces)
        if len(pieces) > 1:
            selection.notices.append(
                f"the group of {group[0].name} does not fit on the counters at once, so it is split in "
                f"{len(pieces)}; ratios across the pieces compare different moments"
            )


def _place(event: Event, pieces: list[list[Event]], sampling: Attr | None) -> None:
    """In the group's last piece if it still runs with the event, else in a new one."""
    is_scarce = event.kind in (EventKind.HARDWARE, EventKind.OTHER)
    if pieces and (not is_scarce or gets_counters([*pieces[-1], event], sampling)):
        pieces[-1].append(event)
    elif not is_scarce or gets_counters([event], sampling):
        pieces.append([event])
    else:
        raise Refusal(event.name, "never_runs", NEVER_RUNS)
