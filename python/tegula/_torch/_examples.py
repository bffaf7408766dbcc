"""The operands of the launch that is being traced, for the code that runs outside the trace."""

from __future__ import annotations

import contextlib
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import _disable_current_modes

from ._layouts import BIAS, Operands

# Stands for a number that depends on data.
_UNKNOWN = 3


class _Handover(threading.local):
    """Dynamo gives fake tensors and symbolic numbers only to operators, and takes constants only
    from functions. So an operator leaves its operands here, for the function that comes next.
    """

    expected = False
    operands = Operands()


_handover = _Handover()


def expect() -> None:
    _handover.expected = True


def offer(tensors: Sequence[Any], ints: Sequence[Any], floats: Sequence[Any] | None) -> None:
    """Keeps the operands if they are expected, which they are not when the graph runs."""
    if _handover.expected:
        _handover.expected = False
        _handover.operands = Operands(tensors, [each - BIAS for each in ints], floats or ())


def take(places: Sequence[int], scalars: Sequence[torch.Tensor]) -> Operands:
    """Returns the offered operands, with the real values of the NumPy scalars at `places`."""
    operands, _handover.operands = _handover.operands, Operands()
    real = {place: _Scalar(scalar.item()) for place, scalar in zip(places, scalars, strict=True)}
    return operands._replace(tensors=[real.get(i, t) for i, t in enumerate(operands.tensors)])


class _Scalar:
    """A NumPy scalar's tensor, in a form that fake modes leave alone."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def item(self) -> Any:
        return self._value


def hint(number: Any) -> Any:
    """Returns the value that a number has in the call being traced, without guarding on it."""
    if not isinstance(number, torch.SymInt | torch.SymFloat):
        return number
    return _UNKNOWN if number.node.hint is None else number.node.hint


@contextlib.contextmanager
def rehearsal(operands: Operands) -> Iterator[Operands]:
    """Yields fake operands of this call's sizes. What is done with them leaves no trace."""

    def fake(tensor: Any) -> Any:
        if not isinstance(tensor, torch.Tensor):
            return tensor
        shape, strides = ([*map(hint, each)] for each in (tensor.shape, tensor.stride()))
        return torch.empty_strided(shape, strides, dtype=tensor.dtype, device=tensor.device)

    with _disable_current_modes(), FakeTensorMode(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The real call gives those that matter.
        tensors, ints, floats = operands
        yield Operands([*map(fake, tensors)], [*map(hint, ints)], [*map(hint, floats)])
