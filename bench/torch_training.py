"""A whole training step in PyTorch, on a model and a batch that step_bench exported."""

import json
from pathlib import Path
from typing import Literal, NamedTuple

import torch
from safetensors import safe_open  # type: ignore[import-not-found, unused-ignore]
from torch import Tensor, nn
from torch.nn import functional
from torch_decoder import END_TOKEN, one_hot, roll_in, take_step
from torch_encoder import Compiler, Encoder, trainable

Learner = Literal["teacher_forced", "greedy", "sampled"]


class Outcome(NamedTuple):
    loss: Tensor  # Of one step of one roll-in.
    gradient_norm: Tensor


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

    def __init__(self, export: Path, device: str, dtype: torch.dtype, compiler: Compiler) -> None:
        with safe_open(export, framework="pt") as file:
            names = file.keys()
            self.tensors = {name: file.get_tensor(name).to(device) for name in names}
            self.recipe = json.loads(file.metadata()["config"])
        self.step = compiler(take_step)
        self.references = self.tensors["batch.references"].long()
        self.encoder = Encoder(self.tensors, self.recipe, dtype, compiler)
        self.decoder = {
            name: trainable(tensor, dtype)
            for name, tensor in self.tensors.items()
            if name.startswith(("decoder.", "attention.", "ctc.")) and tensor.numel() > 0
        }
        self.working = [*self.encoder.parameters(), *self.decoder.values()]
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
        values = self.encode(self.recipe["encoder"]["dropout"] if learner == "sampled" else 0)
        loss, steps = self._summed_loss(learner, values)
        total = loss + self._ctc_loss(values) if "ctc.output" in self.decoder else loss
        # Dividing after the backward pass keeps fp16 gradients from underflowing.
        gradients = torch.autograd.grad(total, self.working)
        with torch.no_grad():
            master_gradients = [master.grad for master in self.masters]
            torch._foreach_copy_(master_gradients, [one.contiguous() for one in gradients])
            torch._foreach_div_(master_gradients, steps)
            norm = nn.utils.clip_grad_norm_(self.masters, self.recipe["optimizer"]["clip"])
            self.optimizer.step()
            torch._foreach_copy_(self.working, self.masters)
            return Outcome(loss / steps, norm)

    def encode(self, dropout: float) -> Tensor:
        frames = self.tensors["batch.frames"] - self.tensors["features.mean"]
        return self.encoder(frames * self.tensors["features.inverse_deviation"], dropout)

    def _ctc_loss(self, values: Tensor) -> Tensor:
        scores = (values @ self.decoder["ctc.output"].T).log_softmax(dim=2, dtype=torch.float32)
        batch, frames, _ = scores.shape
        lengths = ((frames,) * batch, (self.references.shape[1],) * batch)
        loss = functional.ctc_loss(
            scores.transpose(0, 1), self.references, *lengths, reduction="sum"
        )
        return float(self.recipe["encoder"]["ctc_weight"]) * loss

    def _summed_loss(self, learner: Learner, values: Tensor) -> tuple[Tensor, Tensor]:
        """Also the number of steps that it sums over."""
        ended_references = functional.pad(self.references, (0, 1), value=END_TOKEN)
        gold = one_hot(ended_references.T, self.decoder["decoder.output"].shape[0])
        noise = torch.zeros(gold.shape, device=gold.device)
        if learner == "teacher_forced":
            noise.masked_fill_(gold, torch.inf)
        elif learner == "sampled":
            noise.exponential_().log_().neg_()  # Gumbel.

        taken = roll_in(self.step, self.decoder, values, self.references, noise)
        sets = gold if learner == "teacher_forced" else optimal_sets(taken.distances, gold)
        ends = (taken.actions == END_TOKEN).float()
        active = ends.cumsum(dim=0) == ends
        return (kl_from_uniform(taken.scores, sets) * active).sum(), active.sum(dtype=torch.float32)
