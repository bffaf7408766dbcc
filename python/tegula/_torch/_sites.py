"""Launch sites: the part of a traced launch that a torch graph cannot hold.

A layout is a nested tuple of plain constants that describes an argument, or, as pairs with their
names, several. `_torch._Operands` writes layouts, and `_Filler` reads them.
"""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import _frontend
from ..compiler import _settings, _toolchain
from ..errors import AutotunerError, CompilationError, OutOfResources
from ..runtime import _interface
from ..runtime._tensors import MockTensor, TensorWrapper
from ..runtime.jit import JITFunction
from ..tools.tensor_descriptor import TensorDescriptor

Layout = tuple[Any, ...]

# Added to integers in the graph: Inductor asserts on a bare size beside a mutated input.
BIAS = 1
# An integer of which the compiler may assume nothing.
_UNKNOWN_INTEGER = -3


@functools.cache
def _tuple_type(fields: tuple[str, ...] | None) -> Callable[[Any], Any]:
    return collections.namedtuple("Arguments", fields)._make if fields else tuple  # type: ignore[attr-defined]


class _Filler(NamedTuple):
    """Makes arguments from a layout, asking these functions for its operands by index."""

    tensor: Callable[[int, Any], Any]
    integer: Callable[[int], Any]
    real: Callable[[int], Any]

    def fill_all(self, layout: Layout) -> dict[str, Any]:
        return {name: self.fill(each) for name, each in layout}

    def fill(self, layout: Layout) -> Any:
        match layout:
            case "tensor", index, dtype:
                return self.tensor(index, dtype)
            case "int", index:
                return self.integer(index)
            case "constant", value:
                return value
            case "float", index:
                return self.real(index)
            case "tuple", items, fields:
                return _tuple_type(fields)(map(self.fill, items))
            case "constexpr", value:
                return _frontend.constexpr(self.fill(value))
            case "dtype", signature:
                return _frontend.dtype_from_signature(signature)
            case "kernel", token:
                return _interface.kernels[token]
            case "wrapper", base, dtype:
                return TensorWrapper(self.fill(base), self.fill(dtype))
            case _:
                # Its checks ran when the user made it, and would refuse stand-ins.
                descriptor = object.__new__(TensorDescriptor)
                descriptor.base, descriptor.shape, descriptor.strides = self.fill(layout[1])
                descriptor.block_shape, descriptor.padding = self.fill(layout[2])
                return descriptor


def _stand_ins(make_tensor: Callable[[int, Any], Any]) -> _Filler:
    return _Filler(make_tensor, lambda index: _UNKNOWN_INTEGER, lambda index: 0.0)


class _Site(NamedTuple):
    kernel: Any
    positional_count: int
    layout: Layout
    candidates: tuple[Layout, ...]  # What the decorators add, for each config.
    written: tuple[int, ...]  # Indices of tensors.


_sites: dict[str, _Site] = {}


def _base(kernel: Any) -> JITFunction[Any]:
    return kernel if isinstance(kernel, JITFunction) else _base(kernel.fn)


def parameters_of(
    token: str, positional_count: int, keywords: tuple[str, ...]
) -> tuple[tuple[str, ...], tuple[str, ...], tuple[tuple[str, Any], ...]]:
    """Returns a kernel's parameter names, those of its constexprs, and its defaults."""
    fn = _base(_interface.kernels[token])
    names = tuple(fn.arg_names)
    if positional_count > fn._signature.positional_limit:
        raise TypeError(f"{fn.source.name}() got {positional_count} positional arguments, too many")
    for name in set(keywords) & set(names[:positional_count]):
        raise TypeError(f"{fn.source.name}(): argument '{name}' was given twice")
    constexprs = tuple(parameter.name for parameter in fn.params if parameter.is_constexpr)
    return names, constexprs, tuple(fn._signature.defaults.items())


def configs_of(token: str) -> tuple[tuple[tuple[str, Any], ...], ...]:
    tuner: Any = _interface.kernels[token]
    return tuple(tuple(config.all_kwargs().items()) for config in tuner.configs)


