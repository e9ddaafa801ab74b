"""Names as `pmuscope collect` gives them for real programs."""

import os
import re
import shutil
from pathlib import Path

import pytest

from tests.collector.binaries.helpers import nm, run, running
from tests.support import pmuscope, pmuscope_json, require_program, require_root

NODE = """function generated(n) { let x = 1; for (let i = 0; i < n; i++) x = (x * 31 + i) | 0; return x }
console.log(process.pid); while (process.cpuUsage().user < 15e5) generated(1e6)"""
JAVA = """class Spin {
    static long generated(long x) { for (int i = 0; i < 1000; i++) x = x * 31 + (x >> 7); return x; }
    public static void main(String[] arguments) {
        System.out.println(ProcessHandle.current().pid());
        long x = 1;
        for (int i = 0; i < 700_000; i++) x = generated(x);
        System.exit(x == 1 ? 1 : 0);
    }
}"""
CXX = """#include <ctime>
namespace geo {
template <class T> __attribute__((noipa)) void spin(T n) { for (volatile T i = 0; i < n;) i = i + 1; }
}
int main() { while (std::clock() < CLOCKS_PER_SEC / 5) geo::spin(1000000L); }"""


@pytest.fixture
def collect(tmp_path):
    def collect(*arguments):
        result = pmuscope("collect", "-q", "-e", "cpu-clock:u", *arguments, cwd=tmp_path)
        if pid := re.fullmatch(r"(\d+)\n", result.stdout):
            Path(f"/tmp/perf-{pid[1]}.map").unlink(missing_ok=True)
        return rows()

    def rows(*options):
        return pmuscope_json("report", "profile.pmu", "--limit", 0, *options, cwd=tmp_path)["events"][0][
            "rows"
        ]

    collect.rows = rows
    return collect


def share(rows, text):
    return sum(row["share"] for row in rows if text in row["function"])


@pytest.mark.parametrize("linker", ["lld", "mold"])
def test_addresses_are_those_of_nm(build, collect, linker):
    require_program(f"ld.{linker}")
    program = build("named", f"-fuse-ld={linker}")
    assert share(collect("--", program, 0.2), "hot_loop") > 0.9
    start, size = nm(program)["hot_loop"]
    hot = [row for row in collect.rows("--by", "instruction") if row["function"] == "hot_loop"]
    assert all(start <= int(row["address"], 16) < start + size for row in hot)


def test_cxx_is_demangled(collect, tmp_path):
    run("g++", "-O1", "-xc++", "-", "-o", tmp_path / "spin", input=CXX)
    assert collect("--", "./spin")[0]["function"] == "void geo::spin<long>(long)"


def test_a_stripped_library_s_functions_start_where_readelf_says(collect, tmp_path):
    require_program("xz")
    (tmp_path / "input").write_bytes(os.urandom(400_000).hex().encode())
    top = collect("--", "xz", "input")[0]
    name = Path(top["binary"]).name
    assert top["function"].startswith(f"{name}+0x") and name.startswith("liblzma")
    frames = run("readelf", "--debug-dump=frames", "--debug-dump=no-follow-links", top["binary"])
    assert f"pc={int(top['function'].split('+')[1], 16):016x}.." in frames


def test_a_program_that_is_replaced_while_it_runs(build, collect, tmp_path):
    shutil.copy(build("named"), tmp_path / "program")
    script = f"./program 1.2 | (read line; rm program; cp {build('named', '-DHOT=impostor')} program)"
    rows = collect("--", "sh", "-c", script)
    assert share(rows, "hot_loop") > 0.9
    assert share(rows, "impostor") == 0
    annotated = pmuscope_json("annotate", tmp_path / "profile.pmu", "--function", "hot_loop")
    assert annotated["functions"][0]["instructions"]


def test_two_builds_at_one_path_keep_their_own_names(build, collect):
    script = f"""cp {build("named")} program; ./program 1.2
        cp {build("named", "-DHOT=rebuilt")} program; ./program 1.2"""
    rows = collect("--", "sh", "-c", script)
    assert all(0.1 < share(rows, name) < 0.53 for name in ("hot_loop", "rebuilt"))


def test_attaching_to_a_deleted_program(build, collect, tmp_path):
    program = shutil.copy(build("named"), tmp_path / "program")
    with running(program, "60") as process:
        program.unlink()
        assert share(collect("-p", process.pid, "--duration", 0.5), "hot_loop") > 0.9


def test_a_program_in_an_overlay_of_another_mount_namespace(build, collect, tmp_path):
    require_root()
    require_program("unshare")
    for folder in ("image", "merged"):
        (tmp_path / folder).mkdir()
    shutil.copy(build("named", "-DHOT=impostor"), tmp_path / "merged/program")
    script = f"""mount -t tmpfs none image && mkdir image/lower image/upper image/work &&
        cp {build("named")} image/lower/program &&
        mount -t overlay -o lowerdir=image/lower,upperdir=image/upper,workdir=image/work none merged &&
        chmod 700 merged/program && merged/program 1.2"""
    rows = collect("--", "unshare", "--mount", "--pid", "--fork", "sh", "-c", script)
    assert share(rows, "hot_loop") > 0.9


def test_a_profile_with_binaries_is_annotated_without_the_original_or_the_cache(build, collect, tmp_path):
    program = shutil.copy(build("named", "-DHOT=travelling"), tmp_path / "program")
    collect("--with-binaries", "--", program, 0.2)
    program.unlink()
    elsewhere = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "empty")}
    annotated = pmuscope_json("annotate", tmp_path / "profile.pmu", "--function", "travelling", env=elsewhere)
    assert annotated["functions"][0]["instructions"][0]["file"].endswith("named.c")


def test_node_s_generated_functions(collect):
    require_program("node")
    assert share(collect("--", "node", "--perf-basic-prof", "-e", NODE), "generated") > 0.6


def test_the_jvm_s_map_at_exit(collect, tmp_path):
    (tmp_path / "Spin.java").write_text(JAVA)
    run("javac", "Spin.java", cwd=tmp_path)
    rows = collect("--", "java", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "Spin")
    assert share(rows, "Spin.") > 0.6
