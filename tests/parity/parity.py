#!/usr/bin/env python3
"""Checks the LSTM, the GRU and the loss against PyTorch, which runs on the CPU in fp64.

    cmake --build build --target parity_driver
    python tests/parity/parity.py build/bin/parity_driver --device cuda

Prints the worst relative error of each case, and exits 1 if any is over its tolerance.
"""

import argparse
import itertools
import json
import math
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import rnn

TOLERANCES = {"fp32": 1e-5, "tf32": 2e-3, "bf16": 2e-2}
PARAMETERS = {
    "input_weights": "weight_ih_l0",
    "recurrent_weights": "weight_hh_l0",
    "input_bias": "bias_ih_l0",
    "recurrent_bias": "bias_hh_l0",
}
LENGTHS = [9, 12, 1, 7, 12]
INPUT_WIDTH = 19
HIDDEN_WIDTH = 64

Tensors = dict[str, Tensor]
Errors = dict[str, float]


@dataclass(frozen=True)
class Driver:
    """The library, behind the program that driver.cpp builds."""

    path: Path
    device: str
    precision: str

    def run(self, **request: object) -> Any:
        request |= {"device": self.device, "precision": self.precision}
        text = json.dumps(request, default=lambda tensor: tensor.flatten().tolist())
        reply = subprocess.run(
            [self.path.resolve()], input=text, stdout=subprocess.PIPE, text=True, check=True
        )
        return json.loads(reply.stdout)


def rounded(tensor: Tensor) -> Tensor:
    """In fp64, with values that every precision holds exactly."""
    return tensor.detach().bfloat16().double()


def relative_error(actual: list[float | None], expected: Tensor) -> float:
    """Infinite where the driver gave NaN, which JSON writes as null."""
    if None in actual:
        return math.inf
    difference = torch.tensor(actual, dtype=torch.float64) - expected.detach().flatten()
    return float(difference.norm() / expected.detach().norm())


def pytorch_layer(layer: nn.RNNBase, inputs: Tensors) -> Tensors:
    """Runs `layer` over packed sequences, with `inputs` for its parameters too."""
    suffixes = ["", "_reverse"] if layer.bidirectional else [""]
    parameters = {
        theirs + suffix: inputs[ours][direction]
        for ours, theirs in PARAMETERS.items()
        for direction, suffix in enumerate(suffixes)
    }
    packed = rnn.pack_padded_sequence(inputs["sequences"], LENGTHS, enforce_sorted=False)
    if isinstance(layer, nn.LSTM):
        initial = (inputs["initial_hidden"], inputs["initial_cell"])
        output, (hidden, cell) = torch.func.functional_call(layer, parameters, (packed, initial))
        final = {"final_hidden": hidden, "final_cell": cell}
    else:
        arguments = (packed, inputs["initial_hidden"])
        output, hidden = torch.func.functional_call(layer, parameters, arguments)
        final = {"final_hidden": hidden}
    return {"sequences": rnn.pad_packed_sequence(output)[0], **final}


def random_inputs(layer: nn.RNNBase) -> Tensors:
    directions = 2 if layer.bidirectional else 1
    inputs = {
        ours: torch.randn(directions, *getattr(layer, theirs).shape) / math.sqrt(HIDDEN_WIDTH)
        for ours, theirs in PARAMETERS.items()
    }
    inputs["sequences"] = torch.randn(max(LENGTHS), len(LENGTHS), INPUT_WIDTH)
    inputs["initial_hidden"] = torch.randn(directions, len(LENGTHS), HIDDEN_WIDTH)
    if isinstance(layer, nn.LSTM):
        inputs["initial_cell"] = torch.randn_like(inputs["initial_hidden"])
    return {name: rounded(tensor).requires_grad_() for name, tensor in inputs.items()}


def check_layer(driver: Driver, cell: str, direction: str) -> Errors:
    layer = getattr(nn, cell)(INPUT_WIDTH, HIDDEN_WIDTH, bidirectional=direction == "both").double()
    inputs = random_inputs(layer)
    outputs = pytorch_layer(layer, inputs)
    output_gradients = {name: rounded(torch.randn_like(tensor)) for name, tensor in outputs.items()}
    gradients = torch.autograd.grad(
        list(outputs.values()), list(inputs.values()), list(output_gradients.values())
    )

    shape = {
        "steps": max(LENGTHS),
        "batch": len(LENGTHS),
        "input": INPUT_WIDTH,
        "hidden": HIDDEN_WIDTH,
    }
    reply = driver.run(
        recurrent={
            "layer": {"cell": cell, "direction": direction, "shape": shape, "lengths": LENGTHS},
            "inputs": {"initial_cell": [], **inputs},
            "output_gradients": {"final_cell": [], **output_gradients},
        }
    )
    expected = {"outputs": outputs, "gradients": dict(zip(inputs, gradients, strict=True))}
    return {
        f"{group}.{name}": relative_error(reply[group][name], tensor)
        for group, tensors in expected.items()
        for name, tensor in tensors.items()
    }


def check_loss(driver: Driver, vocabulary: int, smoothing: float) -> Errors:
    sets = [torch.randperm(vocabulary)[:size] for size in (1, 1, 2, 5, vocabulary)]
    logits = rounded(3 * torch.randn(len(sets), vocabulary)).requires_grad_()
    targets = torch.zeros_like(logits)
    for row, tokens in enumerate(sets):
        targets[row, tokens] = 1 / len(tokens)

    # KL is PyTorch's cross-entropy less the entropy of the smoothed target.
    entropy = torch.special.entr((1 - smoothing) * targets + smoothing / vocabulary).sum(dim=1)
    losses = functional.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
    (gradient,) = torch.autograd.grad(losses.sum(), logits)

    rows = [{"logits": row, "set": tokens} for row, tokens in zip(logits, sets, strict=True)]
    reply = driver.run(
        loss={"steps": 1, "batch": len(rows), "vocabulary": vocabulary, "rows": rows},
        smoothing=smoothing,
    )
    return {
        "losses": relative_error([row["loss"] for row in reply], losses - entropy),
        "gradient": relative_error([value for row in reply for value in row["gradient"]], gradient),
    }


def cases(driver: Driver) -> Iterator[tuple[str, Errors]]:
    for cell, direction in itertools.product(["LSTM", "GRU"], ["forward", "both"]):
        yield f"{cell}, {direction}", check_layer(driver, cell, direction)
    for vocabulary, smoothing in itertools.product([29, 10_000], [0.0, 0.1]):
        name = f"loss, V {vocabulary}, smoothing {smoothing}"
        yield name, check_loss(driver, vocabulary, smoothing)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("driver", type=Path, help="the parity_driver program")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    if not arguments.driver.is_file():
        parser.error(f"{arguments.driver} is missing: build the target parity_driver")

    torch.manual_seed(0)
    failures = 0
    for precision in list(TOLERANCES) if arguments.device == "cuda" else ["fp32"]:
        for name, errors in cases(Driver(arguments.driver, arguments.device, precision)):
            part, worst = max(errors.items(), key=lambda item: item[1])
            passed = all(error <= TOLERANCES[precision] for error in errors.values())
            failures += not passed
            print(f"{'ok' if passed else 'FAILED':6} {precision}  {name:30} {worst:.1e} in {part}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
