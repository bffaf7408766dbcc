"""Loads one text under either compiler, and compiles its launches without a GPU."""

import contextlib
import dataclasses
import functools
import importlib.util
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import tegula
import tegula.compat
from tegula.tools.tensor_descriptor import TensorDescriptor

NAMES = ("tegula", "triton")
KERNELS = Path(__file__).with_name("kernels.py")


@functools.cache
def load(compiler: str, path: Path = KERNELS) -> types.ModuleType:
    """Imports a file or a package that was written for Triton."""
    name = f"{path.stem}_under_{compiler}"
    if compiler == "tegula":
        tegula.compat.redirect(name)
    file = path / "__init__.py" if path.is_dir() else path
    spec = importlib.util.spec_from_file_location(name, file)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Launch(NamedTuple):
    kernel: Any
    grid: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def name(self) -> str:
        function = self.kernel
        while hasattr(function, "fn"):
            function = function.fn
        return function.__name__

    def __call__(self) -> None:
        self.kernel[self.grid](*self.args, **self.kwargs)

    def on_host(self) -> "Launch":
        """Gives storage to tensors on the meta device. Only types and alignment select a binary."""

        def convert(value: Any) -> Any:
            if isinstance(value, TensorDescriptor):
                return dataclasses.replace(value, base=convert(value.base))
            return value.new_empty(16, device="cpu") if getattr(value, "is_meta", False) else value

        kwargs = {name: convert(value) for name, value in self.kwargs.items()}
        return self._replace(args=tuple(map(convert, self.args)), kwargs=kwargs)

    def compile(self, **options: Any) -> Any:
        compiled = self.kernel.warmup(*self.args, grid=self.grid, **self.kwargs, **options)
        return compiled[0] if isinstance(compiled, list) else compiled


def record(compiler: str, function: Callable[[], object]) -> list[Launch]:
    """Returns the launches of `function`, which do not take place."""
    launches = []
    if compiler == "tegula":
        recording = tegula.runtime.override_launches(lambda *call: launches.append(Launch(*call)))
    else:

        def run(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
            launches.append(Launch(kernel, grid, args, kwargs))

        recording = mock.patch("triton.runtime.JITFunction.run", run)
    with recording:
        function()
    return launches


@contextlib.contextmanager
def cold(compiler: str, capability: int) -> Iterator[Callable[[Launch], Any]]:
    """Gives a function that compiles to a cubin. It writes the disk cache, but never reads it."""
    if compiler == "tegula":
        with mock.patch("tegula.compiler._disk_cache.read", lambda *key: None):
            yield lambda launch: launch.on_host().compile(target=f"sm_{capability}")
        return

    import triton
    from triton.backends.compiler import GPUTarget

    triton.runtime.driver.set_active(
        types.SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", capability, 32),
        )
    )
    with mock.patch.dict("os.environ", TRITON_ALWAYS_COMPILE="1"):
        yield Launch.compile


def build_launcher(compiled: Any) -> None:
    """Triton compiles a C file for each signature. That is not counted, but is best done ahead."""
    from triton.backends.nvidia.driver import CudaLauncher

    CudaLauncher(compiled.src, compiled.metadata)
