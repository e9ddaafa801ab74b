"""Running the real command line, and skipping with a reason."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
WORKLOADS = ROOT / "tests" / "workloads"
PMUSCOPE = [sys.executable, "-m", "pmuscope"]


def pmuscope(*arguments, status=0, prefix=(), **options):
    """Runs the command line and checks its exit status; `status=None` accepts any."""
    command = [*prefix, *PMUSCOPE, *(a if isinstance(a, bytes | Path) else str(a) for a in arguments)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False, **options)
    assert "Traceback" not in result.stderr, result.stderr
    assert status in (None, result.returncode), f"exit status {result.returncode}\n{result.stderr}"
    return result


def pmuscope_json(*arguments, **options):
    return json.loads(pmuscope(*arguments, "--format", "json", **options).stdout)


def require_program(*names):
    for name in names:
        if not shutil.which(name):
            pytest.skip(f"{name} is not installed")


def require_root():
    if os.geteuid():
        pytest.skip("needs root")
