"""Whether a build printed what the baseline prints."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from analyzers.tuning.processes import Outcome
from collector.profile import PmuscopeError

_STREAMS = ("stdout", "stderr")
_NUMBER = re.compile(rb" {0,40}[-+]?(?:0x[\da-f]+|\d+\.?\d*(?:e[-+]?\d+)?)", re.IGNORECASE)
_SHOWN = 40


class ExpectedOutput:
    """The baseline's output. A number that changes between its runs, such as a time, may be any number."""

    def __init__(self, baseline: Outcome, ignored: re.Pattern[bytes] | None = None) -> None:
        self._baseline = baseline
        self._ignored = ignored
        self.unsteady: dict[tuple[str, int], set[int]] = {}
        """For a stream and a line's index, which of the line's numbers change."""

    @property
    def is_empty(self) -> bool:
        """Nothing is left to compare but the exit status and fixed words."""
        for stream in _STREAMS:
            for index, line in enumerate(self._lines(self._baseline, stream)):
                changing = self.unsteady.get((stream, index))
                if line.strip() and (not changing or len(changing) < len(_NUMBER.findall(line))):
                    return False
        return True

    def learn(self, baseline: Outcome) -> None:
        """Takes in another run of the baseline."""
        for stream, index, first, again in self._changed_lines(baseline):
            if first is None or again is None or _NUMBER.split(first) != _NUMBER.split(again):
                raise PmuscopeError(
                    f"the baseline's own output changes between runs ({_show(stream, index, first, again)}); "
                    "fix its input, or leave such lines out with --ignore-lines"
                )
            self.unsteady.setdefault((stream, index), set()).update(_changed_numbers(first, again))

    def difference(self, outcome: Outcome) -> str | None:
        for stream, index, expected, found in self._changed_lines(outcome):
            if (
                expected is None
                or found is None
                or _NUMBER.split(expected) != _NUMBER.split(found)
                or not _changed_numbers(expected, found) <= self.unsteady.get((stream, index), set())
            ):
                return _show(stream, index, expected, found)
        return None

    def _changed_lines(self, outcome: Outcome) -> Iterator[tuple[str, int, bytes | None, bytes | None]]:
        for stream in _STREAMS:
            if getattr(outcome, stream) != getattr(self._baseline, stream):
                pairs = zip_longest(self._lines(self._baseline, stream), self._lines(outcome, stream))
                yield from ((stream, index, a, b) for index, (a, b) in enumerate(pairs) if a != b)

    def _lines(self, outcome: Outcome, stream: str) -> list[bytes]:
        lines: list[bytes] = getattr(outcome, stream).split(b"\n")
        return [line for line in lines if not self._ignored.search(line)] if self._ignored else lines


def _changed_numbers(a: bytes, b: bytes) -> set[int]:
    pairs = zip(_NUMBER.findall(a), _NUMBER.findall(b), strict=True)
    return {position for position, (first, second) in enumerate(pairs) if first != second}


def _show(stream: str, index: int, expected: bytes | None, found: bytes | None) -> str:
    pairs = enumerate(zip_longest(expected or b"", found or b""))
    start = max(0, next((at for at, (a, b) in pairs if a != b), 0) - _SHOWN // 2)
    was, now = (
        "nothing" if line is None else f"'{line[start : start + _SHOWN].decode(errors='backslashreplace')}'"
        for line in (expected, found)
    )
    return f"line {index + 1} of {stream} has {now} for {was}"
