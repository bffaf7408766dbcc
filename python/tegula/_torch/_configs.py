"""The configs that a tuner may choose for a traced launch, and what their hooks do.

Pruning and hooks run when the graph does, on real tensors. Here they are only rehearsed, on fake
ones, and a function that cannot run on those is no error.
"""

from __future__ import annotations

import contextlib
import copy
import types
from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.utils._python_dispatch import TorchDispatchMode

from .._autotune import Autotuner, Config
from . import _examples
from ._layouts import Operands, is_descriptor

_Join = Callable[[Operands], dict[str, Any]]


def needs_arguments(tuner: Autotuner) -> bool:
    """Whether the arguments matter to `possible_configs` and `rehearse_hook`."""
    return _prunes(tuner) or any(config.pre_hook for config in _known_configs(tuner))


def _prunes(tuner: Autotuner) -> bool:
    return (
        bool(tuner.early_config_prune) or type(tuner).prune_configs is not Autotuner.prune_configs
    )


def _known_configs(tuner: Autotuner) -> list[Config]:
    return [*tuner.configs, *tuner.cache.values()]


def possible_configs(
    tuner: Autotuner, join: _Join, operands: Operands, positional_count: int
) -> list[Config]:
    """Returns the tuner's own configs, those that it has chosen, and those that pruning makes."""
    configs = _known_configs(tuner)
    if _prunes(tuner):
        with _examples.rehearsal(operands) as fakes:
            pruned = _prune(tuner, join(fakes), positional_count)
        # Pruning symbolic sizes guards the graph on every question asked of them. That costs
        # compilations, and is needless if the answers only select among the known configs.
        if any(each not in configs for each in pruned) or _names_config(tuner.early_config_prune):
            configs += pruned + _prune(tuner, join(operands), positional_count)
    return [config for index, config in enumerate(configs) if config not in configs[:index]]


def _prune(tuner: Autotuner, named: dict[str, Any], positional_count: int) -> list[Config]:
    twin = object.__new__(type(tuner))
    vars(twin).update(vars(tuner))
    # Pruning may change configs in place. The performance model only drops some.
    twin.configs, twin.perf_model = [*map(_concrete_copy, tuner.configs)], None
    items = list(named.items())
    twin.nargs = dict(items[:positional_count])
    with contextlib.suppress(Exception):
        kwargs = dict(items[positional_count:], grid=None, warmup=False)
        return [*map(_concrete_copy, twin.prune_configs(kwargs))]
    return []


def _concrete_copy(config: Config) -> Config:
    def concrete(value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(concrete, value))
        if type(value) is dict:
            return {name: concrete(each) for name, each in value.items()}
        symbolic = isinstance(value, torch.SymBool | torch.SymInt | torch.SymFloat)
        return guard_scalar(value) if symbolic else value

    result = copy.copy(config)
    vars(result).update(concrete(vars(config)))
    return result


def _names_config(function: Any) -> bool:
    """Whether a function's code may make a config for other arguments than the rehearsed ones."""

    def names(code: types.CodeType) -> bool:
        inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
        return not {"Config", "copy", "deepcopy"}.isdisjoint(code.co_names) or any(
            map(names, inner)
        )

    function = getattr(function, "func", function)  # Of a functools.partial.
    return hasattr(function, "__code__") and names(function.__code__)


class _WriteWatcher(TorchDispatchMode):
    """Notes the storages that operators write."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.storages: list[Any] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for index, argument in enumerate(func._schema.arguments):
            if argument.alias_info and argument.alias_info.is_write:
                value = args[index] if index < len(args) else (kwargs or {}).get(argument.name)
                tensors = value if isinstance(value, list | tuple) else [value]
                self.storages += [each.untyped_storage() for each in tensors if each is not None]
        return func(*args, **kwargs or {})


def rehearse_hook(
    config: Config, join: _Join, operands: Operands
) -> tuple[dict[str, tuple[int, ...]], list[int]]:
    """Returns the descriptors' block shapes after a config's hook, and the tensors it writes."""
    if config.pre_hook is None:
        return {}, []
    with _examples.rehearsal(operands) as fakes:
        named = join(fakes)
        tensors = {i: t for i, t in enumerate(fakes.tensors) if isinstance(t, torch.Tensor)}
        try:
            with _WriteWatcher() as watcher:
                config.pre_hook({**named, **config.all_kwargs()})
        except Exception:
            written = list(tensors)
        else:
            written = [i for i, t in tensors.items() if t.untyped_storage() in watcher.storages]
    return {name: tuple(v.block_shape) for name, v in named.items() if is_descriptor(v)}, written
