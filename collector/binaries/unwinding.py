"""What `--call-graph dwarf` needs of a machine. The unwinding itself is in cffi_build/unwinding.c."""

from typing import NamedTuple

from collector._native import lib
from collector.errors import PmuscopeError

DEFAULT_STACK_BYTES = 8192
MAX_STACK_BYTES = 65528
"""A record's size has 16 bits."""
_TOLERATED_SHORT_STACKS = 0.02


class Convention(NamedTuple):
    machine: int
    registers: int
    """The general registers and the program counter, as `sample_regs_user`."""


CONVENTIONS = {
    "x86_64": Convention(lib.PM_X86_64, 0xFF01FF),
    "aarch64": Convention(lib.PM_ARM64, (1 << 33) - 1),
}


def convention_for(architecture: str) -> Convention:
    """Raises PmuscopeError where this machine cannot unwind that one's stacks."""
    if architecture not in CONVENTIONS:
        raise PmuscopeError(
            f"DWARF stacks are unwound for x86-64 and arm64, not for {architecture or 'this machine'}; "
            "record with --call-graph fp"
        )
    if not lib.pm_frames_load_library():
        raise PmuscopeError(
            "DWARF stacks need libdw.so.1; install libdw1 (Debian, Ubuntu) or elfutils-libs (Fedora, RHEL), "
            "or record with --call-graph fp"
        )
    return CONVENTIONS[architecture]


def short_stack_warnings(short: int, unwound: int) -> list[str]:
    if short <= _TOLERATED_SHORT_STACKS * unwound:
        return []
    return [
        f"{short / unwound:.0%} of the stacks are deeper than what was copied of them, and lack their outer "
        f"callers; record with --call-graph dwarf,SIZE (up to {MAX_STACK_BYTES}), and fill any large local "
        "array, since the kernel stops copying at a page that was never touched"
    ]
