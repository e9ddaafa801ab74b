import mmap
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import pmuscope


def touch_pages(count):
    with mmap.mmap(-1, count * mmap.PAGESIZE) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        memory[:: mmap.PAGESIZE] = bytes(count)


def test_a_block_is_counted_with_the_threads_that_it_starts():
    with pmuscope.count(["page-faults", "task-clock"]) as counts:
        touch_pages(3000)
        thread = threading.Thread(target=touch_pages, args=(2000,))
        thread.start()
        thread.join()
    touch_pages(3000)
    assert 5000 <= counts["page-faults"].value < 5500
    assert (counts["task-clock"].unit, counts["task-clock"].coverage) == ("ns", 1)


def test_collecting_gives_columns_and_leaks_nothing(build, tmp_path):
    pmuscope.collect([build("frames"), "300"])  # the vDSO is opened once, and kept
    descriptors = os.listdir("/proc/self/fd")
    profile = pmuscope.collect(
        [build("frames"), "300"], events="cpu-clock", call_graph="fp", output=tmp_path / "p"
    )
    assert os.listdir("/proc/self/fd") == descriptors
    columns = profile.columns()
    assert profile.exit_status == 0
    assert len({len(column) for column in columns.values()}) == 1
    assert (np.diff(columns["time"]) >= 0).all()
    top = profile.report()[0]["rows"][0]
    assert (top["function"], top["value"]) == (
        "long_phase",
        columns["weight"][columns["function"] == "long_phase"].sum(),
    )
    assert any(stack[-3:] == ("main", "run", "long_phase") for stack in columns["stack"])
    assert pmuscope.open_profile(tmp_path / "p").report() == profile.report()


@pytest.mark.parametrize(
    "arguments",
    [
        {"command": "sleep 1"},
        {"command": ["no-such-program"]},
        {"command": ["true"], "events": "cylces"},
        {"command": ["true"], "frequency": 0},
        {"command": ["true"], "frequency": 9, "period": 9},
        {"command": ["true"], "period": 1e6},
        {"command": ["true"], "seed": 2**70},
    ],
)
def test_mistakes_raise_the_one_error(arguments):
    with pytest.raises(pmuscope.PmuscopeError):
        pmuscope.collect(**arguments)


def test_an_interrupt_ends_the_command_too():
    script = (
        "import pmuscope, signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "try: pmuscope.collect(['sh', '-c', 'kill -INT $PPID; exec sleep 600'])\n"
        "except KeyboardInterrupt: print('interrupted')"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60, check=True)
    assert result.stdout == b"interrupted\n"
