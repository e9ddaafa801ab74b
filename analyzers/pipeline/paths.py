"""The hottest paths, from branch stacks or rebuilt from a trace's histories."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from analyzers.pipeline.backwards import Arrivals
from analyzers.pipeline.rebuilding import BRANCHES, Rebuilder, agreeing
from collector.profile.model import NO_INDEX, Profile, Table
from collector.profile.rows import distinct_rows

MOST_PATHS = 1000


class Path(NamedTuple):
    function: int
    """The one that it ends in."""
    branches: tuple[tuple[int, bool], ...]
    """Locations, oldest first, and whether each was taken."""
    samples: int
    share: float


class Accuracy(NamedTuple):
    """Parts of the histories whose rebuilt path is the one that the tracer saw."""

    histories: int
    bits_alone: float
    with_earlier_address: float
    unique_bits_alone: float
    """Right, and with no other among the likeliest candidates."""
    unique_with_earlier_address: float


def from_stacks(profile: Profile, entries: Table) -> list[Path]:
    """Each stack is cut into runs of taken branches; those between them were not taken."""
    sample, source = entries["sample"], entries["from_location"]
    sample, source = sample[source != NO_INDEX], source[source != NO_INDEX]
    _, newest, depth = np.unique(sample, return_index=True, return_counts=True)
    length = min(BRANCHES, int(depth.max(initial=1)))
    position = np.arange(len(sample)) - np.repeat(newest, depth)
    starts = np.flatnonzero((position % length == 0) & (position + length <= np.repeat(depth, depth)))
    firsts, path = distinct_rows([source[starts + step] for step in range(length)])
    weight = np.bincount(path, np.maximum(profile.samples.weight[sample[starts]], 1))
    counts, total = np.bincount(path), float(weight.sum())
    return [
        Path(
            int(profile.locations.function[source[start]]),
            tuple((location, True) for location in source[start : start + length][::-1].tolist()),
            int(counts[row]),
            float(weight[row]) / total,
        )
        for row in np.argsort(-weight, kind="stable")[:MOST_PATHS].tolist()
        for start in [int(starts[firsts[row]])]
    ]


def from_histories(profile: Profile, arrivals: Arrivals) -> tuple[list[Path], Accuracy | None]:
    table, rebuilder = profile.tables["trace_histories"], Rebuilder(arrivals)
    rows = np.flatnonzero(table["depth"] >= BRANCHES)
    given = np.column_stack([table[n][rows] for n in ("location", "taken", "earlier_location", "distance")])
    truths = np.column_stack([table[f"branch{i}_location"][rows] for i in range(BRANCHES)]).tolist()
    function_of = profile.locations.function.tolist()
    found: Counter[tuple[int, tuple[int, ...], int]] = Counter()
    right = [0, 0, 0, 0]
    for (location, taken, earlier, distance), truth in zip(given.tolist(), map(tuple, truths), strict=True):
        fitting = rebuilder.candidates(location, taken)
        kept = agreeing(fitting, earlier, distance)
        if kept:
            found[function_of[location], kept[0].branches, taken % (1 << BRANCHES)] += 1
        for column, candidates in enumerate((fitting, kept)):
            if candidates and candidates[0].branches == truth:
                right[column] += 1
                right[column + 2] += all(other.branches == truth for other in candidates)
    paths = [
        Path(
            function,
            tuple((at, bool(taken >> i & 1)) for i, at in enumerate(branches))[::-1],
            n,
            n / len(rows),
        )
        for (function, branches, taken), n in found.most_common(MOST_PATHS)
    ]
    return paths, Accuracy(len(rows), *(n / len(rows) for n in right)) if len(rows) else None
