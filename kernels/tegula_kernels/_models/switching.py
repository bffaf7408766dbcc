"""Switches one module to its adapter's stand-in, and back.

A switched module gets a subclass of its class, which overrides one method. A method kept in the
instance would not do: shallow copies and DataParallel's replicas would go on using the original's
weights through it.
"""

import functools
from types import MethodType
from typing import Any

from torch import nn

from .parts import PART
from .table import adapter_of_class

# The attribute that holds the `forward` that the instance had of its own, or None.
_SET_ASIDE = "_forward_before_tegula"
# The attribute of a switched class that holds the class that it stands in for.
_ORIGINAL = "_class_before_tegula"


def is_switched(module: nn.Module) -> bool:
    return hasattr(type(module), _ORIGINAL)


def new_accelerated(original: type) -> nn.Module:
    """Returns an empty switched module of this class. Pickles of switched modules call it."""
    return object.__new__(_switched_class(original))


@functools.cache
def _switched_class(original: type) -> type[nn.Module]:
    adapter = adapter_of_class(original)
    if adapter is None:
        raise TypeError(f"accelerate does not know the class {original.__name__}")

    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        return new_accelerated, (original,), self.__getstate__()

    stock = adapter.stock_class(original)
    # The stand-in goes right above the stock class, where a subclass's `super()` finds it.
    replaced = type(stock.__name__, (stock,), {adapter.method: adapter.replacement(stock)})
    bases = (replaced,) if original is stock else (original, replaced)
    members = {"__reduce_ex__": reduce, _ORIGINAL: original, PART: adapter.part}
    # It keeps the name, by which libraries choose what to wrap or shard.
    return type(original.__name__, bases, members)


def original_class(kind: type) -> type:
    """Takes the switched class out of `kind`, which may derive from it, as after `fully_shard`."""
    if _ORIGINAL in vars(kind) or not hasattr(kind, _ORIGINAL):
        original: type = getattr(kind, _ORIGINAL, kind)
        return original
    return type(kind.__name__, tuple(map(original_class, kind.__bases__)), dict(vars(kind)))


def switch(module: Any) -> None:
    attributes, adapter = vars(module), adapter_of_class(type(module))
    if adapter is not None and adapter.method == "forward":
        attributes[_SET_ASIDE] = attributes.pop("forward", None)
    module.__class__ = _switched_class(module.__class__)


def restore(module: Any) -> None:
    switched = type(module).forward
    module.__class__ = original_class(type(module))
    earlier = vars(module).pop(_SET_ASIDE, None)
    if isinstance(earlier, MethodType) and earlier.__self__ is not module:  # This is a copy.
        earlier = MethodType(earlier.__func__, module)
    # Pickling turns any method into that of the class, which was the switched one.
    if earlier is not None and getattr(earlier, "__func__", None) is not switched:
        module.forward = earlier


def migrate(module: Any) -> None:
    """A switched module that version 0.1 pickled has its new `forward` in the instance."""
    attributes = vars(module)
    if _SET_ASIDE in attributes and not is_switched(module):
        attributes.pop("forward", None)
        module.__class__ = _switched_class(module.__class__)
