"""OCD's targets in PyTorch: on the device with no wait for the host, and by pydrobert-pytorch."""

import importlib
import importlib.util
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch_setting import Setting

END_TOKEN = 0
EDIT_RATE = 0.2


def one_hot(tokens: Tensor, vocabulary: int) -> Tensor:
    return tokens[..., None] == torch.arange(vocabulary, device=tokens.device)


def ended(sequences: Tensor) -> Tensor:
    """[N, B] to [N + 1, B]."""
    return functional.pad(sequences, (0, 0, 0, 1), value=END_TOKEN)


def first_distances(references: Tensor) -> Tensor:
    batch, length = references.shape
    return torch.arange(length + 1, device=references.device).float().repeat(batch, 1)


def advance_oracle(distances: Tensor, references: Tensor, token: Tensor) -> Tensor:
    """The next row of the edit distances. A running minimum stands for the chain of deletions."""
    columns = torch.arange(distances.shape[1], device=distances.device)
    substituted = distances[:, :-1] + (references != token[:, None])
    best = torch.minimum(distances + 1, functional.pad(substituted, (1, 0), value=torch.inf))
    return (best - columns).cummin(dim=1).values + columns


def optimal_sets(distances: Tensor, gold: Tensor) -> Tensor:
    """[S, B, V]: the tokens that follow the reference's prefixes nearest to each hypothesis."""
    nearest = distances == distances.amin(dim=2, keepdim=True)
    return torch.einsum("sbn,nbv->sbv", nearest.float(), gold.float()) > 0


def pydrobert_part(name: str) -> Any:
    """Its modules were renamed after version 0.3."""
    for module in ("functional", "modules", "util", "layers"):
        path = f"pydrobert.torch.{module}"
        if importlib.util.find_spec(path) and hasattr(importlib.import_module(path), name):
            return getattr(importlib.import_module(path), name)
    raise ImportError(f"pydrobert-pytorch has no {name}")


def plain_sets(reference: list[int], hypothesis: list[int]) -> Iterator[set[int]]:
    """For each prefix of the hypothesis, by the textbook recurrence."""
    row = list(range(len(reference) + 1))
    for token in [*hypothesis, END_TOKEN]:
        least = min(row)
        following = zip([*reference, END_TOKEN], row, strict=True)
        yield {one for one, distance in following if distance == least}
        last, row = row, [row[0] + 1]
        for i, wanted in enumerate(reference):
            row.append(min(last[i] + (wanted != token), last[i + 1] + 1, row[i] + 1))


class Targets:
    """The optimal set of every prefix of noisy copies of random references."""

    def __init__(self, batch: int, length: int, vocabulary: int, setting: Setting) -> None:
        torch.manual_seed(1)
        references = torch.randint(END_TOKEN + 1, vocabulary, (batch, length))
        edited = torch.rand(batch, length) < EDIT_RATE
        drift = (edited * torch.randint(-1, 2, (batch, length))).cumsum(dim=1)
        copies = references.gather(1, (torch.arange(length) + drift).clamp(0, length - 1))
        hypotheses = torch.where(edited, references.flip(1), copies)
        self.references = references.to(setting.device)  # [B, N]
        self.hypotheses = hypotheses.T.contiguous().to(setting.device)  # [N, B]
        self.vocabulary = vocabulary
        self.advance = setting.compiler(advance_oracle)

    def run(self) -> tuple[Tensor, ...]:
        rows = [first_distances(self.references)]
        for tokens in self.hypotheses.unbind():
            rows.append(self.advance(rows[-1], self.references, tokens))
        gold = one_hot(ended(self.references.T), self.vocabulary)
        return (optimal_sets(torch.stack(rows), gold),)

    def members(self, one_set: Tensor) -> set[int]:
        return set(one_set.nonzero()[:, 0].tolist())

    def error(self) -> float:
        """1 if any set of the first or the last pair is wrong."""
        (sets,) = self.run()
        for pair in (0, -1):
            expected = plain_sets(self.references[pair].tolist(), self.hypotheses[:, pair].tolist())
            if [self.members(one) for one in sets[:, pair].cpu()] != list(expected):
                return 1
        return 0


class PydrobertTargets(Targets):
    def __init__(self, batch: int, length: int, vocabulary: int, setting: Setting) -> None:
        super().__init__(batch, length, vocabulary, setting)
        self.complete = pydrobert_part("optimal_completion")

    def run(self) -> tuple[Tensor, ...]:
        pair = ended(self.references.T), ended(self.hypotheses)
        return (self.complete(*pair, eos=END_TOKEN, exclude_last=True, warn=False),)

    def members(self, one_set: Tensor) -> set[int]:
        return set(one_set[one_set >= 0].tolist())
