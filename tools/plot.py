#!/usr/bin/env python3
"""Draws learning curves, error against beam width, attention, or the oracle's table.

tools/plot.py curves runs/an4 --out curves.png
tools/plot.py beam data/an4/valid.jsonl runs/an4 --out beam.png
tools/plot.py attention runs/digits one.wav --out attention.png
tools/plot.py oracle SUNDAY SATURDAY --out oracle.svg
"""

import argparse
import json
import math
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

try:
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.figure import Figure
    from matplotlib.patches import FancyBboxPatch
    from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator
except ModuleNotFoundError as missing:
    print(f"plot.py: {missing}; run: pip install matplotlib", file=sys.stderr)
    sys.exit(2)

BUILT_OCD = Path(__file__).resolve().parents[1] / "build/bin/ocd"
END_TOKEN = "</s>"
METRICS = {"cer": "Character error rate (%)", "wer": "Word error rate (%)"}

INK, GREY, PALE, BLUE, ORANGE = "#1f2933", "#66727f", "#eef1f5", "#1763a6", "#c8501e"
COLOURS = [BLUE, ORANGE, "#16906b", "#a04fa8", "#d19a00", "#4fb0dc", "#7a5230", INK]
MARKERS = "osD^vPX"
STYLE = {
    "text.parse_math": False,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "figure.titleweight": "bold",
    "grid.color": PALE,
    "legend.frameon": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "savefig.dpi": 150,
    "savefig.bbox": "tight",
    "savefig.pad_inches": 0.2,
    "svg.hashsalt": "ocd",
}

Record = dict[str, Any]
Curve = Mapping[int, float]


class InputError(Exception):
    """Something that the user can put right."""


def run_ocd(options: argparse.Namespace, *arguments: str | Path) -> list[Record]:
    """The JSON lines that the command prints. Its messages go straight to the user."""
    binary = options.ocd or shutil.which("ocd") or BUILT_OCD
    if not shutil.which(binary):
        raise InputError(f"cannot run {binary}; build it, or name it with --ocd")
    result = subprocess.run([binary, *arguments], stdout=subprocess.PIPE, check=False)
    if result.returncode != 0:
        raise InputError(f"`ocd {arguments[0]}` exited with {result.returncode}")
    return [json.loads(line) for line in result.stdout.splitlines()]


def visible(text: str) -> str:
    return text.replace(" ", "\N{OPEN BOX}")


