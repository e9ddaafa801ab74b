"""Names for JIT code whose map was written after it was sampled, as the JVM's is: on request or at exit."""

import dataclasses
from collections.abc import Callable, Iterable

import numpy as np

from collector.binaries.mapped import Resolved
from collector.profile.model import Function, Integers, ModuleKind, Profile


def with_late_names(
    profile: Profile, pids: Iterable[int], resolve: Callable[[int, Integers], Resolved | None]
) -> Profile:
    """An anonymous location's offset is its run-time address, so the map still applies to it."""
    is_anonymous = np.array([module.kind == ModuleKind.UNKNOWN for module in profile.modules], bool)
    is_nameless = is_anonymous[profile.location_module]
    sample_pids = np.array([task.pid for task in profile.tasks], np.int64)[profile.samples.task]
    modules = {module: index for index, module in enumerate(profile.modules)}
    functions = {function: index for index, function in enumerate(profile.functions)}
    of_location = profile.locations.function.astype(np.int64)
    for pid in pids:
        stacks = np.flatnonzero(np.bincount(profile.samples.stack[sample_pids == pid]))
        uses = np.bincount(profile.stacks.take(stacks).frames, minlength=len(of_location))
        locations = np.flatnonzero(is_nameless & (uses > 0))
        if named := resolve(pid, profile.locations.offset[locations]):
            module = modules.setdefault(named.module, len(modules))
            indexes = [functions.setdefault(Function(name, module), len(functions)) for name in named.names]
            of_location[locations[named.rows]] = np.array(indexes, np.int64)[named.function]
    locations_now = dataclasses.replace(profile.locations, function=of_location)
    return dataclasses.replace(
        profile, locations=locations_now, functions=list(functions), modules=list(modules)
    )
