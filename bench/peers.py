"""Times PyTorch on the work that our own programs have timed."""

import importlib.util
import json
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from results import CHECK
from targets import LARGE_VOCABULARY, ORACLE_BATCH
from workers import Measurement, Reply, run_jobs

MODES = ("eager", "graphed", "compiled", "tuned")
VARIANTS = [f"{mode},{name}" for mode in MODES for name in ("fp32", "fp16", "bf16")]
MODEL_VARIANTS = {
    "cuda": ["eager,fp16", "graphed,fp16", "compiled,fp16", "compiled,bf16"],
    "cpu": ["eager,fp32", "compiled,fp32"],
}

# The works that have peers. Those of a wave are in memory together, and the targets come first.
# PyTorch's CTC loss copies its lengths from the host, so no graph can hold the step of `an4`.
WAVES = {
    "cuda": [
        f"step/wsj/ocd|(decoder|beam)/wsj|{ORACLE_BATCH}",
        f"{LARGE_VOCABULARY}/bf16|decoder/wsj-location",
        "step/(digits|wsj-location)/ocd",
    ],
    "cpu": ["step/.*/ocd", "(decoder|beam)/.*"],
}
WAVE_SHARE = 0.7  # Of the time left, unless it is the last.
PACKAGES = {"torch": ("torch", "safetensors"), "pydrobert": ("torch", "safetensors", "pydrobert")}


@dataclass(frozen=True)
class Peers:
    exports: Path
    device: str
    backend: str
    model_variants: list[str] | None

    def implementations(self, work: str) -> list[str]:
        family = work.split("/")[0]
        if family == "oracle":
            return ["torch:eager", "torch:compiled", "pydrobert:eager"]
        if family == "loss":
            return ["torch:eager,bf16", "torch:compiled,bf16"]
        variants = [CHECK, *(self.model_variants or MODEL_VARIANTS[self.device])]
        with_pydrobert = work == "step/wsj/ocd" and self.device == "cuda"
        return [f"torch:{one}" for one in variants] + ["pydrobert:eager,fp16"] * with_pydrobert

    def prepare(self, name: str) -> Callable[[], Measurement]:
        # Importing PyTorch takes seconds, and only the workers need it.
        import torch_trials
        from torch_setting import Setting

        work, who, variant = parts_of(name)
        setting = Setting.of(variant, self.device, self.backend)
        return torch_trials.prepare(work, who, setting, self.exports)

    def cases(self, works: list[str], seconds: float) -> Iterator[dict[str, Any]]:
        deadline = time.monotonic() + seconds
        waves = [list(filter(re.compile(wave).fullmatch, works)) for wave in WAVES[self.device]]
        waves = [wave for wave in waves if wave]
        for wave in waves:
            jobs = {}
            for name in (f"{work}/{one}" for work in wave for one in self.implementations(work)):
                if package := missing_package(name):
                    yield case(name, f"unsupported: {package} is not installed")
                else:
                    jobs[name] = partial(self.prepare, name)
            share = 1 if wave is waves[-1] else WAVE_SHARE
            for name, reply in run_jobs(jobs, share * (deadline - time.monotonic())):
                yield case(name, f"failed: {reply}" if isinstance(reply, str) else reply)

    def measure(self, works: list[str], seconds: float, out: Path) -> bool:
        """Writes `out` after each case. Returns whether none failed."""
        # By default every worker would start a compiler for each core.
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")
        cases: list[dict[str, Any]] = []
        for one in self.cases(works, seconds):
            print(one["name"], one.get("error_message", "ok"), flush=True)
            cases.append(one)
            document = {"context": {"device_kind": self.device}, "benchmarks": cases}
            out.write_text(json.dumps(document, indent=2) + "\n")
        return not any(one.get("error_message", "").startswith("failed") for one in cases)


def parts_of(name: str) -> tuple[str, str, str]:
    """Of WORK/WHO:VARIANT."""
    work, _, implementation = name.rpartition("/")
    who, _, variant = implementation.partition(":")
    return work, who, variant


def missing_package(name: str) -> str | None:
    _, who, _ = parts_of(name)
    return next((one for one in PACKAGES[who] if importlib.util.find_spec(one) is None), None)


def case(name: str, reply: Reply) -> dict[str, Any]:
    """As Google Benchmark would write it."""
    fields: dict[str, Any] = {"error_message": reply} if isinstance(reply, str) else reply
    return {"name": name, "run_type": "iteration", **fields}
