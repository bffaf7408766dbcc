"""Switches the modules of a model to tegula's kernels, and back.

A switched module gets a subclass of its class, which overrides `forward`. A `forward` kept in the
instance would not do: shallow copies and DataParallel's replicas would go on using the original's
weights through it.
"""

import functools
import inspect
import logging
import warnings
from types import MethodType
from typing import Any

from torch import nn

from .._common.modules import is_hooked
from . import esmfold2
from .adapter import Adapter, stock_class

ADAPTERS = (esmfold2.TRIMUL,)

_log = logging.getLogger("tegula_kernels")
# The attribute that holds the `forward` that the instance had of its own, or None.
_SET_ASIDE = "_forward_before_tegula"
# The attribute of a switched class that holds the class that it stands in for.
_ORIGINAL = "_class_before_tegula"


def accelerate(model: nn.Module, enabled: bool = True) -> int:
    """Makes each TriMul module of a transformers ESMFold2 model run tegula's kernels.

    Parameters and the state dict stay as they are. `enabled=False` undoes it. Returns how many
    modules this call switched. The logger "tegula_kernels" names them, at the level INFO.

    A module whose code was changed, as by a subclass that overrides `forward`, is left as it is,
    with a warning. If a module has a width or a layer that the kernels cannot take, this raises
    ValueError and switches nothing.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, but is {type(model).__name__}")
    known = [
        (name or "model", module, adapter)
        for name, module in model.named_modules()
        if (adapter := _adapter_of(type(module))) is not None
    ]
    for _, module, _ in known:
        _migrate(module)
    if not enabled:
        switched = [module for _, module, _ in known if hasattr(module, _ORIGINAL)]
        for module in switched:
            _restore(module)
        return len(switched)
    if not known:
        names = " or ".join(adapter.class_name for adapter in ADAPTERS)
        warnings.warn(f"accelerate switched nothing: the model has no {names}", stacklevel=2)

    chosen = {}
    for name, module, adapter in known:
        if hasattr(module, _ORIGINAL):
            continue
        if reason := _changed_code(module, adapter):
            warnings.warn(f"accelerate did not switch {name}: {reason}", stacklevel=2)
        else:
            adapter.check(module, name)
            chosen[name] = module
    for name, module in chosen.items():
        _switch(module)
        _log.info("switched %s", name)
        for part, layer in module.named_children():
            if is_hooked(layer):
                message = f"{name} runs its stock code until the hooks of {name}.{part} are removed"
                warnings.warn(message, stacklevel=2)
    return len(chosen)


def new_accelerated(original: type[nn.Module]) -> nn.Module:
    """Returns an empty switched module of this class. Pickles of switched modules call it."""
    return object.__new__(_switched_class(original))


def _adapter_of(kind: type) -> Adapter | None:
    names = {base.__name__ for base in kind.__mro__}
    return next((adapter for adapter in ADAPTERS if adapter.class_name in names), None)


def _changed_code(module: nn.Module, adapter: Adapter) -> str | None:
    """Says how the module differs from the stock class in what it computes, if it does."""
    stock = stock_class(module, adapter.class_name)
    methods = {name for name, value in vars(stock).items() if inspect.isfunction(value)}
    for name in sorted(methods - {"__init__", "extra_repr"} | {"forward"}):
        if getattr(type(module), name) is not getattr(stock, name):
            return f"its class {type(module).__name__} overrides {name}"
        function = getattr(getattr(module, name), "__func__", None)
        owner = getattr(function, "__qualname__", "").lower()
        is_from_hub = owner == f"{adapter.hub_layer}.forward".lower()
        if function is not getattr(stock, name) and not is_from_hub:
            return f"its {name} was replaced"
    return None


@functools.cache
def _switched_class(original: type[nn.Module]) -> type[nn.Module]:
    adapter = _adapter_of(original)
    if adapter is None:
        raise TypeError(f"accelerate does not know the class {original.__name__}")

    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        return new_accelerated, (original,), self.__getstate__()

    members = {"forward": adapter.forward, "__reduce_ex__": reduce, _ORIGINAL: original}
    # It keeps the name, by which libraries choose what to wrap or shard.
    return type(original.__name__, (original,), members)


def _original_class(kind: type) -> type:
    """Takes the switched class out of `kind`, which may derive from it, as after `fully_shard`."""
    if _ORIGINAL in vars(kind) or not hasattr(kind, _ORIGINAL):
        original: type = getattr(kind, _ORIGINAL, kind)
        return original
    return type(kind.__name__, tuple(map(_original_class, kind.__bases__)), dict(vars(kind)))


def _switch(module: nn.Module) -> None:
    attributes = vars(module)
    attributes[_SET_ASIDE] = attributes.pop("forward", None)
    module.__class__ = _switched_class(type(module))


def _restore(module: Any) -> None:
    switched = type(module).forward
    module.__class__ = _original_class(type(module))
    earlier = vars(module).pop(_SET_ASIDE, None)
    if isinstance(earlier, MethodType) and earlier.__self__ is not module:  # This is a copy.
        earlier = MethodType(earlier.__func__, module)
    # Pickling turns any method into that of the class, which was the switched one.
    if earlier is not None and getattr(earlier, "__func__", None) is not switched:
        module.forward = earlier


def _migrate(module: nn.Module) -> None:
    """A switched module that version 0.1 pickled has its new `forward` in the instance."""
    attributes = vars(module)
    if _SET_ASIDE in attributes and not hasattr(module, _ORIGINAL):
        attributes.pop("forward", None)
        module.__class__ = _switched_class(type(module))
