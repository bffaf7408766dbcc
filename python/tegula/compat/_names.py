"""The modules of Triton 3.9 that differ from tegula's, and what each of them holds."""

from __future__ import annotations

import contextvars
import os
import sys
import types
from typing import Any, NamedTuple

from .. import errors, runtime, testing, tools
from .._frontend import _types
from ..compiler._toolchain import compiler_key
from ..language.extra import cuda
from ..runtime import _interchange
from . import _cache, _compiler, _driver, _hooks, _knobs, _language, _ragged, _runtime, _testing
from ._missing import missing

TRITON_VERSION = "3.9.0"


class Contents(NamedTuple):
    module: types.ModuleType | None = None  # It has all the names of this one,
    extra: dict[str, Any] = {}  # noqa: RUF012 - and these,
    lacking: str = ""  # and these, which cannot be used. "*" stands for any name.


class Backend(NamedTuple):
    compiler: Any
    driver: Any


class NullAllocator:
    def __call__(self, size: int, alignment: int, stream: int | None) -> Any:
        raise RuntimeError("no allocator is set; call triton.set_allocator")


def _settings_in_the_key() -> dict[str, str]:
    return {name: os.environ[name] for name in ("TRITON_F32_DEFAULT",) if name in os.environ}


# The signature of each type, by its name in torch, in NumPy or in the language.
_SIGNATURES = _interchange._SIGNATURES | {
    name: dtype.signature for name, dtype in _types.BY_EXPORTED_NAME.items()
}
_ERRORS = {
    "InterpreterError": errors.KernelError,
    "PTXASError": errors.ToolError,
    "TritonError": errors.TegulaError,
    "UnsupportedLanguageConstruct": errors.CompilationError,
}
_COMPILING = {
    "ASTSource": _compiler.ASTSource,
    "CompiledKernel": runtime.CompiledKernel,
    "CompilationError": errors.CompilationError,
    "compile": _compiler.compile,
}
_ASYNCHRONOUS = {"AsyncCompileMode": _hooks.AsyncCompileMode, "FutureKernel": _hooks.FutureKernel}
_CUDA = Backend(missing("triton.backends.nvidia.compiler.CUDABackend"), type(_driver.driver.active))
_COMPILER = Contents(
    None,
    _COMPILING,
    "AsmDict CompileTimer IRSource LazyDict filter_traceback get_cache_key make_backend "
    "max_shared_mem parse",
)

MODULES: dict[str, Contents | types.ModuleType] = {
    "triton": Contents(
        sys.modules["tegula"],
        {
            "__version__": TRITON_VERSION,
            "aggregate": _language.aggregate,
            "compile": _compiler.compile,
            "must_use_result": _language.must_use_result,
            **_ASYNCHRONOUS,
            **_ERRORS,
        },
    ),
    "triton._C": Contents(),
    "triton._C.libtriton": Contents(
        None, {"get_cache_invalidating_env_vars": _settings_in_the_key}, "*"
    ),
    "triton.backends": Contents(
        None, {"Backend": Backend, "backends": {"nvidia": _CUDA}}, "BaseBackend DriverBase"
    ),
    "triton.backends.compiler": Contents(
        None, {"GPUTarget": _driver.GPUTarget}, "BaseBackend Language"
    ),
    "triton.backends.nvidia": Contents(),
    "triton.backends.nvidia.compiler": Contents(
        None,
        {
            "get_ptxas": lambda arch=None: _knobs.nvidia.ptxas,
            "min_dot_size": _compiler.min_dot_size,
        },
        "*",
    ),
    "triton.backends.nvidia.driver": Contents(None, {"CudaDriver": _CUDA.driver}, "*"),
    "triton.compiler": _COMPILER,
    "triton.compiler.compiler": _COMPILER,
    "triton.compiler.errors": Contents(errors, _ERRORS),
    "triton.errors": Contents(errors, _ERRORS),
    "triton.knobs": _knobs,
    "triton.language.extra.cuda.gdc": Contents(cuda),
    "triton.language.extra.cuda.utils": Contents(cuda),
    "triton.runtime": Contents(runtime, _ERRORS, "RedisRemoteCacheBackend RemoteCacheBackend"),
    "triton.runtime._allocation": Contents(
        None,
        {
            "NullAllocator": NullAllocator,
            "_allocator": contextvars.ContextVar("allocator", default=NullAllocator()),  # noqa: B039
            "set_allocator": _runtime.set_allocator,
        },
        "Allocator Buffer has_profile_allocator set_profile_allocator",
    ),
    "triton.runtime._async_compile": Contents(None, _ASYNCHRONOUS, "active_mode"),
    "triton.runtime.cache": Contents(
        _cache,
        {"triton_key": lambda: f"{TRITON_VERSION}-tegula-{compiler_key()}"},
        "CacheManager RedisRemoteCacheBackend RemoteCacheBackend RemoteCacheManager get_cache_key "
        "get_dump_manager get_override_manager make_so_cache_key",
    ),
    "triton.runtime.errors": Contents(errors, _ERRORS),
    "triton.runtime.jit": Contents(
        runtime.jit,
        {
            "JITCallable": runtime.JITFunction,
            "JitFunctionInfo": _hooks.JitFunctionInfo,
            "compute_cache_key": _hooks.compute_cache_key,
            "constexpr_function": sys.modules["tegula"].constexpr_function,
            "driver": _driver.driver,
            "type_canonicalisation_dict": _SIGNATURES,
        },
        "BoundConstexprFunction ConstexprFunction DependenciesFinder get_full_name mangle_type "
        "create_function_from_signature serialize_specialization_data",
    ),
    "triton.testing": Contents(
        testing,
        {"assert_close": _testing.assert_close, "_summarize_statistics": _testing.summarize},
        "Mark cublas cuda_memcheck do_bench_cudagraph_proton do_bench_proton get_dram_gbps "
        "get_max_simd_tflops get_max_tensorcore_tflops nvsmi set_gpu_clock cuda_graph_without_gc",
    ),
    "triton.tools": Contents(tools),
    "triton.tools.ragged_tma": _ragged,
    **dict.fromkeys(
        (
            *("triton._filecheck", "triton._utils", "triton.backends.driver"),
            *("triton.backends.amd", "triton.backends.amd.compiler", "triton.backends.amd.driver"),
            *("triton.compiler.make_launcher", "triton.tools.build_extern", "triton.tools.gsan"),
            *("triton.compiler.code_generator", "triton.language.semantic"),
            *("triton.language.extra.hip", "triton.language.extra.hip.libdevice"),
            *("triton.runtime.build", "triton.runtime.interpreter"),
            *("triton.tools.compile", "triton.tools.disasm", "triton.tools.link"),
        ),
        Contents(lacking="*"),
    ),
}
