"""The attention decoder of host/models/decoder.hpp in PyTorch, with the oracle's rows.

Only `take_step` is meant to be compiled. Its arguments have the same shapes, strides and
`requires_grad` at every step, so it compiles once. Whatever can leave the loop has left it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch_encoder import lstm_cell
from torch_oracle import END_TOKEN, advance_oracle, first_distances, one_hot

SCORE_GAIN = 2
LOCATION_GAIN = 8
TAP_ALIGNMENT = 8


class Constants(NamedTuple):
    """What a step reads but gives no gradient to."""

    table: Tensor  # [V, 4 H]: each token's part of the gates.
    recurrent: Tensor  # [4 H, E + H]
    query: Tensor  # [A, H]
    values: Tensor  # [B, T, E]
    output: Tensor  # [V, E + H]
    references: Tensor | None  # [B, N], if the oracle runs.
    taps: int


class StepInputs(NamedTuple):
    """One step's slices of tensors that span the loop, whose gradients are gathered after it."""

    noise: Tensor  # [B, V]: the action is the token whose score plus this is highest.
    keys: Tensor  # [B, T, A]
    scorer: Tensor  # [A]
    filter: Tensor | None  # [K, A], last tap first, and padded for the tensor cores.
    gate_probe: Tensor
    query_probe: Tensor
    context_probe: Tensor


class Position(NamedTuple):
    """Where a roll-in stands between two steps."""

    token: Tensor  # [B]
    state: Tensor  # [B, E + H]: the context, then the cell's output.
    carry: Tensor  # [B, H]
    weights: Tensor  # [B, T]
    distances: Tensor | None  # [B, N + 1]: from the prefix to each prefix of the reference.


class RollIn(NamedTuple):
    scores: Tensor  # [S, B, V]
    actions: Tensor  # [S, B]
    distances: list[Tensor]  # The oracle's row before each action, if it ran.


Step = Callable[[Constants, StepInputs, Position], Position]


def location_filter(parameters: dict[str, Tensor]) -> tuple[Tensor | None, int]:
    """In the form that `StepInputs` has it, and its number of taps."""
    taps = parameters.get("attention.filter")
    if taps is None:
        return None, 0
    padding = (0, 0, 0, -len(taps) % TAP_ALIGNMENT)
    return functional.pad(LOCATION_GAIN * taps.flip(0), padding), len(taps)


def token_table(parameters: dict[str, Tensor]) -> Tensor:
    return functional.linear(
        parameters["decoder.embedding"], parameters["decoder.weight_ih"], parameters["decoder.bias"]
    )


def first_weights(*shape: int, device: torch.device) -> Tensor:
    weights = torch.zeros(shape, device=device)
    weights[..., 0].fill_(1)
    return weights


def attend(
    energies: Tensor, scorer: Tensor, location: Tensor | None, previous: Tensor, taps: int
) -> Tensor:
    """From each key plus the query, [..., T, A], to the weights, [..., T]."""
    if location is not None:
        width, before = location.shape[0], (taps - 1) // 2
        windows = functional.pad(previous, (before, width - 1 - before)).unfold(-1, width, 1)
        energies = energies + windows.to(energies.dtype) @ location
    return (energies.tanh() * scorer).sum(dim=-1, dtype=torch.float32).softmax(dim=-1)


def take_step(constants: Constants, inputs: StepInputs, last: Position) -> Position:
    gates = last.state @ constants.recurrent.T + constants.table[last.token] + inputs.gate_probe
    hidden, carry = lstm_cell(gates, last.carry)

    query = hidden @ constants.query.T + inputs.query_probe
    energies = inputs.keys + query[:, None]
    weights = attend(energies, inputs.scorer, inputs.filter, last.weights, constants.taps)
    context = (weights.to(hidden.dtype)[:, None] @ constants.values)[:, 0] + inputs.context_probe
    state = torch.cat([context, hidden], dim=1)

    token = (state.detach() @ constants.output.T + inputs.noise).argmax(dim=1)
    distances = None
    if last.distances is not None:
        distances = advance_oracle(last.distances, constants.references, token)
    if inputs.filter is None:
        weights = weights.detach()
    return Position(token, state, carry, weights, distances)


