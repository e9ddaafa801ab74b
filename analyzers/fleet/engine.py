"""What an engine is to the rest."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from analyzers.fleet.hours import Receipt
from analyzers.fleet.places import Place
from analyzers.fleet.question import Question
from collector.profile import PmuscopeError


class Result(NamedTuple):
    rows: Sequence[Sequence[Any]]
    """Those of `query.ranking_text`."""
    receipts: list[Receipt]


Engine = Callable[[Sequence[Place], Question], Result]


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise PmuscopeError(
            f"this engine needs {module.partition('.')[0]}; install it with `pip install 'pmuscope[{extra}]'`"
        ) from error
