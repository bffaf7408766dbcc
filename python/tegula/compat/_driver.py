"""`driver.active`: questions about the GPU, as libraries written for Triton ask them.

Without a GPU the answers describe the one that the simulator stands for.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..runtime import _devices, _timing
from ..testing import do_bench

__all__ = ["GPUTarget", "driver"]


class GPUTarget(NamedTuple):
    backend: str
    arch: int  # The compute capability as one number, such as 90.
    warp_size: int = 32


class _Utils:
    def get_device_properties(self, device: Any = None) -> dict[str, int]:
        gpu = _devices.describe(device)
        return {
            "max_shared_mem": gpu["max_shared_bytes"],
            "max_num_regs": gpu["registers_per_multiprocessor"],
            "multiprocessor_count": gpu["multiprocessors"],
            "warpSize": 32,
            "sm_clock_rate": gpu["clock_khz"],
            "mem_clock_rate": gpu["memory_clock_khz"],
            "mem_bus_width": gpu["memory_bus_bits"],
        }


class _Driver:
    utils = _Utils()

    @staticmethod
    def is_active() -> bool:
        """Kernels can always run, in the simulator if not on a GPU."""
        return True

    def get_current_device(self) -> int:
        return _devices.current_device() if _devices.is_available() else 0

    def get_current_stream(self, device: int | None = None) -> int:
        return _devices.current_stream(self.get_current_device() if device is None else device)

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        gpu = _devices.describe(device)
        return gpu["major"], gpu["minor"]

    def get_current_target(self) -> GPUTarget:
        major, minor = self.get_device_capability()
        return GPUTarget("cuda", 10 * major + minor)

    def get_active_torch_device(self) -> Any:
        import torch

        if _devices.is_available():
            return torch.device("cuda", self.get_current_device())
        return torch.device("cpu")

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda if _devices.is_available() else torch.cpu

    def get_benchmarker(self) -> Callable[..., Any]:
        return do_bench

    def get_empty_cache_for_benchmark(self) -> Any:
        import torch

        device = self.get_active_torch_device()
        return torch.empty(_timing.FLUSH_BYTES // 4, dtype=torch.int32, device=device)

    def clear_cache(self, cache: Any) -> None:
        cache.zero_()


class _Drivers:
    active = default = _Driver()


driver = _Drivers()