class Probes(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    """Zeros to add to each step's gates, query and context, so as to collect their gradients.

    Autograd alone would form and add a gradient of each matrix at every step. From the probes'
    gradients, each is one product over all the steps. The caller fills `history` after the loop.
    """

    @staticmethod
    def forward(
        ctx: Any, history: dict[str, Tensor], steps: int, *matrices: Tensor
    ) -> tuple[Tensor, ...]:
        table, _, query, values = matrices
        ctx.history, ctx.vocabulary = history, table.shape[0]
        widths = (table.shape[1], query.shape[0], values.shape[2])
        return tuple(values.new_zeros(steps, values.shape[0], width) for width in widths)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        d_gates, d_queries, d_contexts = gradients
        tokens, states, weights = (ctx.history[name] for name in ("tokens", "states", "weights"))
        chosen = one_hot(tokens[:-1], ctx.vocabulary).to(d_gates.dtype)
        hiddens = states[1:, :, d_contexts.shape[2] :]
        return (
            None,
            None,
            torch.einsum("sbv,sbg->vg", chosen, d_gates),
            torch.einsum("sbg,sbw->gw", d_gates, states[:-1]),
            torch.einsum("sba,sbh->ah", d_queries, hiddens),
            torch.einsum("sbt,sbe->bte", weights[1:].to(d_contexts.dtype), d_contexts),
        )


def first_position(constants: Constants) -> Position:
    batch, frames, _ = constants.values.shape
    device = constants.values.device
    return Position(
        torch.full((batch,), END_TOKEN, device=device),
        constants.values.new_zeros(batch, constants.recurrent.shape[1], requires_grad=True),
        torch.zeros(batch, constants.query.shape[1], device=device, requires_grad=True),
        first_weights(batch, frames, device=device).requires_grad_(constants.taps > 0),
        None if constants.references is None else first_distances(constants.references),
    )


def step_inputs(
    parameters: dict[str, Tensor], values: Tensor, noise: Tensor, probes: tuple[Tensor, ...]
) -> list[StepInputs]:
    steps = noise.shape[0]

    def for_each_step(tensor: Tensor) -> Any:
        return tensor.expand(steps, *tensor.shape).unbind()

    location, _ = location_filter(parameters)
    slices = zip(
        noise.unbind(),
        for_each_step(values @ parameters["attention.key"].T),
        for_each_step(SCORE_GAIN * parameters["attention.scorer"]),
        [None] * steps if location is None else for_each_step(location),
        *(probe.unbind() for probe in probes),
        strict=True,
    )
    return [StepInputs(*one) for one in slices]


def roll_in(
    step: Step,
    parameters: dict[str, Tensor],
    values: Tensor,
    references: Tensor | None,
    noise: Tensor,
) -> RollIn:
    """Takes a step for each row of `noise`, which is [S, B, V]."""
    table = token_table(parameters)
    matrices = (table, parameters["decoder.weight_hh"], parameters["attention.query"], values)
    output = parameters["decoder.output"]
    constants = Constants._make(
        [
            *(matrix.detach() for matrix in (*matrices, output)),
            references,
            len(parameters.get("attention.filter", ())),
        ]
    )
    history: dict[str, Tensor] = {}
    probes = Probes.apply(history, noise.shape[0], *matrices)

    positions = [first_position(constants)]
    for inputs in step_inputs(parameters, values, noise, probes):
        positions.append(step(constants, inputs, positions[-1]))

    tokens = torch.stack([one.token for one in positions])
    states = torch.stack([one.state for one in positions])
    weights = torch.stack([one.weights.detach() for one in positions])
    history.update(tokens=tokens, states=states.detach(), weights=weights)
    distances = [one.distances for one in positions[:-1] if one.distances is not None]
    return RollIn(states[1:] @ output.T, tokens[1:], distances)
