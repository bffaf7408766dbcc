"""The list of workloads, and helpers for their inputs.

A workload makes its inputs and returns `step`, which runs the kernels and returns tensors to
compare. Every call of `step` must give the same result, so it clones what a kernel updates.
"""

import importlib
import importlib.util
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor

BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32
FP8, I32 = torch.float8_e4m3fn, torch.int32

# Set in each worker: the device, the folder of other projects' files, and one to write in.
place = SimpleNamespace(device="cuda", sources=Path(), work=Path())


class Workload(NamedTuple):
    make: Callable[[], Callable[[], Any]]
    split: bool  # Whether it compiles so slowly that each round of configs gets its own process.


WORKLOADS: dict[str, Workload] = {}


def workload(fn: Any = None, *, split: bool = False, **variants: dict[str, Any]) -> Any:
    """Registers `fn`, or `fn(**arguments)` for each variant."""
    if fn is None:
        return partial(workload, split=split, **variants)
    for suffix, arguments in (variants or {"": {}}).items():
        WORKLOADS[f"{fn.__name__}_{suffix}".rstrip("_")] = Workload(partial(fn, **arguments), split)
    return fn


def load_workloads(more: list[Path]) -> None:
    for path in sorted(Path(__file__).with_name("workloads").glob("[a-z]*.py")):
        importlib.import_module(f"{__package__}.workloads.{path.stem}")
    for path in (file for each in more for file in sorted(each.glob("*.py")) or [each]):
        spec = importlib.util.spec_from_file_location(path.stem, path)
        assert spec and spec.loader
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def randn(*shape: int, dtype: torch.dtype = BF16, scale: float = 1.0) -> Tensor:
    return (torch.randn(shape, device=place.device) * scale).to(dtype)


def rand(*shape: int, dtype: torch.dtype = FP32) -> Tensor:
    return torch.rand(shape, device=place.device).to(dtype)


def zeros(*shape: int, dtype: torch.dtype = BF16) -> Tensor:
    return torch.zeros(shape, device=place.device, dtype=dtype)


def randint(low: int, high: int, *shape: int, dtype: torch.dtype = torch.int64) -> Tensor:
    return torch.randint(low, high, shape, device=place.device, dtype=dtype)


def ints(values: Any, dtype: torch.dtype = I32) -> Tensor:
    return torch.as_tensor(values).to(place.device, dtype)


def offsets(lengths: list[int]) -> Tensor:
    return ints(torch.tensor([0, *lengths]).cumsum(0))


def tensors(value: object) -> list[Tensor]:
    if isinstance(value, (tuple, list)):
        return [tensor for item in value for tensor in tensors(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def train(fn: Callable[..., Any], *inputs: Tensor) -> Callable[[], Any]:
    """A step of forward and backward. It returns the outputs and the gradients of `inputs`."""
    gradients: list[Tensor] = []

    def step() -> Any:
        leaves = [x.detach().requires_grad_() for x in inputs]
        outputs = [y for y in tensors(fn(*(x.clone() for x in leaves))) if y.requires_grad]
        kept = [y.detach().clone() for y in outputs]
        if not gradients:
            torch.manual_seed(1)
            gradients.extend(torch.empty_like(y).normal_() for y in outputs)
        return kept, torch.autograd.grad(outputs, leaves, [g.clone() for g in gradients])

    return step
