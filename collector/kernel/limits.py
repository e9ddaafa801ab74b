"""Descriptors and locked memory."""

import os
import resource

from collector.errors import PmuscopeError
from collector.kernel.host import Capability, has_capability, setting

PAGE_SIZE = resource.getpagesize()
INHERITED_DESCRIPTOR_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
"""What commands get, however far we raise our own."""
_SPARE_DESCRIPTORS = 128


def reserve_descriptors(needed: int) -> None:
    """Raises our own soft limit until `needed` more fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed += len(os.listdir("/proc/self/fd"))
    # Binaries and parts need some too, but can make do with a few.
    if needed + 16 > hard:
        raise PmuscopeError(
            f"these events need {needed + 16} descriptors and the limit is {hard}; "
            "raise it (`ulimit -n`, or LimitNOFILE=), or use fewer events or CPUs"
        )
    if needed + _SPARE_DESCRIPTORS > soft:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(needed + _SPARE_DESCRIPTORS, hard), hard))


def ring_pages(wanted_bytes: int, rings: int) -> int:
    """Data pages for each ring, a power of two, such that all of them together may be locked."""
    memlock = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if memlock != resource.RLIM_INFINITY and not has_capability(Capability.IPC_LOCK):
        allowed = (setting("perf_event_mlock_kb") or 0) * 1024 * (os.cpu_count() or 1) + memlock
        wanted_bytes = min(wanted_bytes, allowed // rings - PAGE_SIZE)
    return 1 << max(wanted_bytes // PAGE_SIZE, 1).bit_length() - 1
