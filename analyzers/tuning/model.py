"""A model is a measured table in JSON: programs' descriptions, and their speedup under each combination."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from analyzers.intervals import Floats
from analyzers.tuning.descriptions import source_features
from analyzers.tuning.graphs import FEATURES, Graph
from analyzers.tuning.regression import WORST, Settings, forecast, log_speedups, pick_shots
from analyzers.tuning.similarity import graph_distances, vector_distances
from analyzers.tuning.space import Flags, Space
from collector.profile import PmuscopeError
from collector.profile.folders import user_data

FORMAT = 1
DESCRIPTIONS = ("counters", "source", "reactions", "graph")
SHIPPED_MODEL = Path(__file__).with_name("model.json")
_FLOORS = {"counters": 1e-3, "source": 1.0, "reactions": 0.0}

Description = Sequence[Graph] | Mapping[str, float]


@dataclass(frozen=True)
class Example:
    name: str
    seconds: float
    """Of the baseline."""
    speedups: list[float | None]
    """For each combination; None where it was dropped."""
    counters: dict[str, float]
    graphs: list[Graph]

    @property
    def family(self) -> str:
        return self.name.partition("-")[0]


@dataclass(frozen=True)
class Model:
    machine: str
    compiler: str
    counter_origin: str
    space: Space
    examples: list[Example]
    settings: dict[str, Settings]
    """For each description."""

    @property
    def speedups(self) -> Floats:
        """[program, combination], NaN where dropped."""
        return np.array([example.speedups for example in self.examples], np.float64)

    def distances(self, kind: str, *new: Description) -> Floats:
        """Among the examples, followed by any new programs."""
        described: list[Any] = [*(self._describe(example, kind) for example in self.examples), *new]
        return graph_distances(described) if kind == "graph" else vector_distances(described, _FLOORS[kind])

    def _describe(self, example: Example, kind: str) -> Description:
        if kind == "reactions":
            speedups = dict(zip(self.space.combinations, example.speedups, strict=True))
            return reaction_features({probe: speedups[probe] for probe in self.space.probes})
        if kind == "source":
            return source_features(example.graphs)
        return example.graphs if kind == "graph" else example.counters

    def rank(
        self, kind: str, description: Description, combinations: Sequence[Flags], count: int | None
    ) -> dict[Flags, float]:
        """The `count` combinations to try, or all, each with its predicted speedup, the highest first."""
        distances = self.distances(kind, description)
        targets = self._targets(combinations)
        [made] = forecast(distances[:-1, :-1], distances[-1:, :-1], targets, self.settings[kind])
        picked = range(len(combinations)) if count is None else pick_shots(made, targets, count)
        ranked = sorted(picked, key=lambda index: -made.log_speedups[index])
        return {combinations[index]: float(np.exp(made.log_speedups[index])) for index in ranked}

    def _targets(self, combinations: Sequence[Flags]) -> Floats:
        """A combination that was never measured borrows from those whose flags differ least."""
        known = [*self.space.combinations, self.space.baseline]
        measured = np.pad(log_speedups(self.speedups), ((0, 0), (0, 1)))
        columns = dict(zip(known, measured.T, strict=True))
        for flags in set(combinations) - set(known):
            differences = np.array([len(set(flags) ^ set(other)) for other in known])
            columns[flags] = measured[:, differences == differences.min()].mean(axis=1)
        return np.column_stack([columns[flags] for flags in combinations])


def reaction_features(speedups: Mapping[Flags, float | None]) -> dict[str, float]:
    return {shlex.join(flags): max(speedup or 0, WORST) for flags, speedup in speedups.items()}


def own_model_path() -> Path:
    return user_data() / "tune-model.json"


def find_model() -> Path:
    for path in (own_model_path(), SHIPPED_MODEL):
        if path.exists():
            return path
    raise PmuscopeError(
        "there is no trained model; make one with `pmuscope tune-train`, or name one with --model"
    )


def write_model(model: Model, path: Path) -> None:
    document = {
        "format": FORMAT,
        "machine": model.machine,
        "compiler": model.compiler,
        "counter_origin": model.counter_origin,
        "settings": {kind: settings._asdict() for kind, settings in model.settings.items()},
        "block_features": FEATURES,
        "baseline": shlex.join(model.space.baseline),
        "probes": [shlex.join(flags) for flags in model.space.probes],
        "combinations": [shlex.join(flags) for flags in model.space.combinations],
    }
    programs = ",\n".join(json.dumps(asdict(example), separators=(",", ":")) for example in model.examples)
    partial = path.with_name(f"{path.name}.partial")
    # A line for each program.
    partial.write_text(f'{json.dumps(document, indent=1)[:-2]},\n "programs": [\n{programs}\n]}}\n')
    partial.replace(path)


def read_model(path: Path) -> Model:
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != FORMAT:
            raise ValueError(f"it has format {document['format']}, and this version reads {FORMAT}")
        model = _parse(document)
        _check(model)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise PmuscopeError(f"{path} is not a model: {cause}; make one with `pmuscope tune-train`") from None
    return model


def _parse(document: dict[str, Any]) -> Model:
    combinations, probes = (
        [tuple(shlex.split(s)) for s in document[key]] for key in ("combinations", "probes")
    )
    return Model(
        machine=str(document["machine"]),
        compiler=str(document["compiler"]),
        counter_origin=str(document["counter_origin"]),
        space=Space(tuple(shlex.split(document["baseline"])), combinations, probes),
        examples=[
            Example(**program | {"graphs": [Graph(**graph) for graph in program["graphs"]]})
            for program in document["programs"]
        ],
        settings={kind: Settings(**document["settings"][kind]) for kind in DESCRIPTIONS},
    )


def _check(model: Model) -> None:
    if (
        model.speedups.shape != (len(model.examples), len(model.space.combinations))
        or not model.speedups.size
    ):
        raise ValueError("each program must have a speedup for each combination")
    if not set(model.space.probes) <= set(model.space.combinations):
        raise ValueError("each probe must be one of the combinations")
    if np.isinf(model.speedups).any() or min(map(min, model.settings.values())) <= 0:
        raise ValueError("a speedup or a setting is out of range")
    for example in model.examples:
        if not example.graphs or not all(map(_is_whole, example.graphs)):
            raise ValueError(f"the graph of {example.name} is damaged")


def _is_whole(graph: Graph) -> bool:
    blocks = range(len(graph.successors))
    edges_fit = all(target in blocks for targets in graph.successors for target in targets)
    return edges_fit and np.shape(graph.features) == (len(blocks), len(FEATURES))
