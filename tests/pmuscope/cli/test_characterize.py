import json
import re

import pytest

from analyzers.tuning.graphs import COUNTS
from tests.support import WORKLOADS, pmuscope, require_program

LOOPS = WORKLOADS / "loops.c"


@pytest.fixture(autouse=True)
def tools():
    require_program("clang", "valgrind")


def test_all_four_descriptions(tmp_path):
    (tmp_path / "space.toml").write_text("[choices.a]\nb = '-fno-vectorize'\n[[probes]]\na = 'b'")
    options = [
        "--space",
        tmp_path / "space.toml",
        "--repeat",
        2,
        "--function",
        "down_columns",
        "--format",
        "json",
    ]
    result = json.loads(pmuscope("characterize", LOOPS, *options, "--", "-DN=100").stdout)
    counters = result["counters"]
    branches = {"simulated": "conditional-branches", "hardware": "branches"}[counters["origin"]]
    assert 0.01 < counters["per_instruction"][branches] < 0.15  # one or two in some thirty instructions
    assert result["source"]["loop_depth"] == 3
    [reaction] = result["reactions"]
    assert reaction["flags"] == ["-O3", "-fno-vectorize"] and reaction["speedup"] > 0
    [function] = result["graph"]
    assert all(set(block) >= {*COUNTS, "successors"} for block in function["blocks"])
    assert sum(block["instructions"] for block in function["blocks"]) == result["source"]["instructions"]


def test_the_profile_finds_a_static_kernel_even_in_another_file(tmp_path):
    (tmp_path / "first.c").write_text("int unused(void) { return 0; }")
    dot = pmuscope("characterize", tmp_path / "first.c", "--format", "dot", "--", "-DN=500", LOOPS)
    assert not dot.stderr
    assert dot.stdout.count("subgraph") == 1 and 'label="down_columns"' in dot.stdout
    assert len(re.findall(r"(f0b\d+) -> \1;", dot.stdout)) == 1  # the innermost loop


@pytest.mark.parametrize("output_format", ["text", "csv"])
def test_tables_name_the_function_and_its_blocks(output_format):
    kinds = ["--description", "source", "--description", "graph", "--function", "along_rows"]
    text = pmuscope("characterize", LOOPS, *kinds, "--format", output_format).stdout
    assert "along_rows" in text and "for.body" in text and "loop_depth" in text


def test_a_run_that_crashed_is_not_described():
    arguments = [WORKLOADS / "moody.c", "--description", "counters", "--", "-DCRASH"]
    assert "must run to status 0" in pmuscope("characterize", *arguments, status=1).stderr
