"""The descriptors of one target: opened, switched on and off, and reopened when a CPU comes back."""

import errno
from collections import defaultdict
from collections.abc import Callable

from collector.errors import PmuscopeError
from collector.events.model import Event
from collector.kernel.cpus import CpuWatch
from collector.kernel.descriptor import Attr, Descriptor, Site
from collector.kernel.refusals import explain
from collector.recording.targets import Target

TASKS = -1
"""In place of a CPU: events that follow tasks, and so outlive a CPU's going offline."""


class Vanished(PmuscopeError):
    """A thread exited, or a CPU went offline, while its events were being opened."""


class OpenEvents:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._watch = CpuWatch(target.cpus)
        self._by_cpu: dict[int, list[Descriptor]] = defaultdict(list)
        self._waiting: list[Descriptor] = []
        self._leaders: list[Descriptor] = []
        self._is_on = False

    def open(
        self,
        event: Event | None,
        attr: Attr,
        site: Site,
        leader: Descriptor | None = None,
        *,
        starts: bool = True,
    ) -> Descriptor:
        """Disabled. If it `starts`, then `enable` or the command's exec switches it on."""
        follows_task = site.tid != -1
        at_exec = starts and follows_task and self._target.command is not None
        attr = {"inherit": follows_task, **attr, "disabled": True, "enable_on_exec": at_exec}
        try:
            descriptor = Descriptor(attr, site, leader)
        except OSError as error:
            if error.errno == errno.ESRCH or (error.errno == errno.ENODEV and site.cpu >= 0):
                gone = (
                    f"task {site.tid} has exited"
                    if error.errno == errno.ESRCH
                    else f"CPU {site.cpu} is offline"
                )
                raise Vanished(f"{gone}; choose another") from error
            raise explain(error, event, attr, site) from error
        self._by_cpu[TASKS if follows_task else site.cpu].append(descriptor)
        if not leader:
            self._leaders.append(descriptor)
            if starts and not at_exec:
                self._waiting.append(descriptor)
        return descriptor

    def for_each_task(self, open_on: Callable[[int], None]) -> None:
        vanished = []
        for tid in self._target.tids:
            try:
                open_on(tid)
            except Vanished as error:
                vanished.append(error)
        if vanished and len(vanished) == len(self._target.tids):
            raise vanished[0]

    def follow_cpus(self, open_on: Callable[[int], None], retire: Callable[[int], None]) -> None:
        """Opens on each CPU that is new or back, after `retire` has had a last look at the dead events."""
        dead, new = self._watch.changes()
        for cpu in dead:
            self._close_cpu(cpu, retire)
        for cpu in new:
            try:
                open_on(cpu)
            except Vanished:
                self._close_cpu(cpu, retire)
                self._watch.forget(cpu)
        if self._is_on:
            self.enable()

    def enable(self) -> None:
        self._is_on = True
        while self._waiting:
            if (leader := self._waiting.pop()).fd >= 0:
                leader.enable()

    def disable(self) -> None:
        self._is_on = False
        for leader in self._leaders:
            leader.disable()

    def close(self) -> None:
        for cpu in list(self._by_cpu):
            self._close_cpu(cpu, lambda _: None)
        self._watch.close()

    def _close_cpu(self, cpu: int, retire: Callable[[int], None]) -> None:
        retire(cpu)
        for descriptor in reversed(self._by_cpu.pop(cpu, [])):
            descriptor.close()
        self._leaders = [leader for leader in self._leaders if leader.fd >= 0]
