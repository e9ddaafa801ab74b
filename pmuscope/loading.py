"""Tells the kinds of PROFILE apart, and reads each."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from collector.errors import PmuscopeError
from collector.profile.model import Profile


def load_profile(
    path: str | Path,
    *,
    since: str | None = None,
    until: str | None = None,
    symfs: Path | None = None,
    advance: Callable[[int, int], None] = lambda done, total: None,
) -> Profile:
    from collector.profile.reader import read_profile

    if not Path(path).exists():
        raise PmuscopeError(f"{path} does not exist; make a profile with `pmuscope collect -- COMMAND`")
    search = (*([symfs] if symfs else []), Path(path, "_binaries"))
    return replace(read_profile(Path(path)), binary_search=search)
