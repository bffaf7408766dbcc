"""Runs TriMul at ESMFold2's width, on the GPU or else in the simulator, and checks the result."""

import argparse
import statistics
import time
from collections.abc import Callable

import torch

from . import triangle_multiplicative_update
from ._trimul.reference import random_parameters, reference_update

__all__: list[str] = []

_TOLERANCE = 1e-2


def _milliseconds(function: Callable[[], object], on_gpu: bool) -> float:
    calls = 10 if on_gpu else 1
    times = []
    for _ in range(5 if on_gpu else 1):
        start = time.perf_counter()
        for _ in range(calls):
            function()
        if on_gpu:
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / calls * 1e3)
    return statistics.median(times)


def _main() -> None:
    on_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(prog="python -m tegula_kernels.demo", description=__doc__)
    parser.add_argument("--length", type=int, default=705 if on_gpu else 21)
    length, c = parser.parse_args().length, 256
    if length < 1:
        parser.error("--length must be positive")
    device = "cuda" if on_gpu else "cpu"
    place = torch.cuda.get_device_name() if on_gpu else "the simulator (no GPU found)"
    print(f"TriMul, L = {length}, c = {c}, bf16, on {place}")

    torch.manual_seed(0)
    parameters = random_parameters(c, c, torch.bfloat16, device)
    pair = torch.randn(1, length, length, c, device=device).bfloat16()
    mask = torch.rand(1, length, length, device=device) > 0.1

    def ours() -> torch.Tensor:
        return triangle_multiplicative_update(
            pair,
            "outgoing",
            mask,
            residual=pair,
            **parameters,  # type: ignore[arg-type]
        )

    def eager() -> torch.Tensor:
        return reference_update(pair, "outgoing", mask, residual=pair, eps=1e-5, **parameters)

    start = time.perf_counter()
    out = ours()
    print(f"first call, with compilation: {time.perf_counter() - start:.2f} s")
    exact = {name: tensor.float() for name, tensor in parameters.items()}
    update = reference_update(pair.float(), "outgoing", mask, eps=1e-5, **exact)

    def error(result: torch.Tensor) -> float:
        return float((result.float() - pair.float() - update).norm() / update.norm())

    print(f"error against fp32 PyTorch:   {error(out):.1e} (eager bf16: {error(eager()):.1e})")
    peer = f" (eager: {_milliseconds(eager, on_gpu):.3f} ms)" if on_gpu else ", simulated"
    print(f"time of a call:               {_milliseconds(ours, on_gpu):.3f} ms{peer}")
    if not error(out) < _TOLERANCE:
        raise SystemExit(f"the error is above {_TOLERANCE}")


if __name__ == "__main__":
    _main()
