"""Event lists in perf's syntax, to `Event`s. This runs before the command starts, so it imports little."""

import re
from dataclasses import replace
from pathlib import Path

from collector.errors import PmuscopeError
from collector.events import generic
from collector.events.model import MOST_PRECISE, Encoding, Event, EventGroup, EventKind
from collector.events.syntax import Written, check_modifiers, read_number, split_groups, suggestion
from collector.events.sysfs import SYSFS, Pmus

_WATCHPOINT = re.compile(r"mem:(\w*)(?:/(\w+))?(?::([rwx]+)(?=:|$))?(?::(.*))?", re.IGNORECASE | re.DOTALL)
_ACCESS_BITS = {"r": 1, "w": 2, "x": 4}
_LEVELS = {"u": "user", "k": "kernel", "h": "hv"}
_SIDES = {"G": "guest", "H": "host"}


def parse_events(text: str, sysfs: Path = SYSFS) -> list[EventGroup]:
    """An event outside braces is a group of one."""
    pmus = Pmus(sysfs)
    return [tuple(_parse_event(written, pmus) for written in group) for group in split_groups(text)]


def _parse_event(written: Written, pmus: Pmus) -> Event:
    if written.text.lower().startswith("mem:"):
        event, letters = _watchpoint(written.text)
    else:
        name, _, letters = written.text.partition(":")
        event = _generic(name.lower(), pmus)
    return _modified(event, check_modifiers(letters + written.group_modifiers, written.text))


def _generic(name: str, pmus: Pmus) -> Event:
    found = generic.find_generic(name)
    if not found:
        raise PmuscopeError(
            f"unknown event {name!r}{suggestion(name, generic.GENERIC_NAMES)}; see `pmuscope list`"
        )
    if found.type == generic.TYPE_SOFTWARE:
        kind = EventKind.CLOCK if found.name in generic.CLOCKS else EventKind.SOFTWARE
        unit = "ns" if kind is EventKind.CLOCK else ""
        return Event(name, kind, (Encoding("software", found.type, found.config),), unit=unit)
    if len(pmus.cores) < 2:
        pmu = pmus.cores[0].name if pmus.cores else "cpu"
        return Event(name, EventKind.HARDWARE, (Encoding(pmu, found.type, found.config),))
    encodings = (
        Encoding(pmu.name, found.type, pmu.type << 32 | found.config, cpus=pmu.cpus) for pmu in pmus.cores
    )
    return Event(name, EventKind.HARDWARE, tuple(encodings))


def _watchpoint(text: str) -> tuple[Event, str]:
    match = _WATCHPOINT.fullmatch(text)
    if not match:
        raise PmuscopeError(f"cannot read {text!r}; write a watchpoint as mem:ADDRESS[/LENGTH][:rwx]")
    address = read_number(match[1], f"the address in {text!r}")
    access = (match[3] or "rw").lower()
    length = read_number(match[2], f"the length in {text!r}") if match[2] else 8 if access == "x" else 4
    encoding = Encoding(
        "breakpoint",
        generic.TYPE_BREAKPOINT,
        config1=address,
        config2=length,
        bp_type=sum(_ACCESS_BITS[letter] for letter in set(access)),
    )
    name = text if match[4] is None else text[: match.start(4) - 1]
    return Event(name.lower(), EventKind.WATCHPOINT, (encoding,)), match[4] or ""


def _modified(event: Event, letters: str) -> Event:
    if not letters:
        return event
    exclude = {"idle"} if "I" in letters else set()
    for choices in (_LEVELS, _SIDES):
        if choices.keys() & set(letters):
            exclude |= {word for letter, word in choices.items() if letter not in letters}
    return replace(
        event,
        name=f"{event.name}:{letters}",
        exclude=frozenset(exclude),
        levels_named=bool(_LEVELS.keys() & set(letters)),
        precise=MOST_PRECISE if "P" in letters else letters.count("p") or None,
        pinned="D" in letters,
    )
