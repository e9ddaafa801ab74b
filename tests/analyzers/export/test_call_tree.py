from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from analyzers.export.frames import CallPaths
from analyzers.export.html.call_tree import ELIDED, MAX_DEPTH, call_tree
from tests.profiles import make_profile


def nodes(stacks, max_nodes):
    """{path: (weight, own)}"""
    profile = make_profile(stacks, weight=1)
    tree = call_tree(CallPaths(profile, 0, by_process=False), max_nodes)
    paths = []
    for parent, frame in zip(tree.parent, tree.frame, strict=True):
        name = "..." if frame == ELIDED else profile.functions[frame].name
        paths.append((*(paths[parent] if parent >= 0 else ()), name))
    return dict(zip(paths, zip(tree.weight, tree.own, strict=True), strict=True))


@given(
    st.dictionaries(st.text("abc", min_size=1, max_size=5).map(";".join), st.integers(1, 4), min_size=1),
    st.integers(1, 40),
)
def test_the_heaviest_nodes_are_kept_with_their_whole_weight(stacks, max_nodes):
    expected = Counter()
    for stack, count in stacks.items():
        path = tuple(stack.split(";"))
        expected.update({path[: depth + 1]: count for depth in range(len(path))})
    found = nodes(stacks, max_nodes)
    assert found == {path: (expected[path], stacks.get(";".join(path), 0)) for path in found}
    assert sorted(expected[path] for path in found) == sorted(expected.values())[-max_nodes:]


def test_deep_stacks_keep_both_ends():
    depths = (MAX_DEPTH - 2, MAX_DEPTH - 1, 20_000)
    found = nodes({"main;" + "again;" * depth + f"leaf{depth}": 1 for depth in depths}, 10_000)
    leaves = {path[-1]: (path[0], len(path), "..." in path) for path, (_, own) in found.items() if own}
    assert leaves == {f"leaf{depth}": ("main", MAX_DEPTH, depth > MAX_DEPTH - 2) for depth in depths}
