"""Finds out what the kernel grants by asking it. Versions are never compared."""

import contextlib
import errno
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from collector.events.model import MOST_PRECISE, Encoding, Event, EventKind
from collector.kernel.cpus import online_cpus
from collector.kernel.descriptor import OWN_THREAD, Attr, Descriptor, Site, dummy_attr, event_attr, opens
from collector.kernel.refusals import Refusal, explain

# Time for the kernel to rotate through other programs' events several times.
_SCHEDULING_CPU_SECONDS = 0.1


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
    bound = {encoding.pmu: encoding.cpus for _, encoding in encodings if encoding.cpus is not None}
    return [
        Variant(cpus, [member for member in encodings if member[1].cpus is None or member[1].pmu == pmu])
        for pmu, cpus in bound.items()
    ] or [Variant(None, encodings)]


def may_watch_cpus() -> bool:
    return opens(dummy_attr(), Site(cpu=min(online_cpus())))


def _trial_site(encoding: Encoding, cpu_wide: bool) -> Site:
    if encoding.counts_tasks and not cpu_wide:
        return OWN_THREAD
    online = online_cpus()
    return Site(cpu=min(online & (encoding.cpus or online) or online))


def _precisions(event: Event, is_sampled: bool) -> Sequence[int]:
    if event.precise not in (None, MOST_PRECISE):
        return [event.precise or 0]
    # Other architectures accept any level and ignore it, which would record a precision that was not got.
    has_levels = is_sampled and event.kind == EventKind.HARDWARE and os.uname().machine == "x86_64"
    return [3, 2, 1, 0] if has_levels else [0]


def negotiate(event: Event, sampling: Attr | None = None, *, cpu_wide: bool = False) -> Event:
    """The event as it opens here: as precise as can be, for user code alone if need be. Raises Refusal."""
    candidate = event
    while True:
        refusal = None
        for precise in _precisions(event, bool(sampling)):
            trial = replace(candidate, precise=precise)
            if not (refusal := _try(trial, sampling or {}, cpu_wide)):
                return trial
        assert refusal
        if refusal.reason != "permission" or candidate.levels_named or cpu_wide:
            raise Refusal(event.name, refusal.reason, refusal.advice)
        candidate = event.user_only()


def _try(event: Event, fields: Attr, cpu_wide: bool) -> Refusal | None:
    for encoding in event.encodings:
        attr, site = (
            {**event_attr(event, encoding), **fields, "disabled": True},
            _trial_site(encoding, cpu_wide),
        )
        try:
            Descriptor(attr, site).close()
        except OSError as error:
            return explain(error, event, attr, site)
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


def gets_counters(group: Sequence[Event], sampling: Attr | None = None) -> bool:
    """A group can open and yet never run: too large, or short of a counter that the NMI watchdog holds."""
    return all(_variant_runs(group, variant, sampling or {}) for variant in variants(group))


def _variant_runs(group: Sequence[Event], variant: Variant, fields: Attr) -> bool:
    with _running_on(variant.cpus) as is_there, contextlib.ExitStack() as opened:
        leader = None
        for position, encoding in variant.members:
            attr = {**event_attr(group[position], encoding), **fields, "disabled": True}
            try:
                descriptor = opened.enter_context(Descriptor(attr, _trial_site(encoding, False), leader))
            except OSError as error:
                return leader is None or error.errno in (errno.EMFILE, errno.ENFILE)
            leader = leader or descriptor
        assert leader
        leader.enable()
        deadline = time.thread_time() + _SCHEDULING_CPU_SECONDS
        while is_there and not ((reading := leader.read()) and reading.running):
            if time.thread_time() > deadline:
                return False
        return True
