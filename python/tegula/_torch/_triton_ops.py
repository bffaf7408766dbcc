"""Lets `torch.library.wrap_triton`, and with it `triton_op`, take tegula's kernels."""

from __future__ import annotations

import functools
import sys
import types
from typing import Any

from ..runtime import KernelInterface


def _wrap_triton(triton_kernel: Any, /, *, _ours: Any, _original: Any) -> Any:
    # Torch can trace a launch of ours as it is.
    return triton_kernel if isinstance(triton_kernel, _ours) else _original(triton_kernel)


def install(library: types.ModuleType) -> None:
    """Changes the function itself, since programs and Dynamo may hold it already."""
    function = getattr(library, "wrap_triton", None)
    if not isinstance(function, types.FunctionType) or function.__closure__:
        return  # Torch then refuses our kernels with its own message.
    original = types.FunctionType(function.__code__, function.__globals__)
    function.__kwdefaults__ = {"_ours": KernelInterface, "_original": original}
    function.__code__ = _wrap_triton.__code__


def _compilation() -> Any:
    return sys.modules["torch._guards"].TracingContext.try_get()


def keep_out_of_autograd_cache() -> None:
    """Called for a launch that Dynamo's graph does not show, such as one inside a `triton_op`.

    That cache is keyed by Dynamo's graph. A hit would miss a change to the kernel, and would skip
    the trace that registers the launch's site. Inductor's own cache sees the launch, and stays.
    """
    cache = sys.modules.get("torch._functorch._aot_autograd.autograd_cache")
    if cache is not None and (compilation := _compilation()) is not None:
        compilation._hides_tegula_launch = True
        _filter_saves(cache.AOTAutogradCache)


@functools.cache
def _filter_saves(cache: Any) -> None:
    save = cache.save

    def filtered(*args: Any, **kwargs: Any) -> None:
        if not hasattr(_compilation(), "_hides_tegula_launch"):
            save(*args, **kwargs)

    cache.save = staticmethod(filtered)