def _find_written(fn: JITFunction[Any], layout: Layout, candidates: Sequence[Layout]) -> list[int]:
    """Returns the tensors that any config may write, whatever the integers are."""
    indices: dict[MockTensor, int] = {}

    def numbered(index: int, dtype: Any) -> MockTensor:
        indices[tensor := MockTensor(dtype)] = index
        return tensor

    given = _stand_ins(numbered).fill_all(layout)
    everything = sorted(indices.values())
    written: set[int] = set()
    errors = []
    for candidate in candidates:
        added = _stand_ins(lambda index, dtype: MockTensor(dtype)).fill_all(candidate)
        try:
            kernel, leaves = fn._translate((), given | added, _settings.DEFAULT_TARGET, tuning=True)
            flags = kernel._find_written()
        except OutOfResources:  # Which says nothing of the real launch's specialization.
            return everything
        except CompilationError as error:  # Pruning may well remove this config.
            errors.append(error)
            continue
        for leaf in itertools.compress(leaves, flags):
            tensor = leaf.source.base if isinstance(leaf.source, TensorWrapper) else leaf.source
            if tensor not in indices:
                return everything
            written.add(indices[tensor])
    if len(errors) == len(candidates):
        raise errors[0]
    return sorted(written)


def register(
    token: str, positional_count: int, layout: Layout, candidates: tuple[Layout, ...]
) -> tuple[str, tuple[int, ...]]:
    """Returns the name of a site, and the indices of the tensors that it writes.

    The name follows from the contents, so that Inductor's caches work across processes.
    """
    kernel = _interface.kernels[token]
    fn = _base(kernel)
    written = tuple(_find_written(fn, layout, candidates))
    site = _Site(kernel, positional_count, layout, candidates, written)
    digest = _toolchain.digest(_toolchain.compiler_key(), fn.cache_key, repr(site[1:]))
    # Kernels with the same text may differ in their hooks or closures.
    names = (f"{fn.source.name}-{digest[:16]}-{n}" for n in itertools.count())
    return next(name for name in names if _sites.setdefault(name, site) == site), written


def _grid_of_config(site: _Site, grids: Sequence[Any], meta: dict[str, Any]) -> Any:
    """Returns the grid that was traced for the config which the tuner chose."""
    filler = _stand_ins(lambda index, dtype: None)
    for candidate, grid in zip(site.candidates, grids, strict=True):
        constants = ((name, each) for name, each in candidate if each[0] in ("constant", "dtype"))
        if all(name not in meta or meta[name] == filler.fill(each) for name, each in constants):
            return grid
    raise AutotunerError(
        f"{_base(site.kernel).source.name} was pruned to a config that is not among its own, "
        "so torch.compile has no grid for it"
    )


def _find(name: str) -> _Site:
    if (site := _sites.get(name)) is None:
        raise RuntimeError(f"the launch {name} was traced in another process: trace it again here")
    return site


def written_by(name: str) -> tuple[int, ...]:
    return _find(name).written


def merge(reads: Sequence[Any], writes: Sequence[Any], written: Sequence[int]) -> list[Any]:
    """Returns all tensors in order, given the places of those in `writes`."""
    tensors = list(reads)
    for index, tensor in zip(written, writes, strict=True):
        tensors.insert(index, tensor)
    return tensors


def run(
    name: str,
    extents: Sequence[int],
    tensors: Sequence[Any],
    ints: Sequence[int],
    floats: Sequence[float],
) -> None:
    """Makes the launch that the operator stands for."""
    site = _find(name)
    filler = _Filler(
        lambda index, dtype: tensors[index],
        lambda index: ints[index] - BIAS,
        lambda index: float(floats[index]),
    )
    args = [filler.fill(each) for _, each in site.layout[: site.positional_count]]
    kwargs = filler.fill_all(site.layout[site.positional_count :])
    sizes = [extent - BIAS for extent in extents]
    grids = [tuple(sizes[start : start + 3]) for start in range(0, len(sizes), 3)]
    grid = grids[0] if len(set(grids)) == 1 else functools.partial(_grid_of_config, site, grids)
    site.kernel[grid](*args, **kwargs)
