"""Where pmuscope keeps a user's files, after the XDG base directory specification."""

import os
from pathlib import Path


def _folder(variable: str, default: str) -> Path:
    base = os.environ.get(variable, "")
    return Path(base if os.path.isabs(base) else os.path.expanduser(default), "pmuscope")


def user_cache() -> Path:
    return _folder("XDG_CACHE_HOME", "~/.cache")


def user_data() -> Path:
    return _folder("XDG_DATA_HOME", "~/.local/share")
