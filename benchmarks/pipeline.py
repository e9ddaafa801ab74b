"""A million per-instruction records of each vendor, from a perf.data file to the report.

python -m benchmarks.pipeline [--quick]. The records are made up, over 20,000 instructions of a real binary
and 64 MB of data. The target is 5 s and 1 GB for each.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from collector.binaries.elf import PF_X
from collector.binaries.finder import find_binary
from collector.profile.model import Module, ModuleKind
from tests import detail_files, perf_files

CODE, DATA, DATA_BYTES = 0x5500_0000_0000, 0x7F00_0000_0000, 64 << 20
INSTRUCTIONS = 20_000


def _filled(template: bytes, columns: dict[bytes, NDArray[np.int64]]) -> bytes:
    """Copies of a record, in which each placeholder's bytes are replaced by a column's values."""
    rows = np.tile(np.frombuffer(template, np.uint8), (len(next(iter(columns.values()))), 1))
    for placeholder, values in columns.items():
        at, size = template.index(placeholder), len(placeholder)
        rows[:, at : at + size] = values.astype("<i8").view(np.uint8).reshape(-1, 8)[:, :size]
    return rows.tobytes()


def recordings(count: int) -> dict[str, bytes]:
    random = np.random.default_rng(1)
    path = os.fsencode(max(Path(np.__file__).parent.rglob("*.so"), key=os.path.getsize))
    text = next(load for load in find_binary(Module(ModuleKind.ELF, path)).elf.loads if load.flags & PF_X)
    instructions = CODE + random.integers(0, text.file_size, INSTRUCTIONS)
    ip, address, latency, moment = (
        int.from_bytes(mark, "little") for mark in (b"@" * 7, b"#" * 7, b"%%", b"&" * 7)
    )
    columns = {
        b"@" * 7: instructions[random.zipf(1.2, count) % INSTRUCTIONS],
        b"#" * 7: DATA + random.zipf(1.1, count) * 7919 * 64 % DATA_BYTES,
        b"%%": random.lognormal(3.5, 1.2, count).clip(4, 4000).astype(np.int64),
        b"&" * 7: np.arange(count) * 1000 + 10,
    }
    mappings = [
        perf_files.mapping(1, 7, path, CODE, -(-text.file_size // 4096) * 4096, text.offset),
        perf_files.mapping(1, 7, b"//anon", DATA, DATA_BYTES),
    ]
    pebs = _filled(detail_files.memory_sample(moment, ip, address, latency, 0x10668100842), columns)
    spe = _filled(detail_files.spe_load(ip, latency, address=address, source=0xE, ticks=moment), columns)
    ibs = detail_files.ibs_sample([0, ip, latency << 16, 3, 0x120081, address, 0, 0], time=moment)
    return {
        "PEBS": perf_files.file_format(
            [*mappings, pebs], [perf_files.Attr(4, 0x1CD, sample_type=detail_files.MEMORY_LAYOUT)]
        ),
        "IBS": detail_files.ibs_file([*map(detail_files.with_ibs_id, mappings), _filled(ibs, columns)]),
        "SPE": detail_files.spe_file([*mappings, detail_files.aux_trace(spe)]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="20,000 records")
    parser.add_argument("--write", type=Path, metavar="DIR", help="only write the recordings there")
    options = parser.parse_args()
    count = 20_000 if options.quick else 1_000_000
    if options.write:
        for vendor, data in recordings(count).items():
            (options.write / vendor).write_bytes(data)
        return
    with tempfile.TemporaryDirectory() as folder:
        # In another process, since a child's peak memory starts from its parent's.
        subprocess.run(
            [sys.executable, "-m", "benchmarks.pipeline", *sys.argv[1:], "--write", folder], check=True
        )
        for path in sorted(Path(folder).iterdir()):
            for style in ("text", "json"):
                command = [sys.executable, "-m", "pmuscope", "pipeline", str(path), "--format", style]
                start = time.perf_counter()
                child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
                _, status, usage = os.wait4(child.pid, 0)
                if status:
                    sys.exit(child.communicate()[1].decode())
                print(
                    f"{count:,} {path.name:4} records as {style}: {time.perf_counter() - start:5.2f} s "
                    f"(target: 5 s), {usage.ru_maxrss / 1024:4.0f} MB (target: 1,000 MB)"
                )


if __name__ == "__main__":
    main()
