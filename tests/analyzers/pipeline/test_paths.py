"""Rebuilt paths, against those that the tracer saw."""

from dataclasses import replace

import numpy as np
import pytest

from analyzers.pipeline.analysis import Request, analyze
from benchmarks.branches_inputs import source
from collector.tracing.command import trace_command
from tests.support import require_program


@pytest.fixture(scope="module", params=["gzip", "bzip2"])
def trace(request, tmp_path_factory):
    require_program("valgrind", request.param)
    text = tmp_path_factory.mktemp("paths") / "input"
    text.write_bytes(source(300_000, np.random.default_rng(1))[:300_000])
    return trace_command([request.param, str(text)], seed=1)


def test_three_in_four_are_right_and_the_truth_has_no_say(trace):
    found = analyze(trace, Request(limit=50))
    accuracy = found.path_accuracy
    print(accuracy)
    assert accuracy.histories > 5000
    assert accuracy.with_earlier_address >= max(0.75, accuracy.bits_alone)
    assert accuracy.unique_with_earlier_address > accuracy.unique_bits_alone
    assert {len(path.branches) for path in found.paths} == {8}

    histories = trace.tables["trace_histories"]
    blind = {name: column * (not name.startswith("branch")) for name, column in histories.items()}
    again = analyze(replace(trace, tables=trace.tables | {"trace_histories": blind}), Request(limit=50))
    assert again.paths == found.paths
    assert again.path_accuracy.with_earlier_address == 0


def test_paths_cross_into_libraries(build):
    require_program("valgrind")
    traced = trace_command([str(build("library_calls", "-fno-builtin"))], seed=1)
    accuracy = analyze(traced, Request(limit=1)).path_accuracy
    assert accuracy.with_earlier_address >= accuracy.bits_alone >= 0.85
