"""A whole training step in PyTorch, and the decoder's part alone, on what step_bench exported."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_decoder import RollIn, roll_in, take_step
from torch_encoder import Encoder, trainable
from torch_oracle import END_TOKEN, ended, one_hot, optimal_sets, pydrobert_part
from torch_setting import Setting, read_export, relative_error

Learner = Literal["teacher_forced", "greedy", "sampled"]


class Outcome(NamedTuple):
    loss: Tensor  # Of one step of one roll-in.
    gradient_norm: Tensor


def kl_from_uniform(scores: Tensor, sets: Tensor) -> Tensor:
    sizes = sets.sum(dim=2)
    log_probabilities = scores.log_softmax(dim=2, dtype=torch.float32)
    return -(log_probabilities * sets).sum(dim=2) / sizes - sizes.log()


class Learning(ABC):
    """A decoder that rolls in, and learns the reference's token at each position."""

    runs_oracle = False

    def __init__(self, export: Path, setting: Setting) -> None:
        self.setting = setting
        self.tensors, self.recipe = read_export(export, setting.device)
        self.step = setting.compiler(take_step)
        self.references = self.tensors["batch.references"].long()
        self.decoder = {
            name: trainable(tensor, setting.dtype)
            for name, tensor in self.tensors.items()
            if name.startswith(("decoder.", "attention.")) and tensor.numel() > 0
        }

    @abstractmethod
    def update(self, learner: Learner) -> Outcome:
        """Only `sampled` draws random numbers."""

    def run(self) -> tuple[Tensor, ...]:
        return self.update("sampled")

    def error(self) -> float:
        """Of the loss and the gradient's norm. Rounding would derail a greedy roll-in."""
        learners: list[Learner] = ["teacher_forced"]
        if self.setting.exact:
            learners.append("greedy")
        found = torch.stack([torch.stack(self.update(one)) for one in learners])
        expected = torch.stack([self.tensors[f"expected.{one}"] for one in learners])
        return relative_error(found / expected, torch.ones_like(found))

    def losses(self, taken: RollIn, gold: Tensor) -> Tensor:
        """[S, B]"""
        return kl_from_uniform(taken.scores, gold)

    def summed_loss(self, learner: Learner, values: Tensor) -> tuple[Tensor, Tensor]:
        """Also the number of steps that it sums over."""
        gold = one_hot(ended(self.references.T), self.decoder["decoder.output"].shape[0])
        noise = torch.zeros(gold.shape, device=gold.device)
        if learner == "teacher_forced":
            noise.masked_fill_(gold, torch.inf)
        elif learner == "sampled":
            noise.exponential_().log_().neg_()  # Gumbel.

        references = self.references if self.runs_oracle else None
        taken = roll_in(self.step, self.decoder, values, references, noise)
        ends = (taken.actions == END_TOKEN).float()
        active = ends.cumsum(dim=0) == ends
        return (self.losses(taken, gold) * active).sum(), active.sum(dtype=torch.float32)


class LoneDecoder(Learning):
    """From a fixed encoding, to its gradient and the decoder's."""

    def __init__(self, export: Path, setting: Setting) -> None:
        super().__init__(export, setting)
        self.values = trainable(self.tensors["batch.values"], setting.dtype)

    def gradients(self, learner: Learner) -> tuple[Tensor, ...]:
        """They follow the summed loss and its number of steps."""
        loss, steps = self.summed_loss(learner, self.values)
        gradients = torch.autograd.grad(loss, [self.values, *self.decoder.values()])
        return (loss.detach(), steps, *gradients)

    def run(self) -> tuple[Tensor, ...]:
        return self.gradients("sampled")

    def update(self, learner: Learner) -> Outcome:
        loss, steps, *gradients = self.gradients(learner)
        norms = torch.stack([one.float().norm() for one in gradients])
        return Outcome(loss / steps, norms.norm() / steps)


class Training(Learning):
    """An OCD step, with master weights in fp32. Nothing in it waits for the device."""

    runs_oracle = True

    def __init__(self, export: Path, setting: Setting) -> None:
        super().__init__(export, setting)
        self.encoder = Encoder(self.tensors, self.recipe, setting.dtype, setting.compiler)
        if "ctc.output" in self.tensors:
            self.decoder["ctc.output"] = trainable(self.tensors["ctc.output"], setting.dtype)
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
            capturable=setting.device == "cuda",
        )

    def losses(self, taken: RollIn, gold: Tensor) -> Tensor:
        return kl_from_uniform(taken.scores, optimal_sets(torch.stack(taken.distances), gold))

    def update(self, learner: Learner) -> Outcome:
        values = self.encode(self.recipe["encoder"]["dropout"] if learner == "sampled" else 0)
        loss, steps = self.summed_loss(learner, values)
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


class PydrobertTraining(Training):
    """With pydrobert-pytorch's loss. That is ours plus log |set|, so the gradients are the same."""

    runs_oracle = False

    def __init__(self, export: Path, setting: Setting) -> None:
        super().__init__(export, setting)
        make_loss = pydrobert_part("HardOptimalCompletionDistillationLoss")
        self.loss = make_loss(eos=END_TOKEN, reduction="none")

    def losses(self, taken: RollIn, gold: Tensor) -> Tensor:
        return self.loss(taken.scores.float(), ended(self.references.T), taken.actions, warn=False)
