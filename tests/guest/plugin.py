"""Takes the place of tests/conftest.py inside the guest."""

from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support import ROOT


def program_path(root, name, flags):
    return root / "programs" / quote(" ".join((name, *flags)), safe="").replace("%", "_") / Path(name).stem


@pytest.fixture(scope="session")
def build():
    def find_compiled(name, *flags):
        program = program_path(ROOT, name, flags)
        assert program.exists(), "only build() calls with literal arguments, in tests/hardware, are compiled"
        return program

    return find_compiled
