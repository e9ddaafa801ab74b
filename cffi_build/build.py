"""Builds `collector._native`. setup.py runs this; `python -m cffi_build.build` builds it in place."""

import os
import shutil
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


def build(target: str | Path) -> None:
    """The last step is a rename, so that a running process keeps the module that it loaded."""
    with tempfile.TemporaryDirectory(dir=Path(target).parent, prefix=".build-") as folder:
        shutil.copytree(HERE, Path(folder, HERE.name))
        Path(builder.compile(tmpdir=folder)).replace(target)


if __name__ == "__main__":
    build(HERE.parent / "collector" / "_native.abi3.so")
