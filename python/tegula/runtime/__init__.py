"""Compiling, caching, tuning and launching kernels. The names and modules follow Triton's."""

from ..errors import OutOfResources
from . import autotuner, cache, errors, jit
from ._compiled import CompiledKernel
from ._heuristics import Heuristics, heuristics
from ._interface import KernelInterface, override_launches
from ._tensors import MockTensor, TensorWrapper, reinterpret
from .autotuner import Autotuner, Config, autotune
from .driver import driver
from .jit import JITFunction

__all__ = [
    "Autotuner",
    "CompiledKernel",
    "Config",
    "Heuristics",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "autotune",
    "autotuner",
    "cache",
    "driver",
    "errors",
    "heuristics",
    "jit",
    "override_launches",
    "reinterpret",
]
