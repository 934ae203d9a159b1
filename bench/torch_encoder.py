"""The layers before the decoder in PyTorch: deltas, convolutions, and both kinds of LSTM."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_setting import Compiler

LSTM_PARAMETERS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
SLOPE = (-0.2, -0.1, 0.0, 0.1, 0.2)

Tensors = dict[str, Tensor]


def trainable(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor.to(dtype, copy=True).requires_grad_()


def gain_and_bias(norm: Tensor, dtype: torch.dtype) -> list[Tensor]:
    return [trainable(norm[0] + 1, dtype), trainable(norm[1], dtype)]


class Deltas:
    """[B, T, F] to [B, T, F, 1 + orders], by one product with each frame's neighbours."""

    def __init__(self, orders: int, like: Tensor) -> None:
        filters = [functional.pad(torch.ones(1), (2 * orders, 2 * orders))]
        for _ in range(orders):
            filters.append(
                functional.pad(filters[-1], (2, 2)).unfold(0, 5, 1) @ -torch.tensor(SLOPE)
            )
        self.filters = torch.stack(filters, dim=1).to(like)

    def __call__(self, frames: Tensor) -> Tensor:
        taps = self.filters.shape[0]
        if taps == 1:
            return frames[..., None]
        extended = functional.pad(frames, (0, 0, taps // 2, taps // 2), mode="replicate")
        return extended.unfold(1, taps, 1) @ self.filters


class Rectifier:
    """Batch norm over axis 1, and ReLU."""

    def __init__(self, tensors: Tensors, name: str) -> None:
        self.parameters = gain_and_bias(tensors[name + ".norm"], torch.float32)
        self.running = [part.clone() for part in tensors[name + ".running"]]

    def __call__(self, inputs: Tensor) -> Tensor:
        mean, variance = self.running
        gain, bias = self.parameters
        return functional.batch_norm(inputs, mean, variance, gain, bias, training=True).relu_()


class Convolution:
    """On [B, T, F, C], which is cuDNN's and oneDNN's channels-last layout."""

    def __init__(self, tensors: Tensors, name: str, stride: int, dtype: torch.dtype) -> None:
        filters = tensors[name + ".weight"].unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2)
        self.filters = trainable(filters, dtype)
        self.stride = stride
        self.rectifier = Rectifier(tensors, name)
        self.parameters = [self.filters, *self.rectifier.parameters]

    def __call__(self, inputs: Tensor) -> Tensor:
        maps = functional.conv2d(inputs.permute(0, 3, 1, 2), self.filters, None, self.stride, 1)
        return self.rectifier(maps).permute(0, 2, 3, 1)


def band_patches(maps: Tensor) -> Tensor:
    """[..., F, C] to [..., F, 3 C]."""
    padded = functional.pad(maps, (0, 0, 1, 1))
    return torch.cat([padded[..., :-2, :], maps, padded[..., 2:, :]], dim=-1)


def lstm_cell(gates: Tensor, carry: Tensor) -> tuple[Tensor, Tensor]:
    """The output in the gates' format, and the next carry in fp32."""
    admit, keep, candidate, emit = gates.float().chunk(4, dim=-1)
    carry = keep.sigmoid() * carry + admit.sigmoid() * candidate.tanh()
    return (emit.sigmoid() * carry.tanh()).to(gates.dtype), carry


def conv_lstm_step(
    gates: Tensor, weights: Tensor, hidden: Tensor, carry: Tensor
) -> tuple[Tensor, Tensor]:
    """Both directions at once. The states are [2, B, F, H]."""
    gates = gates + (band_patches(hidden).flatten(1, 2) @ weights).view_as(gates)
    return lstm_cell(gates, carry)


class ConvLstm:
    def __init__(self, tensors: Tensors, dtype: torch.dtype, compiler: Compiler) -> None:
        names = ("weight_ih", "bias", "weight_hh")
        self.parameters = [trainable(tensors["conv_lstm." + name], dtype) for name in names]
        self.step = compiler(conv_lstm_step)

    def __call__(self, inputs: Tensor) -> Tensor:
        weights, bias, recurrent = self.parameters
        both = functional.linear(band_patches(inputs.transpose(0, 1)), weights, bias.flatten())
        rising, falling = both.chunk(2, dim=3)
        gates = torch.stack([rising, falling.flip(0)], dim=1)  # [T, 2, B, F, 4 H]
        shape = (*gates.shape[1:4], gates.shape[4] // 4)
        hidden = gates.new_zeros(shape, requires_grad=True)
        carry = gates.new_zeros(shape, dtype=torch.float32, requires_grad=True)
        states = []
        for step_gates in gates.unbind():
            hidden, carry = self.step(step_gates, recurrent, hidden, carry)
            states.append(hidden)
        rising, falling = torch.stack(states, dim=2).unbind()
        return torch.cat([rising, falling.flip(1)], dim=3)


class Projection:
    def __init__(self, tensors: Tensors, name: str, dtype: torch.dtype) -> None:
        self.matrix = trainable(tensors[name + ".weight"], dtype)
        self.rectifier = Rectifier(tensors, name)
        self.parameters = [self.matrix, *self.rectifier.parameters]

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.rectifier(inputs.flatten(0, 1) @ self.matrix.T).view(*inputs.shape[:2], -1)


class RecurrentLayer:
    """A bidirectional LSTM, which a GPU gives to cuDNN, then layer norm."""

    def __init__(self, tensors: Tensors, prefix: str, dtype: torch.dtype) -> None:
        self.norm = gain_and_bias(tensors[prefix + "norm"], dtype)
        _, gates, width = tensors[prefix + "weight_ih"].shape
        device = self.norm[0].device
        self.lstm = nn.LSTM(width, gates // 4, bidirectional=True, device=device, dtype=dtype)
        self.lstm.load_state_dict(
            {
                f"{name}_l0{suffix}": tensors[prefix + name][direction]
                for name in LSTM_PARAMETERS
                for direction, suffix in enumerate(("", "_reverse"))
            }
        )
        self.parameters = [*self.lstm.parameters(), *self.norm]

    def __call__(self, inputs: Tensor) -> Tensor:
        states, _ = self.lstm(inputs)
        return functional.layer_norm(states, states.shape[2:], *self.norm)


class Encoder:
    def __init__(
        self, tensors: Tensors, recipe: dict[str, Any], dtype: torch.dtype, compiler: Compiler
    ) -> None:
        settings = recipe["encoder"]
        self.stack = recipe["features"]["stack"]
        self.dtype = dtype
        self.deltas = Deltas(recipe["features"]["deltas"], tensors["features.mean"])
        self.front_end: list[Convolution | ConvLstm] = [
            Convolution(tensors, f"convolution.{index}", 2, dtype)
            for index in range(settings["convolutions"])
        ]
        if settings["conv_lstm"]:
            self.front_end.append(ConvLstm(tensors, dtype, compiler))
            self.front_end.append(Convolution(tensors, "conv_lstm.output", 1, dtype))
        prefixes = [f"encoder.{index}." for index in range(settings["layers"])]
        self.layers = [RecurrentLayer(tensors, prefix, dtype) for prefix in prefixes]
        self.projections = [
            Projection(tensors, prefix + "projection", dtype)
            for prefix in prefixes[:-1]
            if settings["projection"]
        ]

    def parameters(self) -> list[Tensor]:
        parts: list[Any] = [*self.front_end, *self.layers, *self.projections]
        return [one for part in parts for one in part.parameters]

    def __call__(self, features: Tensor, dropout: float) -> Tensor:
        """Normalised [B, frames, bins] to [B, T, width]."""
        maps = self.deltas(features).to(self.dtype)
        for part in self.front_end:
            maps = part(maps)
        states = (
            maps.reshape(len(maps), maps.shape[1] // self.stack, -1).transpose(0, 1).contiguous()
        )
        for index, layer in enumerate(self.layers):
            states = functional.dropout(layer(states), dropout)
            if index < len(self.projections):
                states = self.projections[index](states)
        return states.transpose(0, 1).contiguous()
