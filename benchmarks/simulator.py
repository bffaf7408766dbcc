"""Times the simulator: TriMul at L = 64, c = 128, and the cost and memory of small launches."""

import os
import resource
import time

import numpy as np
import torch

import tegula
import tegula.language as tl
from tegula_kernels import triangle_multiplicative_update
from tegula_kernels._trimul.reference import random_parameters


def seconds(function, calls=1):
    start = time.perf_counter()
    for _ in range(calls):
        function()
    return (time.perf_counter() - start) / calls


def peak_mebibytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


@tegula.jit
def add(x, amount: tl.constexpr):
    pointers = x + tl.arange(0, 128)
    tl.store(pointers, tl.load(pointers) + amount)


def time_small_kernels():
    x = np.zeros(128, np.float32)
    seconds(lambda: add[(1,)](x, 0), 1000)
    before = peak_mebibytes()
    each = seconds(lambda: add[(1,)](x, 0), 100_000)
    print(f"100,000 launches: {each * 1e6:.0f} us each, {peak_mebibytes() - before:+.1f} MiB")


def time_trimul():
    parameters = random_parameters(128, 128, torch.bfloat16, "cpu")
    pair = torch.randn(1, 64, 64, 128).bfloat16()

    def run():
        triangle_multiplicative_update(pair, "outgoing", **parameters)

    for target in ["sm_90a", "sm_80"]:
        os.environ.update(TEGULA_TARGET=target, TEGULA_CHECK="")
        print(f"TriMul, {target}: first call {seconds(run):.2f} s")
        for checks in ["", "compiler", "compiler,races"]:
            os.environ["TEGULA_CHECK"] = checks
            print(f"  TEGULA_CHECK={checks:15} {seconds(run):.2f} s")


if __name__ == "__main__":
    time_small_kernels()
    time_trimul()
