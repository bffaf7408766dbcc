"""Times the simulator: TriMul under each of its checks, and the cost and memory of a launch."""

import argparse
import functools
import os
import resource
from typing import Any

import torch

import tegula_kernels

from .cases.trimul import draw_weights
from .harness import compilers
from .harness.case import KERNELS, SIMULATOR
from .harness.timing import wall_us


def peak_mebibytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def time_launches(count: int) -> None:
    kernel = compilers.load("tegula", KERNELS / "small.py").warm_up
    launch = functools.partial(kernel[(1,)], torch.zeros(128))
    wall_us(launch, 1 + count // 100)
    before, each = peak_mebibytes(), wall_us(launch, count)
    print(f"{count:,} launches: {each:.0f} µs each, {peak_mebibytes() - before:+.1f} MiB")


def time_trimul(length: int, c: int) -> None:
    pair, weights = SIMULATOR.draw(1, length, length, c), draw_weights(SIMULATOR.draw, c)
    update: Any = tegula_kernels.triangle_multiplicative_update
    run = functools.partial(update, pair, **weights)
    for target in ["sm_90a", "sm_80"]:
        os.environ.update(TEGULA_TARGET=target, TEGULA_CHECK="")
        print(f"TriMul, L = {length}, c = {c}, {target}: first call {wall_us(run) / 1e6:.2f} s")
        for checks in ["", "compiler", "compiler,races"]:
            os.environ["TEGULA_CHECK"] = checks
            print(f"  TEGULA_CHECK={checks:15} {wall_us(run) / 1e6:.2f} s")


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--launches", type=int, default=100_000)
    parser.add_argument("--length", type=int, default=64)
    parser.add_argument("--channels", type=int, default=128)
    arguments = parser.parse_args()
    time_launches(arguments.launches)
    time_trimul(arguments.length, arguments.channels)
