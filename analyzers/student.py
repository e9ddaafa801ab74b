"""Student's t, for the mean of a few runs. It needs no NumPy, so `stat` starts quickly."""

_EXACT_95 = (12.706, 4.303, 3.182, 2.776, 2.571)


def t_95(degrees_of_freedom: int) -> float:
    """Past the table, the Cornish-Fisher expansion around the normal quantile, good to 0.1%."""
    if degrees_of_freedom <= len(_EXACT_95):
        return _EXACT_95[degrees_of_freedom - 1]
    terms = (1.959964, 2.372271, 2.822499, 2.555850)
    return sum(term / degrees_of_freedom**power for power, term in enumerate(terms))
