"""Turning `kernel[grid](...)` into a call of `tegula::launch`. Dynamo traces this module.

A function made during a trace cannot outlive it, and a grid function usually is one. So it is
called here, once for each config that the tuner may choose, and the graph computes all the grids.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from .. import _frontend
from .._autotune import Autotuner, Heuristics
from ..runtime import _interface
from . import _examples, _planning, _triton_ops
from . import _operators as _operators  # It defines torch.ops.tegula.
from ._layouts import Descriptor, Layout, Splitter

_Named = dict[str, Any]


def is_tracing() -> bool:
    """Whether a launch on this thread must be recorded, and not made."""
    if torch.compiler.is_dynamo_compiling():
        return True
    keys = torch._C._TorchDispatchModeKey
    modes = (torch._C._get_dispatch_mode(key) for key in (keys.FAKE, keys.PROXY, keys.FUNCTIONAL))
    return not _interface.is_overridden() and any(mode is not None for mode in modes)


def bind(kernel: _interface.KernelInterface[Any], grid: Any) -> Callable[..., Any]:
    """Returns `kernel[grid]` while Dynamo or a dispatch mode is active."""
    if not is_tracing():
        return kernel._bind(grid)

    def launch(*args: Any, **kwargs: Any) -> None:
        if not _record(kernel, grid, args, kwargs):
            _launch_outside_the_graph(kernel, grid, args, kwargs)

    return launch


def _launch(kernel: Any, grid: Any, args: tuple[Any, ...], kwargs: _Named) -> None:
    kernel[grid](*args, **kwargs)


_launch_outside_the_graph = torch.compiler.disable(  # type: ignore[no-untyped-call]
    _launch,
    reason="the kernel writes through an address that no argument gives it, as from a table of "
    "pointers, so a graph cannot order that write",
)


def _offer(splitter: Splitter) -> tuple[Any, ...]:
    """Shows the operands to the next function of `_planning`, and returns its last arguments."""
    _planning.expect_operands()
    offer = torch.ops.tegula.offer if torch.compiler.is_dynamo_compiling() else _examples.offer
    offer(splitter.tensors, splitter.ints, splitter.floats if splitter.floats else None)
    return tuple(splitter.scalars), *[splitter.tensors[index] for index in splitter.scalars]


class _Choice(NamedTuple):
    """The arguments that the decorators add to a launch, for one config."""

    added: _Named
    layouts: dict[str, Layout]  # Of those that are the config's own.


class _Launch:
    """A launch that is being traced."""

    def __init__(self, kernel: Any, args: tuple[Any, ...], kwargs: _Named) -> None:
        self.positional_count = len(args)
        names, self.run_time, defaults = _planning.parameters_of(
            kernel._token, len(args), tuple(kwargs)
        )
        self.defaults = dict(defaults)
        self.named = {**{names[index]: value for index, value in enumerate(args)}, **kwargs}
        self.written_by_hooks: list[int] = []
        self.errors: list[Exception] = []

    def choices(self, kernel: Any, choice: _Choice) -> list[_Choice]:
        """Returns all that the decorators of `kernel` may add to an earlier choice."""
        if isinstance(kernel, _frontend.JitCallable):
            return [choice]
        choices = [choice]
        if isinstance(kernel, Autotuner):
            choices = self._with_configs(kernel, choice)
        elif isinstance(kernel, Heuristics):
            try:
                for name, compute in kernel.values.items():
                    choice.added[name] = compute({**self.named, **choice.added})
                    choice.layouts.pop(name, None)
            except Exception as error:  # Pruning may well remove this config.
                self.errors.append(error)
                return []
        return [inner for each in choices for inner in self.choices(kernel.fn, each)]

    def _with_configs(self, tuner: Autotuner, outer: _Choice) -> list[_Choice]:
        named, splitter = {**self.named, **outer.added}, Splitter(self.run_time)
        needed = named if _planning.tuner_needs_arguments(tuner._token) else {}
        layout = splitter.add_named(needed, outer.layouts)
        choices = []
        for values, layouts, block_shapes, written in _planning.configs_of(
            tuner._token, self.positional_count, layout, *_offer(splitter)
        ):
            added = {**outer.added, **dict(values)}
            for name, shape in block_shapes:
                old = named[name]
                tile = shape, old.padding, getattr(old, "round_f32_to_tf32", False)
                added[name] = Descriptor(old.base, old.shape, old.strides, *tile)
            choices.append(_Choice(added, {**outer.layouts, **dict(layouts)}))
            self.written_by_hooks += written
        return choices

    def with_grids(self, grid: Any, choices: list[_Choice]) -> list[tuple[_Choice, Any]]:
        """Returns the choices that have a grid, each with that grid."""
        results = []
        for choice in choices:
            meta = {**self.defaults, **self.named, **choice.added}
            try:
                each = grid(meta) if callable(grid) else grid
            except Exception as error:
                self.errors.append(error)
                continue
            if not isinstance(each, (tuple, list)) or not 1 <= len(each) <= 3:
                raise TypeError(
                    "the grid must be a tuple of 1 to 3 integers, or give one when called"
                )
            results.append((choice, each))
        if not results:
            raise self.errors[0]
        return results


def _record(kernel: Any, grid: Any, args: tuple[Any, ...], kwargs: _Named) -> bool:
    """Adds the launch to the graph, unless the graph must break for it."""
    # Reading the variable guards the graph on it. What a kernel writes may depend on the target.
    os.environ.get("TEGULA_TARGET")
    if not torch.compiler.is_dynamo_compiling():
        _triton_ops.keep_out_of_autograd_cache()
    launch = _Launch(kernel, args, kwargs)
    choices = launch.with_grids(grid, launch.choices(kernel, _Choice({}, {})))

    splitter = Splitter(launch.run_time)
    arguments = splitter.add_named(launch.named, {})
    given_count = len(splitter.tensors)
    additions = [splitter.add_named(choice.added, choice.layouts) for choice, _ in choices]
    int_count = len(splitter.ints)
    grids = [splitter.add(each, "grid", False) for _, each in choices]
    depends_on_config = callable(grid) and not isinstance(kernel, _frontend.JitCallable)
    site, written, is_untraced = _planning.register(
        kernel._token,
        (len(args), arguments, tuple(zip(additions, grids, strict=True)), depends_on_config),
        tuple([index for index in launch.written_by_hooks if index < given_count]),
        *_offer(splitter),
    )
    if is_untraced and torch.compiler.is_dynamo_compiling():
        return False
    torch.ops.tegula.launch(
        site,
        splitter.ints[int_count:],
        [tensor for index, tensor in enumerate(splitter.tensors) if index not in written],
        [splitter.tensors[index] for index in written],
        list(written),
        splitter.ints[:int_count],
        splitter.floats if splitter.floats else None,
    )
    return True
