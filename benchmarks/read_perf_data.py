"""`pmuscope report` beside `perf report`, on a fresh perf.data of 1.7 million samples with call chains."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from benchmarks.harness import PMUSCOPE, run, show

FUNCTIONS, CALLEES, DEPTH = 400, 3, 9
PERIOD_NS = 20_000
REPORT = [PMUSCOPE, "report"]
PERF_REPORT = ["perf", "report", "--stdio", "--no-children"]


def workload() -> str:
    """A random walk down a call graph, for tens of thousands of distinct stacks, some in the kernel."""
    lines = ["#include <stdlib.h>", "#include <time.h>", "#include <unistd.h>", "volatile unsigned sink;"]
    lines += [f"void f{n}(unsigned, int);" for n in range(FUNCTIONS)]
    for n in range(FUNCTIONS):
        calls = "".join(
            f"case {k}: f{(n * CALLEES + k + 1) % FUNCTIONS}(path / {CALLEES}, depth - 1); break;"
            for k in range(CALLEES)
        )
        lines.append(
            f"__attribute__((noinline)) void f{n}(unsigned path, int depth) {{"
            f"for (int i = 0; i < {20 + n % 50}; i++) sink += i;"
            f"if (depth) switch (path % {CALLEES}) {{{calls}}} else getppid(); sink++; }}"
        )
    lines.append(
        "int main(int argc, char **argv) { while (clock() < atof(argv[1]) * CLOCKS_PER_SEC)"
        f"for (int i = 0; i < 1000; i++) f0(rand(), {DEPTH}); }}"
    )
    return "\n".join(lines)


def record(program: Path, samples: int) -> tuple[Path, int]:
    path = program.with_name(f"{samples}.data")
    options = ["-qNg", "-e", "cpu-clock", "-c", str(PERIOD_NS), "-o", path]
    subprocess.run(["perf", "record", *options, program, str(samples * PERIOD_NS / 1e9)], check=True)
    report = subprocess.run([*REPORT, path, "--format", "json"], capture_output=True, check=True)
    return path, json.loads(report.stdout)["events"][0]["samples"]


def measure(command: list[str | Path], runs: int) -> tuple[float, float]:
    """The median seconds, and the most megabytes."""
    finished = [run(*command) for _ in range(runs)]
    return statistics.median(one.seconds for one in finished), max(one.peak_megabytes for one in finished)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run, too small to judge by")
    wanted, runs = (20_000, 1) if parser.parse_args().quick else (1_700_000, 5)
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "walk")
        compiler = ["cc", "-O1", "-fno-omit-frame-pointer", "-xc", "-", "-o", program]
        subprocess.run(compiler, input=workload(), text=True, check=True)
        (small, few), (large, many) = record(program, wanted // 10), record(program, wanted)
        print(f"{many:,} samples in {large.stat().st_size / 1e6:.0f} MB; medians of {runs} runs")
        for by, graph, target in [("function", "none", 1.5), ("stack", "folded,0,caller", 0.4)]:
            ours, memory = measure([*REPORT, large, "--by", by], runs)
            perfs, perf_memory = measure([*PERF_REPORT, "-g", graph, "-i", large], runs)
            tenth, _ = measure([*REPORT, small, "--by", by], runs)
            ratio, growth = ours / perfs, ours / tenth
            show(
                f"by {by}", f"{ours:.2f} s, {ratio:.2f}x perf's {perfs:.2f} s", f"{target}x", ratio <= target
            )
            show("  memory", f"{memory:.0f} MB, perf {perf_memory:.0f} MB", "500 MB", memory <= 500)
            show(f"  {many / few:.1f}x the samples", f"{growth:.1f}x as long", "11x for 10x", growth <= 11)


if __name__ == "__main__":
    main()
