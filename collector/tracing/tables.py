"""From the tracer's records to a profile. docs/branches.md describes the tables."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from collector.binaries.mapped import MappedFile, Resolved
from collector.profile.info import EventInfo, RecordingInfo
from collector.profile.merge import concatenate, deduplicate, intern
from collector.profile.model import (
    NO_INDEX,
    Function,
    Integers,
    Locations,
    Module,
    Profile,
    Samples,
    Stacks,
    Table,
    Task,
    as_text,
)
from collector.profile.rows import distinct_rows, sum_by
from collector.tracing.records import HISTORY_DEPTH, NO_BRANCH, TAKEN, Records, Trace

Resolve = Callable[[MappedFile, Integers], Iterable[Resolved]]
EVENTS = {"executions": "traced-branches", "mispredicted": "modelled-mispredictions"}
MOST_SLICES = 512


def assemble(trace: Trace, resolve: Resolve, info: RecordingInfo, shortest_slice: int) -> Profile:
    code = _Code(trace, resolve)
    run = code.find(trace.rows["run"])
    is_branch = trace.runs["outcome"][run] != NO_BRANCH
    executions = trace.rows["executions"][is_branch]
    branches = {
        "slice": trace.slice_of_row[is_branch],
        "location": code.last[run[is_branch]],
        "executions": executions,
        "taken": executions * (trace.runs["outcome"][run[is_branch]] == TAKEN),
        "mispredicted": trace.rows["mispredicted"][is_branch],
    }
    of_run = sum_by(run, trace.rows["executions"], len(trace.runs))
    instructions = {"location": code.location, "executions": np.repeat(of_run, trace.runs["count"])}
    tables = {
        "trace_instructions": _sum_rows(instructions, "location"),
        "trace_slices": _even_slices(branches, len(trace.slices), shortest_slice),
        "trace_histories": _histories(trace, code, info.seed),
    }
    samples, tasks, events = _samples(branches, trace.slices)
    every = np.arange(len(code.locations))
    stacks = Stacks.from_depths(np.ones_like(every), every)
    functions, modules = list(code.functions), list(code.modules)
    info = replace(info, events=events)
    return deduplicate(Profile(info, samples, tasks, stacks, code.locations, functions, modules, tables))


class _Code:
    """Names every instruction of every run."""

    def __init__(self, trace: Trace, resolve: Resolve) -> None:
        self.modules: dict[Module, int] = {}
        self.functions: dict[Function, int] = {}
        runs = trace.runs
        self._keys = np.ascontiguousarray(runs["key"])
        counts = runs["count"].astype(np.int64)
        self._first = np.cumsum(counts) - counts
        lengths = runs["lengths"][np.arange(runs["lengths"].shape[1]) < counts[:, None]]
        passed = np.append(0, np.cumsum(lengths, dtype=np.int64))
        offset = np.repeat(runs["offset"] - passed[self._first], counts) + passed[:-1]
        module = np.repeat(runs["module"], counts)
        firsts, self.location = distinct_rows([module, offset])
        self.last = self.location[self._first + counts - 1]
        self.locations = self._name(trace, resolve, module[firsts], offset[firsts])

    def _name(self, trace: Trace, resolve: Resolve, module: Integers, offset: Integers) -> Locations:
        function, address = np.zeros_like(offset), np.zeros_like(offset)
        keys, starts = np.unique(module, return_index=True)  # the rows come sorted
        for key, rows in zip(keys.tolist(), np.split(np.arange(len(module)), starts[1:]), strict=True):
            for found in resolve(trace.modules[key], offset[rows]):
                index = self.modules.setdefault(found.module, len(self.modules))
                named = intern((Function(name, index) for name in found.names), self.functions)
                function[rows[found.rows]] = named[found.function]
                address[rows[found.rows]] = found.address
        return Locations(function, offset, address)

    def find(self, keys: Integers) -> Integers:
        """Each key's run, or NO_INDEX if the process was killed before it described that run."""
        place = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys[place] == keys, place, NO_INDEX)

    def instruction(self, run: Integers, position: Integers) -> Integers:
        return self.location[self._first[run] + position]


def _sum_rows(table: Table, *keys: str) -> Table:
    firsts, row = distinct_rows([table[key] for key in keys])
    return {
        name: column[firsts] if name in keys else sum_by(row, column, len(firsts))
        for name, column in table.items()
    }


def _even_slices(branches: Table, count: int, length: int) -> Table:
    """Joins the threads' slices, in the order that they ended, into at most MOST_SLICES of one length."""
    sizes = sum_by(branches["slice"], branches["executions"], count)
    while length < max(sizes.max(), sizes.sum() / MOST_SLICES):
        length *= 2
    joined = (np.cumsum(sizes) - sizes) // length
    return _sum_rows({**branches, "slice": joined[branches["slice"]]}, "slice", "location")


def _samples(branches: Table, slices: Records) -> tuple[Samples, list[Task], list[EventInfo]]:
    """One for each thread, branch and event, at the time of the thread's end."""
    tasks: dict[Task, int] = {}
    named = (Task(pid, tid, as_text(name), as_text(name)) for _, pid, tid, name in slices.tolist())
    task = intern(named, tasks)
    ended = np.zeros(len(tasks), np.int64)
    np.maximum.at(ended, task, slices["time"])
    columns = {name: branches[name] for name in ("location", *EVENTS)}
    totals = _sum_rows({"task": task[branches["slice"]], **columns}, "task", "location")
    parts, events = [], []
    for event, (column, name) in enumerate(EVENTS.items()):
        rows = np.flatnonzero(totals[column])
        part = {"task": totals["task"], "location": totals["location"], "weight": totals[column]}
        parts.append(
            {**{key: values[rows] for key, values in part.items()}, "event": np.full(len(rows), event)}
        )
        total = int(totals[column].sum())
        events.append(EventInfo(name, name, "other", periods="exact", samples=len(rows), total=total))
    table = concatenate(parts)
    ones = np.ones(len(table["task"]), np.int64)
    time = ended[table["task"]]
    samples = Samples(time, -ones, count=ones, stack=table["location"], exact=ones.astype(bool), **table)
    return samples.take(np.argsort(time, kind="stable")), list(tasks), events


def _histories(trace: Trace, code: _Code, seed: int | None) -> Table:
    """The tracer samples less often as it goes on; thinning the early samples makes all weigh the same."""
    weight = trace.histories["weight"]
    records = trace.histories[
        np.random.default_rng(seed).random(len(weight)) * weight.max(initial=0) < weight
    ]
    run, earlier, branch = (code.find(records[name]) for name in ("run", "earlier_run", "branch_runs"))
    is_known = branch != NO_INDEX
    whole = (run != NO_INDEX) & (earlier != NO_INDEX) & (is_known.sum(axis=1) == records["depth"])
    records, branch, is_known = records[whole], branch[whole], is_known[whole]
    was_taken = is_known & (trace.runs["outcome"][branch] == TAKEN)
    branch_location = np.where(is_known, code.last[branch], NO_INDEX)
    return {
        "location": code.instruction(run[whole], records["position"]),
        "depth": records["depth"].astype(np.int64),
        "taken": was_taken @ (1 << np.arange(HISTORY_DEPTH)),
        **{f"branch{i}_location": branch_location[:, i] for i in range(HISTORY_DEPTH)},
        "earlier_location": code.instruction(earlier[whole], records["earlier_position"]),
        "distance": records["distance"].astype(np.int64),
    }
