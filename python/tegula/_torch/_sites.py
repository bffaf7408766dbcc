"""Launch sites: the part of a traced launch that a torch graph cannot hold."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..compiler import _toolchain
from ..errors import AutotunerError
from ..runtime._compiled import CompiledKernel
from ..runtime._signature import constant_key
from ..runtime.jit import JITFunction
from . import _writes
from ._layouts import Layout, Operands, is_descriptor, joiner


class Description(NamedTuple):
    """What tracing learned of a launch."""

    positional_count: int
    arguments: Layout
    # For each config: the arguments that the decorators add, and the grid.
    candidates: tuple[tuple[Layout, Layout], ...]
    grid_depends_on_config: bool
    dtypes: tuple[Any, ...]  # Of the tensors.
    written: tuple[int, ...]  # The places of those that may be written.


def jit_function(kernel: Any) -> JITFunction[Any]:
    return kernel if isinstance(kernel, JITFunction) else jit_function(kernel.fn)


def _same_argument(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if is_descriptor(a):
        return is_descriptor(b) and tuple(a.block_shape) == tuple(b.block_shape)
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(_same_argument, a, b))
    if hasattr(a, "data_ptr"):  # A tensor that a heuristic makes is new on each launch.
        return hasattr(b, "data_ptr") and a.shape == b.shape
    if constant_key(a) == constant_key(b):
        return True
    return type(a) is type(b) and hasattr(a, "__dict__") and vars(a) == vars(b)


class Site:
    """Makes the launch that an operator stands for."""

    def __init__(
        self, kernel: Any, description: Description, allowed: frozenset[str] | None
    ) -> None:
        self.kernel, self.description = kernel, description
        self._fn = jit_function(kernel)
        self._allowed = allowed  # The parameters that the kernel may write, or None for all.
        self._checked: weakref.WeakSet[CompiledKernel] = weakref.WeakSet()
        self._join_arguments = joiner(description.arguments)
        self._candidates = [(joiner(added), joiner(grid)) for added, grid in description.candidates]
        self._latest = self._candidates[0]

    def launch(self, operands: Operands) -> None:
        kwargs = self._join_arguments(operands)
        if self.description.grid_depends_on_config:
            defaults = {k: v for k, v in self._fn._signature.defaults.items() if k not in kwargs}
            grid = functools.partial(self._grid_for, operands, defaults)
        else:
            grid = self._latest[1](operands)
        names = self._fn.arg_names[: self.description.positional_count]
        args = [kwargs.pop(name) for name in names]
        compiled = self.kernel[grid](*args, **kwargs)
        if isinstance(compiled, CompiledKernel) and compiled not in self._checked:
            self._check_writes(compiled)

    def _grid_for(self, operands: Operands, defaults: dict[str, Any], meta: dict[str, Any]) -> Any:
        """Returns the grid that was traced for exactly these arguments."""
        for candidate in itertools.chain([self._latest], self._candidates):
            traced = defaults | candidate[0](operands)
            if all(
                _same_argument(traced[name], meta[name]) for name in traced.keys() & meta.keys()
            ):
                self._latest = candidate
                return candidate[1](operands)
        raise AutotunerError(
            f"{self._fn.source.name} is launched with a config that it did not have when it was "
            "traced, so there is no grid for it. Add that config to its own, and trace it again."
        )

    def _check_writes(self, compiled: CompiledKernel) -> None:
        """The graph is not guarded on all that selects a binary, such as the kernel's globals."""
        written = _writes.written_parameters(compiled, compiled._written)
        if self._allowed is not None and (unexpected := written - self._allowed):
            raise RuntimeError(
                f"{self._fn.source.name} writes '{min(unexpected)}', which it did not when it was "
                "traced. Call torch.compiler.reset(), and trace it again."
            )
        self._checked.add(compiled)


_sites: dict[str, Site] = {}


def register(kernel: Any, description: Description, allowed: frozenset[str] | None) -> str:
    """Returns a site's name. It follows from the contents, so caches work across processes."""
    fn = jit_function(kernel)
    digest = _toolchain.digest(fn.cache_key, repr(description), repr(sorted(allowed or ())))
    # Kernels with the same text may differ in their hooks or closures.
    for number in itertools.count():
        name = f"{fn.source.name}-{digest[:16]}-{number}"
        known = _sites.setdefault(name, Site(kernel, description, allowed))
        if known.kernel is kernel and known.description == description:
            break
    return name


def find(name: str) -> Site:
    if (site := _sites.get(name)) is None:
        raise RuntimeError(f"the launch {name} was traced in another process: trace it again here")
    return site


def merge(reads: Sequence[Any], writes: Sequence[Any], written: Sequence[int]) -> list[Any]:
    """Returns all tensors in order, given the places of those in `writes`."""
    tensors = list(reads)
    for index, tensor in zip(written, writes, strict=True):
        tensors.insert(index, tensor)
    return tensors
