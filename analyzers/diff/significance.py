"""p-values and critical values for many rows at once."""

import numpy as np

from analyzers.intervals import Floats
from analyzers.student import t_95

# Beyond this the distribution barely changes, and the series only gets longer.
MAX_DEGREES = 60


def _terms(degrees: Floats) -> Floats:
    """Rounding the degrees of freedom down errs on the side of caution."""
    return np.floor(np.clip(degrees, 2, MAX_DEGREES) / 2)


def two_sided_p(t: Floats, degrees: Floats) -> Floats:
    """From the finite series that Student's t has for even degrees of freedom."""
    terms = _terms(degrees)
    cosine_squared = 2 * terms / (2 * terms + t * t)
    term, series = np.ones_like(t), np.ones_like(t)
    for k in range(1, MAX_DEGREES // 2):
        term = term * cosine_squared * (2 * k - 1) / (2 * k)
        series += term * (k < terms)
    return np.clip(1 - np.sqrt(1 - cosine_squared) * series, 0, 1)


def critical_95(degrees: Floats) -> Floats:
    """The `t` whose two-sided p is 0.05."""
    return np.array([t_95(2 * int(terms)) for terms in _terms(degrees).tolist()])
