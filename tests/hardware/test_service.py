"""Counts by cgroup from a PMU's driver, alone and while another program wants the counters."""

import contextlib
import subprocess

import pytest

from collector.events.parser import parse_events
from collector.kernel.descriptor import Descriptor, Site, event_attr
from tests.serving import Cgroups, serving
from tests.support import pmuscope

pytestmark = pytest.mark.hardware

LENGTH = 800_000_000


def test_a_cgroups_instructions(guest, one_cpu, build, tmp_path):
    def count(name, program, length=LENGTH, *arguments):
        subprocess.run([*cgroups.prefix(name), program, str(length), *arguments], check=True)
        scrape = service.settled()
        counted = scrape.sum(
            "pmuscope_cgroup_events_total", event="instructions:u", cgroup=cgroups.label(name)
        )
        coverage = scrape.sum("pmuscope_event_coverage_ratio", event="instructions:u")
        print(f"{name}: error {counted / length - 1:+.2%}, coverage {coverage:.2f}")
        return scrape, counted, coverage

    events = "{cycles,instructions:u},branch-misses,cpu-clock"
    with contextlib.closing(Cgroups()) as cgroups, serving(tmp_path, "-e", events) as service:
        scrape, counted, coverage = count("alone", build("counted"))
        assert counted == pytest.approx(LENGTH, rel=0.01)
        assert coverage > 0.99
        sampled = scrape.sum(
            "pmuscope_function_events_total", event="instructions:u", cgroup=cgroups.label("alone")
        )
        assert sampled == pytest.approx(LENGTH, rel=0.15)
        assert scrape.select("pmuscope_event_available", event="branch-misses", reason="unsupported")

        ((rival,),) = parse_events("instructions")
        with contextlib.ExitStack() as rivals:
            for _ in range(8):
                rivals.enter_context(Descriptor(event_attr(rival, rival.encodings[0]), Site(cpu=0)))
            _, counted, coverage = count("shared", build("counted"))
            _, napping, _ = count("napping", build("napping"), LENGTH // 4, "250")
        assert counted == pytest.approx(LENGTH, rel=0.05)
        assert napping == pytest.approx(LENGTH // 4, rel=0.1)
        assert coverage < 0.95


def test_debians_paranoid_level_gets_the_installers_remedy(set_kernel):
    set_kernel("/proc/sys/kernel/perf_event_paranoid", 3)
    prefix = ("setpriv", "--bounding-set=-all,+perfmon", "--inh-caps=-all")
    (line,) = pmuscope("serve", "--listen", "127.0.0.1:0", prefix=prefix, status=1).stderr.splitlines()
    assert "kernel.perf_event_paranoid=2" in line
    assert "install-service --cap-sys-admin" in line
