"""The flame graph's tree, of bounded size however many and however deep the stacks are."""

from dataclasses import dataclass

import numpy as np

from analyzers.export.frames import CallPaths
from collector.profile.model import NO_INDEX, Integers, Stacks
from collector.profile.rows import distinct_rows, sum_by

MAX_DEPTH = 256
ELIDED = -1
"""The frame that stands for the middle of a stack deeper than MAX_DEPTH."""


@dataclass(frozen=True)
class CallTree:
    """Nodes, each after its parent. A node's `weight` is its `own` and that of all below it, kept or not."""

    parent: Integers
    frame: Integers
    weight: Integers
    own: Integers
    samples: Integers


def call_tree(paths: CallPaths, max_nodes: int, *, first_process: int | None = None) -> CallTree:
    """Frames are function indices. With `first_process`, each stack hangs from that plus its process."""
    stacks = _shortened(paths.functions)
    if first_process is not None:
        frames = np.insert(stacks.frames, stacks.starts[1:], paths.process + first_process)
        stacks = Stacks.from_depths(stacks.depths + 1, frames)
    depths = stacks.depths
    active, parent = np.arange(len(stacks)), np.full(len(stacks), NO_INDEX)
    levels: list[tuple[Integers, ...]] = []
    heaviest: Integers = np.zeros(0, np.int64)
    nodes = 0
    while len(active):
        frame = stacks.frames[stacks.starts[active + 1] - 1 - len(levels)]
        ends = depths[active] == len(levels) + 1
        firsts, node = distinct_rows([parent, frame])
        weight, own, samples = (
            sum_by(node, values, len(firsts))
            for values in (paths.weight[active], paths.weight[active] * ends, paths.count[active])
        )
        # A node no heavier than `max_nodes` earlier ones cannot be kept, nor can any below it.
        kept = weight > (heaviest[0] if len(heaviest) == max_nodes else -1)
        heaviest = np.sort(np.concatenate([heaviest, weight[kept]]))[-max_nodes:]
        levels.append(tuple(column[kept] for column in (parent[firsts], frame[firsts], weight, own, samples)))
        goes_on = kept[node] & ~ends
        active, parent = active[goes_on], (nodes + np.cumsum(kept) - 1)[node[goes_on]]
        nodes += int(kept.sum())
    return _pruned(CallTree(*map(np.concatenate, zip(*levels, strict=True))), max_nodes)


def _shortened(stacks: Stacks) -> Stacks:
    """Both ends of a stack say more than its middle."""
    depths = np.minimum(stacks.depths, MAX_DEPTH)
    excess = stacks.depths - depths
    if not excess.any():
        return stacks
    half = MAX_DEPTH // 2
    cuts = stacks.starts[:-1][excess > 0] + half
    frames = stacks.frames.copy()
    frames[cuts + excess[excess > 0]] = ELIDED
    steps = np.zeros(len(frames), np.int8)
    steps[cuts], steps[cuts + excess[excess > 0]] = 1, -1
    return Stacks.from_depths(depths, frames[np.cumsum(steps, dtype=np.int8) == 0])


def _pruned(tree: CallTree, max_nodes: int) -> CallTree:
    """No child outweighs its parent, and ties go to the earlier node, so each kept node keeps its parent."""
    kept = np.sort(np.argsort(-tree.weight, kind="stable")[:max_nodes])
    parent = np.where(tree.parent[kept] == NO_INDEX, NO_INDEX, np.searchsorted(kept, tree.parent[kept]))
    return CallTree(parent, tree.frame[kept], tree.weight[kept], tree.own[kept], tree.samples[kept])
