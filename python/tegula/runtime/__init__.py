"""Launching kernels.

Triton also keeps its tuner, `driver`, `cache` and `errors` here. `tegula.compat` adds those names.
"""

from typing import TYPE_CHECKING, Any

from . import _services, jit
from ._compiled import CompiledKernel
from ._interface import KernelInterface, override_launches
from ._tensors import MockTensor, TensorWrapper, reinterpret
from .jit import JITFunction

__all__ = [
    "CompiledKernel",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "TensorWrapper",
    "jit",
    "override_launches",
    "reinterpret",
]

_services.install()

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
