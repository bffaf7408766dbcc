"""Clocks, and the card's two ceilings, for the benchmarks in this folder."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from tegula.testing import do_bench


def device_ms(function: Callable[[], object]) -> float:
    """The median time between events, with the L2 cache flushed before each call."""
    return float(do_bench(function, warmup=10, rep=40, return_mode="median"))


def wall_ms_of_each(
    functions: Sequence[Callable[[], object]], calls: int = 40, repeats: int = 9
) -> list[float]:
    """Calls back to back: event timing would hide the host's share behind its cache flush.

    The functions take turns, so that a busy spell of the host affects all alike.
    """
    synchronize = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None

    def batch(function: Callable[[], object]) -> float:
        synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            function()
        synchronize()
        return (time.perf_counter() - start) / calls * 1e3

    rounds = [list(map(batch, functions)) for _ in range(repeats)]
    return list(map(statistics.median, zip(*rounds, strict=True)))


def wall_ms(function: Callable[[], object], calls: int, repeats: int = 5) -> float:
    return wall_ms_of_each([function], calls, repeats)[0]


class Ceilings(NamedTuple):
    bytes_per_ms: float
    flops_per_ms: float

    def floor_ms(self, moved_bytes: float, flops: float) -> float:
        return max(moved_bytes / self.bytes_per_ms, flops / self.flops_per_ms)


def measure_ceilings() -> Ceilings:
    """Times a large copy and a large bf16 matrix product, and prints them with the card's name."""
    source = torch.randn(1 << 29, device="cuda", dtype=torch.bfloat16)
    copy = torch.empty_like(source)
    a, b = torch.randn(2, 8192, 8192, device="cuda", dtype=torch.bfloat16)
    ceilings = Ceilings(
        2 * source.nbytes / device_ms(lambda: copy.copy_(source)),
        2 * 8192**3 / device_ms(lambda: a @ b),
    )
    print(
        f"{torch.cuda.get_device_name()}: copy {ceilings.bytes_per_ms / 1e9:.2f} TB/s, "
        f"bf16 matmul {ceilings.flops_per_ms / 1e9:.0f} TFLOP/s"
    )
    return ceilings


def parse_shapes(text: str) -> list[tuple[int, int]]:
    """Reads "512x128,705x256"."""
    return [(int(a), int(b)) for a, b in (shape.split("x") for shape in text.split(","))]
