"""Counts by task or by cgroup from CPU-wide counters, with no descriptor for either.

A member of the counters' group reads the whole group at each switch, and the timeline gives the rise
since the last reading to whatever was running.
"""

from collector._native import lib
from collector.kernel.descriptor import TIMES, Descriptor, Site, opens, software_attr
from collector.recording.opening import OpenEvents
from collector.recording.options import BASE_SAMPLE_TYPE
from collector.recording.rings import Rings
from collector.recording.timeline import Timeline

DESCRIPTORS_FOR_A_TALLY = 2


class Tallies:
    def __init__(self, timeline: Timeline, rings: Rings, events: OpenEvents, *, by_cgroup: bool) -> None:
        self.switches: list[Descriptor] = []
        self._rings, self._events = rings, events
        self._fields = {
            "sample_type": BASE_SAMPLE_TYPE
            | lib.PERF_SAMPLE_READ
            | (lib.PERF_SAMPLE_CGROUP if by_cgroup else 0),
            "read_format": TIMES | lib.PERF_FORMAT_GROUP | lib.PERF_FORMAT_ID,
        }
        self._stream = timeline.add_stream(**self._fields, sample_id_all=True, event=-1, role=lib.PM_TALLY)
        # Linux 5.13 added the event for cgroup switches. Without it, every context switch does the job.
        is_cheaper = by_cgroup and opens(software_attr(lib.PERF_COUNT_SW_CGROUP_SWITCHES))
        self._switch = lib.PERF_COUNT_SW_CGROUP_SWITCHES if is_cheaper else lib.PERF_COUNT_SW_CONTEXT_SWITCHES
        # A CPU that stays with one task would otherwise report nothing.
        self._timer_period = 499_999_993 if by_cgroup else 19_999_999

    def attach(self, leader: Descriptor, site: Site) -> None:
        """The group's members must have streams that name their events."""
        timer = software_attr(lib.PERF_COUNT_SW_CPU_CLOCK, period=self._timer_period, **self._fields)
        switch = software_attr(self._switch, period=1, **self._fields)
        for attr in (timer, switch):
            descriptor = self._events.open(None, attr, site, leader)
            self._rings.attach(descriptor, site.cpu, self._stream)
        self.switches = [earlier for earlier in self.switches if earlier.fd >= 0] + [descriptor]
