"""Launches under torch.compile, make_fx, torch.export and FakeTensorMode.

A traced launch becomes one call of a custom operator, which takes what a graph can hold: tensors
and symbolic numbers. Everything else stays in a launch site, which the operator finds by name. When
the operator runs, it makes an ordinary launch, so hooks, heuristics and tuning see real tensors.

    _tracing    turns `kernel[grid](...)` into that call; Dynamo traces it
    _layouts    splits arguments into operands and a constant description, and joins them again
    _configs    finds the configs that a tuner may choose, and what their hooks do
    _writes     finds the tensors that a launch may write
    _sites      keeps the sites, and launches them
    _operators  defines the operators
    _aliases    keeps views and aliases intact through functionalization
    _triton_ops lets `torch.library.wrap_triton` take kernels

Importing this package does not import torch.
"""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

from .._imports import when_imported
from ..runtime import _interface
from . import _triton_ops


def _bind(kernel: _interface.KernelInterface[Any], grid: Any) -> Callable[..., Any]:
    from . import _tracing

    return _tracing.bind(kernel, grid)


def _is_tracing() -> bool:
    from . import _tracing

    return _tracing.is_tracing()


def _watch_dynamo(module: ModuleType) -> None:
    from torch import _C, compiler

    _interface.count_dispatch_modes = _C._len_torch_dispatch_stack
    _interface.is_dynamo_compiling = compiler.is_dynamo_compiling


def install() -> None:
    """Sends here the launches that are made while torch traces."""
    _interface.bind_traced = _bind
    _interface.torch_records_launches = _is_tracing
    when_imported("torch._dynamo", _watch_dynamo)
    when_imported("torch.library", _triton_ops.install)
