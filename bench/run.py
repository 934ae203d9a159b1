#!/usr/bin/env python3
"""Runs the benchmarks and their peers, and writes OUT/report.md.

The parts are:

    model    step_bench on the GPU: whole steps, the decoder alone and beam search
    kernels  kernel_bench, with cuDNN, a device copy and the sweep
    peers    PyTorch on the GPU, for what those two timed
    cpu      step_bench and PyTorch on the CPU: the `digits` step, unless --filter says otherwise

A variant of PyTorch is MODE,FORMAT. The format is fp32, fp16 or bf16, and the mode is one of:

    eager     plain PyTorch
    graphed   the same, replayed as one CUDA graph (the CPU replays none)
    compiled  also with each time loop's step under torch.compile
    tuned     also with Inductor's autotuning, which takes minutes

It goes on after a failure, and exits 1 if there was one. A missed target is no failure.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import report
from peers import VARIANTS, Peers
from results import CPU_PREFIX, Run

# A part may take this share of the time left, against the shares of the parts after it.
SHARES = {"model": 4, "kernels": 6, "peers": 8, "cpu": 2}
FAMILIES = {
    "model": ["step", "decoder", "beam"],
    "kernels": ["recurrent", "oracle", "loss"],
    "cpu": [CPU_PREFIX + "step"],
}
RESULT_FILES = ["model.json", "kernels.json", "peers.json", "cpu.json", "cpu_peers.json"]
ABSENCES_FILE = "absences.json"
CPU_FILTER = "step/digits/ocd/ocd:auto"
NOTHING_MATCHED = "Failed to match any benchmarks"  # In Google Benchmark's words.


def simulated() -> bool:
    return os.environ.get("GPUSIM") == "1"


class Runner:
    def __init__(self, arguments: argparse.Namespace, exports: Path) -> None:
        self.arguments = arguments
        self.out: Path = arguments.out
        self.exports = exports
        self.failed = False
        self.deadline = 0.0  # Of the part that is running.
        self.absences: dict[str, str] = {}

    def run_parts(self) -> None:
        parts = [part for part in SHARES if part in self.arguments.parts]
        for part in SHARES.keys() - parts:
            self.note(part, f"the part `{part}` was left out")
        end = time.monotonic() + self.arguments.seconds
        for index, part in enumerate(parts):
            print(f"Running {part}", flush=True)
            share = SHARES[part] / sum(SHARES[one] for one in parts[index:])
            self.deadline = time.monotonic() + share * (end - time.monotonic())
            self.run_part(part)

    def run_part(self, part: str) -> None:
        export = ["--export", str(self.exports)]
        if part == "model":
            self.run_program(part, "step_bench", export, "all")
        elif part == "kernels":
            self.run_program(part, "kernel_bench", [], "all")
        elif part == "peers":
            self.run_peers("cuda", ["model.json", "kernels.json"], "peers.json")
        else:
            self.run_program(part, "step_bench", [*export, "--device", "cpu"], CPU_FILTER)
            self.run_peers("cpu", ["cpu.json"], "cpu_peers.json")

    def run_program(self, part: str, program: str, options: list[str], default_filter: str) -> None:
        path = self.arguments.bin / program
        if not os.access(path, os.X_OK):
            self.note(part, f"`{program}` was not built")
            return
        command = [
            path.resolve(),
            *options,
            f"--benchmark_filter={self.arguments.filter or default_filter}",
            f"--benchmark_out={self.out / part}.json",
        ]
        log_path = self.out / f"{part}.log"
        with log_path.open("w") as log:
            try:
                seconds = self.deadline - time.monotonic()
                status = subprocess.call(command, stdout=log, stderr=log, timeout=seconds)
            except subprocess.TimeoutExpired:
                self.fail(part, f"`{program}` ran out of time")
                return
        if NOTHING_MATCHED in log_path.read_text():
            self.note(part, "the filter matched no case")
        elif status != 0:
            self.fail(part, f"`{program}` exited with {status}; see {part}.log")
        elif simulated():
            self.note(part, "the device is simulated")

    def run_peers(self, device: str, ours: list[str], out: str) -> None:
        """A simulator's programs write no results, so then no peer runs."""
        results = Run.read([self.out / name for name in ours], {}).results
        works = {one.work.removeprefix(CPU_PREFIX): None for one in results if one.timed}
        peers = Peers(self.exports, device, self.arguments.backend, self.arguments.variants)
        seconds = self.deadline - time.monotonic()
        self.failed |= not peers.measure(list(works), seconds, self.out / out)

    def note(self, part: str, reason: str) -> None:
        self.absences.update(dict.fromkeys(FAMILIES.get(part, []), reason))

    def fail(self, part: str, reason: str) -> None:
        print(reason, file=sys.stderr)
        self.note(part, reason)
        self.failed = True


def run_all(arguments: argparse.Namespace) -> bool:
    """Returns whether nothing failed."""
    arguments.out.mkdir(parents=True, exist_ok=True)
    # A ratio never mixes two runs.
    for name in [*RESULT_FILES, ABSENCES_FILE]:
        (arguments.out / name).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as exports:
        runner = Runner(arguments, Path(exports))
        runner.run_parts()
    (arguments.out / ABSENCES_FILE).write_text(json.dumps(runner.absences, indent=2) + "\n")
    return not runner.failed


def write_report(folder: Path) -> None:
    absences = folder / ABSENCES_FILE
    run = Run.read(
        [folder / name for name in RESULT_FILES],
        json.loads(absences.read_text()) if absences.exists() else {},
    )
    plots = []
    if importlib.util.find_spec("matplotlib"):
        from plots import write_plots

        plots = write_plots(run, folder)
    (folder / "report.md").write_text(report.report(run, plots))
    summary = [report.choice_table(run), report.peer_table(run), report.target_table(run)]
    print(*filter(None, summary), f"The whole report is {folder / 'report.md'}.", sep="\n\n")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("out", type=Path, metavar="OUT", help="the folder for the report, plots, JSON and logs")
    add("--bin", type=Path, default=Path("build/bin"), help="the programs' folder (%(default)s)")
    add("--parts", nargs="+", choices=SHARES, default=list(SHARES), help="default: all")
    add("--filter", metavar="REGEX", help="which of our cases to run; their peers follow")
    add("--seconds", type=float, default=3600, help="the limit of the whole run (%(default)s)")
    add("--variants", nargs="+", choices=VARIANTS, metavar="VARIANT", help="for step_bench's peers")
    add("--backend", default="inductor", help="of torch.compile (%(default)s)")
    add("--report-only", action="store_true", help="run nothing, and use the JSON already in OUT")
    return parser


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_args()
    if not arguments.report_only and not any(arguments.bin.glob("*_bench")):
        parser.error(f"expected kernel_bench or step_bench in {arguments.bin}, found neither")
    try:
        passed = arguments.report_only or run_all(arguments)
        write_report(arguments.out)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
