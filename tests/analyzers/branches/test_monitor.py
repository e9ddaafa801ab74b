import random

import pytest

from analyzers.branches.monitor import MissRatioMonitor


def follow(ratios, branches=1_000_000):
    monitor = MissRatioMonitor()
    for ratio in ratios:
        monitor.add(branches, ratio * branches)
    return monitor


def test_each_lasting_shift_is_one_change():
    monitor = follow(([0.01] * 15 + [0.11] * 15) * 4)
    assert monitor.phase_changes == 7
    assert (monitor.ratio, monitor.variation) == pytest.approx((0.06, 0.05), abs=0.001)


def test_ripple_spikes_and_small_shifts_are_not_changes():
    noise = random.Random(1)
    assert follow(noise.gauss(0.1, 0.02) for _ in range(1000)).phase_changes == 0
    assert follow(([0.01] * 10 + [0.3] * 2) * 10).phase_changes == 0
    assert follow([0.01] * 20 + [0.02] * 20).phase_changes == 0


def test_an_idle_cgroup_has_no_figures():
    monitor = follow([0, 1] * 100, branches=10)
    assert (monitor.ratio, monitor.variation, monitor.phase_changes) == (None, None, 0)
