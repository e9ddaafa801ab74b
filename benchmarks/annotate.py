"""Annotating the 20 hottest functions of a CPython profile, beside `perf annotate --stdio`.

python -m benchmarks.annotate [--quick]. Both tools read one perf.data file and print every instruction
with its source line. The target is to take no longer than perf.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PMUSCOPE = [sys.executable, "-m", "pmuscope"]
WORKLOAD = """
import ast, json, re, sys, time, typing
source = open(typing.__file__).read()
while time.process_time() < float(sys.argv[1]):
    tree = ast.parse(source)
    words = sorted(re.findall(r"\\w+", ast.unparse(tree)))
    json.loads(json.dumps({word: [len(word), word.upper()] for word in words}))
"""


def _seconds(commands: list[list[str]], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        for command in commands:
            if not subprocess.run(command, capture_output=True, check=True).stdout:
                sys.exit(f"no output from: {' '.join(command)}")
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _rows(*arguments: str) -> list[dict[str, str | float]]:
    output = subprocess.run(
        [*PMUSCOPE, "report", *arguments, "--format=json"], capture_output=True, check=True
    )
    return list(json.loads(output.stdout)["events"][0]["rows"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two functions of a short profile, once")
    seconds, functions, repeats = (0.5, 2, 1) if parser.parse_args().quick else (5, 20, 3)
    with tempfile.TemporaryDirectory() as folder:
        data = str(Path(folder, "perf.data"))
        record = ["perf", "record", "-q", "-e", "cpu-clock:u", "-F", "3989", "-o", data]
        subprocess.run([*record, sys.executable, "-c", WORKLOAD, str(seconds)], check=True)
        landed = _rows(data)
        names = [str(row["function"]) for row in landed[:functions]]
        ours = [*PMUSCOPE, "annotate", data, "--full", "--limit=0", *(f"--function={name}" for name in names)]
        perf = ["perf", "annotate", "--stdio", "-i", data]
        print(f"{len(names)} functions, {names[0]} first; the median of {repeats} runs")
        # perf takes one --symbol, but its limit on shares selects the same functions in a single run.
        limit = 50 * sum(float(row["share"]) for row in landed[functions - 1 : functions + 1])
        for title, commands in (
            ("pmuscope annotate (target: no longer than perf)", [ours]),
            ("perf annotate, one run for each function", [[*perf, "--symbol", name] for name in names]),
            ("perf annotate, one run with --percent-limit", [[*perf, f"--percent-limit={limit}"]]),
        ):
            print(f"{_seconds(commands, repeats):6.2f} s  {title}")

        before = {(row["function"], row["binary"]): float(row["share"]) for row in landed}
        after = {(row["function"], row["binary"]): float(row["share"]) for row in _rows(data, "--skid")}
        change = max(abs(before.get(key, 0) - after.get(key, 0)) for key in before | after)
        print(f"Correction changes no function's share by more than {100 * change:.2f} points")


if __name__ == "__main__":
    main()
