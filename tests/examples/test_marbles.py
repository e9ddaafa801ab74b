import re
import shutil
import subprocess
from collections import deque

import pytest

from tests.support import ROOT, require_program

VARIANTS = ["--undo=recompute", "--undo=copy", "--undo=deltas", "--breadth-first"]


@pytest.fixture(scope="module")
def marbles(tmp_path_factory):
    require_program("make", "cc")
    folder = tmp_path_factory.mktemp("marbles")
    sources_only = shutil.ignore_patterns("marbles", "*.pmu*")
    shutil.copytree(ROOT / "examples" / "marbles", folder, ignore=sources_only, dirs_exist_ok=True)
    flags = "CFLAGS=-O1 -Wall -Wextra -Werror -fsanitize=address"
    subprocess.run(["make", "-s", "-C", folder, flags], check=True)

    def run(*arguments):
        return subprocess.run([folder / "marbles", *arguments], capture_output=True, text=True, check=False)

    return run


@pytest.mark.parametrize(
    "game", ["--size=2", "--size=5 --boards=2", "--size=4 --depth=6 --boards=3", "--size=13 --depth=1"]
)
def test_every_variant_plays_the_same_moves(marbles, game):
    rival = ["--rival-depth=1"] * ("13" in game)
    results = [marbles("--moves", "--boards=1", *game.split(), *rival, variant) for variant in VARIANTS]
    assert [result.returncode for result in results] == [0] * 4
    assert "takes" in results[0].stdout
    assert len({result.stdout for result in results}) == 1


def legal_moves(marbles, width):
    """(from, to, score) by flooding, with no table of distances."""
    for start, colour in sorted(marbles.items()):
        steps, queue = {start: 0}, deque([start])
        while queue:
            row, column = here = queue.popleft()
            for cell in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
                if cell not in steps and 0 <= min(cell) <= max(cell) < width:
                    steps[cell] = steps[here] + 1
                    queue.extend([cell] * (cell not in marbles))
        yield from (
            (start, end, steps[end]) for end in sorted(steps) if end > start and marbles.get(end) == colour
        )


def without(marbles, move):
    return {cell: colour for cell, colour in marbles.items() if cell not in move}


def min_max(marbles, width, depth):
    moves = list(legal_moves(marbles, width)) if depth else []
    good = [move for move in moves if move[2] >= 0.75 * max(score for *_, score in moves)]
    valued = [(move[2] - min_max(without(marbles, move), width, depth - 1)[0], move) for move in good]
    return max(valued, key=lambda pair: pair[0], default=(0, None))


def test_the_games_follow_the_rules(marbles):
    output = marbles("--moves", "--size=4", "--boards=2").stdout
    games = re.findall(r"((?:[.rgby]{6}\n){6})((?:. takes.*\n)*)", output)
    assert [moves[0] for _, moves in games] == list("ABAB")
    assert games[0][0] == games[1][0] != games[2][0] == games[3][0]
    scores = {"A": 0, "B": 0}
    for picture, moves in games:
        board = {(r, c): x for r, line in enumerate(picture.split()) for c, x in enumerate(line) if x != "."}
        assert sorted(board) == [(r, c) for r in range(1, 5) for c in range(1, 5)]
        players = [line[0] for line in moves.splitlines()]
        assert "AA" not in "".join(players) and "BB" not in "".join(players)
        for player, line in zip(players, moves.splitlines(), strict=True):
            a, b, c, d, score = map(int, re.findall(r"\d+", line))
            move = ((a, b), (c, d), score)
            assert move == min_max(board, 6, {"A": 3, "B": 2}[player])[1]
            board = without(board, move)
            scores[player] += score
        assert not list(legal_moves(board, 6))
    assert output.endswith("A (depth 3) scores {A}, B (depth 2) scores {B}\n".format(**scores))


@pytest.mark.parametrize("argument", ["--size=14", "--depth=0", "--undo=forget", "--boards=many", "extra"])
def test_bad_arguments(marbles, argument):
    result = marbles(argument)
    assert result.returncode == 2 and argument.split("=")[-1] in result.stderr
