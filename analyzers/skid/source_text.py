"""The text of the source lines that debug information names."""

import os
from collections.abc import Sequence
from pathlib import Path

LARGEST_SOURCE = 64 << 20
LONGEST_LINE = 200


class SourceFiles:
    def __init__(self, roots: Sequence[Path]) -> None:
        """A file is sought under each of `roots`, then where the debug information says."""
        self._roots = roots
        self._lines: dict[str, list[str]] = {}
        self.missing: list[str] = []
        self.newer: list[str] = []
        """Changed since their binary was built, so their lines may have shifted."""

    def text(self, file: str, line: int, built: float) -> str:
        if file not in self._lines:
            self._lines[file] = self._read(file, built)
        lines = self._lines[file]
        return lines[line - 1][:LONGEST_LINE].expandtabs(4).rstrip() if 0 < line <= len(lines) else ""

    def _read(self, file: str, built: float) -> list[str]:
        for path in [*(root / file.lstrip("/") for root in self._roots), Path(file)]:
            # A binary can name any path: a pipe would block, and /proc's files claim to be empty.
            if (
                os.path.isfile(path)
                and os.access(path, os.R_OK)
                and 0 < path.stat().st_size <= LARGEST_SOURCE
            ):
                if path.stat().st_mtime > built:
                    self.newer.append(str(path))
                return path.read_text("utf-8-sig", "replace").split("\n")
        self.missing.append(file)
        return []
