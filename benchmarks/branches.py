"""How well one traced run foretells which branches depend on the input. No figure here depends on time.

Each of six inputs in turn is the one profiled, and the other five give the truth. A cell is the mean COV/ACC.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from analyzers.branches.analysis import Analysis, analyze, analyze_observed
from analyzers.branches.comparison import find_truth, matching_branches
from analyzers.branches.rules import DEPENDENCE, Mask, Settings
from benchmarks.branches_inputs import COMPRESSORS, FULL_SIZE, write_inputs
from collector.profile.reader import read_profile

# The extended rule was chosen on the compressors alone, before anything was known of these.
UNSEEN = {
    "zstd": ["zstd", "-9", "--single-thread", "-c"],
    "lz4": ["lz4", "-9", "-c"],
    "sort": ["sort", "--parallel=1"],
    "grep": ["grep", "-aciE", "[a-z]+_?[0-9]+|(ab|ta)+c"],
}
RULES: dict[str, Callable[[Analysis], Mask]] = {
    "extended rule": lambda run: run.flagged,
    "paper's rule": lambda run: analyze_observed(run.observed, Settings("paper")).flagged,
    "every branch": lambda run: run.executions > 0,
    "below the mean": lambda run: run.miss_rate > run.mispredicted.sum() / run.executions.sum(),
    "below 95%": lambda run: run.miss_rate > DEPENDENCE,
}
Cells = dict[str, tuple[float, float]]


def traced(command: list[str], predictor: str, data: Path) -> Analysis:
    profile = data.with_name(f"{command[0]}-{predictor}-{data.name}.pmu")
    if not profile.exists():
        print(f"tracing {profile.stem}", file=sys.stderr)
        collect = [
            "collect",
            "-q",
            "--trace-branches",
            "--predictor",
            predictor,
            "--seed",
            "1",
            "-o",
            profile,
        ]
        with tempfile.TemporaryFile() as output:  # grep stops early when it writes to /dev/null
            arguments = [sys.executable, "-m", "pmuscope", *collect, "--", *command, data]
            subprocess.run(arguments, stdout=output, env={**os.environ, "LC_ALL": "C"}, check=False)
    return analyze(read_profile(profile), Settings())


def judge(forecasts: list[Analysis], truths: list[Analysis]) -> Cells:
    scores: dict[str, list[tuple[float, float]]] = {rule: [] for rule in RULES}
    for forecast, same_input in zip(forecasts, truths, strict=True):
        truth = find_truth(same_input, [run for run in truths if run is not same_input])
        ours, theirs = matching_branches(forecast, same_input)
        for rule, flags in RULES.items():
            flagged = np.zeros_like(truth.compared)
            flagged[theirs] = flags(forecast)[ours]
            score = truth.score(flagged)
            scores[rule].append(
                (np.nan if score.cov is None else score.cov, np.nan if score.acc is None else score.acc)
            )
    return {rule: tuple(100 * np.nanmean(pairs, axis=0)) for rule, pairs in scores.items()}


def print_table(title: str, columns: dict[str, Cells]) -> None:
    print(f"\n| {title} | {' | '.join(columns)} | Mean |\n|{' --- |' * (len(columns) + 2)}")
    for rule in RULES:
        cells = [column[rule] for column in columns.values()]
        texts = (f"{cov:.0f}/{acc:.0f}" for cov, acc in [*cells, np.mean(cells, axis=0)])
        print(f"| {rule} | {' | '.join(texts)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small inputs, gzip and sort only")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the traces here, and reuse them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        inputs = write_inputs(folder, 200_000 if options.quick else FULL_SIZE)
        own, transfer, unseen = {}, {}, {}
        for name, command in {**COMPRESSORS, **UNSEEN}.items():
            if options.quick and name not in ("gzip", "sort"):
                continue
            if not shutil.which(name):
                raise SystemExit(f"{name} is not installed")
            gshare = [traced(command, "gshare", data) for data in inputs]
            if name in UNSEEN:
                unseen[name] = judge(gshare, gshare)
            else:
                own[name] = judge(gshare, gshare)
                transfer[name] = judge(gshare, [traced(command, "perceptron", data) for data in inputs])
    print_table("gshare", own)
    print_table("gshare's flags, perceptron's truth", transfer)
    print_table("Programs not tuned on", unseen)
    print()
    for rule in ("extended rule", "paper's rule"):
        cov, acc = np.transpose([cells[rule] for cells in own.values()])
        print(f"{rule}: lowest ACC {acc.min():.1f}% (target 80%), mean COV {cov.mean():.1f}% (target 50%)")


if __name__ == "__main__":
    main()
