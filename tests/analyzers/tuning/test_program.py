from pathlib import Path

import pytest

from analyzers.tuning.compiler import Compiler
from analyzers.tuning.descriptions import PLAIN
from analyzers.tuning.processes import run
from analyzers.tuning.program import Program, shell_command
from tests.support import require_program

NAME = "a b'\"$(echo x)`echo y`;*{flags}\\.c"


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{source} {output}", [NAME, "out"]),
        ('"{source}"', [NAME]),
        ("'{source}'", [NAME]),
        ("\"it's {source}\" 'a \"b' {source}", [f"it's {NAME}", 'a "b', NAME]),
        (r"\" {source} '\' {source}", ['"', NAME, "\\", NAME]),
        ("{flags};", ["-O3", "-DA=b c"]),
        ("CFLAGS={flags} 'X=-g {flags}'", ["CFLAGS=-O3 -DA=b c", "X=-g -O3 -DA=b c"]),
        ("'{print}' x${source}", ["{print}", "x"]),
    ],
)
def test_values_stay_text_under_any_quoting(template, words):
    outcome = run(
        shell_command(f"printf '%s\\n' {template}", ("-O3", "-DA=b c"), Path("out"), Path(NAME)), 60
    )
    assert outcome.stdout.decode().splitlines() == words


def test_a_wildcard_may_repeat_the_source_and_a_defeated_pragma_is_no_error(tmp_path, monkeypatch):
    require_program("clang")
    monkeypatch.chdir(tmp_path)
    Path("a.c").write_text(
        "int a[999];\nstatic int next(int i) { return a[i] + 1; }\n"
        "int main(int n, char **words) {\n#pragma clang loop vectorize(enable)\n"
        "for (int i = 0; i < n; i++) a[i] = next(i); }"
    )
    program = Program(Path("a.c"), ["./a.c", "-Werror"], Compiler(), tmp_path)
    for flags in (("-O3",), PLAIN):
        assert run(program.prepare(flags), 60).status == 0
