"""Launches under torch.compile, make_fx and FakeTensorMode, as calls of one custom operator.

The operator takes what a graph can hold: tensors and symbolic numbers. Everything else is kept in
a launch site, which the operator finds by name. When the operator runs, it makes an ordinary
launch, so hooks, heuristics and tuning see real tensors.

Dynamo traces this module, except for the functions marked `assume_constant_result`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch._prims_common import clone_preserve_strides
from torch.fx.experimental.symbolic_shapes import guard_scalar

from .. import _frontend
from .._autotune._autotuner import Autotuner
from .._autotune._heuristics import Heuristics
from ..runtime import _interface
from ..runtime._tensors import TensorWrapper
from ..tools.tensor_descriptor import TensorDescriptor
from . import _sites
from ._sites import Layout


def _widen_writes(site: str, grids: Any, reads: Any, writes: Any, *numbers: Any) -> None:
    """A view of a written tensor counts as written, or functionalization would part the two."""
    tensors = _sites.merge(reads, writes, _sites.written_by(site))
    bases = [tensor if tensor._base is None else tensor._base for tensor in tensors]
    changed = {id(bases[index]) for index in _sites.written_by(site)}
    written = [index for index, base in enumerate(bases) if id(base) in changed]
    reads = [tensor for index, tensor in enumerate(tensors) if index not in written]
    writes = [tensors[index] for index in written]
    torch.ops.tegula.launch(site, grids, reads, writes, written, *numbers)


def _run(site: str, grids: Any, reads: Any, writes: Any, written: Any, *numbers: Any) -> None:
    # Inductor drops the copy in `kernel(x.clone(), x)` and still lets the launch write to x.
    for index, read in enumerate(reads):
        for write in writes:
            if torch._C._is_alias_of(read, write):  # type: ignore[attr-defined]
                reads[index] = clone_preserve_strides(read)  # type: ignore[no-untyped-call]
                break
    _sites.run(site, grids, _sites.merge(reads, writes, written), *numbers)


_library: Any = torch.library.Library("tegula", "FRAGMENT")  # type: ignore[no-untyped-call]
_HEAD = "str site, SymInt[] grids, Tensor[] reads, Tensor(a!)[] writes"
_TAIL = "SymInt[] ints, Scalar[] floats"
_library.define(
    f"launch({_HEAD}, int[] written, {_TAIL}) -> ()", tags=(torch.Tag.needs_exact_strides,)
)
_library.impl("launch", _run, "CompositeExplicitAutograd")
_library.impl("launch", torch.library.fallthrough_kernel, "Autograd")
torch.library.register_fake("tegula::launch", lambda *operands: None, lib=_library)
# What Dynamo records. The tracers below it can tell which tensors are views of one base.
_library.define(f"record({_HEAD}, {_TAIL}) -> ()")
_library.impl("record", _widen_writes, "CompositeImplicitAutograd")

_constant: Callable[[Any], Any] = torch.compiler.assume_constant_result
_parameters_of = _constant(_sites.parameters_of)
_configs_of = _constant(_sites.configs_of)
_register = _constant(_sites.register)


class _Operands:
    """Sorts arguments into the operator's lists, and returns the layout that puts them back."""

    def __init__(self, constexprs: tuple[str, ...]) -> None:
        self.constexprs = constexprs
        self.tensors: list[torch.Tensor] = []
        self.ints: list[Any] = []
        self.floats: list[Any] = []

    def add_all(self, named: dict[str, Any], names: tuple[str, ...]) -> Layout:
        # Whatever is no parameter is a launch option, and so a constant.
        return tuple(
            (name, self.add(value, name, name in self.constexprs or name not in names))
            for name, value in named.items()
        )

    def add(self, value: Any, name: str, pinned: bool) -> Layout:
        if isinstance(value, torch.Tensor):
            self.tensors.append(value)
            return "tensor", len(self.tensors) - 1, value.dtype
        if isinstance(value, (bool, torch.SymBool)):
            return "constant", guard_scalar(value)
        if isinstance(value, (int, torch.SymInt)) and not pinned:
            self.ints.append(value + _sites.BIAS)
            return "int", len(self.ints) - 1
        if isinstance(value, (float, torch.SymFloat)) and not pinned:
            self.floats.append(value)
            return "float", len(self.floats) - 1
        if isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
            return "constant", guard_scalar(value)
        if value is None or isinstance(value, (str, torch.dtype)):
            return "constant", value
        if isinstance(value, (tuple, list)):
            items = tuple(self.add(item, name, pinned) for item in value)
            return "tuple", items, getattr(type(value), "_fields", None)
        if isinstance(value, _frontend.constexpr):
            return "constexpr", self.add(value.value, name, True)
        if isinstance(value, _frontend.dtype):
            return "dtype", value.signature
        if isinstance(value, _interface.KernelInterface):
            return "kernel", value._token
        if isinstance(value, TensorWrapper):
            return "wrapper", self.add(value.base, name, False), self.add(value.dtype, name, True)
        if isinstance(value, TensorDescriptor):
            dynamic = self.add((value.base, value.shape, value.strides), name, False)
            return "descriptor", dynamic, self.add((value.block_shape, value.padding), name, True)
        raise TypeError(f"argument '{name}' has a type that cannot be traced: {type(value)}")


def _additions(kernel: Any, named: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns what the decorators add to the arguments, for each config in turn."""
    results: list[dict[str, Any]] = [{}]
    while not isinstance(kernel, _frontend.JitCallable):
        if isinstance(kernel, Autotuner):
            configs = _configs_of(kernel._token)
            results = [{**added, **dict(config)} for added in results for config in configs]
        elif isinstance(kernel, Heuristics):
            for added in results:
                for name, compute in kernel.values.items():
                    added[name] = compute({**named, **added})
        kernel = kernel.fn
    return results


def _record(kernel: Any, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    names, constexprs, defaults = _parameters_of(kernel._token, len(args), tuple(kwargs))
    named = {**{names[index]: value for index, value in enumerate(args)}, **kwargs}
    additions = _additions(kernel, named)

    grids = [grid]
    if callable(grid):
        grids = [grid({**dict(defaults), **named, **added}) for added in additions]
    extents: list[Any] = []
    for each in grids:
        if not isinstance(each, (tuple, list)) or not 1 <= len(each) <= 3:
            raise TypeError("the grid must be a tuple of 1 to 3 integers, or give one when called")
        extents += [extent + _sites.BIAS for extent in (*each, 1, 1)[:3]]

    operands = _Operands(constexprs)
    layout = operands.add_all(named, names)
    candidates = tuple(_Operands(constexprs).add_all(added, names) for added in additions)
    site, written = _register(kernel._token, len(args), layout, candidates)
    reads = [tensor for index, tensor in enumerate(operands.tensors) if index not in written]
    writes = [operands.tensors[index] for index in written]
    torch.ops.tegula.record(site, extents, reads, writes, operands.ints, operands.floats)


def _is_tracing() -> bool:
    keys = torch._C._TorchDispatchModeKey
    modes = (torch._C._get_dispatch_mode(key) for key in (keys.FAKE, keys.PROXY, keys.FUNCTIONAL))
    return any(mode is not None for mode in modes)


def bind(kernel: _interface.KernelInterface[Any], grid: Any) -> Callable[..., Any]:
    """Returns `kernel[grid]` while Dynamo or a dispatch mode is active."""
    if not torch.compiler.is_dynamo_compiling():
        if _interface.is_overridden() or not _is_tracing():
            return kernel._bind(grid)

    def launch(*args: Any, **kwargs: Any) -> None:
        _record(kernel, grid, args, kwargs)

    return launch
