"""How well a model does on programs that it was not trained on."""

import math

import numpy as np

from analyzers.intervals import Floats
from analyzers.tuning.model import Model
from analyzers.tuning.regression import choose_settings, cover, forecast, log_speedups, pick_shots

Picks = list[list[int]]
"""For each program, the combinations to try, in order."""


def predicted_picks(model: Model, kind: str, shots: int) -> Picks:
    """Each program is left out with its near twins, and the settings are chosen without them too."""
    families = np.array([example.family for example in model.examples])
    distances, targets = model.distances(kind), log_speedups(model.speedups)
    picks: Picks = [[] for _ in families]
    for family in np.unique(families):
        known, held = families != family, np.flatnonzero(families == family)
        among = distances[known][:, known]
        settings = choose_settings(among, targets[known], families[known].tolist())
        forecasts = forecast(among, distances[held][:, known], targets[known], settings)
        for program, made in zip(held, forecasts, strict=True):
            picks[program] = pick_shots(made, targets[known], shots)
    return picks


def average_picks(model: Model, shots: int, *, varied: bool = False) -> Picks:
    """The best on average over the other families; `varied` spreads the shots as the models do."""
    families = np.array([example.family for example in model.examples])
    picks = []
    for family in families:
        known = log_speedups(model.speedups)[families != family]
        mean = known.mean(axis=0)
        plain = np.argsort(-mean, kind="stable")[:shots].tolist()
        picks.append(cover(known, np.full(len(known), 1 / len(known)), shots, mean) if varied else plain)
    return picks


def kept_speedups(model: Model) -> Floats:
    """What a user is left with after trying a combination: the baseline, where it lost or was dropped."""
    return np.fmax(model.speedups, 1)


def reached(model: Model, picks: Picks, shots: int) -> Floats:
    return np.array([row[own[:shots]].max() for row, own in zip(kept_speedups(model), picks, strict=True)])


def reached_at_random(model: Model, shots: int) -> Floats:
    """The exact expectation: the best of a draw has rank r when the other shots all rank below it."""
    ordered = np.sort(kept_speedups(model), axis=1)
    count = ordered.shape[1]
    shots = min(shots, count)
    chances = [math.comb(rank, shots - 1) / math.comb(count, shots) for rank in range(count)]
    return np.asarray(ordered @ chances)
