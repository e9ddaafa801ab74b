import re

import pytest

from analyzers.tuning.outputs import ExpectedOutput
from analyzers.tuning.processes import Outcome
from collector.errors import PmuscopeError


def printed(stdout, stderr=b""):
    return Outcome(1.0, 0, stdout, stderr)


def expecting(first, second, ignored=None):
    expected = ExpectedOutput(printed(first), ignored)
    expected.learn(printed(second))
    return expected


@pytest.mark.parametrize(
    "output", [b"sum 1.50\n", b"sum 1.5", b"sum -1.5\n", b"sum nan\n", b"sum 1.5\n\xff\n", b""]
)
def test_any_change_to_a_steady_output_is_a_difference(output):
    expected = expecting(b"sum 1.5\n", b"sum 1.5\n")
    assert expected.difference(printed(b"sum 1.5\n")) is None
    assert "of stdout" in expected.difference(printed(output))


def test_stderr_is_compared_too():
    assert expecting(b"", b"").difference(printed(b"", b"7")) == "line 1 of stderr has '7' for ''"


def test_a_time_may_change_but_not_the_result_beside_it():
    expected = expecting(b"sum 7 in  0.51 s\n", b"sum 7 in  0.52 s\n")
    assert expected.difference(printed(b"sum 7 in 1.2e-02 s\n")) is None
    assert expected.difference(printed(b"sum 8 in  0.51 s\n"))
    assert not expected.is_empty


def test_a_program_that_prints_only_its_time_has_nothing_to_check():
    assert expecting(b"0.51\n", b"0.52\n").is_empty


def test_changing_words_must_be_ignored_by_name():
    with pytest.raises(PmuscopeError, match="--ignore-lines"):
        expecting(b"id ab\n7\n", b"id cd\n7\n")
    expected = expecting(b"id ab\n7\n", b"id cd\n7\n", re.compile(b"^id"))
    assert expected.difference(printed(b"id ef\n7\n")) is None
    assert expected.difference(printed(b"id ab\n8\n"))
