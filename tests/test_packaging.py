"""Installed away from the checkout, it still has all that it needs."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT, require_program

PACKAGES = ("analyzers", "collector", "pmuscope")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """From a git URL, which pip builds into a wheel."""
    require_program("git")
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    folder = tmp_path_factory.mktemp("installed")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", folder, f"git+file://{ROOT}"], check=True)
    return folder


def test_it_collects(installed, tmp_path, build):
    script = "import sys, pmuscope; from collector import _native; print(_native.__file__, "
    script += "pmuscope.collect([sys.argv[1], '200']).report()[0]['rows'][0]['function'])"
    environment = {**os.environ, "PYTHONPATH": str(installed)}
    command = [sys.executable, "-c", script, build("frames")]
    result = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
    )
    assert result.stdout.split() == [str(installed / "collector" / "_native.abi3.so"), "long_phase"]


def test_no_file_is_left_behind(installed):
    listing = ["git", "ls-tree", "-r", "--name-only", "HEAD", *PACKAGES, "systemd"]
    tracked = subprocess.run(
        listing, cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    places = (installed, installed / "pmuscope" / "service")
    assert [name for name in tracked if not any((place / name).exists() for place in places)] == []
