"""A whole training step in PyTorch, on a model and a batch that step_bench exported."""

import json
from pathlib import Path
from typing import Literal, NamedTuple

import torch
from safetensors import safe_open  # type: ignore[import-not-found, unused-ignore]
from torch import Tensor, nn
from torch.nn import functional
from torch_decoder import END_TOKEN, Step, one_hot, roll_in

Learner = Literal["teacher_forced", "greedy", "sampled"]
LSTM_PARAMETERS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class Outcome(NamedTuple):
    loss: Tensor  # Of one step of one roll-in.
    gradient_norm: Tensor


class EncoderLayer:
    """A bidirectional LSTM, which a GPU gives to cuDNN, then layer norm and dropout."""

    def __init__(self, tensors: dict[str, Tensor], prefix: str, dtype: torch.dtype) -> None:
        gain_less_one, bias = tensors[prefix + "norm"]
        self.norm = [
            part.to(dtype, copy=True).requires_grad_() for part in (gain_less_one + 1, bias)
        ]
        _, gates, width = tensors[prefix + "weight_ih"].shape
        self.lstm = nn.LSTM(width, gates // 4, bidirectional=True, device=bias.device, dtype=dtype)
        self.lstm.load_state_dict(
            {
                f"{name}_l0{suffix}": tensors[prefix + name][direction]
                for name in LSTM_PARAMETERS
                for direction, suffix in enumerate(("", "_reverse"))
            }
        )

    def parameters(self) -> list[Tensor]:
        return [*self.lstm.parameters(), *self.norm]

    def __call__(self, inputs: Tensor, dropout: float) -> Tensor:
        states, _ = self.lstm(inputs)
        normalised = functional.layer_norm(states, states.shape[2:], *self.norm)
        return functional.dropout(normalised, dropout)


def optimal_sets(distances: Tensor, gold: Tensor) -> Tensor:
    """[S, B, V]: the tokens that follow the reference's prefixes nearest to each hypothesis."""
    nearest = distances == distances.amin(dim=2, keepdim=True)
    return torch.einsum("sbn,nbv->sbv", nearest.float(), gold.float()) > 0


def kl_from_uniform(scores: Tensor, sets: Tensor) -> Tensor:
    sizes = sets.sum(dim=2)
    log_probabilities = scores.log_softmax(dim=2, dtype=torch.float32)
    return -(log_probabilities * sets).sum(dim=2) / sizes - sizes.log()


class Training:
    """Works in `dtype`, with master weights in fp32. Nothing in `update` waits for the device."""

    def __init__(self, export: Path, device: str, dtype: torch.dtype, step: Step) -> None:
        with safe_open(export, framework="pt") as file:
            names = file.keys()
            self.tensors = {name: file.get_tensor(name).to(device) for name in names}
            self.recipe = json.loads(file.metadata()["config"])
        self.dtype = dtype
        self.step = step
        self.references = self.tensors["batch.references"].long()
        self.encoder = [
            EncoderLayer(self.tensors, f"encoder.{layer}.", dtype)
            for layer in range(self.recipe["encoder"]["layers"])
        ]
        self.decoder = {
            name: tensor.to(dtype, copy=True).requires_grad_()
            for name, tensor in self.tensors.items()
            if name.startswith(("decoder.", "attention.")) and tensor.numel() > 0
        }
        self.working = [one for layer in self.encoder for one in layer.parameters()]
        self.working += self.decoder.values()
        self.masters = [one.detach().to(torch.float32, copy=True) for one in self.working]
        for master in self.masters:
            master.grad = torch.zeros_like(master)
        settings = self.recipe["optimizer"]
        self.optimizer = torch.optim.AdamW(
            self.masters,
            lr=settings["learning_rate"],
            betas=(settings["beta1"], settings["beta2"]),
            weight_decay=settings["weight_decay"],
            fused=True,
            capturable=device == "cuda",
        )

    def expected(self, learner: Learner) -> Outcome:
        """What step_bench found in fp32."""
        return Outcome(*self.tensors[f"expected.{learner}"])

    def update(self, learner: Learner) -> Outcome:
        """Only `sampled`, which is OCD as it trains, draws random numbers."""
        loss, steps = self._summed_loss(learner)
        # Dividing after the backward pass keeps fp16 gradients from underflowing.
        gradients = torch.autograd.grad(loss, self.working)
        with torch.no_grad():
            master_gradients = [master.grad for master in self.masters]
            torch._foreach_copy_(master_gradients, [one.contiguous() for one in gradients])
            torch._foreach_div_(master_gradients, steps)
            norm = nn.utils.clip_grad_norm_(self.masters, self.recipe["optimizer"]["clip"])
            self.optimizer.step()
            torch._foreach_copy_(self.working, self.masters)
            return Outcome(loss / steps, norm)

    def _encode(self, dropout: float) -> Tensor:
        frames = self.tensors["batch.frames"] - self.tensors["features.mean"]
        frames = (frames * self.tensors["features.inverse_deviation"]).to(self.dtype)
        batch, _, bins = frames.shape
        stacked = frames.view(batch, -1, self.recipe["features"]["stack"] * bins)
        states = stacked.transpose(0, 1).contiguous()
        for layer in self.encoder:
            states = layer(states, dropout)
        return states.transpose(0, 1).contiguous()

    def _summed_loss(self, learner: Learner) -> tuple[Tensor, Tensor]:
        """Also the number of steps that it sums over."""
        ended_references = functional.pad(self.references, (0, 1), value=END_TOKEN)
        gold = one_hot(ended_references.T, self.decoder["decoder.output"].shape[0])
        noise = torch.zeros(gold.shape, device=gold.device)
        if learner == "teacher_forced":
            noise.masked_fill_(gold, torch.inf)
        elif learner == "sampled":
            noise.exponential_().log_().neg_()  # Gumbel.

        values = self._encode(self.recipe["encoder"]["dropout"] if learner == "sampled" else 0)
        taken = roll_in(self.step, self.decoder, values, self.references, noise)
        sets = gold if learner == "teacher_forced" else optimal_sets(taken.distances, gold)
        ends = (taken.actions == END_TOKEN).float()
        active = ends.cumsum(dim=0) == ends
        return (kl_from_uniform(taken.scores, sets) * active).sum(), active.sum(dtype=torch.float32)
