from dataclasses import replace

import pytest

from analyzers.export.folded import encode_folded
from collector.profile.model import Function
from tests.profiles import make_profile


def with_names(*names):
    profile = make_profile({f"f{i}": 1 for i in range(len(names))})
    return replace(profile, functions=[Function(name, 0) for name in names])


def test_lines_hold_weights_outermost_first():
    profile = make_profile({"main;walk": 3, "main": 1, "main;[unknown]": 2}, weight=7)
    assert encode_folded(profile, 0) == b"main 7\nmain;[program] 14\nmain;walk 21\n"
    assert encode_folded(profile, 0, by_process=True).startswith(b"program;main 7\nprogram;main;")


@pytest.mark.parametrize(
    ("name", "frame"),
    [
        ("Ljava/lang/String;::length", "Ljava/lang/String:::length"),
        ("f(int, char const*)", "f(int, char const*)"),
        ("two\nlines\u2028", "two\\nlines\\u2028"),
        ("worker 12", "worker_12"),
        ("# private ", "_ private_"),
        ("größe", "größe"),
    ],
)
def test_a_name_stays_one_frame(name, frame):
    assert encode_folded(with_names(name), 0).decode() == f"{frame} 1000\n"


def test_names_that_come_out_the_same_are_added():
    assert encode_folded(with_names("a;b", "a:b"), 0) == b"a:b 2000\n"
