"""Loads one text under either compiler, and compiles its launches without a GPU."""

import dataclasses
import functools
import importlib
import importlib.util
import os
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch

from .case import KERNELS, Case
from .workers import Contender


@functools.cache
def load(compiler: str | None, path: Path) -> types.ModuleType:
    """Imports a file or a package that was written for Triton."""
    name = f"{path.stem}_under_{compiler}"
    if compiler == "tegula":
        importlib.import_module("tegula.compat").redirect(name)
    spec = importlib.util.spec_from_file_location(
        name, path / "__init__.py" if path.is_dir() else path
    )
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def kernels_of(contender: Contender, case: Case) -> types.ModuleType:
    """Returns the module that the case's `run` takes."""
    if path := contender.adapter or case.source:
        return load(contender.compiler, path)
    return importlib.import_module("tegula_kernels")


def use_cache(folder: Path) -> None:
    os.environ.update(TEGULA_CACHE_DIR=str(folder), TRITON_CACHE_DIR=str(folder))


class Launch(NamedTuple):
    kernel: Any
    grid: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def record(compiler: str | None, function: Callable[[], object]) -> list[Launch]:
    """Returns the launches of `function`, which do not take place."""
    launches = []
    if compiler == "tegula":
        import tegula

        recording: Any = tegula.override_launches(lambda *call: launches.append(Launch(*call)))
    else:

        def run(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
            launches.append(Launch(kernel, grid, args, kwargs))

        recording = mock.patch("triton.runtime.JITFunction.run", run)
    with recording:
        function()
    return launches


def with_storage(value: Any) -> Any:
    """Moves meta tensors to the host, which tegula asks for. Only their types matter."""
    if dataclasses.is_dataclass(value) and hasattr(value, "base"):  # A tensor descriptor.
        return dataclasses.replace(value, base=with_storage(value.base))  # type: ignore[type-var]
    if type(value) is tuple:
        return tuple(map(with_storage, value))
    if isinstance(value, torch.Tensor) and value.is_meta:
        skipped = value.storage_offset() % 16  # Keeps the alignment.
        return torch.empty(skipped + 16, dtype=value.dtype)[skipped:]
    return value


def architecture(capability: int) -> str:
    return "sm_90a" if capability == 90 else f"sm_{capability}"


def pretend_triton_has_gpu(capability: int) -> None:
    import triton
    from triton.backends.compiler import GPUTarget

    triton.runtime.driver.set_active(
        types.SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", capability, 32),
        )
    )


def builder(compiler: str | None, capability: int) -> Callable[[Launch], Any]:
    """Returns a function that compiles a launch. What a process pays only once is already paid."""

    def build(launch: Launch) -> Any:
        args, kwargs = launch.args, launch.kwargs
        if compiler == "tegula":
            args = with_storage(args)
            kwargs = {name: with_storage(value) for name, value in kwargs.items()}
            kwargs["target"] = architecture(capability)
        compiled = launch.kernel.warmup(*args, grid=launch.grid, **kwargs)
        return compiled[0] if isinstance(compiled, list) else compiled

    if compiler == "triton":
        pretend_triton_has_gpu(capability)
    build(Launch(load(compiler, KERNELS / "small.py").warm_up, (1,), (torch.float32,), {}))
    return build


def build_triton_launcher(compiled: Any) -> None:
    """Triton compiles a C file for each signature. That is not counted, but is best done ahead."""
    from triton.backends.nvidia.driver import CudaLauncher

    CudaLauncher(compiled.src, compiled.metadata)
