"""Named sets of events, and the metrics derived from their counts. The data is in presets.toml."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from collector.errors import PmuscopeError
from collector.events.generic import find_generic
from collector.events.model import EventGroup
from collector.events.parser import parse_events
from collector.events.syntax import suggestion
from collector.events.sysfs import SYSFS


class Metric(NamedTuple):
    name: str
    value: float
    unit: str
    """Is "ratio" for a part of a whole, from 0 to 1."""
    inputs: tuple[str, ...]
    """The events that it came from, as they were named in the counts."""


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
    groups = []
    for name in (name.strip().lower() for name in names.split(",")):
        if name not in preset_names():
            choices = preset_names()
            raise PmuscopeError(
                f"unknown preset {name!r}{suggestion(name, choices)}; the choices are {', '.join(choices)}"
            )
        groups += parse_events(_data()["presets"][name][0], sysfs)
    return groups


def derive_metrics(counts: Mapping[str, float]) -> list[Metric]:
    """Every metric whose events are in `counts`, which are keyed as shown and already times `Event.scale`."""
    scopes: dict[str, dict[str, str]] = {}
    for shown in counts:
        name, _, letters = shown.lower().partition(":")
        found = find_generic(name)
        scopes.setdefault("".join(c for c in "ukh" if c in letters), {})[found.name if found else name] = (
            shown
        )
    metrics = []
    for shown_as in scopes.values():
        for formula in _data()["metrics"]:
            if all(name in shown_as for name in (*formula["over"], *formula["under"])):
                over, under = (
                    sum(weight * counts[shown_as[name]] for name, weight in formula[side].items())
                    for side in ("over", "under")
                )
                inputs = tuple(shown_as[name] for name in formula["over"] | formula["under"])
                if under:
                    value = formula.get("factor", 1) * over / under
                    metrics.append(Metric(formula["name"], value, formula["unit"], inputs))
    return metrics
