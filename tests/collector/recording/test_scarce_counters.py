"""Choosing groups and precision on PMUs that no emulator offers, against models of their drivers' rules."""

import errno
import os

import pytest

from collector.errors import PmuscopeError
from collector.events.model import Encoding, Event, EventKind
from collector.events.parser import parse_events
from collector.events.presets import default_groups
from collector.kernel import probe
from collector.kernel.descriptor import Reading
from collector.kernel.refusals import Refusal
from collector.recording.counting import Counters
from collector.recording.options import SamplingOptions
from collector.recording.selection import select_events
from collector.recording.targets import Target

CYCLES, INSTRUCTIONS, CACHE_MISSES, SLOTS, RETIRING = 0, 1, 3, 0x400, 0x8000


def skylake(group):
    """Four general counters. PEBS needs one, level 3 a particular one, and cache misses have no PEBS."""
    general = [attr for attr in group if attr["precise_ip"] or attr["config"] not in (CYCLES, INSTRUCTIONS)]
    levels = [(attr["config"], attr["precise_ip"]) for attr in group if attr["precise_ip"]]
    is_offered = all(
        config != CACHE_MISSES and (level < 3 or config <= INSTRUCTIONS) for config, level in levels
    )
    return is_offered and len(general) <= 4 and sum(level == 3 for _, level in levels) <= 1


def zen(group):
    """Precise cycles go to IBS, which is another PMU and knows no privilege levels."""
    first = group[0]
    on_ibs = len(group) == 1 and first["config"] == CYCLES and not first.get("exclude_kernel")
    return all(attr["precise_ip"] <= 2 * on_ibs for attr in group)


def icelake(group):
    return group[-1]["config"] != RETIRING or group[0]["config"] == SLOTS


@pytest.fixture
def select(monkeypatch, tmp_path):
    def select_under(accepts, text=None, *, is_sampled=True, count=1):
        class Modelled:
            def __init__(self, attr, site, leader=None):
                group = [*(leader.group if leader else ()), {"precise_ip": 0, **attr}]
                if not accepts(group):
                    raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
                (leader or self).group = group

            def __enter__(self):
                return self

            def __exit__(self, *_):
                pass

            def enable(self):
                pass

            def read(self):
                return Reading((count,), 1, 1)

        monkeypatch.setattr(probe, "Descriptor", Modelled)
        monkeypatch.setattr(probe, "_HAS_PRECISE_LEVELS", True)
        groups = parse_events(text, tmp_path) if text else default_groups(tmp_path)
        sampling = SamplingOptions().trial_fields() if is_sampled else None
        return select_events(groups, cpu_wide=False, sampling=sampling)

    return select_under


def precisions(selection):
    return [[event.precise for event in group] for group in selection.groups]


@pytest.mark.parametrize(("cpu", "expected"), [(skylake, [3, 0, 0, 2, 2]), (zen, [0, 0, 0, 0, 0])])
def test_precision_never_splits_the_defaults(select, cpu, expected):
    selection = select(cpu)
    assert precisions(selection) == [expected]
    assert not selection.notices


def test_an_event_alone_gets_the_best_level_that_opens(select):
    assert precisions(select(skylake, "cycles,branches:P,cache-misses,cycles:p")) == [[3], [2], [0], [1]]
    assert precisions(select(zen, "cycles,cycles:u")) == [[2], [0]]


def test_a_level_that_was_asked_for_comes_first_and_steps_down_aloud(select):
    selection = select(skylake, "{cycles,instructions:ppp},branches:ppp")
    assert precisions(selection) == [[2, 3], [2]]
    assert selection.notices == ["branches:ppp is sampled at precision 2, the most that it gets here"]


def test_an_event_may_open_only_behind_its_leader(select):
    selection = select(icelake, f"{{r{SLOTS:x},r{RETIRING:x}}}", is_sampled=False)
    assert precisions(selection) == [[0, 0]]


def test_a_virtual_pmu_that_counts_nothing_is_refused(select):
    with pytest.raises(Refusal, match="counts nothing"):
        select(skylake, "branches", count=0)


def test_an_event_of_other_cpus_is_no_zero():
    event = Event("cpu_atom/cycles/", EventKind.HARDWARE, (Encoding("cpu_atom", 0, cpus=frozenset({5000})),))
    with pytest.raises(PmuscopeError, match="other CPUs, such as 5000"):
        Counters(Target("CPU 0", cpus=frozenset({0})), [(event,)])
