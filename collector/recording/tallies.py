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
_NEVER = 1 << 60


class Tallies:
    def __init__(self, timeline: Timeline, rings: Rings, events: OpenEvents, *, by_cgroup: bool) -> None:
        self.is_paused = False
        """Switches are counted but not recorded, so the tallies do not say whose the counts were."""
        self._switches: dict[Descriptor, int] = {}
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
        switch = software_attr(self._switch, period=_NEVER if self.is_paused else 1, **self._fields)
        for attr in (timer, switch):
            descriptor = self._events.open(None, attr, site, leader)
            self._rings.attach(descriptor, site.cpu, self._stream)
        self._switches[descriptor] = 0

    def limit_switches(self, rate: float, seconds: float) -> None:
        """Pauses if any CPU passed `rate` in the last `seconds`, and resumes once all are well under it."""
        most = 0
        for trigger, before in list(self._switches.items()):
            if trigger.fd < 0:
                del self._switches[trigger]
            elif reading := trigger.read():
                self._switches[trigger] = reading.values[-1]  # it joined its group last
                most = max(most, reading.values[-1] - before)
        is_too_fast = most > rate * seconds * (0.8 if self.is_paused else 1)
        if is_too_fast != self.is_paused:
            self.is_paused = is_too_fast
            for trigger in self._switches:
                trigger.set_period(_NEVER if is_too_fast else 1)
