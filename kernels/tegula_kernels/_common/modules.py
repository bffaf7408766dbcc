"""A fused kernel reads the parameters of a layer and never calls it. These keep that faithful."""

from typing import Any

from torch import nn
from torch.nn.modules import module as torch_module
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

# These hooks compute a parameter ahead of each call, and ignore the call's input.
_PARAMETER_HOOKS = (BasePruningMethod, SpectralNorm, WeightNorm)


def update_parameters(layer: nn.Module) -> None:
    """Recomputes a pruned or normalised weight, as a call of the layer would."""
    for hook in layer._forward_pre_hooks.values():
        if isinstance(hook, _PARAMETER_HOOKS):
            hook(layer, ())


def is_hooked(layer: nn.Module) -> bool:
    """Whether anything that `update_parameters` cannot run waits for the layer to be called."""
    if layer._forward_hooks or layer._backward_hooks or layer._backward_pre_hooks:
        return True
    for hook in layer._forward_pre_hooks.values():
        if not isinstance(hook, _PARAMETER_HOOKS):
            return True
    return "forward" in layer.__dict__


def has_global_hooks() -> bool:
    return bool(
        torch_module._global_forward_hooks
        or torch_module._global_forward_pre_hooks
        or torch_module._global_backward_hooks
        or torch_module._global_backward_pre_hooks
    )


def check_linear(owner: str, name: str, layer: Any) -> None:
    """Refuses a layer that does more than its weights say, such as a LoRA or a quantized one."""
    if type(layer).forward is not nn.Linear.forward:
        raise ValueError(f"{owner}.{name} must be a plain nn.Linear, but is {layer}")


def own_parameters(module: Any, *projections: str) -> list[Any]:
    """Returns the weight and bias of one of our modules' `norm`, then its projections' weights."""
    update_parameters(module.norm)
    parameters = [module.norm.weight, module.norm.bias]
    for name in projections:
        check_linear(type(module).__name__, name, layer := getattr(module, name))
        if layer.bias is not None:
            raise ValueError(f"{type(module).__name__}.{name} must have no bias")
        update_parameters(layer)
        parameters.append(layer.weight)
    return parameters
