"""The search of ops/model/beam.hpp in PyTorch, for each example's best hypothesis.

An example's K hypotheses share its keys and values. All of a step is one function with fixed
shapes, so it compiles once, and nothing waits for the device.
"""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch_decoder import SCORE_GAIN, attend, first_weights, location_filter, token_table
from torch_encoder import lstm_cell
from torch_oracle import END_TOKEN
from torch_setting import Setting, read_export


class Constants(NamedTuple):
    parameters: dict[str, Tensor]
    table: Tensor  # [V, 4 H]
    keys: Tensor  # [B, T, A]
    values: Tensor  # [B, T, E]
    scorer: Tensor
    filter: Tensor | None
    taps: int
    length_exponent: float


class Beams(NamedTuple):
    steps: Tensor  # Taken so far.
    token: Tensor  # [B, K]
    state: Tensor  # [B, K, E + H]
    carry: Tensor  # [B, K, H]
    weights: Tensor  # [B, K, T]
    log_probability: Tensor  # [B, K], and minus infinity for a place that is idle.
    actions: Tensor  # [B, K, S]
    best_score: Tensor  # [B], of those that have finished.
    best_actions: Tensor  # [B, S]


def pick(rows: Tensor, places: Tensor) -> Tensor:
    """[B, K, W] and [B, N] to [B, N, W]."""
    return rows.gather(1, places[..., None].expand(-1, -1, rows.shape[2]))


def extend_beams(constants: Constants, last: Beams) -> Beams:
    parameters = constants.parameters
    gates = last.state @ parameters["decoder.weight_hh"].T + constants.table[last.token]
    hidden, carry = lstm_cell(gates, last.carry)
    energies = constants.keys[:, None] + (hidden @ parameters["attention.query"].T)[:, :, None]
    weights = attend(energies, constants.scorer, constants.filter, last.weights, constants.taps)
    state = torch.cat([weights.to(hidden.dtype) @ constants.values, hidden], dim=2)
    scores = (state @ parameters["decoder.output"].T).log_softmax(dim=2, dtype=torch.float32)

    _, width, vocabulary = scores.shape
    log_probability, chosen = (last.log_probability[..., None] + scores).flatten(1).topk(width)
    parents, token = chosen // vocabulary, chosen % vocabulary
    cap, steps = last.actions.shape[2], last.steps + 1
    is_newest = torch.arange(cap, device=token.device) == last.steps
    actions = torch.where(is_newest, token[..., None], pick(last.actions, parents))

    finishes = (token == END_TOKEN) | (steps == cap)
    finished = (log_probability / steps**constants.length_exponent).masked_fill(
        ~finishes, -torch.inf
    )
    score, place = finished.max(dim=1, keepdim=True)
    improves = score > last.best_score[:, None]
    return Beams(
        steps,
        token,
        pick(state, parents),
        pick(carry, parents),
        last.weights if constants.filter is None else pick(weights, parents),
        log_probability.masked_fill(finishes, -torch.inf),
        actions,
        torch.maximum(score[:, 0], last.best_score),
        torch.where(improves, pick(actions, place)[:, 0], last.best_actions),
    )


def first_beams(constants: Constants, width: int, cap: int) -> Beams:
    batch, frames, _ = constants.values.shape
    device = constants.values.device
    gates, state = constants.parameters["decoder.weight_hh"].shape
    return Beams(
        torch.zeros((), dtype=torch.long, device=device),
        torch.full((batch, width), END_TOKEN, device=device),
        constants.values.new_zeros(batch, width, state),
        torch.zeros(batch, width, gates // 4, device=device),
        first_weights(batch, width, frames, device=device),
        first_weights(batch, width, device=device).log(),
        torch.full((batch, width, cap), END_TOKEN, device=device),
        torch.full((batch,), -torch.inf, device=device),
        torch.full((batch, cap), END_TOKEN, device=device),
    )


class BeamSearch:
    def __init__(self, export: Path, setting: Setting) -> None:
        tensors, _ = read_export(export, setting.device)
        self.parameters = {
            name: tensor.to(setting.dtype)
            for name, tensor in tensors.items()
            if name.startswith(("decoder.", "attention.")) and tensor.numel() > 0
        }
        self.values = tensors["batch.values"].to(setting.dtype)
        self.width = int(tensors["search.width"])
        self.length_exponent = float(tensors["search.length_exponent"])
        self.cap = tensors["batch.references"].shape[1] + 1
        self.expected_scores = tensors["expected.scores"]
        self.extend = setting.compiler(extend_beams)

    def run(self) -> tuple[Tensor, ...]:
        parameters = self.parameters
        constants = Constants(
            parameters,
            token_table(parameters),
            self.values @ parameters["attention.key"].T,
            self.values,
            SCORE_GAIN * parameters["attention.scorer"],
            *location_filter(parameters),
            self.length_exponent,
        )
        beams = first_beams(constants, self.width, self.cap)
        for _ in range(self.cap):
            beams = self.extend(constants, beams)
        return beams.best_score, beams.best_actions

    def error(self) -> float:
        """The mean over the examples, since a near tie can send one search another way."""
        scores, _ = self.run()
        return float((scores / self.expected_scores - 1).abs().mean())
