"""A live recording: samples as a series of small profiles, and the totals that they are judged by."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from collector._native import ffi
from collector.binaries.unwinding import short_stack_warnings
from collector.events.detail import is_spe
from collector.events.model import Event, EventKind
from collector.kernel.cgroups import CgroupPaths
from collector.kernel.cpus import present_cpus
from collector.kernel.host import describe_machine, is_in_pid_namespace, setting
from collector.kernel.probe import may_watch_cpus
from collector.profile.caveats import caveats
from collector.profile.info import EventInfo, RecordingInfo
from collector.recording.counting import Counters, counted_levels, unseen_time
from collector.recording.detail import detail_notes
from collector.recording.layout import Unit, lay_out
from collector.recording.meters import Count
from collector.recording.options import SamplingOptions
from collector.recording.periods import Plan
from collector.recording.sampling import Sampler, is_split_by_samples
from collector.recording.selection import Selection
from collector.recording.snapshot import all_processes, descendants, describe_processes
from collector.recording.tallies import scaled_tallies
from collector.recording.targets import Target
from collector.recording.timeline import END_OF_TIME, entries

# NumPy and all that needs it load only once the events are known to open.
if TYPE_CHECKING:
    from collector.binaries.symbolizer import Symbolizer
    from collector.profile.model import Profile

_OUTSIDE = (
    "tasks outside this PID namespace are all shown as process [outside], without names for their user code; "
    "run on the host, or give the container --pid=host"
)
_MOST_WARNINGS = 30
_SECONDS_BETWEEN_SNAPSHOTS = 2
_LOW_COVERAGE = 0.9
_HURRIED_TIMER_NS = 100_000


@dataclass
class _Sampled:
    """One event, and what has been seen of it."""

    event: Event
    unit: Unit
    plan: Plan
    info: EventInfo
    weight: int = 0
    filtered_weight: int = 0
    tallied: float = 0


class Recorder:
    def __init__(self, target: Target, selection: Selection, options: SamplingOptions) -> None:
        """Opens everything, disabled. Raises PmuscopeError."""
        seed = int.from_bytes(os.urandom(4)) if options.seed is None else options.seed
        layout = lay_out(
            selection.groups,
            options,
            cpus=len(target.cpus or present_cpus()),
            tasks=len(target.tids),
            may_watch_cpus=may_watch_cpus(),
            highest_rate=setting("perf_event_max_sample_rate") or 100_000,
            seed=seed,
        )
        by_index = {
            index: _Sampled(event, unit, plan, _describe(event, plan, selection))
            for unit in layout.units
            for index, event, plan in zip(unit.indices, unit.events, unit.plans, strict=True)
        }
        self._sampled = [by_index[index] for index in range(len(by_index))]
        self._counted = [
            index for index, sampled in enumerate(self._sampled) if not sampled.unit.counts_itself
        ]
        self.info = RecordingInfo(
            target=target.description,
            machine=describe_machine(),
            events=[sampled.info for sampled in self._sampled],
            call_graph=options.call_graph,
            seed=seed,
            complete=False,
            notes=detail_notes(selection.events),
        )
        self.cgroup_counts: dict[tuple[int, int], float] = defaultdict(float)
        """With `count_by_cgroup`: by event and cgroup ID, since the caller last cleared it."""
        self.lost_tallies = 0
        """In the last `take`. Each is a switch that was missed, so that counts went to the wrong task."""
        self.cgroups = CgroupPaths()
        self._target, self._options = target, options
        self._warnings: list[str] = []
        self._symbolizer: Symbolizer | None = None
        self._time_shift = 0
        self._ticks_at_start = (0, 0)
        self._has_losses = self._needs_snapshot = self._is_stopped = False
        self._snapshot_at = self._short_stacks = self._unwound_stacks = 0
        with contextlib.ExitStack() as stack:
            self.sampler = stack.enter_context(contextlib.closing(Sampler(target, layout, options, seed)))
            self._counters = stack.enter_context(
                Counters(target, [(self._sampled[i].event,) for i in self._counted])
            )
            self._resources = stack.pop_all()
        self.notices = [*selection.notices, *layout.notices, *self.sampler.rings.notices]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    @property
    def symbolizer(self) -> "Symbolizer":
        if self._symbolizer is None:
            from collector.binaries.symbolizer import Symbolizer

            self._symbolizer = self._resources.enter_context(contextlib.closing(Symbolizer(live=True)))
            if any(
                counted_levels(s.event)[1] and s.event.kind != EventKind.WATCHPOINT for s in self._sampled
            ):
                self._symbolizer.prefetch_kernel()
        return self._symbolizer

    def start(self, begin: Callable[[], None] = lambda: None) -> None:
        """`begin` releases the command. Periods change only after its exec has switched the first lane on."""
        self.sampler.enable_tracking()
        if command := self._target.command:
            self.sampler.timeline.add_task(command.pid, command.pid, b"", time.monotonic_ns(), from_exec=True)
        else:
            self._take_snapshot(list(self._target.pids) or all_processes())
        if not self._target.follows_tasks and is_in_pid_namespace():
            self.sampler.timeline.add_task(0, 0, b"[outside]", END_OF_TIME)
            self._warnings.append(_OUTSIDE)
        self._ticks_at_start = self._target.stolen_ticks()
        self.info.start = self.info.end = time.time_ns()
        self._counters.enable()
        self.sampler.enable()
        begin()
        self.sampler.rings.schedule(True)

    def stop(self) -> None:
        """One more `take` gives the rest."""
        self.sampler.disable()
        self._counters.disable()
        self.info.end = time.time_ns()
        self._has_losses = self._is_stopped = True  # a last loss has no later record to report it
        self.sampler.rings.close()

    def take(self) -> "Profile":
        """The samples since the last call. Call it every second or so, while their processes can be asked."""
        from collector.profile.rows import sum_by
        from collector.recording.batches import supply_binaries, to_profile

        # The wall clock may be set meanwhile; anything less is the jitter of reading two clocks.
        if abs((shift := time.time_ns() - time.monotonic_ns()) - self._time_shift) > 50_000_000:
            self._time_shift = shift
        supply_binaries(self.sampler.timeline, self.symbolizer, self._time_shift)
        batch = self.sampler.timeline.take()
        self._account(batch)
        part = to_profile(
            batch, self.info, self.symbolizer, time_shift=self._time_shift, cgroup_path=self.cgroups.path
        )
        counts = sum_by(part.samples.event, part.samples.count, len(self._sampled)).tolist()
        weights = sum_by(part.samples.event, part.samples.weight, len(self._sampled)).tolist()
        for sampled, count, weight in zip(self._sampled, counts, weights, strict=True):
            sampled.info.samples += count
            sampled.weight += weight
        if not self._is_stopped:
            self.sampler.follow_cpus()
            self._repair_after_loss()
        return part

    def update_info(self) -> None:
        """Reads the counters, and brings the totals and warnings up to date."""
        self.sampler.totals.update()
        counted = dict(zip(self._counted, self._counters.read(), strict=True))
        counts = [counted.get(index) or self.sampler.totals.of(index) for index in range(len(self._sampled))]
        for index, sampled in enumerate(self._sampled):
            self._set_total(sampled, counts[index])
            if self._has_losses:
                sampled.info.lost = max(sampled.info.lost, self.sampler.lost(index))
        self._has_losses = False
        if not self._is_stopped:
            self.info.end = time.time_ns()
        self._warnings = (self._warnings + self.symbolizer.warnings)[:_MOST_WARNINGS]
        self.symbolizer.warnings.clear()
        own = [line for s in self._sampled for line in caveats(s.info) or self._coverage_warning(s)]
        own += unseen_time(self._target, (sampled.event for sampled in self._sampled), counts)
        own += short_stack_warnings(self._short_stacks, self._unwound_stacks)
        self.info.warnings = own + self.sampler.spe.warnings() + self._warnings

    def counts_by_cpu(self, index: int) -> dict[int, Count]:
        """As of the last `update_info`."""
        if index in self._counted:
            return self._counters.by_cpu(self._counted.index(index))
        return {cpu: count for (event, cpu), count in self.sampler.totals.by_cpu.items() if event == index}

    @property
    def idle_time(self) -> int:
        """As of the last `update_info`. A clock's tally for the root cgroup includes it."""
        return self._counters.idle_time

    def _account(self, batch: Any) -> None:
        self.lost_tallies = batch.lost_tallies
        self._short_stacks += batch.short_stacks
        self._unwound_stacks += batch.unwound_stacks
        self.cgroups.allow_scan()
        for cgroup in entries(batch.cgroups, "pm_cgroup"):
            self.cgroups.learn(cgroup.id, ffi.string(cgroup.path))
        for event, cgroup, count in scaled_tallies(batch):
            self._sampled[event].tallied += count
            if self._options.count_by_cgroup:
                self.cgroup_counts[event, cgroup] += count
        for sampled, losses in zip(self._sampled, entries(batch.losses, "pm_losses"), strict=False):
            sampled.info.throttles += losses.throttles
            sampled.filtered_weight += losses.filtered_weight
            # A ring reports its losses through whichever event writes next.
            sampled.info.lost += 0 if self.sampler.counts_own_losses else losses.lost
        if batch.lost:
            self._has_losses = self._needs_snapshot = True

    def _set_total(self, sampled: _Sampled, count: Count) -> None:
        info, total = sampled.info, count.value
        info.running, info.total_is_estimate = count.coverage, count.is_scaled
        if sampled.unit.is_tallied and self._target.follows_tasks:
            total, info.total_is_estimate = sampled.tallied, True
        elif is_spe(sampled.event):  # it counts nothing
            total, info.total_is_estimate = sampled.weight, True
        elif sampled.event.kind == EventKind.CLOCK and not all(counted_levels(sampled.event)):
            seen = sampled.weight + sampled.filtered_weight
            by_samples = seen and is_split_by_samples(sampled.event, sampled.unit)
            total *= sampled.weight / seen if by_samples else self._counters.level_share(sampled.event)
            info.total_is_estimate = True
        info.total = round(total * (sampled.event.scale if sampled.event.counted_only else 1))

    def _coverage_warning(self, sampled: _Sampled) -> list[str]:
        if sampled.event.counted_only:
            return []
        info, missed = sampled.info, sampled.info.total - sampled.weight
        period = max(max(lane.period for lane in sampled.plan.lanes), sampled.weight // max(info.samples, 1))
        # A few periods are left over in any run, in the lanes of each CPU.
        if sampled.weight >= _LOW_COVERAGE * info.total or missed < 30 * period:
            return []
        fact = f"{info.name}: samples cover only {sampled.weight / info.total:.0%} of the total, since"
        is_clock = sampled.event.kind == EventKind.CLOCK
        if is_clock and (stolen := self._stolen_share()) > missed / info.total / 2:
            return [
                f"{fact} the hypervisor took {stolen:.0%} of the CPUs' busy time (steal), which a clock "
                "counts and no sample sees; compare shares rather than totals, or use a quieter host"
            ]
        if is_clock and period < _HURRIED_TIMER_NS:
            return [f"{fact} the timer misses beats at this rate; lower it"] * self._target.follows_tasks
        # Without privilege the ticks split a clock, and they can fall into step with the program.
        doubt = ", or the kernel's ticks overstate it" * (is_clock and info.total_is_estimate)
        remedy = "drop --fixed-period and " if self._options.fixed_period else ""
        return [
            f"{fact} tasks shorter than a period are missed{doubt}; {remedy}run as root or with "
            "CAP_PERFMON, or raise the rate"
        ] * (not sampled.unit.cpu_wide)

    def _stolen_share(self) -> float:
        now = self._target.stolen_ticks()
        # A CPU that goes offline takes its ticks along.
        stolen, ran = (max(ticks - start, 0) for ticks, start in zip(now, self._ticks_at_start, strict=True))
        return stolen / max(stolen + ran, 1)

    def _take_snapshot(self, pids: list[int]) -> None:
        self._snapshot_at = time.monotonic_ns()
        describe_processes(self.sampler.timeline, pids, with_data=self._options.data_addresses)

    def _repair_after_loss(self) -> None:
        if (
            self._needs_snapshot
            and time.monotonic_ns() - self._snapshot_at > _SECONDS_BETWEEN_SNAPSHOTS * 1e9
        ):
            self._needs_snapshot = False
            self._take_snapshot(descendants(self._target.pids) or all_processes())
            if not self._target.follows_tasks:
                self.sampler.timeline.forget_tasks(self._snapshot_at - 1_000_000_000)


def _describe(event: Event, plan: Plan, selection: Selection) -> EventInfo:
    encoding = event.encodings[0]
    return EventInfo(
        name=event.name,
        requested=selection.requested[event.name],
        kind=event.kind.value,
        type=encoding.type,
        config=encoding.config,
        precise=event.precise or 0,
        periods=plan.periods,
    )
