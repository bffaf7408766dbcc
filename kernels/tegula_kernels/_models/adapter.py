"""What `accelerate` knows of one kind of module."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import nn


class Adapter(NamedTuple):
    class_name: str
    """The stock class, known by name so that this package need not import the model's."""
    forward: Callable[..., Any]
    """Takes the place of the stock `forward`, with the same arguments."""
    check: Callable[[Any, str], None]
    """Raises ValueError if `forward` would refuse the module, which has the given name."""
    hub_layer: str | None = None
    """The name of the Hub layers that `kernelize` may have put in place of the stock `forward`."""


def stock_class(module: nn.Module, class_name: str) -> Any:
    """Returns the module's most basic class of this name, or None."""
    found = [kind for kind in type(module).__mro__ if kind.__name__ == class_name]
    return found[-1] if found else None
