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
    from collector.profile.store_reader import is_store, read_store

    if not Path(path).exists():
        raise PmuscopeError(f"{path} does not exist; make a profile with `pmuscope collect -- COMMAND`")
    search = (*([symfs] if symfs else []), Path(path, "_binaries"))
    if is_store(Path(path)):
        return replace(read_store(Path(path), since, until, advance), binary_search=search)
    if since is not None or until is not None:
        raise PmuscopeError(
            f"--since and --until choose from a service's store, and {path} is not one; drop them"
        )
    return replace(read_profile(Path(path)), binary_search=search)
