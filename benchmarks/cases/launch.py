"""The host's time for a launch with five arguments, beside `torch.add` and the driver's own."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import torch

from ..harness.case import KERNELS, Case, Clock, Machine, Outputs, Problem

EMPTY_KERNEL = b"""
.version 7.0
.target sm_80
.address_size 64
.entry nothing(.param .u64 x, .param .u64 y, .param .u64 out, .param .u64 n) { ret; }
\0"""


def bare_launch() -> Callable[[], object]:
    """Returns a call of `cuLaunchKernel` from Python, with its arguments already packed."""
    from cuda.bindings import driver

    _, module = driver.cuModuleLoadData(EMPTY_KERNEL)
    _, function = driver.cuModuleGetFunction(module, b"nothing")
    value = ctypes.c_uint64()
    pointers = (ctypes.c_void_p * 4)(*[ctypes.addressof(value)] * 4)
    shape = (1, 1, 1, 128, 1, 1, 0)
    arguments = (function, *shape, driver.CUstream(0), ctypes.addressof(pointers), 0)
    if status := int(driver.cuLaunchKernel(*arguments)[0]):
        raise RuntimeError(f"cuLaunchKernel returned {status}")
    return lambda keep=(value, pointers): driver.cuLaunchKernel(*arguments)  # type: ignore[misc]


def launch(kind: str, machine: Machine) -> Problem:
    x, y, out = (machine.draw(1024) for _ in range(3))
    outputs = [out]

    def plain(kernels: Any) -> Outputs:
        kernels.add[(1,)](x, y, out, 1024, BLOCK=2048)
        return outputs

    def tuned(kernels: Any) -> Outputs:
        kernels.tuned_add[(1,)](x, y, out, 1024)
        return outputs

    def with_grid_function(kernels: Any) -> Outputs:
        kernels.tuned_add[lambda meta: (1,)](x, y, out, 1024)
        return outputs

    def library() -> Outputs:
        torch.add(x, y, out=out)
        return outputs

    run = {"plain": plain, "autotuned": tuned, "autotuned-grid-function": with_grid_function}[kind]
    floors = {"driver": bare_launch} if x.is_cuda and kind == "plain" else {}
    return Problem(run, library, exact=lambda: [x + y], floors=floors)


def cases() -> list[Case]:
    return [
        Case(
            kind,
            functools.partial(launch, kind),
            source=KERNELS / "small.py",
            clock=Clock.HOST,
            compiles_ahead=kind == "plain",
        )
        for kind in ("plain", "autotuned", "autotuned-grid-function")
    ]
