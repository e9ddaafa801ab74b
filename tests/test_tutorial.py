"""Runs the commands of docs/tutorial.md, and checks what its text says of their results."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, pmuscope_json, require_program

PAGE = ROOT / "docs" / "tutorial.md"
BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```$)", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*\n)", re.MULTILINE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where the commands have run."""
    require_program("make", "cc", "valgrind")
    folder = tmp_path_factory.mktemp("tutorial") / "marbles"
    shutil.copytree(ROOT / "examples" / "marbles", folder, ignore=shutil.ignore_patterns("marbles", "*.pmu*"))
    own = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONUNBUFFERED": "1"}

    def run(command):
        result = subprocess.run(
            ["bash", "-ec", command],
            cwd=folder,
            env=os.environ | own,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert result.returncode == 0, f"{command}{result.stdout}"
        output = result.stdout.replace(str(folder), ".").rstrip()
        return f"$ {command}" + f"{output}\n" * bool(output)

    page = BLOCK.sub(lambda block: "".join(map(run, COMMAND.findall(block[0]))), PAGE.read_text())
    if os.environ.get("PMUSCOPE_UPDATE_DOCS"):
        PAGE.write_text(page)
    return folder


def rows(profile, *options):
    return pmuscope_json("report", profile, *options)["events"][0]["rows"]


def cost(profile, pattern, *options):
    return sum(row["value"] for row in rows(profile, *options) if re.search(pattern, row["function"]))


def test_recomputing_is_most_of_the_time(folder):
    stacks = rows(folder / "recompute.pmu", "--by", "stack")
    assert sum(row["share"] for row in stacks if row["stack"][-2:] == ["recompute_distances", "relax"]) > 0.6
    assert cost(folder / "copy.pmu", "^relax") < cost(folder / "recompute.pmu", "^relax") / 3


def test_undoing_deltas_takes_more_branches_than_copying(folder):
    copy, deltas = folder / "copy-trace.pmu", folder / "deltas-trace.pmu"
    assert cost(copy, "^relax") == cost(deltas, "^relax") > 0
    assert cost(deltas, "undo_deltas") > 2 * cost(copy, "memmove|memcpy")


def test_line_39_is_missed_most(folder):
    branches = pmuscope_json("branches", folder / "copy-trace.pmu")["branches"]
    worst = max(branches, key=lambda branch: branch["mispredicted"])
    assert (worst["function"], worst["line"]) == ("relax", 39)
    assert 0.93 < worst["taken"] / worst["executions"] < 0.97


def test_breadth_first_pays_in_page_faults(folder):
    faults = [cost(folder / name, "", "--event", "page-faults") for name in ("copy1.pmu", "breadth.pmu")]
    assert faults[1] > 20 * faults[0]
