"""Checks PyTorch's training step against step_bench's export, and readies a variant for timing."""

import math
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch_encoder import Compiler
from torch_training import Learner, Outcome, Training

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
EXACT_TOLERANCE = 1e-3
ROUNDED_TOLERANCE = 5e-2
WARM_UP_UPDATES = 2
ROUNDS = 5
SECONDS_PER_ROUND = 0.05

Measure = Callable[[], dict[str, float]]


def relative_error(training: Training, learner: Learner, tolerance: float) -> float:
    """The larger of the loss's and the gradient norm's. Raises if it is over the tolerance."""
    errors: list[float] = []
    outcomes = zip(
        Outcome._fields, training.update(learner), training.expected(learner), strict=True
    )
    for name, found, expected in outcomes:
        errors.append(abs(found.item() / expected.item() - 1))
        if not errors[-1] <= tolerance:
            raise ValueError(f"{learner}: expected a {name} of {expected:.6f}, found {found:.6f}")
    return max(errors)


def compiler_for(mode: str, backend: str) -> Compiler:
    """What is applied to the function for one step of each time loop."""
    if mode not in ("compiled", "tuned"):
        return lambda function: function
    search = "max-autotune-no-cudagraphs" if mode == "tuned" else None
    return partial(torch.compile, fullgraph=True, dynamic=False, backend=backend, mode=search)


def prepare_check(export: Path, device: str) -> Measure:
    """Shows, in fp32, that the two sides do the same work."""
    torch.backends.cudnn.allow_tf32 = False
    training = Training(export, device, torch.float32, compiler_for("eager", ""))
    learners: tuple[Learner, ...] = ("teacher_forced", "greedy")
    errors = {str(one): relative_error(training, one, EXACT_TOLERANCE) for one in learners}
    return lambda: errors


class Replay:
    """An update as one CUDA graph."""

    def __init__(self, update: Callable[[], Outcome]) -> None:
        self._update = update  # The graph does not keep alive the tensors that it reads.
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=torch.cuda.current_stream()):
            self._outcome = update()

    def __call__(self) -> Outcome:
        self._graph.replay()
        return self._outcome


def seconds_for_each(update: Callable[[], Outcome], count: int, device: str) -> float:
    if device == "cpu":
        began = time.perf_counter()
        for _ in range(count):
            update()
        return (time.perf_counter() - began) / count
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(count):
        update()
    end.record()
    end.synchronize()
    return 1e-3 * float(start.elapsed_time(end)) / count


def measure(update: Callable[[], Outcome], device: str) -> dict[str, float]:
    count = math.ceil(SECONDS_PER_ROUND / seconds_for_each(update, 1, device))
    seconds = statistics.median(seconds_for_each(update, count, device) for _ in range(ROUNDS))
    outcome = {name: value.item() for name, value in update()._asdict().items()}
    if not all(map(math.isfinite, outcome.values())):
        raise ValueError(f"expected finite results, found {outcome}")
    return {"microseconds": 1e6 * seconds, **outcome}


def prepare_variant(export: Path, device: str, variant: str, backend: str) -> Measure:
    """Compiles, checks, warms up and captures. `variant` is MODE,FORMAT."""
    mode, number_format = variant.split(",")
    if device == "cuda":
        # The default stream cannot be captured, and the warm-up must use the one that is.
        torch.cuda.set_stream(torch.cuda.Stream())
    torch.backends.cudnn.benchmark = True
    training = Training(export, device, DTYPES[number_format], compiler_for(mode, backend))
    relative_error(training, "teacher_forced", ROUNDED_TOLERANCE)

    def update() -> Outcome:
        return training.update("sampled")

    for _ in range(WARM_UP_UPDATES):
        update()
    ready = Replay(update) if device == "cuda" and mode != "eager" else update
    ready().loss.item()  # Leaves the device idle.
    return lambda: measure(ready, device)
