"""Finding what a traced launch may write, by compiling the kernel for stand-ins."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_false, statically_known_true

from .. import _core
from ..errors import CompilationError, CompileTimeAssertionFailure, OutOfResources
from ..runtime import _devices, _tensors
from ..runtime._compiled import CompiledKernel
from ..runtime.jit import JITFunction
from . import _examples
from ._layouts import Operands

_Join = Callable[[Operands], dict[str, Any]]

# What a kernel raises for arguments that do not suit it.
_REFUSALS = (CompilationError, OverflowError, TypeError, ValueError)


class Writes(NamedTuple):
    """What a launch may write, with any of its configs."""

    tensors: tuple[int, ...]  # Their places among the operands.
    parameters: frozenset[str] | None  # Of the compiled kernel. None allows all.
    untraced: bool = False  # Whether it also writes memory that is no operand.


def written_parameters(kernel: CompiledKernel, flags: Sequence[bool]) -> set[str]:
    return {name for name, _ in itertools.compress(kernel._program.parameters, flags)}


def _target(tensors: Sequence[Any]) -> str:
    """Returns the target of the real launch, since a kernel can ask for it."""
    devices = [each.device for each in tensors if isinstance(each, torch.Tensor)]
    gpus = [device.index or 0 for device in devices if device.type == "cuda"]
    if (gpus or not devices) and _devices.is_available():
        return _devices.destination(gpus[0] if gpus else _devices.current_device()).target
    return _devices.destination(_core.HOST).target


def _stand_in(integer: Any, holds: Callable[[Any], bool]) -> int:
    """Returns an integer that is specialized only on those facts about `integer` that hold."""
    if isinstance(integer, int):
        return integer
    if holds(integer == 1):
        return 1
    magnitude = 3 if abs(_examples.hint(integer)) < 2**31 else 2**31 + 3
    return magnitude if holds(integer >= 0) else -magnitude


def find(
    fn: JITFunction[Any], candidates: Sequence[_Join], operands: Operands, is_exact: bool
) -> Writes:
    """Each of `candidates` makes the arguments for one config.

    Without `is_exact`, the real launch may have others, so that a refusal proves nothing.
    """
    places = {
        _tensors.MockTensor(tensor.dtype): index
        for index, tensor in enumerate(operands.tensors)
        if isinstance(tensor, torch.Tensor)
    }
    mocks = {index: mock for mock, index in places.items()}
    tensors = [mocks.get(index, tensor) for index, tensor in enumerate(operands.tensors)]
    floats, target = [*map(_examples.hint, operands.floats)], _target(operands.tensors)

    def analyse(join: _Join, holds: Callable[[Any], bool]) -> Writes:
        ints = [_stand_in(each, holds) for each in operands.ints]
        kernel, leaves = fn._translate((), join(Operands(tensors, ints, floats)), target, True)
        flags, untraced = kernel._find_writes()
        sources = [_tensors.unwrap(leaf.source) for leaf in itertools.compress(leaves, flags)]
        written = [places[each] for each in sources if isinstance(each, _tensors.MockTensor)]
        untraced |= len(written) < len(sources)  # Such as a tensor in a config.
        return Writes(tuple(written), frozenset(written_parameters(kernel, flags)), untraced)

    def analyse_with_fewest_guards(join: _Join) -> Writes:
        try:
            return analyse(join, statically_known_true)
        except (OutOfResources, CompileTimeAssertionFailure):
            raise
        except _REFUSALS:  # The kernel may need a stride of 1, or an unsigned value.
            return analyse(join, guard_or_false)

    everything = Writes(tuple(mocks), None)
    found, errors = [], []
    for join in candidates:
        try:
            found.append(analyse_with_fewest_guards(join))
        except OutOfResources:  # The real launch is specialized further, and may fit.
            found.append(everything)
        except _REFUSALS as error:  # Pruning may well remove this config.
            errors.append(error)
    if not found:
        if is_exact:
            raise errors[0]
        return everything
    names = [each.parameters for each in found]
    return Writes(
        tuple(sorted({place for each in found for place in each.tensors})),
        None if None in names else frozenset().union(*filter(None, names)),
        any(each.untraced for each in found),
    )
