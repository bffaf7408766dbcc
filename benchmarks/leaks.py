"""Shows that memory stays flat over many launches and many compilations.

It runs on the GPU if there is one, and else in the simulator.
"""

import argparse
import gc
import os
import pathlib
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import tegula
import tegula.language as tl


def scale(x: Any, factor: tl.constexpr) -> None:
    i = tl.arange(0, 32)
    tl.store(x + i, tl.load(x + i) * factor)


def resident_mebibytes() -> float:
    gc.collect()
    pages = int(pathlib.Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def watch(what: str, count: int, step: Callable[[int], object]) -> None:
    readings = []
    for index in range(count):
        step(index)
        if (index + 1) % (count // 5) == 0:
            readings.append(f"{resident_mebibytes():.1f}")
    print(f"| {count:,} {what} | {' | '.join(readings)} |", flush=True)


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--launches", type=int, default=100_000)
    parser.add_argument("--compilations", type=int, default=1000)
    options = parser.parse_args()
    os.environ["TEGULA_CACHE_MB"] = "0"
    warnings.simplefilter("ignore")
    x: Any = np.zeros(32, np.float32)
    if tegula.is_available():
        import torch

        x = torch.from_numpy(x).cuda()

    print("| Resident MiB after | 20% | 40% | 60% | 80% | 100% |\n|---|---|---|---|---|---|")
    kernel = tegula.jit(scale)
    watch("launches", options.launches, lambda _: kernel[(1,)](x, 2.0, num_warps=1))
    # A jit function keeps each of its binaries, so these use a new function each time.
    count = options.compilations
    watch("compilations", count, lambda n: tegula.jit(scale).warmup(tl.float32, n, target="sm_90a"))
    watch("compiled and launched", count, lambda n: tegula.jit(scale)[(1,)](x, n + 0.5))
