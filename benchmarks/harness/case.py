"""What a benchmark must say about itself: its inputs, its configs and the right result."""

import enum
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

KERNELS = Path(__file__).parents[1] / "kernels"

Config = dict[str, int]
Outputs = Sequence[Tensor]


class Machine(NamedTuple):
    name: str
    device: str  # "cuda", "cpu" for the simulator, or "meta" to compile without running.
    capability: int
    multiprocessors: int

    def size(self, full: int, tiny: int) -> int:
        return tiny if self.device == "cpu" else full

    def draw(self, *shape: int, scale: float = 1) -> Tensor:
        # Arithmetic on the meta device would import half of torch's compiler.
        if self.device == "meta":
            return torch.empty(shape, device="meta", dtype=torch.bfloat16)
        return torch.randn(shape, device=self.device, dtype=torch.bfloat16).mul_(scale)


# Three multiprocessors make persistent kernels loop at tiny sizes too.
SIMULATOR = Machine("simulator", "cpu", 90, 3)
ABSENT_H100 = Machine("H100, compiled only", "meta", 90, 132)


class Clock(enum.Enum):
    DEVICE = "the GPU's time between two events, with L2 emptied first"
    QUEUED = "the GPU's time between two events, for a call that was queued whole beforehand"
    WALL = "calls back to back, until the GPU has finished them"
    HOST = "calls back to back, without waiting for the GPU"


class Problem(NamedTuple):
    """A case's inputs, and the ways to compute its result from them."""

    run: Callable[..., Outputs]  # Takes a contender's module of kernels, and a config's items.
    library: Callable[[], Outputs] | None = None  # PyTorch's way, which is timed too.
    moved_bytes: int = 0  # If memory bounds the kernel, a copy of this traffic is timed too.
    exact: Callable[[], Outputs] | None = None  # The right result, if `library` is too coarse.
    complete: Callable[[Outputs], Outputs] = list  # Untimed work between `run` and the check.
    # Each of these sets up one more function to time, whose result is not checked.
    floors: Mapping[str, Callable[[], Callable[[], object]]] = {}


class Case(NamedTuple):
    name: str
    make: Callable[[Machine], Problem]
    configs: Sequence[Config] = ({},)  # Each contender's best one counts.
    # A file or package written for Triton. Without one, `run` gets `tegula_kernels`, or the
    # adapter of a peer that defines the name `adapter_needs`.
    source: Path | None = None
    tolerance: float = 1e-2  # For the error in norm, relative to the result's.
    clock: Clock = Clock.DEVICE
    adapter_needs: str | None = None
    compiles_ahead: bool = True  # Whether it can be set up on the meta device.


def configs(names: str, *rows: tuple[int, ...]) -> list[Config]:
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


def describe(config: Mapping[str, Any]) -> str:
    return ",".join(f"{name}={value}" for name, value in config.items())


def empty(like: Tensor, *shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    return torch.empty(shape or like.shape, device=like.device, dtype=dtype)
