"""Builds `collector._native`. setup.py runs this; `python -m cffi_build.build` builds it in place."""

import os
import tempfile
from pathlib import Path

from cffi import FFI

HERE = Path(__file__).resolve().parent
# setuptools accepts only relative paths.
SOURCES = [os.path.relpath(path) for path in sorted(HERE.glob("*.c"))]

builder = FFI()
builder.cdef((HERE / "api.h").read_text() + (HERE / "constants.cdef").read_text())
builder.set_source(
    "collector._native",
    '#include "native.h"',
    sources=SOURCES,
    depends=[os.path.relpath(path) for path in sorted(HERE.glob("*.h"))],
    include_dirs=[str(HERE)],
    libraries=["dl", "m", "pthread"],
    extra_compile_args=["-O2", "-fvisibility=hidden", "-D_GNU_SOURCE=1"],
)

if __name__ == "__main__":
    # A rename, so that a running process keeps the module that it loaded.
    with tempfile.TemporaryDirectory(dir=HERE.parent, prefix=".build-") as folder:
        Path(folder, HERE.name).symlink_to(HERE)
        built = Path(builder.compile(tmpdir=folder))
        built.replace(HERE.parent / "collector" / "_native.abi3.so")
        for stray in HERE.glob("*.o"):
            stray.unlink()