@dataclass(frozen=True)
class Learner:
    """One line of a plot: a run, or the seeds of one row of a comparison."""

    name: str
    runs: list[Path]
    index: int

    @property
    def label(self) -> str:
        seeds = len(self.runs)
        return f"{self.name} (mean and range of {seeds} seeds)" if seeds > 1 else self.name

    def draw(self, axes: Axes, curves: Sequence[Curve], scale: float = 1) -> None:
        places = sorted({place for curve in curves for place in curve})
        values = [[scale * curve[place] for curve in curves if place in curve] for place in places]
        colour = COLOURS[self.index % len(COLOURS)]
        marker = MARKERS[self.index % len(MARKERS)] if len(places) <= 30 else ""
        axes.plot(places, list(map(fmean, values)), marker=marker, color=colour, markersize=4)
        if len(curves) > 1:
            low, high = list(map(min, values)), list(map(max, values))
            axes.fill_between(places, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.grid(True)


def find_learners(folders: Iterable[Path], needed: str) -> list[Learner]:
    """Each folder is a run that has the needed file, or a comparison of such runs."""
    groups: dict[Path, list[Path]] = defaultdict(list)
    for folder in folders:
        found = [*folder.glob(needed)] or sorted(folder.glob(f"*-seed[0-9]*/{needed}"))
        if not found:
            raise InputError(f"{folder}: expected a run or a comparison, found no {needed}")
        for run in (file.parent.resolve() for file in found):
            runs = groups[run.with_name(re.sub(r"(?<=.)-seed\d+$", "", run.name))]
            runs += [] if run in runs else [run]
    names = [group.name for group in groups]
    return [
        Learner(name if names.count(name) == 1 else f"{group.parent.name}/{name}", runs, index)
        for index, (name, (group, runs)) in enumerate(zip(names, groups.items(), strict=True))
    ]


def add_legend(axes: Axes, learners: Sequence[Learner]) -> None:
    """Beneath the panels, where it hides nothing."""
    labels = [learner.label for learner in learners]
    columns = max(1, 105 // (8 + max(map(len, labels))))
    axes.figure.legend(axes.lines, labels, loc="outside lower center", ncols=columns)


def read_metrics(run: Path) -> dict[str, dict[int, float]]:
    """A curve for each key. A run that is still training may end in half a line."""
    path = run / "metrics.jsonl"
    curves: dict[str, dict[int, float]] = defaultdict(dict)
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1], start=1):
        try:
            record = json.loads(line)
            step = int(record["step"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path}:{number}: expected a JSON object with a step") from error
        for key, value in record.items():
            if isinstance(value, int | float):
                curves[key][step] = value
    return curves


def use_percent_scale(axes: Axes) -> None:
    """Logarithmic, since errors start near 100% and the last few points matter, yet with a 0."""
    low, high = axes.dataLim.intervaly
    if high > 5 * low:
        axes.set_yscale("symlog", linthresh=1, linscale=0.3)
        axes.yaxis.set_major_locator(FixedLocator([0, 1, 2, 3, 5, 10, 20, 30, 50, 100, 200, 500]))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set_ylim(0.8 * low, 1.15 * high)


def plot_curves(options: argparse.Namespace) -> Figure:
    learners = find_learners(options.runs, "metrics.jsonl")
    metrics = {run: read_metrics(run) for learner in learners for run in learner.runs}
    if not any(metrics.values()):
        raise InputError("nothing has been logged yet")
    loss_rows = math.ceil(len(learners) / 4)
    loss_columns = math.ceil(len(learners) / loss_rows)
    figure = Figure(figsize=(9, 4.6 + 2 * loss_rows), layout="constrained")
    top, bottom = figure.subfigures(2, 1, height_ratios=[4.2, 0.4 + 2 * loss_rows], hspace=0.04)
    top.suptitle("Validation")
    bottom.suptitle("Training loss, each on its own scale")

    for column, (metric, heading) in enumerate(METRICS.items(), start=1):
        axes = top.add_subplot(1, len(METRICS), column, title=heading)
        for learner in learners:
            learner.draw(axes, [metrics[run][f"valid_{metric}"] for run in learner.runs], 100)
        use_percent_scale(axes)
    add_legend(figure.axes[0], learners)
    for learner in learners:
        axes = bottom.add_subplot(loss_rows, loss_columns, learner.index + 1)
        axes.set_title(learner.name)
        learner.draw(axes, [metrics[run]["loss"] for run in learner.runs])
    for axes in figure.axes:
        axes.set(xlabel="Update", xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    return figure


def error_rates(options: argparse.Namespace, run: Path, width: int) -> Record:
    flags = ["--json", f"--beam={width}", f"--device={options.device}"]
    [rates] = run_ocd(options, "evaluate", run, options.manifest.absolute(), *flags)
    if rates["wer"] is None:
        raise InputError(f"{options.manifest}: its transcripts have no words")
    return rates


def plot_beam(options: argparse.Namespace) -> Figure:
    learners = find_learners(options.runs, "model.safetensors")
    rates = {
        run: {width: error_rates(options, run, width) for width in options.beams}
        for learner in learners
        for run in learner.runs
    }
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    figure.suptitle(f"Beam search on {options.manifest.name}")
    for column, (metric, heading) in enumerate(METRICS.items(), start=1):
        axes = figure.add_subplot(1, len(METRICS), column, title=heading, xlabel="Beam width")
        for learner in learners:
            curves = [{w: rates[run][w][metric] for w in options.beams} for run in learner.runs]
            learner.draw(axes, curves, 100)
        axes.set_xscale("log")
        axes.set_xticks(options.beams, [str(width) for width in options.beams])
        axes.minorticks_off()
    add_legend(figure.axes[0], learners)
    return figure


def seconds_per_encoder_step(run: Path) -> float:
    with (run / "model.safetensors" if run.is_dir() else run).open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    config = json.loads(header["__metadata__"]["config"])
    frames = config["features"]["stack"] * 2 ** config["encoder"]["convolutions"]
    return float(frames * config["features"]["hop_ms"] / 1000)


def plot_attention(options: argparse.Namespace) -> Figure:
    paths = options.run.absolute(), options.input.absolute()
    lines = run_ocd(options, "decode", *paths, "--attention", f"--device={options.device}")
    line = next((line for line in lines if options.id in (None, line["id"])), None)
    if line is None:
        raise InputError(f"{options.input}: found no utterance with the id '{options.id}'")
    tokens = [token if token != END_TOKEN else "\N{END OF PROOF}" for token in line["tokens"]]
    if not tokens:
        raise InputError(f"{line['id']}: the model wrote no token")
    by_time = list(zip(*line["attention"], strict=True))
    seconds = len(by_time) * seconds_per_encoder_step(options.run)

    width = min(max(7, 1.8 + len(tokens) * (0.08 + 0.09 * max(map(len, tokens)))), 100)
    figure = Figure(figsize=(width, 4.4), layout="constrained")
    axes = figure.add_subplot(ylabel="Time in the recording (s)")
    image = axes.imshow(
        by_time,
        cmap=LinearSegmentedColormap.from_list("", ["#f7f9fb", "#7db7e0", BLUE, "#0a2540"]),
        vmin=0,
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        extent=(-0.5, len(tokens) - 0.5, 0, seconds),
    )
    for index, token in enumerate(tokens):
        if token == " ":
            axes.axvline(index, color=GREY, linewidth=0.5, linestyle=(0, (2, 4)))
    axes.set_xticks(range(len(tokens)), tokens, family="monospace", size=12, color=INK)
    axes.tick_params(axis="x", length=0, pad=6)
    axes.set_xlabel("Tokens that the model wrote (\N{END OF PROOF} is the end token)", labelpad=8)
    axes.set_title(f"Where the decoder listens as it transcribes {line['id']}", weight="bold")
    figure.colorbar(image, label="Attention weight", pad=0.02, aspect=30)
    return figure


@dataclass(frozen=True)
class Board:
    """Squares and text on a grid whose rows count downwards."""

    axes: Axes

    def write(self, x: float, y: float, text: str, **style: Any) -> None:
        self.axes.text(x, y, text, ha="center", va="center_baseline", size=11).set(**style)

    def token(self, x: float, y: float, text: str, **style: Any) -> None:
        size = 8.5 if text == END_TOKEN else 13
        self.write(x, y, visible(text), family="monospace", size=size, **style)

    def square(self, x: float, y: float, colour: str) -> None:
        corner, style = (x - 0.33, y - 0.33), "round,pad=0.12"
        self.axes.add_patch(FancyBboxPatch(corner, 0.66, 0.66, style, color=colour, clip_on=False))

    def target(self, x: float, y: float, token: str) -> None:
        self.square(x, y, "#fce6d8")
        self.token(x, y, token, color=ORANGE, weight="bold")


def draw_oracle_row(board: Board, y: int, row: Record, targets_x: float) -> None:
    prefix = row["prefix"]
    if prefix:
        board.token(-0.8, y, prefix if len(prefix) <= 12 else f"…{prefix[-11:]}", ha="right")
    else:
        board.write(-0.8, y, "empty", ha="right", color=GREY, size=8)
    for x, distance in enumerate(row["distances"]):
        least = distance == row["min"]
        board.square(x, y, BLUE if least else PALE)
        style = {"color": "white", "weight": "bold"} if least else {"color": GREY}
        board.write(x, y, str(distance), **style)
    board.write(targets_x - 1, y, "→", color=GREY)
    for index, token in enumerate(row["targets"]):
        board.target(targets_x + index, y, token)


def plot_oracle(options: argparse.Namespace) -> Figure:
    def rows_for(hypothesis: str) -> list[Record]:
        [table] = run_ocd(options, "oracle", "--json", "--", options.reference, hypothesis)
        return list(table["rows"])

    rows = rows_for(options.hypothesis)
    # The command normalises text, so it is the one to say what the reference's tokens are.
    prefixes = [row["prefix"] for row in rows_for(options.reference)]
    reference = [longer.removeprefix(shorter) for shorter, longer in pairwise(prefixes)]
    if max(len(rows), len(prefixes)) > 81:
        raise InputError("expected strings of at most 80 characters, so that the table is legible")

    targets_x = len(reference) + 2
    left, right = -4.6, targets_x + max(4, *(len(row["targets"]) for row in rows))
    top, foot, inches_per_square = -3.6, len(rows) + 0.3, 0.42
    size = (right - left) * inches_per_square, (foot + 2.6 - top) * inches_per_square
    figure = Figure(figsize=size)
    board = Board(figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(foot + 2.6, top)))
    board.axes.set_axis_off()

    title = f"What OCD teaches for the reference {prefixes[-1]}"
    board.write(left, -3.2, title, ha="left", size=13, weight="bold")
    board.write(-0.8, -1, "Written so far", ha="right", weight="bold")
    board.write(-0.45, -1.9, "Edit distance to each prefix of the reference", ha="left", color=BLUE)
    board.write(targets_x - 0.45, -1, "Targets", ha="left", color=ORANGE, weight="bold")
    board.write(0, -1, "empty", color=GREY, size=8)
    for x, token in enumerate(reference, start=1):
        board.token(x, -1, token, weight="bold")
    for y, row in enumerate(rows):
        draw_oracle_row(board, y, row, targets_x)
    board.write(-0.8, foot, "Next in the reference", ha="right", color=ORANGE, size=10)
    for x, token in enumerate([*reference, END_TOKEN]):
        board.target(x, foot, token)
    caption = (
        "Blue marks each row's least distance. The tokens beneath those columns are the\n"
        f"targets: after any of them, the fewest errors are still in reach. {END_TOKEN} is the end."
    )
    board.write(
        left, foot + 1.3, caption, ha="left", va="top", color=GREY, size=9.5, linespacing=1.5
    )
    return figure


def beam_widths(text: str) -> list[int]:
    if not re.fullmatch(r"[1-9]\d*(,[1-9]\d*)*", text):
        raise argparse.ArgumentTypeError(f"expected widths such as 1,2,4, found '{text}'")
    return sorted({int(width) for width in text.split(",")})


def picture_path(text: str) -> Path:
    path = Path(text)
    if path.suffix.lower() not in (".png", ".svg"):
        raise argparse.ArgumentTypeError(f"expected a .png or .svg file, found '{text}'")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder '{path.parent}'")
    return path


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True, metavar="PLOT")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument(
            "--out", type=picture_path, default=f"{name}.png", help=f"PNG or SVG ({name}.png)"
        )
        command.add_argument("--ocd", help="the binary (the one on PATH, else build/bin/ocd)")
        return command

    curves = add("curves", "validation errors and training loss, by update")
    curves.set_defaults(plot=plot_curves)

    beam = add("beam", "error rates against beam width")
    beam.add_argument("manifest", type=Path, metavar="MANIFEST", help="speech with transcripts")
    beam.add_argument("--beams", type=beam_widths, default="1,2,4,8,16", help="(%(default)s)")
    beam.set_defaults(plot=plot_beam)

    attention = add("attention", "the decoder's attention over one utterance")
    attention.add_argument("run", type=Path, metavar="RUN", help="a run, or its model file")
    attention.add_argument("input", type=Path, metavar="INPUT", help="an audio file or a manifest")
    attention.add_argument("--id", help="the utterance of a manifest (its first)")
    attention.set_defaults(plot=plot_attention)

    oracle = add("oracle", "the edit-distance table, its row minima and the OCD targets")
    oracle.add_argument("reference", metavar="REFERENCE", help="what should be written")
    oracle.add_argument("hypothesis", metavar="HYPOTHESIS", help="what was written")
    oracle.set_defaults(plot=plot_oracle)

    for command in (curves, beam):
        command.add_argument(
            "runs", type=Path, nargs="+", metavar="RUN", help="a run, or an `ocd compare` folder"
        )
    for command in (beam, attention):
        command.add_argument("--device", choices=["auto", "cuda", "cpu"], default="auto")
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    matplotlib.rcParams.update(STYLE)
    try:
        options.plot(options).savefig(options.out, metadata={"Date": None})
    except (InputError, OSError) as error:
        print(f"plot.py: {error}", file=sys.stderr)
        return 2
    print(options.out)
    return 0


if __name__ == "__main__":
    sys.exit(main())
