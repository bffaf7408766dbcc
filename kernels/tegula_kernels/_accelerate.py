"""Switches the TriMul modules of a transformers model to tegula's kernels, and back."""

import functools
import warnings
from typing import Any

from torch import nn

from ._trimul.arguments import MAX_WIDTH, is_supported_width
from .layers import ESMFold2TriangleMultiplication, _check_projections

# Known by name, so that this package need not import transformers.
_STOCK_CLASS = "EsmFold2TriangleMultiplicativeUpdate"
# Holds the `forward` that the instance had of its own, such as a Hub kernel's, or None.
_REPLACED = "_forward_before_tegula"
_forward = ESMFold2TriangleMultiplication.forward


def accelerate(model: nn.Module, enabled: bool = True) -> int:
    """Makes each TriMul module of a transformers ESMFold2 model run tegula's kernels.

    Only `forward` is replaced, so parameters and the state dict stay as they are.
    `enabled=False` undoes it. Returns how many modules this call switched.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, but is {type(model).__name__}")
    chosen = {
        name: module
        for name, module in model.named_modules()
        if any(kind.__name__ == _STOCK_CLASS for kind in type(module).__mro__)
        and _is_switched(module) != enabled
    }
    if enabled:
        for name, module in chosen.items():
            _check(name or "model", module)
    for module in chosen.values():
        attributes = vars(module)
        if enabled:
            attributes[_REPLACED] = attributes.get("forward")
            # Unlike a bound method, a partial survives pickling.
            attributes["forward"] = functools.partial(_forward, module)
        elif (replaced := attributes.pop(_REPLACED)) is not None:
            attributes["forward"] = replaced
        else:
            del attributes["forward"]
    return len(chosen)


def _is_switched(module: nn.Module) -> bool:
    return isinstance(module.forward, functools.partial) and module.forward.func is _forward


def _check(name: str, module: Any) -> None:
    if not is_supported_width(module.dim):
        raise ValueError(
            f"the width of {name} must be a multiple of 8 up to {MAX_WIDTH}, but is {module.dim}"
        )
    _check_projections(module, name)
    for part, layer in module.named_children():
        if layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer):
            warnings.warn(f"the hooks of {name}.{part} will no longer run", stacklevel=3)
