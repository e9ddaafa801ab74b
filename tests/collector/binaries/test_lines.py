import json
import shutil

import pytest

from collector.binaries.lines import source_lines
from collector.errors import PmuscopeError
from tests.collector.binaries.helpers import binary_at, nm, run
from tests.support import WORKLOADS, require_program


def use_only(tool, tmp_path, monkeypatch):
    if tool != "pyelftools":
        require_program(tool)
        (tmp_path / tool).symlink_to(shutil.which(tool))
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.parametrize("tool", ["llvm-symbolizer", "addr2line", "pyelftools"])
@pytest.mark.parametrize(
    ("compiler", "flags"), [("cc", ()), ("cc", ("-O2", "-gdwarf-4", "-gz")), ("clang", ("-O2",))]
)
def test_every_reader_agrees_with_llvm(build, tmp_path, monkeypatch, tool, compiler, flags):
    program = build("named", *flags, compiler=compiler)
    start, size = nm(program)["hot_loop"]
    addresses = range(start, start + size)
    output = run("llvm-symbolizer", "--output-style=JSON", "--obj", program, *map(hex, addresses))
    expected = [
        [(frame["FunctionName"], frame["FileName"], frame["Line"]) for frame in answer["Symbol"]]
        for answer in json.loads(output)
    ]
    use_only(tool, tmp_path, monkeypatch)
    found = source_lines(binary_at(program), addresses)
    if tool == "addr2line" and compiler == "clang":  # binutils 2.40 cannot follow clang's indexed ranges.
        found, expected = ([frames[0][1:] for frames in answers if frames] for answers in (found, expected))
        assert set(found) <= set(expected) and found
    else:
        assert found == [frames if any(line for *_, line in frames) else [] for frames in expected]
        deepest = max(found, key=len)
        assert [frame.function for frame in deepest] == ["innermost", "inlined", "hot_loop"]
        assert "state * " in (WORKLOADS / "named.c").read_text().splitlines()[deepest[0].line - 1]


@pytest.mark.parametrize("tool", ["llvm-symbolizer", "addr2line", "pyelftools"])
def test_addresses_without_lines_have_no_frames(build, tmp_path, monkeypatch, tool):
    program = build("named")
    run("strip", program, "-o", tmp_path / "bare")
    entry, hot = (nm(program)[name][0] for name in ("_start", "hot_loop"))
    use_only(tool, tmp_path, monkeypatch)
    found = source_lines(binary_at(program), [hot, -1, entry, 1 << 40, hot])
    assert [bool(frames) for frames in found] == [True, False, False, False, True]
    assert source_lines(binary_at(tmp_path / "bare"), [hot]) == [[]]


def test_damaged_debug_information_gives_one_line(build, tmp_path, monkeypatch):
    (tmp_path / "noise").write_bytes(b"\x20\0\0\0" + b"\x99" * 200)
    run("objcopy", "--update-section", ".debug_info=noise", build("named"), "damaged", cwd=tmp_path)
    use_only("pyelftools", tmp_path, monkeypatch)
    with pytest.raises(PmuscopeError, match="cannot be read"):
        source_lines(binary_at(tmp_path / "damaged"), [0x1000])
