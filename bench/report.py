#!/usr/bin/env python3
"""Turns the JSON of a benchmark program into Markdown tables.

build/bin/kernel_bench --benchmark_out=kernels.json
bench/report.py kernels.json
"""

import argparse
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MISSING = "-"
PASSES = ("forward", "train")


@dataclass(frozen=True)
class Result:
    """One case, named FAMILY/WORK.../WHO:VARIANT."""

    family: str
    work: tuple[str, ...]
    who: str
    variant: str
    fields: dict[str, Any]

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> "Result":
        family, *work, implementation = fields["name"].split("/iterations:")[0].split("/")
        who, variant = implementation.split(":")
        return cls(family, tuple(work), who, variant, fields)

    @property
    def name(self) -> str:
        return "/".join([self.family, *self.work, f"{self.who}:{self.variant}"])

    @property
    def trouble(self) -> str:
        return str(self.fields.get("error_message", ""))

    @property
    def microseconds(self) -> float:
        return float(self.fields["real_time"])

    def per_second(self, counter: str) -> float:
        return float(self.fields[counter]) / self.microseconds * 1e6


Group = list[Result]
Groups = dict[tuple[str, ...], Group]


def read(path: Path) -> tuple[dict[str, Any], list[Result]]:
    """The context and the cases, also from a program that was stopped before it closed the file."""
    text = path.read_text()
    try:
        document = json.loads(text)
    except json.JSONDecodeError:
        ends = [match.end() for match in re.finditer(r"\n    }|\"benchmarks\": \[", text)]
        if not ends:
            raise
        document = json.loads(text[: ends[-1]] + "]}")
    runs = [run for run in document["benchmarks"] if run["run_type"] == "iteration"]
    return document["context"], [Result.parse(run) for run in runs]


def best(group: Group, who: str, variant: str | None = None) -> Result | None:
    matches = [one for one in group if one.who == who and variant in (None, one.variant)]
    return min(matches, key=lambda one: one.microseconds, default=None)


def time_of(result: Result | None) -> str:
    if result is None:
        return MISSING
    return f"{result.microseconds:.{1 if result.microseconds < 100 else 0}f}"


def speedup(ours: Result | None, peer: Result | None, style: str) -> str:
    return style.format(peer.microseconds / ours.microseconds) if ours and peer else MISSING


def table(title: str, note: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"## {title}\n\n{note}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def pair_passes(groups: Groups) -> dict[str, list[Group]]:
    """For each shape, its forward cases and its training cases."""
    return {
        " ".join(work[:-1]): [groups.get((*work[:-1], name), []) for name in PASSES]
        for work in groups
    }


def recurrent_cells(group: Group) -> list[str]:
    ours, peer = best(group, "ocd", "automatic"), best(group, "cudnn")
    variant = MISSING
    if peer:
        variant = peer.variant + ("" if peer.fields["calls_per_graph"] else ",eager")
    general = best(group, "ocd", "general")
    return [time_of(ours), time_of(general), time_of(peer), variant, speedup(ours, peer, "{:.2f}x")]


def recurrent_table(groups: Groups) -> str:
    columns = ["general", "cuDNN", "its best", "ratio"]
    return table(
        "Bidirectional recurrent layer",
        "`forward` (inference) and `train` (forward and backward) are our automatic strategy. "
        "The ratio is cuDNN's best time over ours. L2 is not flushed.",
        ["layer", "forward", *columns, "train", *columns],
        (
            [shape, *recurrent_cells(forward), *recurrent_cells(train)]
            for shape, (forward, train) in pair_passes(groups).items()
        ),
    )


def sweep_table(groups: Groups) -> str:
    sizes = sorted({one.variant for group in groups.values() for one in group}, key=int)

    def cell(group: Group, size: str) -> str:
        result = best(group, "blocks", size)
        fastest = result is not None and result is best(group, "blocks")
        return f"**{time_of(result)}**" if fastest else time_of(result)

    return table(
        "Blocks in a cluster",
        "Forward / train, with the best of each in bold.",
        ["layer", *sizes],
        (
            [shape, *(" / ".join(cell(group, size) for group in passes) for size in sizes)]
            for shape, passes in pair_passes(groups).items()
        ),
    )


def oracle_table(groups: Groups) -> str:
    return table(
        "Oracle",
        "`row_by_row` is the one-row update, launched once for each prefix. L2 is not flushed.",
        ["pairs", "strategy", "time", "time a row", "billion cells/s"],
        (
            [
                " ".join(work),
                one.variant,
                time_of(one),
                f"{one.microseconds / one.fields['rows']:.3f}",
                f"{one.per_second('cells') / 1e9:.1f}",
            ]
            for work, group in groups.items()
            for one in group
        ),
    )


def loss_cells(group: Group) -> list[str]:
    copy = best(group, "copy")
    cells = ["warm" if group[0].fields["l2_warm"] else "cold", time_of(copy)]
    cells.append(f"{copy.per_second('bytes') / 1e12:.2f}" if copy else MISSING)
    for strategy in ("resident", "general"):
        ours = best(group, "ocd", strategy)
        cells += [time_of(ours), speedup(ours, copy, "{:.0%}")]
    return cells


def loss_table(groups: Groups) -> str:
    return table(
        "Loss and gradient",
        "A share is the rate over that of a device copy of the logits.",
        ["logits", "L2", "copy", "TB/s", "resident", "share", "general", "share"],
        ([" ".join(work), *loss_cells(group)] for work, group in groups.items()),
    )


def trouble_table(results: list[Result]) -> str:
    """Counts the cases that gave no time, so that no peer drops out unseen."""
    counts = Counter(one.trouble for one in results)
    examples = {one.trouble: one.name for one in reversed(results)}
    return table(
        "Cases with no time",
        "Every other case was checked before it was timed.",
        ["reason", "cases", "first"],
        ([reason, str(counts[reason]), f"`{examples[reason]}`"] for reason in sorted(counts)),
    )


TABLES = {
    "recurrent": recurrent_table,
    "sweep": sweep_table,
    "oracle": oracle_table,
    "loss": loss_table,
}


def report(context: dict[str, Any], results: list[Result]) -> str:
    families: dict[str, Groups] = defaultdict(lambda: defaultdict(list))
    for result in results:
        if not result.trouble:
            families[result.family][result.work].append(result)

    heading = f"# Benchmarks on {context['device']}\n\nMedian times in microseconds."
    for version in {one.fields.get("cudnn_version") for one in results} - {None}:
        heading += f" cuDNN version {version:.0f}."
    sections = [make(families[family]) for family, make in TABLES.items() if family in families]
    if troubled := [result for result in results if result.trouble]:
        sections.append(trouble_table(troubled))
    return "\n\n".join([heading, *sections])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("results", type=Path, nargs="+", help="what --benchmark_out wrote")
    for path in parser.parse_args().results:
        try:
            context, results = read(path)
        except (OSError, ValueError, KeyError) as error:
            parser.error(f"cannot read {path}: {error}")
        print(report(context, results))


if __name__ == "__main__":
    main()
