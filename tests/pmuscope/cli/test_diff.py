import csv

import pytest

from collector.profile.writer import ProfileWriter
from tests.profiles import make_profile
from tests.support import pmuscope, pmuscope_json


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Three runs a side; `=1+1` takes 30% longer after."""
    arguments = []
    for side, slow in (("before", 3000), ("after", 3900)):
        for jitter in (0, 20, -30):
            path = tmp_path_factory.mktemp(side)
            ProfileWriter(path).append(make_profile({"parse": 4000 + jitter, "=1+1": slow}, weight=10**6))
            arguments += [f"--{side}", path]
    return arguments


def test_text_marks_only_the_change(runs):
    lines = pmuscope("diff", *runs).stdout.splitlines()
    assert "3,000.0 ms  3,900.0 ms  +30.0%" in next(line for line in lines if "MORE  program  =1+1" in line)
    assert "MORE" not in next(line for line in lines if "parse" in line)


def test_json_and_csv(runs):
    (event,) = pmuscope_json("diff", *runs, "--limit", 1, "--event", "cpu-clock")["events"]
    (row,) = event["rows"]
    assert (row["function"], row["significant"]) == ("=1+1", True) and row["low"] < 0.3 < row["high"]
    table = csv.DictReader(pmuscope("diff", *runs, "--format", "csv").stdout.splitlines())
    assert [line["function"] for line in table] == ["'=1+1", "parse"]


def test_by_binary(runs):
    (event,) = pmuscope_json("diff", *runs, "--by", "binary")["events"]
    assert [(row["binary"], row["significant"]) for row in event["rows"]] == [("/opt/program", True)]


def test_fail_above(runs):
    assert "more than 20% in =1+1: +30.0%" in pmuscope("diff", *runs, "--fail-above", "20%", status=1).stderr
    pmuscope("diff", *runs, "--fail-above", 40)
    pmuscope("diff", runs[-1], runs[1], "--fail-above", 0)


def test_real_runs_of_two_builds(tmp_path, build):
    arguments = []
    for run in range(3):
        for side, program, slower in (("before", build("stages"), 0), ("after", build("stages", "-O2"), 200)):
            path = tmp_path / f"{side}{run}"
            pmuscope("collect", "-e", "cpu-clock", "-F", 4000, "-o", path, "--", program, 20, slower)
            arguments += [f"--{side}", path]
    worst = pmuscope_json("diff", *arguments, "--fail-above", 50, status=1)["events"][0]["rows"][0]
    assert (worst["function"], worst["significant"]) == ("transform", True) and 1 < worst["change"] < 4


def test_one_run_a_side_says_what_it_assumes(runs):
    result = pmuscope("diff", runs[1], runs[1])
    assert "Nothing changed" in result.stdout and "assumed, not measured" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a", "give BEFORE and AFTER"),
        ("--before a", "a profile for each side"),
        ("--before a b --after c d", "in front of each profile"),
        ("--before a --before ./a/ --after b", "on one side twice"),
        ("a b --fail-above nan", "not a percentage"),
    ],
)
def test_bad_usage(arguments, message):
    assert message in pmuscope("diff", *arguments.split(), status=2).stderr
