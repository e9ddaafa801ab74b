"""Runs a command under the branch tracer."""

import os
import platform
import secrets
import shlex
import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from collector.binaries.symbolizer import Symbolizer
from collector.errors import CommandError, PmuscopeError
from collector.profile.info import Machine, RecordingInfo
from collector.profile.model import Profile, as_text
from collector.tracing.records import Trace, parse_trace
from collector.tracing.tables import SHORTEST_SLICE, assemble
from collector.tracing.tool import valgrind_command

PREDICTORS = {"gshare": "a 4 KB gshare", "perceptron": "a 16 KB perceptron"}
_MOST_THREADS = 1024
_EVEX_PREFIX = 0x62


def trace_command(
    argv: Sequence[str],
    *,
    predictor: str = "gshare",
    seed: int | None = None,
    started: Callable[[int], None] = lambda pid: None,
) -> Profile:
    """Every conditional branch of the command and its descendants. `started` is given the command's PID."""
    if predictor not in PREDICTORS:
        raise PmuscopeError(f"there is no predictor '{predictor}'; choose from: {', '.join(PREDICTORS)}")
    _check_runnable(argv[0])
    valgrind = valgrind_command()
    seed = secrets.randbits(32) if seed is None else seed
    host = platform.uname()
    info = RecordingInfo(
        "trace",
        as_text(os.fsencode(shlex.join(argv))),
        Machine(host.node, host.machine, cpus=os.cpu_count() or 0, kernel=host.release),
        seed=seed,
        notes={"predictor": PREDICTORS[predictor]},
    )
    with tempfile.NamedTemporaryFile(prefix="pmuscope-trace-") as file:
        options = [
            *("--command-line-only=yes", "--quiet", "--log-file=/dev/null", "--vgdb=no"),
            *("--trace-children=yes", f"--max-threads={_MOST_THREADS}", f"--trace-file={file.name}"),
            *(f"--predictor={predictor}", f"--seed={seed % (1 << 63)}", f"--slice={SHORTEST_SLICE}"),
        ]
        info.start = time.time_ns()
        info.exit_status = _run([*valgrind, *options, "--", *argv], started)
        info.end = time.time_ns()
        trace = parse_trace(memoryview(file.read()))
    _explain_gaps(trace, argv[0], info)
    with closing(Symbolizer(live=False)) as symbolizer:
        profile = assemble(trace, symbolizer.resolve, info)
        symbolizer.keep_binaries()
    profile.info.warnings += symbolizer.warnings
    return profile


def _check_runnable(name: str) -> None:
    if shutil.which(name):
        return
    if os.path.exists(name) if os.sep in name else shutil.which(name, os.F_OK):
        raise CommandError(f"cannot run {name}: it is not an executable file; check its permissions", 126)
    raise CommandError(f"cannot run {name}: not found; check the name and PATH", 127)


def _run(arguments: list[str], started: Callable[[int], None]) -> int:
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    pid = os.posix_spawn(arguments[0], arguments, os.environ, setsigmask=(), setsigdef=ignored_by_python)
    started(pid)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return status if status >= 0 else 128 - status


def _explain_gaps(trace: Trace, name: str, info: RecordingInfo) -> None:
    why = "`valgrind --tool=none --trace-children=yes COMMAND` shows what Valgrind has to say"
    if not trace.processes:
        message = f"Valgrind could not start {name}, which must be a 64-bit program or a script, and not set-user-ID; {why}"
        if info.exit_status in (126, 127):
            raise CommandError(message, info.exit_status)
        raise PmuscopeError(message)
    if not len(trace.rows):
        raise PmuscopeError(
            f"{name} ended with status {info.exit_status} before any branch was recorded; {why}"
        )
    for module, offset, first_byte in trace.undecoded[:1]:
        place = f"{Path(as_text(trace.modules[module].path)).name} at file offset {offset:#x}"
        if first_byte == _EVEX_PREFIX and info.machine.architecture == "x86_64":
            cause, remedy = "an AVX-512 instruction", "rebuild with -mno-avx512f or -march=x86-64-v3"
        else:
            cause, remedy = "an instruction", "rebuild without -march=native, try a later Valgrind"
        info.warn(
            f"Valgrind cannot run {cause} in {place}, so the program got SIGILL there; "
            f"{remedy}, or sample branches with `collect -b`"
        )
    if trace.unfinished:
        info.warn(
            f"the trace lacks the last branches of {trace.unfinished} process(es), which were killed, outlived "
            f"the command, or filled {tempfile.gettempdir()}; otherwise {why}"
        )
