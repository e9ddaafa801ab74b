from pathlib import Path

import pytest

from analyzers.tuning.processes import run
from analyzers.tuning.program import shell_command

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
