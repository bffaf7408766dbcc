"""A compiler for GPU kernels written in Triton's tile language."""

from . import _pickles, _torch, compat, compiler, inductor, language, runtime, testing, tools
from ._autotune import Config, autotune, heuristics
from ._core import VERSION as __version__
from ._frontend import aggregate, constexpr_function
from .compat._runtime import set_allocator
from .compiler._settings import get_architecture
from .compiler._toolchain import compiler_key
from .errors import CompilationError, KernelError, OutOfResources, TegulaError
from .runtime import (
    JITFunction,
    KernelInterface,
    MockTensor,
    TensorWrapper,
    override_launches,
    reinterpret,
)
from .runtime._compile import compile
from .runtime._devices import is_available
from .runtime._helpers import cdiv, next_power_of_2
from .runtime.jit import jit

__all__ = [
    "CompilationError",
    "Config",
    "JITFunction",
    "KernelError",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TegulaError",
    "TensorWrapper",
    "__version__",
    "aggregate",
    "autotune",
    "cdiv",
    "compat",
    "compile",
    "compiler",
    "compiler_key",
    "constexpr_function",
    "get_architecture",
    "heuristics",
    "inductor",
    "is_available",
    "jit",
    "language",
    "next_power_of_2",
    "override_launches",
    "reinterpret",
    "runtime",
    "set_allocator",
    "testing",
    "tools",
]

_torch.install()
inductor._install()
compat._runtime.install()
_pickles.install()
