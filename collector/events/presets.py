"""Named sets of events, and the metrics derived from their counts. The data is in presets.toml."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from collector.errors import PmuscopeError
from collector.events.generic import find_generic
from collector.events.model import EventGroup
from collector.events.parser import parse_events
from collector.events.syntax import MODIFIERS, suggestion
from collector.events.sysfs import SYSFS, Pmus, read_if_there

_SHOWN = re.compile(
    rf"(?:(?P<pmu>[^/]+)/(?!(?:period|freq)=))?(?P<event>[\w.-]+)(?::(?P<inner>[{MODIFIERS}S]+))?"
    rf"(?:[/,](?:period|freq)=\w+)?/?:?(?P<outer>[{MODIFIERS}S]*)"
)


class Metric(NamedTuple):
    name: str
    """Such as `ipc`; `ipc:u` or `cpu_core/ipc/` where that alone would be ambiguous."""
    value: float
    unit: str
    """Is "ratio" for a part of a whole, from 0 to 1."""
    inputs: tuple[str, ...]
    """The events that it came from, as they were named in the counts."""


class _Scope(NamedTuple):
    """What the events of one ratio must have in common."""

    pmu: str
    levels: str


class _Formula(NamedTuple):
    name: str
    unit: str
    factor: float
    over: tuple[str, ...]
    less: tuple[str, ...]
    under: tuple[str, ...]


@cache
def _data() -> dict[str, Any]:
    import tomllib

    return tomllib.loads(Path(__file__).with_name("presets.toml").read_text())


def preset_names() -> list[str]:
    return list(_data()["presets"])


def default_groups(sysfs: Path = SYSFS) -> list[EventGroup]:
    return parse_events(_data()["default"], sysfs)


def preset_groups(names: str, sysfs: Path = SYSFS) -> list[EventGroup]:
    """The groups of one preset, or of several with commas between them."""
    chosen = dict.fromkeys(name.strip().lower() for name in names.strip(", ").split(","))
    return [group for name in chosen for group in _preset(name, sysfs)]


def _preset(name: str, sysfs: Path) -> list[EventGroup]:
    if name not in (choices := preset_names()):
        raise PmuscopeError(
            f"unknown preset {name!r}{suggestion(name, choices)}; the choices are {', '.join(choices)}"
        )
    for variant in _data()["presets"][name]:
        if "cpu" not in variant or re.search(variant["cpu"], _cpu_identity(sysfs)):
            with contextlib.suppress(PmuscopeError):
                groups = parse_events(variant["events"], sysfs)
                marks = {"optional": True, "counted_only": variant.get("counted_only", False)}
                return [tuple(replace(event, **marks) for event in group) for group in groups]
    raise PmuscopeError(
        f"this CPU has no events for preset {name!r}; `pmuscope list` shows the presets that work"
    )


def _cpu_identity(sysfs: Path) -> str:
    cpus = sysfs / "devices/system/cpu"
    files = [cpus / "modalias", cpus / "cpu0/regs/identification/midr_el1"]
    files += (pmu.folder / "caps/pmu_name" for pmu in Pmus(sysfs).cores)
    return " ".join(read_if_there(file) or "" for file in files)


def derive_metrics(counts: Mapping[str, float]) -> list[Metric]:
    """Every metric whose events are in `counts`, which are keyed as shown and already times `Event.scale`."""
    metrics = []
    for name, unit, factor, *sides in _formulas_for(tuple(counts)):
        over, less, under = (sum(counts[event] for event in side) for side in sides)
        if under:
            inputs = tuple(dict.fromkeys(event for side in sides for event in side))
            metrics.append(Metric(name, factor * max(over - less, 0) / under, unit, inputs))
    return metrics


@lru_cache(maxsize=64)  # a report asks again for every row
def _formulas_for(shown_names: tuple[str, ...]) -> list[_Formula]:
    """The formulas that these events can feed, written in their names."""
    found: dict[tuple[_Scope, str], _Formula] = {}
    for scope, shown in _by_scope(shown_names).items():
        for metric in _data()["metrics"]:
            sides = [metric.get(side, ()) for side in ("over", "less", "under")]
            if all(event in shown for side in sides for event in side):
                named = (tuple(shown[event] for event in side) for side in sides)
                formula = _Formula(metric["name"], metric["unit"], metric.get("factor", 1), *named)
                found.setdefault((scope, formula.name), formula)
    tell_levels = len({scope.levels for scope, _ in found}) > 1
    formulas = []
    for (scope, name), formula in found.items():
        levels = scope.levels if tell_levels else ""
        shown_name = f"{scope.pmu}/{name}/{levels}" if scope.pmu else f"{name}:{levels}".rstrip(":")
        formulas.append(formula._replace(name=shown_name))
    return formulas


def _by_scope(shown_names: tuple[str, ...]) -> dict[_Scope, dict[str, str]]:
    """For each scope, the shown name of each event by its usual name."""
    scopes: dict[_Scope, dict[str, str]] = {}
    for shown in shown_names:
        if match := _SHOWN.fullmatch(shown):
            letters = (match["inner"] or "") + match["outer"]
            pmu = match["pmu"] if match["pmu"] not in (None, "cpu") else ""
            scope = _Scope(pmu, "".join(letter for letter in "ukhIGH" if letter in letters))
            generic = find_generic(event := match["event"].lower())
            scopes.setdefault(scope, {}).setdefault(generic.name if generic else event, shown)
    return scopes
