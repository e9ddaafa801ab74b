"""Paths rebuilt as ProfileMe did: backwards from an address, with taken and not-taken bits alone.

Several paths often fit the bits. One earlier address discards some, and execution counts choose among the
rest.
"""

import heapq
from functools import cache
from typing import NamedTuple

from analyzers.pipeline.backwards import Arrivals, Edge, Way

BRANCHES = 8
FARTHEST_EARLIER = 50
_MOST_CANDIDATES = 24
_MOST_STEPS = 2000
_DEEPEST = 8


class Candidate(NamedTuple):
    """Part of a path, newest first."""

    chance: float
    branches: tuple[int, ...]
    trail: tuple[int, ...]
    """The instructions before the path's end, as far as an earlier address can lie."""
    calls: tuple[int, ...]
    """Those whose returns the walk has gone back through, and which it has yet to reach."""


class Rebuilder:
    def __init__(self, arrivals: Arrivals) -> None:
        self._into = arrivals.into
        self._legs = cache(self._find_legs)
        self._before = cache(self._find_before)

    def candidates(self, location: int, taken: int) -> list[Candidate]:
        """The likeliest first. Bit 0 of `taken` is the newest branch."""
        return self._before(location, (), taken % (1 << BRANCHES), BRANCHES)

    def _find_before(self, location: int, calls: tuple[int, ...], taken: int, count: int) -> list[Candidate]:
        if not count:
            return [Candidate(1.0, (), (), calls)]
        pairs = (
            (leg.chance * rest.chance, leg, rest)
            for leg in self._legs(location, calls)[taken & 1]
            for rest in self._before(leg.branches[0], leg.calls, taken >> 1, count - 1)
        )
        return [
            Candidate(
                chance, leg.branches + rest.branches, (leg.trail + rest.trail)[:FARTHEST_EARLIER], rest.calls
            )
            for chance, leg, rest in heapq.nlargest(_MOST_CANDIDATES, pairs, key=lambda pair: pair[0])
        ]

    def _find_legs(self, location: int, calls: tuple[int, ...]) -> tuple[list[Candidate], list[Candidate]]:
        """The ways back to the last conditional branch: where it was not taken, and where it was."""
        legs: tuple[list[Candidate], list[Candidate]] = ([], [])
        pending: list[tuple[float, int, tuple[int, ...], tuple[int, ...]]] = [(-1.0, location, (), calls)]
        for _ in range(_MOST_STEPS):
            if not pending or sum(map(len, legs)) >= _MOST_CANDIDATES:
                break
            minus_chance, at, trail, calls = heapq.heappop(pending)
            edges = [edge for edge in self._into.get(at, ()) if _may_follow(edge, calls)]
            total = sum(edge.times for edge in edges)
            for edge in edges:
                chance, longer = -minus_chance * edge.times / total, (*trail, edge.source)[:FARTHEST_EARLIER]
                if edge.way in (Way.TAKEN, Way.NOT_TAKEN):
                    legs[edge.way == Way.TAKEN].append(Candidate(chance, (edge.source,), longer, calls))
                else:
                    heapq.heappush(pending, (-chance, edge.source, longer, _calls_before(edge, calls)))
        return legs


def _may_follow(edge: Edge, calls: tuple[int, ...]) -> bool:
    return edge.way != Way.CALL or not calls or calls[-1] == edge.source


def _calls_before(edge: Edge, calls: tuple[int, ...]) -> tuple[int, ...]:
    if edge.way == Way.RETURN:
        return (*calls, edge.call)[-_DEEPEST:]
    return calls[:-1] if edge.way == Way.CALL else calls


def agreeing(candidates: list[Candidate], earlier: int, distance: int) -> list[Candidate]:
    """Those that pass `earlier` at that distance, or are too short to say."""
    return [path for path in candidates if path.trail[distance - 1 : distance] in ((), (earlier,))]
