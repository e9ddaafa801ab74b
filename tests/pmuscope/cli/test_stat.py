import csv
import json
import os

import pytest

from tests.support import one_line, pmuscope, require_privilege, unprivileged


@pytest.fixture
def stat(tmp_path):
    def run(*arguments, **options):
        pmuscope("stat", "--format", "json", "-o", tmp_path / "counts", *arguments, **options)
        return json.loads((tmp_path / "counts").read_text())

    return run


def test_descendants_are_counted(stat, build):
    script = f"{build('faults')} 30000; {build('faults')} 20000; exit 3"
    (faults,) = stat("-e", "page-faults", "--", "sh", "-c", script, status=3)["events"]
    assert 50_000 < faults["value"] < 50_500
    assert (faults["coverage"], faults["is_estimate"]) == (1, False)


def test_intervals_add_up_to_the_total(stat, build):
    result = stat("-e", "{page-faults,task-clock}", "-I", 20, "--", build("faults"), 300_000)
    assert len(result["intervals"]) > 1
    assert sum(span["events"][0]["value"] for span in result["intervals"]) == result["events"][0]["value"]


def test_repeats_give_a_mean_and_its_interval(stat, build, tmp_path):
    script = f"echo >> {tmp_path}/runs; exec {build('faults')} $(( $(wc -l < {tmp_path}/runs) * 10000 ))"
    result = stat("-e", "page-faults", "-r", 3, "--", "sh", "-c", script)
    (faults,) = result["events"]
    assert (result["runs"], faults["value"]) == (3, pytest.approx(20_000, abs=500))
    assert faults["high"] - faults["value"] == pytest.approx(4.303 * 10_000 / 3**0.5, rel=0.01)


def test_a_user_clock_leaves_out_system_time(stat):
    result = stat("-e", "cpu-clock:u", "--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=300")
    (user,) = result["events"]
    assert user["is_estimate"]
    assert user["value"] < result["seconds"] * 1e9 / 10


def test_one_cpu(stat, build):
    require_privilege()
    (faults,) = stat("-C", 0, "-e", "page-faults", "--", "taskset", "-c", 0, build("faults"), 50_000)[
        "events"
    ]
    assert faults["value"] > 50_000


def test_text_and_csv_leave_stdout_to_the_command():
    text = pmuscope("stat", "-e", "page-faults", "--", "echo", "words")
    assert (text.stdout, "page-faults" in text.stderr) == ("words\n", True)
    table = pmuscope("stat", "-e", "page-faults:u", "--format", "csv", "--", "true").stderr
    assert [row["name"] for row in csv.DictReader(table.splitlines())] == ["page-faults:u"]


def test_a_failed_start_keeps_an_earlier_result(tmp_path):
    (tmp_path / "counts").write_text("earlier")
    result = pmuscope("stat", "-e", "cylces", "-o", tmp_path / "counts", "--", "true", status=125)
    assert "cycles" in one_line(result)
    pmuscope("stat", "-o", tmp_path / "counts", "--", "no-such-program", status=127)
    assert (tmp_path / "counts").read_text() == "earlier"


def test_a_run_that_fails_is_left_out_of_the_mean(stat, build, tmp_path):
    script = f"mkdir {tmp_path}/ran || exit 3; exec {build('faults')} 10000"
    result = stat("-e", "page-faults", "-r", 3, "--", "sh", "-c", script, status=3)
    assert (result["runs"], result["events"][0]["value"]) == (1, pytest.approx(10_000, abs=500))


def test_a_run_that_cannot_start_keeps_those_before(stat, tmp_path):
    (tmp_path / "once").write_text('#!/bin/sh\nrm "$0"')
    (tmp_path / "once").chmod(0o755)
    assert stat("-e", "page-faults", "-r", 3, "--", tmp_path / "once", status=127)["runs"] == 1


def test_a_command_that_the_duration_ends_is_repeated(stat):
    assert stat("-e", "page-faults", "-r", 2, "--duration", 0.05, "--", "sleep", 60, status=143)["runs"] == 2


def test_intervals_in_csv_arrive_while_the_command_runs(tmp_path):
    path = tmp_path / "counts"
    script = f"until [ $(wc -l < {path}) -gt 2 ]; do sleep 0.01; done"
    pmuscope("stat", "-e", "faults", "-I", 10, "--format", "csv", "-o", path, "sh", "-c", script, timeout=60)
    *spans, total = csv.DictReader(path.read_text().splitlines())
    assert (total["time"], int(total["value"])) == ("", sum(int(span["value"]) for span in spans))


def test_a_dash_is_no_file(tmp_path):
    assert "page-faults" in pmuscope("stat", "-e", "page-faults", "-o", "-", "true", cwd=tmp_path).stderr
    assert not (tmp_path / "-").exists()


@pytest.mark.hardware
@pytest.mark.skipif(not os.path.exists("/sys/bus/event_source/devices/msr"), reason="this CPU has no msr PMU")
def test_a_pmu_that_cannot_leave_the_kernel_out_asks_for_privilege():
    result = pmuscope("stat", "-e", "msr/tsc/", "--", "true", prefix=unprivileged(), status=125)
    assert "CAP_PERFMON" in one_line(result)
