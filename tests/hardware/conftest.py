"""These tests need a PMU: the host's, or the emulated one of `make test-guest`."""

import os
from pathlib import Path

import pytest

from collector.events.sysfs import Pmus

IN_GUEST = "PMUSCOPE_GUEST" in os.environ


@pytest.fixture(autouse=True)
def pmu():
    if not IN_GUEST and not Pmus().cores:
        pytest.skip("this machine has no PMU; `make test-guest` emulates one")


@pytest.fixture
def guest():
    """For a test that would disturb a real machine, or that counts on the emulator's ways."""
    if not IN_GUEST:
        pytest.skip("runs only in the guest of `make test-guest`")


@pytest.fixture
def set_kernel(guest):
    """`set_kernel("/proc/sys/...", value)` writes a setting, which is put back after the test."""
    originals = {}

    def write(path, value):
        originals.setdefault(path, Path(path).read_text())
        Path(path).write_text(str(value))

    yield write
    for path, value in originals.items():
        Path(path).write_text(value)
