"""Opens a layout's events, and hands their descriptors to the native thread."""

import contextlib
import functools
import os
from collections import defaultdict

from collector._native import ffi, lib
from collector.binaries.unwinding import convention_for
from collector.events.detail import is_ibs, is_spe
from collector.events.model import Event, EventKind
from collector.kernel.cpus import online_cpus, present_cpus
from collector.kernel.descriptor import TIMES, Attr, Descriptor, Site, dummy_attr, event_attr, opens
from collector.kernel.limits import reserve_descriptors
from collector.kernel.probe import variants
from collector.recording.counting import check_served, counted_levels, keep_own_time
from collector.recording.detail import SpeRings, detailed_sample_type
from collector.recording.layout import Layout, Unit
from collector.recording.meters import Meter, Totals
from collector.recording.opening import OpenEvents
from collector.recording.options import BASE_SAMPLE_TYPE, SamplingOptions
from collector.recording.periods import Plan
from collector.recording.rings import Rings
from collector.recording.tallies import Tallies
from collector.recording.targets import Target
from collector.recording.timeline import Timeline

_SAMPLES_FOR_EACH_PERIOD = 5
_SHORTEST_MEAN_DWELL_NS = 5_000_000
_DECODED_FIELDS = ("sample_type", "read_format", "branch_sample_type", "sample_regs_user")


@functools.cache
def _optional_fields() -> tuple[int, int]:
    """What to add to `sample_type` and `read_format`: cgroups need CONFIG_CGROUP_PERF, losses Linux 6.0."""
    cgroup = lib.PERF_SAMPLE_CGROUP * opens(dummy_attr(sample_type=lib.PERF_SAMPLE_CGROUP))
    return cgroup, lib.PERF_FORMAT_LOST * opens(dummy_attr(read_format=lib.PERF_FORMAT_LOST))


def is_split_by_samples(event: Event, unit: Unit) -> bool:
    """A clock counts both levels whatever its modifiers. Samples of both split it better than ticks."""
    return event.kind == EventKind.CLOCK and unit.cpu_wide and not all(counted_levels(event))


