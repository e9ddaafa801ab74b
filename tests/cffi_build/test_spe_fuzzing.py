"""Coverage-guided fuzzing of the SPE decoder, under the sanitizers. FUZZ_SECONDS makes it longer."""

import os
import subprocess

from tests.detail_files import spe_load
from tests.support import ROOT, require_program


def test_coverage_guided_fuzzing(tmp_path):
    require_program("clang")
    sources = [path for path in (ROOT / "cffi_build").glob("*.c") if path.stem not in ("pump", "scheduler")]
    flags = ["-g", "-fsanitize=address,undefined,fuzzer", "-fno-sanitize-recover=all", "-D_GNU_SOURCE"]
    target = [f"-I{ROOT}/cffi_build", ROOT / "tests/cffi_build/fuzz_spe.c", "-o", tmp_path / "fuzz"]
    subprocess.run(["clang", *flags, *sources, *target], check=True)
    (tmp_path / "seeds").mkdir()
    (tmp_path / "seeds/loads").write_bytes(
        b"\1" * 40 + spe_load(1, 2, context=3, source=4, ticks=5) + spe_load(6, 7)
    )
    seconds = os.environ.get("FUZZ_SECONDS")
    command = ["./fuzz", "-seed=1", f"-max_total_time={seconds}" if seconds else "-runs=5000", "seeds"]
    result = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, errors="replace", check=False
    )
    print(result.stderr[-300:])
    assert not result.returncode, result.stderr[-4000:]
