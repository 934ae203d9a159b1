#!/usr/bin/env python3
"""Times PyTorch on the OCD training steps that step_bench exported.

    build/bin/step_bench --export steps --benchmark_out=ours.json
    bench/torch_step.py steps --ours ours.json

A variant is MODE,FORMAT, where the format is fp32, fp16 or bf16 and the mode is one of:

    eager     plain PyTorch
    graphed   the same, replayed as one CUDA graph
    compiled  also with each time loop's step under torch.compile
    tuned     also with Inductor's autotuning, which takes minutes

The CPU replays no graph. Exits 1 if a check fails, or if a variant gives no time.
"""

import argparse
import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import report
from workers import Job, Measurement, Reply, run_jobs

CHECK = "check"
MODES = ("eager", "graphed", "compiled", "tuned")
VARIANTS = [f"{mode},{name}" for mode in MODES for name in ("fp32", "fp16", "bf16")]
DEFAULT_VARIANTS = {
    "cuda": ["eager,fp16", "graphed,fp16", "compiled,fp16", "compiled,bf16"],
    "cpu": ["eager,fp32", "compiled,fp32"],
}

# PyTorch's CTC loss copies its lengths from the host, so no graph can hold it.
UNCAPTURABLE = {"an4"}

Replies = dict[str, dict[str, Reply]]  # By case, then by variant.


def prepare(export: Path, device: str, variant: str, backend: str) -> Callable[[], Measurement]:
    # Importing PyTorch takes seconds, and only the workers need it.
    import torch_trials

    if variant == CHECK:
        return torch_trials.prepare_check(export, device)
    return torch_trials.prepare_variant(export, device, variant, backend)


def read_ours(path: Path) -> dict[str, float]:
    """For each case, the microseconds of our OCD step under the automatic strategy."""
    _, results = report.read(path)
    return {
        one.work[0]: one.microseconds
        for one in results
        if one.work[1:] == ("ocd",) and one.variant == "auto" and not one.trouble
    }


def describe_check(reply: Reply) -> str:
    if isinstance(reply, str):
        return f"FAILED: {reply}"
    return ", ".join(f"{name} {error:.0e}" for name, error in reply.items())


def time_cells(reply: Reply, ours: float | None) -> list[str]:
    if isinstance(reply, str):
        return [f"FAILED: {reply}", *[report.MISSING] * 3]
    peer = reply["microseconds"]
    comparison = [f"{ours:.0f}", f"{peer / ours:.2f}x"] if ours else [report.MISSING] * 2
    return [f"{peer:.0f}", *comparison, f"{reply['loss']:.3f}"]


def tables(replies: Replies, ours: dict[str, float]) -> str:
    checks = report.table(
        "PyTorch does the same work",
        "The larger relative error of the loss and of the gradient's norm, in fp32.",
        ["case", "errors"],
        ([case, describe_check(variants[CHECK])] for case, variants in replies.items()),
    )
    times = report.table(
        "Whole OCD step",
        "Median times in microseconds. The ratio is PyTorch's time over ours.",
        ["case", "variant", "PyTorch", "ours", "ratio", "its loss"],
        (
            [case, variant, *time_cells(reply, ours.get(case))]
            for case, variants in replies.items()
            for variant, reply in variants.items()
            if variant != CHECK
        ),
    )
    return f"{checks}\n\n{times}"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("exports", type=Path, help="the folder that step_bench --export wrote")
    add("--ours", type=Path, help="what step_bench --benchmark_out wrote")
    add("--out", type=Path, help="write the results here too, as JSON")
    add("--cases", nargs="+", metavar="CASE", help="default: all that the device can time")
    add("--variants", nargs="+", choices=VARIANTS, metavar="VARIANT")
    add("--device", choices=DEFAULT_VARIANTS, default="cuda")
    add("--backend", default="inductor", help="of torch.compile")
    add("--prepare-seconds", type=float, default=120, help="give up on a variant not ready by then")
    return parser


def plan_jobs(arguments: argparse.Namespace) -> dict[tuple[str, str], Job]:
    exports = {path.stem: path for path in arguments.exports.glob("*.safetensors")}
    cases = arguments.cases or sorted(
        exports.keys() - (UNCAPTURABLE if arguments.device == "cuda" else set())
    )
    if not cases or not exports.keys() >= set(cases):
        wanted = ", ".join(cases) or "exports"
        raise ValueError(f"expected {wanted} in {arguments.exports}, found {sorted(exports)}")
    return {
        (case, variant): partial(
            prepare, exports[case], arguments.device, variant, arguments.backend
        )
        for case in cases
        for variant in (CHECK, *(arguments.variants or DEFAULT_VARIANTS[arguments.device]))
    }


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_args()
    try:
        jobs = plan_jobs(arguments)
        ours = read_ours(arguments.ours) if arguments.ours else {}
    except (OSError, ValueError, KeyError) as error:
        parser.error(str(error))
    # By default every worker would start a compiler for each core.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")

    replies: Replies = {}
    failed = False
    for (case, variant), reply in run_jobs(jobs, arguments.prepare_seconds):
        print(case, variant, reply, file=sys.stderr)
        replies.setdefault(case, {})[variant] = reply
        failed |= isinstance(reply, str)
    print(tables(replies, ours))
    if arguments.out:
        arguments.out.write_text(json.dumps(replies, indent=2) + "\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
