"""What tracing asks about a kernel. Dynamo calls these functions, and does not trace them.

They take and return only constants, so a kernel is given by its token.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .._autotune import Autotuner, Heuristics
from ..runtime import _interface
from ..runtime.jit import JITFunction
from . import _configs, _examples, _sites, _writes
from ._layouts import Layout, Operands, joiner, keep

_Items = tuple[tuple[str, Any], ...]

_constant: Callable[[Callable[..., Any]], Any] = torch.compiler.assume_constant_result

expect_operands = _constant(_examples.expect)


@_constant
def parameters_of(
    token: str, positional_count: int, keywords: tuple[str, ...]
) -> tuple[tuple[str, ...], tuple[str, ...], _Items]:
    """Returns a kernel's parameter names, those that are no constexprs, and its defaults."""
    fn = _sites.jit_function(_interface.kernels[token])
    names = tuple(fn.arg_names)
    if positional_count > fn._signature.positional_limit:
        raise TypeError(f"{fn.source.name}() got {positional_count} positional arguments, too many")
    for name in set(keywords) & set(names[:positional_count]):
        raise TypeError(f"{fn.source.name}(): argument '{name}' was given twice")
    run_time = tuple(parameter.name for parameter in fn.params if not parameter.is_constexpr)
    return names, run_time, tuple(fn._signature.defaults.items())


@_constant
def tuner_needs_arguments(token: str) -> bool:
    tuner: Any = _interface.kernels[token]
    return _configs.needs_arguments(tuner)


@_constant
def configs_of(
    token: str, positional_count: int, layout: Layout, places: tuple[int, ...], *scalars: Any
) -> tuple[tuple[_Items, _Items, _Items, tuple[int, ...]], ...]:
    """Returns for each config its values, their layouts, and its hook's block shapes and writes."""
    tuner: Any = _interface.kernels[token]
    operands, join = _examples.take(places, scalars), joiner(layout)
    results = []
    for config in _configs.possible_configs(tuner, join, operands, positional_count):
        shapes, written = _configs.rehearse_hook(config, join, operands)
        values = tuple(config.all_kwargs().items())
        layouts = tuple((name, keep(value)) for name, value in values)
        results.append((values, layouts, tuple(shapes.items()), tuple(written)))
    return tuple(results)


def _has_own_run(kernel: Any) -> bool:
    """Whether a layer of the kernel may change the arguments in ways that tracing does not see."""
    if type(kernel).run not in (JITFunction.run, Autotuner.run, Heuristics.run):
        return True
    return not isinstance(kernel, JITFunction) and _has_own_run(kernel.fn)


@_constant
def register(
    token: str,
    launch: tuple[int, Layout, tuple[tuple[Layout, Layout], ...], bool],
    written_by_hooks: tuple[int, ...],
    places: tuple[int, ...],
    *scalars: Any,
) -> tuple[str, tuple[int, ...], bool]:
    """Returns a site's name, the tensors that it writes, and whether it writes other memory too.

    `launch` has the first fields of a `Description`.
    """
    kernel, operands = _interface.kernels[token], _examples.take(places, scalars)
    _, arguments, candidates, _ = launch
    join_given = joiner(arguments)

    def join_with(added: Layout) -> Callable[[Operands], dict[str, Any]]:
        return lambda operands: join_given(operands) | joiner(added)(operands)

    joiners = [join_with(added) for added, _ in candidates]
    is_exact = not written_by_hooks and not _has_own_run(kernel)
    writes = _writes.find(_sites.jit_function(kernel), joiners, operands, is_exact)
    written = tuple(sorted({*writes.tensors, *written_by_hooks}))
    dtypes = tuple(getattr(tensor, "dtype", None) for tensor in operands.tensors)
    description = _sites.Description(*launch, dtypes, written)
    return _sites.register(kernel, description, writes.parameters), written, writes.untraced
