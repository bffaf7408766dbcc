"""Launches that torch traces. Importing this package does not import torch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..runtime import _interface


def _bind(kernel: _interface.KernelInterface[Any], grid: Any) -> Callable[..., Any]:
    from . import _launch

    return _launch.bind(kernel, grid)


def install() -> None:
    """Sends here the launches that are made while torch traces."""
    _interface.bind_traced = _bind
