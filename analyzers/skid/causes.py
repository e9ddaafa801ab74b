"""Which instructions can cause an event, and how likely each kind is to."""

import enum
import re

from analyzers.code.instructions import Kind
from collector.profile.info import EventInfo

_TYPE_HARDWARE, _TYPE_CACHE = 0, 3


class Cause(enum.StrEnum):
    TIME = "time"
    MEMORY = "memory"
    LOADS = "loads"
    STORES = "stores"
    WATCHED = "watchpoint"
    BRANCHES = "branches"
    MISPREDICTIONS = "mispredictions"
    DIVISIONS = "divisions"
    ANY = "any instruction"


# By `perf_hw_id` and `perf_hw_cache_id`. Misses on the instruction side can befall any instruction.
_GENERIC = {1: Cause.ANY, 2: Cause.MEMORY, 3: Cause.MEMORY, 4: Cause.BRANCHES, 5: Cause.MISPREDICTIONS}
_INSTRUCTION_CACHES, _PREDICTOR = (1, 4), 5
_BY_NAME = [
    (re.compile(pattern), cause)
    for pattern, cause in (
        (r"cycle|clk|stall|slots", Cause.TIME),
        (r"icache|i-?tlb|l1i|l2i|\bic_|fetch(?<!prefetch)|frontend|code_rd", Cause.ANY),
        (r"(br|branch).*mis|mis.*(br_|branch)", Cause.MISPREDICTIONS),
        (r"(\b|_)br(n|\b|_)|branch", Cause.BRANCHES),
        (r"div", Cause.DIVISIONS),
        (r"store|(\b|_)st_", Cause.STORES),
        (r"load|(\b|_)ld_", Cause.LOADS),
        (r"mem|cache|tlb|llc|l1d|l2|l3|fill|offcore", Cause.MEMORY),
    )
]


def cause_of(event: EventInfo) -> Cause | None:
    """None where no interrupt comes between the event and its sample, as for a page fault."""
    if event.kind == "clock":
        return Cause.TIME
    if event.kind == "watchpoint":
        is_breakpoint = re.match(r"mem:[^:]+:x", event.name)
        return None if is_breakpoint else Cause.WATCHED
    if event.kind != "hardware":
        return None
    config = event.config & 0xFFFFFFFF  # On a hybrid CPU, the upper half names the kind of core.
    if event.type == _TYPE_HARDWARE:
        return _GENERIC.get(config, Cause.TIME)
    if event.type == _TYPE_CACHE:
        cache, operation, misses = config & 0xFF, config >> 8 & 0xFF, config >> 16
        if cache == _PREDICTOR:
            return Cause.MISPREDICTIONS if misses else Cause.BRANCHES
        by_operation = {0: Cause.LOADS, 1: Cause.STORES}.get(operation, Cause.MEMORY)
        return Cause.ANY if cache in _INSTRUCTION_CACHES else by_operation
    return next((cause for pattern, cause in _BY_NAME if pattern.search(event.name.lower())), Cause.ANY)


# Events for each execution, relative to one another. The first match counts, and 0 matches anything.
# For time these are rough cycles, with a load's raised for its chance of missing.
_PROPENSITIES: dict[Cause, list[tuple[int, float]]] = {
    Cause.TIME: [
        (Kind.SERIALIZING | Kind.REPEATED, 60),
        (Kind.DIVIDE, 30),
        (Kind.STACK, 2),
        (Kind.LOAD, 80),
        (Kind.STORE | Kind.PREFETCH | Kind.INDIRECT, 4),
        (Kind.MULTIPLY, 3),
        (Kind.VECTOR | Kind.CONDITIONAL, 2),
        (Kind.NOP, 0.2),
        (0, 1),
    ],
    Cause.MEMORY: [(Kind.LOAD, 1), (Kind.STORE | Kind.PREFETCH, 0.3)],
    Cause.LOADS: [(Kind.LOAD, 1), (Kind.PREFETCH, 0.3)],
    Cause.STORES: [(Kind.STORE, 1)],
    Cause.WATCHED: [(Kind.MEMORY, 1)],
    Cause.BRANCHES: [(Kind.BRANCH, 1)],
    Cause.MISPREDICTIONS: [(Kind.CONDITIONAL | Kind.INDIRECT, 1), (Kind.RETURN, 0.1), (Kind.BRANCH, 0.01)],
    Cause.DIVISIONS: [(Kind.DIVIDE, 1)],
    Cause.ANY: [(0, 1)],
}
_ON_STACK = 0.03


def propensity(cause: Cause, kind: int) -> float:
    value = next((value for kinds, value in _PROPENSITIES[cause] if kind & kinds or not kinds), 0.0)
    is_access = cause in (Cause.MEMORY, Cause.LOADS, Cause.STORES, Cause.WATCHED)
    return value * _ON_STACK if is_access and kind & Kind.STACK else value
