"""Runs a pair block of AlphaFold3, on the GPU or else in the simulator, and checks the result."""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from . import transition, triangle_attention_update, triangle_multiplicative_update
from ._attention import reference as attention
from ._transition import reference as swiglu
from ._trimul import reference as trimul

__all__: list[str] = []

_TOLERANCE = 2e-2
_C, _HEADS = 128, 4
_KERNELS = triangle_multiplicative_update, triangle_attention_update, transition
_PYTORCH = trimul.reference_update, attention.reference_update, swiglu.reference_transition


def _block(
    functions: Sequence[Callable[..., Tensor]],
    z: Tensor,
    mask: Tensor,
    parameters: Sequence[dict[str, Tensor]],
) -> Tensor:
    multiply, attend, feed_forward = functions
    z = multiply(z, "outgoing", mask, **parameters[0], residual=z)
    z = multiply(z, "incoming", mask, **parameters[1], residual=z)
    z = attend(z, "starting", mask, **parameters[2], residual=z)
    z = attend(z, "ending", mask, **parameters[3], residual=z)
    return feed_forward(z, **parameters[4], residual=z)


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
    parser.add_argument("--length", type=int, default=384 if on_gpu else 13)
    length = parser.parse_args().length
    if length < 1:
        parser.error("--length must be positive")
    device, dtype = "cuda" if on_gpu else "cpu", torch.bfloat16
    place = torch.cuda.get_device_name() if on_gpu else "the simulator (no GPU found)"
    print("Two TriMuls, two triangle attentions and a transition")
    print(f"L = {length}, c = {_C}, bf16, on {place}")

    torch.manual_seed(0)
    parameters = [trimul.random_parameters(_C, _C, dtype, device) for _ in range(2)]
    parameters += [
        attention.random_parameters(_C, _HEADS, _C // _HEADS, dtype, device) for _ in range(2)
    ]
    parameters.append(swiglu.random_parameters(_C, 4 * _C, dtype, device))
    pair = torch.randn(1, length, length, _C, device=device).to(dtype)
    mask = torch.rand(1, length, length, device=device) > 0.1

    def ours() -> Tensor:
        return _block(_KERNELS, pair, mask, parameters)

    def eager() -> Tensor:
        return _block(_PYTORCH, pair, mask, parameters)

    start = time.perf_counter()
    out = ours()
    print(f"first call, with compilation: {time.perf_counter() - start:.2f} s")
    in_fp32 = [{name: tensor.float() for name, tensor in each.items()} for each in parameters]
    exact = _block(_PYTORCH, pair.float(), mask, in_fp32)

    def error(result: Tensor) -> float:
        return float((result - exact).norm() / (exact - pair).norm())

    print(f"error against fp32 PyTorch:   {error(out):.1e} (eager bf16: {error(eager()):.1e})")
    peer = f" (eager: {_milliseconds(eager, on_gpu):.3f} ms)" if on_gpu else ", simulated"
    print(f"time of a block:              {_milliseconds(ours, on_gpu):.3f} ms{peer}")
    if not error(out) < _TOLERANCE:
        raise SystemExit(f"the error is above {_TOLERANCE}")


if __name__ == "__main__":
    _main()
