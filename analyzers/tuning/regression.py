"""Support-vector regression of speedup from a program's description and a combination.

A combination is represented by its coordinates along the few directions in which the training programs'
log speedups vary most, and one SVR for each direction places the new program on it:

    log speedup(program, combination) = mean(combination) + sum of svr[d](program) * direction[d](combination)

Far from every training program, that falls back to what is best on average.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from analyzers.intervals import Floats
from collector.profile import PmuscopeError

DIRECTIONS = 6
WORST = 0.5
"""A slower or a dropped combination is learnt as this speedup: how badly a loser loses does not matter."""
_FOLDS = 5
_TOLERANCE = 0.05
_PREDICTION_WEIGHT = 0.25


class Settings(NamedTuple):
    sharpness: float
    """Of the Gaussian kernel, in units of the median squared distance between training programs."""
    cost: float
    """The SVR's C."""


CANDIDATES = [Settings(sharpness, cost) for sharpness in (1.5, 4.0) for cost in (1.0, 0.3, 3.0)]


class Forecast(NamedTuple):
    log_speedups: Floats
    """For each combination."""
    likeness: Floats
    """To each training program."""


def log_speedups(speedups: Floats) -> Floats:
    return np.log(np.fmax(speedups, WORST))


@cache
def load_svr() -> Any:
    try:
        from sklearn.svm import SVR
    except ImportError:
        raise PmuscopeError("predicting needs scikit-learn; run: pip install 'pmuscope[tune]'") from None
    return SVR


def forecast(distances: Floats, to_new: Floats, targets: Floats, settings: Settings) -> list[Forecast]:
    """`distances` are among the training programs, and `to_new` has a row of them for each new program."""
    apart = distances[distances > 1e-9]
    scale = settings.sharpness / (np.median(apart) if apart.size else 1.0)
    kernel, likeness = np.exp(-scale * distances), np.exp(-scale * to_new)
    mean = targets.mean(axis=0)
    predicted = np.tile(mean, (len(to_new), 1))
    for direction in np.linalg.svd(targets - mean, full_matrices=False).Vh[:DIRECTIONS]:
        coordinates = (targets - mean) @ direction
        spread = coordinates.std() or 1.0
        svr = load_svr()(kernel="precomputed", C=settings.cost, epsilon=_TOLERANCE)
        svr.fit(kernel, coordinates / spread)
        placed = likeness[:, svr.support_] @ svr.dual_coef_[0] + svr.intercept_[0]
        predicted += np.outer(placed * spread, direction)
    # No combination is promised more than it has ever given.
    predicted = np.clip(predicted, targets.min(axis=0), targets.max(axis=0))
    return [Forecast(*pair) for pair in zip(predicted, likeness, strict=True)]


def choose_settings(distances: Floats, targets: Floats, families: Sequence[str]) -> Settings:
    """By cross-validation among the programs given, keeping near twins together."""
    folds = np.unique(families, return_inverse=True)[1] % _FOLDS
    if not folds.any():
        return CANDIDATES[0]

    def error(settings: Settings) -> float:
        total = 0.0
        for fold in np.unique(folds):
            known, held = folds != fold, folds == fold
            made = forecast(distances[known][:, known], distances[held][:, known], targets[known], settings)
            # The variance, since missing every combination alike leaves their order right.
            total += np.var([one.log_speedups for one in made] - targets[held], axis=1).sum()
        return total

    return min(CANDIDATES, key=error)


def pick_shots(prediction: Forecast, targets: Floats, count: int) -> list[int]:
    """The best predicted, then whichever add most if the program turns out like one that it resembles.

    The runners-up of a prediction are mostly the winner over again, and fail when it does.
    """
    likeness = prediction.likeness + 1e-3
    weights = np.append((1 - _PREDICTION_WEIGHT) * likeness / likeness.sum(), _PREDICTION_WEIGHT)
    outcomes = np.vstack([targets, prediction.log_speedups])
    return cover(outcomes, weights, count, prediction.log_speedups)


def cover(outcomes: Floats, weights: Floats, count: int, preference: Floats) -> list[int]:
    """Starts with the most preferred, and greedily raises the expected share of the best speedup."""
    best = np.maximum(outcomes.max(axis=1, keepdims=True), 0)
    shares, reached = np.exp(outcomes - best), np.exp(-best)
    picked = [int(np.argmax(preference))]
    while len(picked) < min(count, len(preference)):
        reached = np.maximum(reached, shares[:, picked[-1:]])
        expected = weights @ np.maximum(shares, reached) + 1e-6 * preference
        expected[picked] = -np.inf
        picked.append(int(np.argmax(expected)))
    return picked
