"""Lets workloads run on meta tensors, with an H100's answers to their questions about the GPU.

No kernel runs, so a workload that reads a number from the GPU gets 1.
"""

import contextlib
import types
from typing import Any

import torch

from ..harness import compilers
from ..harness.case import Machine

SHARED_BYTES, REGISTERS = 227 << 10, 1 << 16
_READS = {"item": 1, "__bool__": True, "__int__": 1, "__float__": 1.0, "equal": False}


class _CudaIsMeta(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        def on_meta(value: Any) -> Any:
            is_cuda = isinstance(value, str | torch.device) and str(value).startswith("cuda")
            return "meta" if is_cuda else value

        if (name := getattr(func, "__name__", "")) in _READS and args[0].is_meta:
            return _READS[name]
        if func is not torch.device:
            args = tuple(map(on_meta, args))
        return func(*args, **{name: on_meta(value) for name, value in (kwargs or {}).items()})


class _AnyDevice(contextlib.nullcontext[None]):
    def __init__(self, *device: object) -> None:
        super().__init__()


def pretend(triton: Any, machine: Machine) -> None:
    """`triton` is Triton or tegula. The change lasts as long as the process."""
    major, minor = divmod(machine.capability, 10)
    properties = types.SimpleNamespace(
        name="NVIDIA H100", major=major, minor=minor, total_memory=80 << 30, warp_size=32,
        multi_processor_count=machine.multiprocessors, shared_memory_per_block_optin=SHARED_BYTES,
        max_threads_per_multi_processor=2048, max_threads_per_block=1024,
    )  # fmt: skip
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": properties.name,
        "get_device_capability": (major, minor),
        "get_device_properties": properties,
        "is_current_stream_capturing": False,
        "synchronize": None,
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.cuda.device = _AnyDevice  # type: ignore[misc, assignment]
    torch.Tensor.is_cuda = property(lambda self: self.is_meta)  # type: ignore[assignment]
    _CudaIsMeta().__enter__()  # type: ignore[no-untyped-call]

    limits = {"max_shared_mem": SHARED_BYTES, "max_num_regs": REGISTERS, "warpSize": 32}
    limits["multiprocessor_count"] = machine.multiprocessors
    if triton.__name__ == "triton":
        compilers.pretend_triton_has_gpu(machine.capability)
        kernel = triton.compiler.CompiledKernel
        kernel._init_handles, kernel.n_regs = lambda self: None, 32
        kernel.__getitem__ = lambda self, grid: lambda *args, **kwargs: None
    driver = triton.runtime.driver.active
    driver.utils = types.SimpleNamespace(get_device_properties=lambda device: limits)
    driver.get_active_torch_device = lambda: torch.device("meta")
