"""Finds out what the kernel grants by asking it. Versions are never compared."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from collector.events.detail import is_spe
from collector.events.generic import TYPE_HARDWARE
from collector.events.model import MOST_PRECISE, Encoding, Event, EventKind
from collector.kernel.cpus import online_cpus
from collector.kernel.descriptor import OWN_THREAD, Attr, Descriptor, Site, dummy_attr, event_attr, opens
from collector.kernel.refusals import Refusal, explain

# Time for the kernel to rotate through other programs' events several times.
_SCHEDULING_CPU_SECONDS = 0.1
_INSTRUCTIONS = 1
# Other cores, like software events, accept any level and ignore it, which would record one that was not got.
_HAS_PRECISE_LEVELS = os.uname().machine == "x86_64"


class Variant(NamedTuple):
    """A group as one PMU sees it."""

    cpus: frozenset[int] | None
    members: list[tuple[int, Encoding]]
    """Positions in the group."""

    def serves(self, cpu: int) -> bool:
        return self.cpus is None or cpu in self.cpus


def variants(group: Sequence[Event]) -> list[Variant]:
    """One for each kind of core, or unit of an uncore PMU. Members that open anywhere join each."""
    encodings = [(position, encoding) for position, event in enumerate(group) for encoding in event.encodings]
    # A kind of core has no CPUs while all of them are offline.
    bound = {encoding.pmu: encoding.cpus for _, encoding in encodings if encoding.cpus}
    return [
        Variant(cpus, [member for member in encodings if member[1].cpus is None or member[1].pmu == pmu])
        for pmu, cpus in bound.items()
    ] or [Variant(None, encodings)]


def may_watch_cpus() -> bool:
    return opens(dummy_attr(), Site(cpu=min(online_cpus())))


def pmu_is_hollow() -> bool:
    """Some hypervisors offer counters that open and run, yet count nothing."""
    attr = {"type": TYPE_HARDWARE, "config": _INSTRUCTIONS, "exclude_kernel": True}
    try:
        with Descriptor(attr, OWN_THREAD) as instructions:
            reading = instructions.read()
    except OSError:
        return False
    return bool(reading and reading.running == reading.enabled > 0 and not reading.values[0])


def _trial_site(variant: Variant, cpu_wide: bool) -> Site:
    if not cpu_wide:
        return OWN_THREAD
    online = online_cpus()
    return Site(cpu=min(online & (variant.cpus or online) or online))


def _precisions(event: Event, is_sampled: bool) -> range:
    """The levels worth trying, lowest first."""
    asked = None if event.precise == MOST_PRECISE else event.precise
    if event.kind == EventKind.OTHER:
        return range(asked or 0, (asked or 0) + 1)
    has_levels = is_sampled and event.kind == EventKind.HARDWARE and _HAS_PRECISE_LEVELS
    return range((3 if asked is None else asked) + 1 if has_levels else 1)


def negotiate(
    event: Event, sampling: Attr | None = None, *, cpu_wide: bool = False, leader: Event | None = None
) -> Event:
    """The event as it opens here: least precise, and for user code alone if need be. Raises Refusal.

    Some open only behind their group's `leader`, as Intel's top-down events do behind `slots`.
    """
    fields, refusals = sampling or {}, []
    for candidate in [event] if event.levels_named or cpu_wide else [event, event.user_only()]:
        for order, precise in enumerate(_precisions(event, bool(sampling))):
            trial = replace(candidate, precise=precise)
            refusal = _try([trial], fields, cpu_wide)
            if not refusal or (leader and not _try([leader, trial], fields, cpu_wide)):
                return trial
            refusals += [refusal] * (not order)
        if refusals[-1].reason != "permission":
            break
    # PMUs such as msr cannot leave the kernel out, so their refusal to do that is not the cause.
    cause = refusals[0 if event.kind == EventKind.OTHER else -1]
    raise Refusal(event.name, cause.reason, cause.advice)


def sharpen(group: Sequence[Event], asked: Sequence[Event], sampling: Attr, *, cpu_wide: bool) -> list[Event]:
    """Raises each member's precision, up to what was `asked`, as far as the whole group still runs.

    Precision is not free: PEBS moves an event from a fixed counter to a general one, and IBS to another PMU.
    """
    sharpest = list(group)
    for position in sorted(range(len(group)), key=lambda position: asked[position].precise is None):
        for precise in reversed(_precisions(asked[position], is_sampled=True)):
            trial = sharpest.copy()
            trial[position] = replace(group[position], precise=precise)
            if trial == sharpest or gets_counters(trial, sampling, cpu_wide=cpu_wide):
                sharpest = trial
                break
    return sharpest


@contextlib.contextmanager
def _trial(group: Sequence[Event], variant: Variant, fields: Attr, cpu_wide: bool) -> Iterator[Descriptor]:
    """Opens the group, disabled, and yields its leader. Raises Refusal."""
    site = _trial_site(variant, cpu_wide)
    with contextlib.ExitStack() as opened:
        leader = None
        for position, encoding in variant.members:
            attr = {**event_attr(group[position], encoding), **fields, "disabled": True}
            try:
                descriptor = opened.enter_context(Descriptor(attr, site, leader))
            except OSError as error:
                raise explain(error, group[position], attr, site) from error
            leader = leader or descriptor
        assert leader
        yield leader


def _try(group: Sequence[Event], fields: Attr, cpu_wide: bool) -> Refusal | None:
    try:
        for variant in variants(group):
            with _trial(group, variant, fields, cpu_wide):
                pass
    except Refusal as refusal:
        return refusal
    return None


@contextlib.contextmanager
def _running_on(cpus: frozenset[int] | None) -> Iterator[bool]:
    allowed = os.sched_getaffinity(0)
    usable = allowed & cpus if cpus else allowed
    if usable:
        os.sched_setaffinity(0, usable)
    try:
        yield bool(usable)
    finally:
        os.sched_setaffinity(0, allowed)


def gets_counters(group: Sequence[Event], sampling: Attr | None = None, *, cpu_wide: bool = False) -> bool:
    """A group can open and yet never run: too large, or short of a counter that the NMI watchdog holds."""
    if is_spe(group[0]):  # it takes no counter, and cannot run until it has its buffer
        return True
    try:
        return all(_variant_runs(group, variant, sampling or {}, cpu_wide) for variant in variants(group))
    except Refusal as refusal:
        return refusal.reason == "limit"  # which says nothing of counters, and is explained later


def _variant_runs(group: Sequence[Event], variant: Variant, fields: Attr, cpu_wide: bool) -> bool:
    with _running_on(variant.cpus) as is_there, _trial(group, variant, fields, cpu_wide) as leader:
        leader.enable()
        deadline = time.thread_time() + _SCHEDULING_CPU_SECONDS
        while is_there and not ((reading := leader.read()) and reading.running):
            if time.thread_time() > deadline:
                return False
        return True
