#!/usr/bin/env python3
"""Checks what a training step asks of the GPU, from the profiles of a simulator.

Trains twice, the second time for a few more steps, and compares the totals. Exits 1 on a mismatch.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from recordings import write_digit
from workspace import LEARNERS, TINY_MODEL

STEPS = 4  # Enough to go once round the staging slots.
EXTRA_STEPS = 3
FUSED_KERNELS = [
    "recurrent_forward_cluster_kernel",
    "recurrent_backward_cluster_kernel",
    "decoder_forward_cluster_kernel",
    "decoder_backward_cluster_kernel",
    "edit_distance_wavefront_kernel",
    "softmax_kl_resident_kernel",
]
EXTRA_TOTALS = {
    "graph_launches": EXTRA_STEPS,
    "graph_instantiations": 0,
    "kernel_launches": 0,
    "malloc_calls": 0,
    "host_synchronizations": 0,
    "device_to_host_bytes": 0,
}
EVERY_LAYER = (
    "features.mel_bins=8 features.stack=1 encoder.convolutions=2 encoder.channels=2"
    " encoder.conv_lstm=2 encoder.projection=8 encoder.ctc_weight=0.3 optimizer.weight_noise=0.01"
)


# The wsj recipe's layers, narrow enough to simulate in seconds.
NARROW_WSJ = (
    "features.mel_bins=16 encoder.channels=8 encoder.conv_lstm=16 encoder.hidden=16"
    " encoder.projection=16 decoder.embedding=16 decoder.hidden=32 decoder.attention_width=16"
)
MOST_LAUNCHES = 150


class Case(NamedTuple):
    name: str
    settings: str
    fused: bool | None = None  # Whether all of the fused kernels must run, or none may.
    recipe: str = "digits"


CASES = [
    Case("auto", "strategy=auto", fused=True),
    Case("wsj", NARROW_WSJ, fused=True, recipe="wsj"),
    Case("wsj-dagger", f"{NARROW_WSJ} learner.name=dagger", fused=True, recipe="wsj"),
    Case("general", "strategy=general", fused=False),
    Case("every-layer", f"{TINY_MODEL} {EVERY_LAYER}"),
    *(Case(name, f"{TINY_MODEL} learner.name={name}") for name in LEARNERS),
]


class Profile(NamedTuple):
    totals: dict[str, int]
    kernels: list[dict[str, Any]]


class Check(NamedTuple):
    what: str
    found: int
    expected: int


@dataclass
class Trainer:
    simulator: Path
    binary: Path
    manifest: Path

    def profile(self, case: Case, steps: int) -> Profile:
        run = self.manifest.with_name(f"{case.name}-{steps}")
        report = run.with_suffix(".json")
        # Run eagerly, a staging slot is always free, so any wait that is counted is another.
        command: list[str | Path] = [self.simulator, "--eager", "--profile-json", report]
        command += [self.binary, "train", case.recipe, "--device", "cuda", "--out", run]
        command += ["--train", self.manifest, "--valid", self.manifest]
        for setting in (*case.settings.split(), f"train.steps={steps}", "train.batch_size=2"):
            command += ["--set", setting]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            sys.exit(f"{case.name}: training exited with {result.returncode}:\n{result.stderr}")
        profile = json.loads(report.read_text())
        return Profile(profile["totals"], profile["kernels"])


def write_manifest(folder: Path) -> Path:
    """Its utterances are alike in length, so that one graph serves every batch."""
    manifest = folder / "speech.jsonl"
    with manifest.open("w") as file:
        for digit, text in ((1, "one"), (2, "two"), (6, "six")):
            write_digit(folder / f"{text}.wav", digit, 0.15)
            print(json.dumps({"audio_filepath": f"{text}.wav", "text": text}), file=file)
    return manifest


def checks(trainer: Trainer, case: Case) -> Iterator[Check]:
    shorter = trainer.profile(case, STEPS)
    longer = trainer.profile(case, STEPS + EXTRA_STEPS)
    for total, extra in EXTRA_TOTALS.items():
        yield Check(f"extra {total}", longer.totals[total] - shorter.totals[total], extra)
    yield Check("local bytes", sum(one["local_bytes"] for one in longer.kernels), 0)
    if case.fused is None:
        return
    for kernel in FUSED_KERNELS:
        ran = any(kernel in one["name"] for one in longer.kernels)
        yield Check(f"{kernel} ran", ran, case.fused)
    if case.fused:
        work = ("kernels_run", "gemm_calls")
        launches = sum(longer.totals[one] - shorter.totals[one] for one in work) // EXTRA_STEPS
        yield Check(f"{launches} kernels and GEMMs are few", launches <= MOST_LAUNCHES, True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("simulator", type=Path, help="the gpusim launcher")
    parser.add_argument("binary", type=Path, help="ocd, linked to the shared CUDA runtime")
    arguments = parser.parse_args()

    status = 0
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OCD_CACHE_DIR"] = f"{folder}/cache"
        manifest = write_manifest(Path(folder))
        trainer = Trainer(arguments.simulator.absolute(), arguments.binary.absolute(), manifest)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            results = list(pool.map(lambda case: list(checks(trainer, case)), CASES))
        for case, result in zip(CASES, results, strict=True):
            for what, found, expected in result:
                verdict = "ok" if found == expected else f"FAILED: expected {expected}"
                print(f"{case.name:20}{what:40}{found!s:8}{verdict}")
                status |= found != expected
    return status


if __name__ == "__main__":
    sys.exit(main())
