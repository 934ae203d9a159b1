"""Checks a piece of work in PyTorch, and readies it for timing."""

import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor
from torch_beam import BeamSearch
from torch_loss import DenseLoss
from torch_oracle import PydrobertTargets, Targets
from torch_setting import Setting
from torch_training import LoneDecoder, PydrobertTraining, Training
from workers import Measurement

EXACT_TOLERANCE = 1e-3
ROUNDED_TOLERANCE = 5e-2
WARM_UP_RUNS = 2
ROUNDS = 5
SECONDS_PER_ROUND = 0.05

Run = Callable[[], tuple[Tensor, ...]]


class Trial(Protocol):
    def run(self) -> tuple[Tensor, ...]:
        """Does the work that is timed."""

    def error(self) -> float:
        """Does the work, and returns its relative error."""


def make_trial(work: str, who: str, setting: Setting, exports: Path) -> Trial:
    family, *parts = work.split("/")
    export = exports / f"{work}.safetensors"

    def size(prefix: str) -> int:
        digits = (part.removeprefix(prefix) for part in parts if part.startswith(prefix))
        return int(next(filter(str.isdigit, digits)))

    match family:
        case "step":
            return (Training if who == "torch" else PydrobertTraining)(export, setting)
        case "decoder":
            return LoneDecoder(export, setting)
        case "beam":
            return BeamSearch(export, setting)
        case "oracle":
            targets = Targets if who == "torch" else PydrobertTargets
            return targets(size("b"), size("n"), size("v"), setting)
        case "loss":
            return DenseLoss(size("rows"), size("v"), setting)
    raise ValueError(f"expected work that has a peer, found {work}")


class Replay:
    """A run as one CUDA graph."""

    def __init__(self, run: Run) -> None:
        self._run = run  # The graph does not keep alive the tensors that it reads.
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=torch.cuda.current_stream()):
            self._outputs = run()

    def __call__(self) -> tuple[Tensor, ...]:
        self._graph.replay()
        return self._outputs


def seconds_for_each(run: Run, count: int, device: str) -> float:
    if device == "cpu":
        began = time.perf_counter()
        for _ in range(count):
            run()
        return (time.perf_counter() - began) / count
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(count):
        run()
    end.record()
    end.synchronize()
    return 1e-3 * float(start.elapsed_time(end)) / count


def require_finite(run: Run) -> None:
    """Also leaves the device idle."""
    if not all(output.isfinite().all() for output in run()):
        raise ValueError("a result is not finite")


def median_microseconds(run: Run, device: str) -> float:
    count = math.ceil(SECONDS_PER_ROUND / seconds_for_each(run, 1, device))
    return 1e6 * statistics.median(seconds_for_each(run, count, device) for _ in range(ROUNDS))


def prepare(work: str, who: str, setting: Setting, exports: Path) -> Callable[[], Measurement]:
    """Compiles, checks, warms up and captures. An exact setting is only checked."""
    if setting.device == "cuda":
        # The default stream cannot be captured, and the warm-up must use the one that is.
        torch.cuda.set_stream(torch.cuda.Stream())
    torch.backends.cudnn.benchmark = not setting.exact
    torch.backends.cudnn.allow_tf32 = not setting.exact
    trial = make_trial(work, who, setting, exports)
    error, tolerance = trial.error(), EXACT_TOLERANCE if setting.exact else ROUNDED_TOLERANCE
    if not error <= tolerance:
        raise ValueError(f"expected a relative error within {tolerance}, found {error:.2g}")
    if setting.exact:
        return lambda: {"error": error}

    for _ in range(WARM_UP_RUNS):
        trial.run()
    run = Replay(trial.run) if setting.graphed else trial.run
    require_finite(run)
    torch.cuda.empty_cache()  # Other workers share the card.
    return lambda: {"error": error, "real_time": median_microseconds(run, setting.device)}
