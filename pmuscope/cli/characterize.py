"""`pmuscope characterize`: the four descriptions of a program."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from analyzers.tuning.descriptions import SIMULATED, source_features
from analyzers.tuning.graphs import FEATURES, Graph, as_dot
from analyzers.tuning.model import DESCRIPTIONS
from analyzers.tuning.space import DEFAULT_SPACE, Space, read_space
from pmuscope.cli.output import percent, print_csv, print_json, print_table, printable
from pmuscope.cli.tuning_options import (
    PROFILE_SECONDS,
    Subject,
    open_subject,
    program_options,
    space_option,
    usable_space,
)


@click.command()
@click.option(
    "--description",
    "kinds",
    type=click.Choice(DESCRIPTIONS),
    multiple=True,
    help="Only this one; may be repeated.  [default: all]",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "csv", "dot"]),
    default="text",
    show_default=True,
    help="dot is the graph alone, for Graphviz.",
)
@space_option
@program_options
def command(kinds: tuple[str, ...], output_format: str, space_path: Path | None, **options: Any) -> None:
    """Describe a C program as the tuner sees it.

    \b
    counters   events per instruction of an unoptimized build
    source     static counts of the hot functions
    reactions  the speedups of a few probe combinations
    graph      the hot functions' control-flow graphs, with counts for each block

    \b
    Example:
      pmuscope characterize solver.c --format dot -- -DN=2000 | dot -Tsvg > solver.svg
    """
    if output_format == "dot" and set(kinds) - {"graph"}:
        raise click.UsageError("only the graph can be written as dot")
    space = read_space(space_path or DEFAULT_SPACE)
    with open_subject(options) as subject:
        if output_format == "dot":
            print(as_dot(subject.graphs(PROFILE_SECONDS)))
            return
        result = _describe(subject, kinds or DESCRIPTIONS, space)
    if output_format == "json":
        print_json(result)
    elif output_format == "csv":
        print_csv(list(_flatten(result)), ("description", "name", "value"))
    else:
        _print_text(result)


def _describe(subject: Subject, kinds: tuple[str, ...], space: Space) -> dict[str, Any]:
    result: dict[str, Any] = {}
    graphs = subject.graphs(PROFILE_SECONDS) if {"source", "graph"} & set(kinds) else []
    if "counters" in kinds:
        result["counters"] = subject.counters()._asdict()
    if "source" in kinds:
        result["source"] = source_features(graphs)
    if "reactions" in kinds:
        speedups = subject.reactions(usable_space(space, subject.program.compiler))
        result["reactions"] = [{"flags": flags, "speedup": speedup} for flags, speedup in speedups.items()]
    if "graph" in kinds:
        result["graph"] = [_function(graph) for graph in graphs]
    return result


def _function(graph: Graph) -> dict[str, Any]:
    blocks = [
        {"label": label, **dict(zip(FEATURES, counts, strict=True)), "successors": successors}
        for label, counts, successors in zip(graph.labels, graph.features, graph.successors, strict=True)
    ]
    return {"function": graph.function, "share": graph.share, "blocks": blocks}


def _vectors(result: dict[str, Any]) -> Iterator[tuple[str, dict[str, float | None]]]:
    if counters := result.get("counters"):
        origin = "simulated by cachegrind" if counters["origin"] == SIMULATED else "from the PMU"
        yield f"counters per instruction, {origin}", counters["per_instruction"]
    if "source" in result:
        yield "source", result["source"]
    if "reactions" in result:
        yield "reactions", {shlex.join(probe["flags"]): probe["speedup"] for probe in result["reactions"]}


def _flatten(result: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for title, values in _vectors(result):
        yield from ({"description": title, "name": name, "value": value} for name, value in values.items())
    for function in result.get("graph", []):
        for block in function["blocks"]:
            yield {"description": "graph", "name": function["function"], "value": function["share"], **block}


def _print_text(result: dict[str, Any]) -> None:
    for title, values in _vectors(result):
        print(title)
        rows = [("dropped" if value is None else f"{value:.4g}", name) for name, value in values.items()]
        print_table(("value", "name"), rows)
        print()
    for function in result.get("graph", []):
        print(f"graph of {printable(function['function'])}, {percent(function['share'])} of the hot code")
        blocks = function["blocks"]
        headers = [
            name.replace("conditional_branch", "cond").replace("getelementptr", "gep") for name in FEATURES
        ]
        lines = [
            [
                *(str(block[name]) for name in FEATURES),
                block["label"],
                " ".join(blocks[target]["label"] for target in block["successors"]),
            ]
            for block in blocks
        ]
        print_table((*headers, "block", "successors"), lines, left=2)
        print()
