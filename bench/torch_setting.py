"""What every peer in PyTorch starts from: how it is to run, and what step_bench exported."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from results import CHECK
from safetensors import safe_open  # type: ignore[import-not-found, unused-ignore]
from torch import Tensor

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

Compiler = Callable[[Any], Any]


@dataclass(frozen=True)
class Setting:
    device: str
    mode: str
    dtype: torch.dtype
    backend: str  # Of torch.compile.

    @classmethod
    def of(cls, variant: str, device: str, backend: str) -> "Setting":
        """A variant is MODE,FORMAT, or a mode alone for fp32."""
        mode, _, number_format = variant.partition(",")
        return cls(device, mode, DTYPES[number_format or "fp32"], backend)

    @property
    def exact(self) -> bool:
        return self.mode == CHECK

    @property
    def graphed(self) -> bool:
        return self.device == "cuda" and self.mode != "eager"

    @property
    def compiler(self) -> Compiler:
        """What is applied to the function for one step of each time loop."""
        if self.mode not in ("compiled", "tuned"):
            return lambda function: function
        search = "max-autotune-no-cudagraphs" if self.mode == "tuned" else None
        return partial(
            torch.compile, fullgraph=True, dynamic=False, backend=self.backend, mode=search
        )


def read_export(path: Path, device: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and the recipe."""
    with safe_open(path, framework="pt") as file:
        names = file.keys()
        tensors = {name: file.get_tensor(name).to(device) for name in names}
        return tensors, json.loads(file.metadata()["config"])


def relative_error(found: Tensor, expected: Tensor) -> float:
    """The largest difference over the largest expected size. NaN stays NaN."""
    return float((found.double() - expected).abs().max() / expected.abs().max())