class Sampler:
    def __init__(self, target: Target, layout: Layout, options: SamplingOptions, seed: int) -> None:
        check_served((event for unit in layout.units for event in unit.events), target)
        self.timeline = Timeline(followed_only=target.follows_tasks and layout.cpu_wide, seed=seed)
        if options.call_graph == "dwarf":
            self.timeline.unwind(convention_for(os.uname().machine).machine)
        self.totals = Totals()
        """Of the events that count themselves."""
        self._target, self._layout, self._options = target, layout, options
        self._events, self._tracking = OpenEvents(target), OpenEvents(target)
        self._streams: dict[tuple[int, int], int] = {}
        self._rotations: dict[Unit, int] = {}
        self._sampled: dict[int, list[Descriptor]] = defaultdict(list)
        # A task's events may wait on an offline CPU for its return.
        self._cpus = sorted(target.cpus or (online_cpus() if layout.cpu_wide else present_cpus()))
        self._tracking_stream = self.timeline.add_stream(
            sample_type=BASE_SAMPLE_TYPE, sample_id_all=True, event=-1
        )
        reserve_descriptors(layout.descriptors(len(self._cpus), len(target.tids)))
        events = sum(len(unit.events) for unit in layout.units)
        self.rings = Rings(
            self.timeline,
            self._cpus,
            bytes_per_second=layout.fastest_rate * events * options.record_bytes,
            with_tallies=layout.has_tallies,
            mean_dwell=max(
                round(_SAMPLES_FOR_EACH_PERIOD * 1e9 / layout.fastest_rate), _SHORTEST_MEAN_DWELL_NS
            ),
            seed=seed,
        )
        self.spe = SpeRings(self.timeline, self.rings.pump, len(self._cpus))
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._events.for_each_task(self._open_for_task)
            self.follow_cpus()
            on_failure.pop_all()

    @functools.cached_property
    def tallies(self) -> Tallies:
        return Tallies(self.timeline, self.rings, self._events, by_cgroup=self._options.count_by_cgroup)

    def enable_tracking(self) -> None:
        self._tracking.enable()

    def enable(self) -> None:
        self._events.enable()

    def disable(self) -> None:
        self.rings.schedule(False)
        self._events.disable()
        self._tracking.disable()

    def close(self) -> None:
        self.rings.close()
        self.spe.close()
        self._events.close()
        self._tracking.close()

    def follow_cpus(self) -> None:
        self.spe.revive()
        if self._layout.cpu_wide:
            self._tracking.follow_cpus(lambda cpu: self._track(Site(cpu=cpu)), lambda cpu: None)
            self._events.follow_cpus(self._open_for_cpu, self._retire_cpu)

    @property
    def counts_own_losses(self) -> bool:
        return bool(_optional_fields()[1])

    def lost(self, event: int) -> int:
        """The event's own lost records, where the kernel counts them."""
        # The kernel also counts a timer's missed beats as lost. Those show in the coverage, not here.
        if self.rings.ended_without_loss:
            return 0
        self._sampled[event] = [descriptor for descriptor in self._sampled[event] if descriptor.fd >= 0]
        return sum(reading.lost for descriptor in self._sampled[event] if (reading := descriptor.read()))

    def _retire_cpu(self, cpu: int) -> None:
        lib.pm_pump_drop_cpu(self.rings.pump, cpu)
        self.totals.retire(cpu)

    def _track(self, site: Site) -> None:
        attr = dummy_attr(
            sample_type=BASE_SAMPLE_TYPE,
            track_tasks=True,
            track_data=self._options.data_addresses,
            track_cgroups=self._layout.cpu_wide and bool(_optional_fields()[0]),
        )
        self.rings.attach(self._tracking.open(None, attr, site), site.cpu, self._tracking_stream)

    def _open_for_cpu(self, cpu: int) -> None:
        site = self._target.site_on(cpu)
        for unit in self._layout.units:
            if unit.cpu_wide:
                meter = Meter(cpu)
                self._open_unit(unit, site, meter)
                if unit.events[0].pinned:
                    meter.add(self._events.open(None, dummy_attr(), site))
                self.totals.meters += [meter] * unit.counts_itself
        if self._layout.has_tallies:
            self._tally_software(site)

    def _open_for_task(self, tid: int) -> None:
        for cpu in self._cpus if not self._layout.cpu_wide else ():
            self._track(Site(tid, cpu))
        for unit in self._layout.units:
            if unit.cpu_wide:
                continue
            meter = Meter(
                unscaled=frozenset(unit.indices if unit.events[0].kind == EventKind.WATCHPOINT else ())
            )
            for cpu in self._cpus:
                self._open_unit(unit, Site(tid, cpu), meter)
            if unit.counts_itself:
                meter.add(self._events.open(None, dummy_attr(), Site(tid)))
                keep_own_time(meter, dict(zip(unit.indices, unit.events, strict=True)), tid, self._events)
                self.totals.meters.append(meter)

    def _open_unit(self, unit: Unit, site: Site, meter: Meter) -> None:
        for variant in variants(unit.events):
            if not variant.serves(site.cpu):
                continue
            leaders: list[Descriptor] = []
            for lane in range(unit.lanes):
                for order, (position, encoding) in enumerate(variant.members):
                    event, index, plan = unit.events[position], unit.indices[position], unit.plans[position]
                    attr = {**event_attr(event, encoding), **self._sampling_fields(event, unit, plan, lane)}
                    descriptor = self._events.open(
                        event, attr, site, leaders[lane] if order else None, starts=not lane
                    )
                    leaders += [descriptor] * (not order)
                    if is_spe(event):
                        self.spe.attach(descriptor, site, index)
                    else:
                        stream = self._stream(unit, position, lane, descriptor.attr)
                        self.rings.attach(descriptor, site.cpu, stream)
                    self._sampled[index].append(descriptor)
                    meter.add(descriptor, [index])
                    if plan.is_rearmed:
                        self._rearm(descriptor, site.cpu, plan)
            if unit.lanes > 1:
                cpu = site.cpu if unit.cpu_wide else -1
                lib.pm_pump_add_lanes(
                    self.rings.pump, self._rotation(unit), cpu, [leader.fd for leader in leaders]
                )
            if unit.is_tallied:
                self.tallies.attach(leaders[0], site, is_hardware=True)

    def _sampling_fields(self, event: Event, unit: Unit, plan: Plan, lane: int) -> Attr:
        attr = {"sample_type": BASE_SAMPLE_TYPE} if event.counted_only else self._options.record_fields()
        period, frequency, _ = plan.lanes[lane]
        with_cgroup, with_lost = _optional_fields()
        attr.update(period=period, frequency=frequency, read_format=TIMES | with_lost)
        attr["sample_type"] = detailed_sample_type(event, attr["sample_type"] | with_cgroup)
        # Asked of a software event with a set period, this field would make every event a sample.
        if frequency or plan.is_rearmed:
            attr["sample_type"] |= lib.PERF_SAMPLE_PERIOD
        if plan.is_rearmed:
            attr["sample_type"] |= lib.PERF_SAMPLE_READ
        if event.kind == EventKind.CLOCK and unit.cpu_wide:
            attr.update(exclude_idle=True, exclude_user=False, exclude_kernel=False)
        return attr

    def _stream(self, unit: Unit, position: int, lane: int, attr: Attr) -> int:
        event, index, plan = unit.events[position], unit.indices[position], unit.plans[position]
        if (index, lane) not in self._streams:
            has_user, has_kernel = counted_levels(event) if is_split_by_samples(event, unit) else (True, True)
            self._streams[index, lane] = self.timeline.add_stream(
                **{name: attr.get(name, 0) for name in _DECODED_FIELDS},
                sample_id_all=True,
                event=index,
                period=plan.lanes[lane].period,
                keep_raw=is_ibs(event),
                thin_to_period=plan.thin_to_period,
                thin_to_rate=plan.thin_to_rate,
                filter_user=not has_user,
                filter_kernel=not has_kernel,
            )
        return self._streams[index, lane]

    def _rotation(self, unit: Unit) -> int:
        if unit not in self._rotations:
            plan = unit.plans[0]
            rotation = {
                "lane_count": unit.lanes,
                "periods": [lane.period for lane in plan.lanes],
                "gears": [lane.gear for lane in plan.lanes],
                "record_rate": plan.record_rate,
                "overlap": not unit.counts_itself,
            }
            self._rotations[unit] = lib.pm_pump_add_rotation(
                self.rings.pump, ffi.new("struct pm_rotation *", rotation)
            )
        return self._rotations[unit]

    def _rearm(self, descriptor: Descriptor, cpu: int, plan: Plan) -> None:
        rearming = {
            "fd": descriptor.fd,
            "cpu": cpu,
            "mean_period": plan.lanes[0].period,
            "rate": plan.rearm_rate,
            "shortest_period": plan.shortest_period,
        }
        lib.pm_pump_add_rearming(self.rings.pump, ffi.new("struct pm_rearming *", rearming))

    def _tally_software(self, site: Site) -> None:
        """Lanes take turns, so a tally needs copies that count all the time.

        Even with none to copy, this is the group that sees every switch.
        """
        leader = None
        for unit in self._layout.units if self._options.count_by_cgroup else ():
            if not unit.counts_itself:
                event = unit.events[0]
                copy = self._events.open(event, event_attr(event, event.encodings[0]), site, leader)
                self.timeline.add_id(self._streams[unit.indices[0], 0], copy.id)
                leader = leader or copy
        self.tallies.attach(leader, site, is_hardware=False)
