"""Linkers' names as people read them."""

import contextlib
import re

from collector.profile.model import as_text

MAX_NAME_BYTES = 4096
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}\b")
_RUST_ESCAPE = re.compile(r"\$(SP|BP|RF|LT|GT|LP|RP|C|u[2-7][0-9a-f])\$")
_RUST_SYMBOLS = dict(SP="@", BP="*", RF="&", LT="<", GT=">", LP="(", RP=")", C=",")  # noqa: C408


def readable(symbol: bytes) -> str:
    """Demangled, and without the version that only some symbol tables add."""
    name = as_text(re.sub(rb"(?<=.)@@?[A-Za-z][\w.]*$", b"", symbol) if b"@" in symbol else symbol)
    if not name.startswith(("_Z", "_R")) or len(name) >= MAX_NAME_BYTES:
        return name
    import pycxxfilt

    with contextlib.suppress(ValueError):
        # Link-time optimization adds a number that differs in each build.
        name = pycxxfilt.demangle(name.split(".llvm.")[0]) or name
    return _without_rust_escapes(name) if _RUST_HASH.search(name) else name


def _without_rust_escapes(name: str) -> str:
    """Rust's legacy scheme is C++'s, with punctuation escaped and a hash that changes with each build."""
    path = re.sub(r"(^|::)_\$", r"\1$", _RUST_HASH.split(name)[0]).replace("..", "::")
    return _RUST_ESCAPE.sub(lambda m: _RUST_SYMBOLS.get(m[1]) or chr(int(m[1][1:], 16)), path)
