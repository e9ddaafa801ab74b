import contextlib
import os
import subprocess

import pytest

from collector.kernel.cgroups import cgroup_root
from pmuscope import open_profile
from tests.support import (
    one_line,
    pmuscope,
    require_privilege,
    require_root,
    unprivileged,
    wait_until,
    watch_steal,
)


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen([str(word) for word in command]) as process:
        try:
            yield process
        finally:
            process.kill()


def collect(tmp_path, *arguments, **options):
    pmuscope("collect", "-q", "-e", "cpu-clock", "-o", tmp_path / "p", *arguments, **options)
    return open_profile(tmp_path / "p")


@pytest.mark.parametrize("has_privilege", [True, False])
def test_a_running_process_with_its_threads(tmp_path, build, has_privilege):
    prefix = (require_privilege() or []) if has_privilege else unprivileged()
    with running(*prefix, build("frames"), 60_000, "thread") as process, running(build("list")):
        wait_until(lambda: len(os.listdir(f"/proc/{process.pid}/task")) == 2)
        profile = collect(tmp_path, "-p", process.pid, "--duration", 0.7, prefix=prefix)
    assert set(profile.columns()["pid"]) == {process.pid}
    assert profile.report()[0]["rows"][0]["function"] == "long_phase"


def test_recording_a_process_ends_with_it(tmp_path, build):
    with running("sh", "-c", f"sleep 2; {build('frames')} 300; true") as process:
        profile = collect(tmp_path, "-p", process.pid)
    assert profile.report()[0]["rows"][0]["function"] == "long_phase"


def test_a_command_is_told_from_its_neighbours(tmp_path, build):
    with running(build("list")):
        profile = collect(tmp_path, "--", "sh", "-c", f"{build('frames')} 300; true")
    assert {"frames"} <= set(profile.columns()["process"]) <= {"sh", "frames"}


def test_one_cpu_without_its_idle_time(tmp_path, build):
    require_privilege()
    stolen = watch_steal()
    profile = collect(tmp_path, "-C", 0, "--", "sh", "-c", f"taskset -c 0 {build('frames')} 500; sleep 0.5")
    columns, (event,) = profile.columns(), profile.report()
    assert set(columns["cpu"]) == {0}
    assert "long_phase" in columns["function"]
    assert "swapper" not in columns["process"]
    assert 0.8 * (event["total"] - stolen() * 1e9) < columns["weight"].sum() < 1.2 * event["total"]


def test_all_cpus_name_programs_that_were_already_running(tmp_path, build):
    require_privilege()
    with running(build("frames"), 60_000) as process:
        rows = collect(tmp_path, "-a", "--duration", 0.5).report("process,function")[0]["rows"]
    assert next(row for row in rows if row["pid"] == process.pid)["function"] == "long_phase"


def test_a_cgroup(tmp_path, build):
    require_root()
    name = f"/pmuscope test {os.getpid()}"
    directory = cgroup_root() / name[1:]
    directory.mkdir()
    try:
        with running(build("frames"), 60_000) as inside, running(build("list")):
            (directory / "cgroup.procs").write_text(str(inside.pid))
            profile = collect(tmp_path, "-G", name, "--duration", 0.7)
    finally:
        directory.rmdir()
    assert [row["cgroup"] for row in profile.report("cgroup")[0]["rows"]] == [name]
    assert profile.report()[0]["rows"][0]["function"] == "long_phase"


def test_kernel_frames_join_user_frames(tmp_path, build):
    require_root()
    stacks = collect(tmp_path, "-g", "--", build("faults"), 200_000).columns()["stack"]
    assert any(
        "main" not in stack[-1:] and "handle_mm_fault" in stack and "common" in stack for stack in stacks
    )


def test_without_privilege_the_name_says_user_only(tmp_path):
    result = pmuscope("collect", "-e", "cpu-clock", "-o", tmp_path / "p", "--", "true", prefix=unprivileged())
    assert "user code only" in result.stderr
    assert open_profile(tmp_path / "p").events == ["cpu-clock:u"]


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["-a"], "perf_event_paranoid=0"),
        (["-e", "cpu-clock:k"], "perf_event_paranoid=1"),
        (["-p", 1], "another user's"),
    ],
)
def test_each_refusal_has_its_smallest_remedy(tmp_path, arguments, remedy):
    result = pmuscope("collect", *arguments, "--", "true", prefix=unprivileged(), status=125, cwd=tmp_path)
    assert remedy in one_line(result)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-p", 2**22 + 5], "no process"),
        (["-p", "12x"], "process IDs"),
        (["-C", "9000"], "offline or absent"),
        (["-C", "3-1"], "not a list of CPUs"),
        (["-G", "/no/such"], "no cgroup"),
        (["-p", 1, "-a"], "cannot be combined"),
        (["-F", 10, "-c", 10], "not both"),
        (["-F", 0], "-F"),
    ],
)
def test_a_bad_target_gives_one_line(tmp_path, arguments, cause):
    assert cause in one_line(pmuscope("collect", *arguments, "--", "touch", "ran", status=125, cwd=tmp_path))
    assert not list(tmp_path.iterdir())
