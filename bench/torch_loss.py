"""The KL divergence from dense targets, and its gradient, in PyTorch."""

import torch
from torch import Tensor
from torch.nn import functional
from torch_setting import Setting, relative_error

MAX_TARGETS = 4
LOGIT_BOUND = 5


def dense_kl(logits: Tensor, targets: Tensor) -> Tensor:
    terms = functional.kl_div(logits.log_softmax(dim=1), targets, reduction="none")
    return terms.sum(dim=1, dtype=torch.float32)


class DenseLoss:
    """The targets are as large as the logits, and making them is not timed."""

    def __init__(self, rows: int, vocabulary: int, setting: Setting) -> None:
        torch.manual_seed(1)
        logits = torch.empty(rows, vocabulary, dtype=setting.dtype, device=setting.device)
        tokens = torch.randint(vocabulary, (rows, MAX_TARGETS), device=setting.device)
        self.targets = torch.zeros_like(logits).scatter_(1, tokens, 1)
        self.targets /= self.targets.sum(dim=1, keepdim=True)
        self.logits = logits.uniform_(-LOGIT_BOUND, LOGIT_BOUND).requires_grad_()
        self.ones = torch.ones(rows, device=setting.device)
        self.loss = setting.compiler(dense_kl)

    def run(self) -> tuple[Tensor, ...]:
        losses = self.loss(self.logits, self.targets)
        return (losses.detach(), *torch.autograd.grad(losses, self.logits, self.ones))

    def error(self) -> float:
        """Of three rows, against the closed form in fp64."""
        rows = [0, len(self.logits) // 2, -1]
        losses, gradient = (output[rows] for output in self.run())
        logits, members = self.logits.detach()[rows].double(), self.targets[rows] > 0
        sizes = members.sum(dim=1).double()
        expected = logits.logsumexp(dim=1) - (logits * members).sum(dim=1) / sizes - sizes.log()
        slope = logits.softmax(dim=1) - members / sizes[:, None]
        # A sum, since max() would drop a NaN.
        return relative_error(losses, expected) + relative_error(gradient, slope)
