"""Compiling the kernels that torch.compile generates. Importing this does not import torch."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import Any

from .._imports import when_imported
from ..errors import TegulaError

__all__ = ["backend", "disable", "enable"]


def _load_hooks() -> ModuleType:
    """Returns the one module that touches Inductor, once it is known to fit."""
    import torch

    try:
        hooks = importlib.import_module(f"{__name__}._hooks")
        hooks.install()
    except (ImportError, AttributeError) as error:
        raise TegulaError(
            f"tegula cannot compile for the Inductor of torch {torch.__version__}: {error}"
        ) from error
    return hooks


def enable(*, simulate: bool = False) -> None:
    """Makes torch.compile compile its generated kernels with tegula, in this process.

    With `simulate`, graphs on CPU tensors get such kernels too, which run in the simulator. What
    torch.compile has compiled so far is compiled again at its next call.
    """
    _load_hooks().switch(is_enabled=True, simulate=simulate)


def disable() -> None:
    """Undoes `enable`."""
    if f"{__name__}._hooks" in sys.modules:
        _load_hooks().switch(is_enabled=False, simulate=False)


class _Backend:
    """`torch.compile(model, backend="tegula")`: Inductor, with tegula for this model's kernels."""

    __name__ = "tegula"

    def __call__(self, graph: Any, inputs: Any, **settings: Any) -> Any:
        return _load_hooks().compile_graph(graph, inputs, **settings)

    def reset(self) -> None:
        if f"{__name__}._hooks" in sys.modules:
            _load_hooks().forget_cuda_graphs()


backend = _Backend()


def _register(registry: ModuleType) -> None:
    """The package's entry point does the same, but a source tree has none."""
    from importlib.metadata import EntryPoint

    entry = EntryPoint("tegula", f"{__name__}:backend", "torch_dynamo_backends")
    getattr(registry, "_BACKENDS", {}).setdefault("tegula", entry)


def _install() -> None:
    when_imported("torch._dynamo.backends.registry", _register)


def _enable_on_import(simulate: bool) -> None:
    """Enables as late as it can, since most processes never import Inductor."""
    when_imported(
        "torch._inductor.compile_fx",
        lambda _: _load_hooks().switch(is_enabled=True, simulate=simulate, resets=False),
    )
