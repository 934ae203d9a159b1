"""Plots of a run's results. Importing this needs matplotlib."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure  # type: ignore[import-not-found, unused-ignore]
from results import Run, best, ours_of
from targets import TARGETS

MET, MISSED = "tab:blue", "tab:red"

Curves = dict[str, dict[int, float]]


def draw_targets(axes: Any, run: Run) -> None:
    for row, target in enumerate(TARGETS):
        shares = [target.attainment(value) for value in target.values(run)[0]]
        if shares:
            colours = [MET if share >= 1 else MISSED for share in shares]
            axes.scatter(shares, [row] * len(shares), color=colours)
    labels = [f"{one.work}\n{one.peer}: {one.goal}".replace("`", "") for one in TARGETS]
    axes.set_yticks(range(len(TARGETS)), labels, fontsize="x-small")
    axes.set(
        ylim=(len(TARGETS) - 0.5, -0.5), xlabel="speed over the target's, a dot for each shape"
    )
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")


def draw_ratios(axes: Any, run: Run, pattern: str, who: str) -> None:
    """A curve along the pattern's group `size`, for each value of its other groups."""
    curves: Curves = defaultdict(dict)
    for work, group in run.works.items():
        match, ours, peer = re.fullmatch(pattern, work), ours_of(group), best(group, who)
        if match and ours and peer:
            label = " ".join(text for name, text in match.groupdict().items() if name != "size")
            curves[label][int(match["size"])] = peer.microseconds / ours.microseconds
    for label, points in curves.items():
        axes.plot(*zip(*sorted(points.items()), strict=True), marker="o", label=label)
    if curves:
        axes.legend()
        axes.set_ylim(bottom=0)


def draw_recurrent(axes: Any, run: Run) -> None:
    pattern = r"recurrent/(?P<cell>\w+)/h(?P<size>\d+)/b32/(?P<lengths>\w+)/bf16/train"
    draw_ratios(axes, run, pattern, "cudnn")
    axes.set(title="Recurrent layer, batch 32, forward and backward")
    axes.set(xlabel="hidden units", ylabel="cuDNN's best time over ours")


def draw_loss(axes: Any, run: Run) -> None:
    # Where a vocabulary has several cases, the last has the most rows.
    draw_ratios(axes, run, r"loss/v(?P<size>\d+)/rows\d+/(?P<format>\w+)", "copy")
    axes.set(title="Loss and gradient", xscale="log")
    axes.set(xlabel="vocabulary", ylabel="a device copy's time over ours")


def write_plots(run: Run, folder: Path) -> list[str]:
    """Returns the names of the files. A plot with no data has none."""
    names = []
    for name, draw, height in (
        ("targets.png", draw_targets, 6),
        ("recurrent.png", draw_recurrent, 4),
        ("loss.png", draw_loss, 4),
    ):
        figure = Figure(figsize=(8, height), layout="constrained")
        axes = figure.subplots()
        draw(axes, run)
        if axes.has_data():
            (axes.axvline if draw is draw_targets else axes.axhline)(1, color="black", linewidth=1)
            axes.grid(alpha=0.3)
            figure.savefig(folder / name, dpi=120)
            names.append(name)
    return names
