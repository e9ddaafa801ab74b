import pytest

from analyzers.tuning.compiler import Compiler
from analyzers.tuning.descriptions import PLAIN, Instruments, hot_graphs, source_features
from analyzers.tuning.graphs import FEATURES, read_graphs
from analyzers.tuning.loops import innermost_loops
from analyzers.tuning.program import Program
from collector.errors import PmuscopeError
from tests.support import WORKLOADS, require_program


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    require_program("clang")
    return Program(WORKLOADS / "loops.c", ["-g"], Compiler(), tmp_path_factory.mktemp("loops"))


@pytest.fixture(scope="module")
def graphs(program):
    [module] = program.intermediate_code(PLAIN)
    return {graph.function: graph for graph in read_graphs(module)}


def innermost(graph):
    return dict(zip(FEATURES, max(graph.features, key=lambda row: row[-1]), strict=True))


def test_a_block_counts_what_the_source_says(graphs):
    block = innermost(graphs["down_columns"])
    assert block.pop("instructions") == sum(block.values()) - block["strided"] - block["depth"]
    assert block == {
        "add": 1,
        "sub": 1,
        "mul": 1,
        "div": 0,
        "load": 3,
        "store": 1,
        "compare": 1,
        "phi": 1,
        "conditional_branch": 1,
        "unconditional_branch": 0,
        "getelementptr": 2,
        "strided": 1,
        "depth": 3,
    }


@pytest.mark.parametrize(
    ("name", "strided"), [("along_rows", 0), ("flat_columns", 1), ("variable_columns", 1)]
)
def test_a_walk_down_a_column_is_strided_however_it_is_written(graphs, name, strided):
    block = innermost(graphs[name])
    assert (block["depth"], block["strided"]) == (2, strided)


def test_a_switch_leads_to_each_case(graphs):
    assert len(graphs["choose_größe"].successors[0]) == 4
    assert graphs["choose_größe"].column("conditional_branch")[0] == 1


def test_loops_nest_and_a_jump_into_one_is_not_a_loop():
    assert innermost_loops([[1], [2], [2, 3], [1, 4], []]) == ([None, 1, 2, 1, None], [0, 1, 2, 1, 0])
    assert innermost_loops([[1, 2], [2], [1, 3], []])[1] == [0, 0, 0, 0]


def test_hot_functions_are_the_programs_own_and_cover_most_of_its_time(program):
    samples = {"memset": 900, "along_rows": 57, "down_columns": 38, "main": 5}
    hot = hot_graphs(program, Instruments(lambda *_: samples, None, pytest.fail), 1)
    assert [(graph.function, graph.share) for graph in hot] == [("along_rows", 0.6), ("down_columns", 0.4)]
    assert source_features(hot)["loop_depth"] == pytest.approx(0.6 * 2 + 0.4 * 3)


def test_without_a_profile_the_deepest_loops_are_hot_and_the_user_is_told(program):
    def refuse(*_):
        raise PmuscopeError("perf_event_paranoid is 4")

    warnings = []
    hot = hot_graphs(program, Instruments(refuse, None, warnings.append), 1)
    assert [graph.function for graph in hot] == ["down_columns"]
    assert "perf_event_paranoid is 4" in warnings[0]
