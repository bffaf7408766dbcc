"""The transition in plain PyTorch, and random parameters for it, for the demo and the tests."""

import torch
from torch import Tensor
from torch.nn import functional


def reference_transition(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    gate_weight: Tensor,
    value_weight: Tensor,
    out_weight: Tensor,
    eps: float = 1e-5,
    *,
    mask: Tensor | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    normal = functional.layer_norm(x, x.shape[-1:], norm_weight, norm_bias, eps)
    gate, value = functional.linear(normal, gate_weight), functional.linear(normal, value_weight)
    out = functional.linear(functional.silu(gate) * value, out_weight)
    if mask is not None:
        out = out * mask[..., None].to(out.dtype)
    return out if residual is None else residual + out


def random_parameters(c: int, h: int, dtype: torch.dtype, device: str) -> dict[str, Tensor]:
    """Returns parameters, by argument name, that keep every activation near unit scale."""
    parameters = {
        "norm_weight": 1 + 0.2 * torch.randn(c),
        "norm_bias": 0.1 * torch.randn(c),
        "gate_weight": torch.randn(h, c) * c**-0.5,
        "value_weight": torch.randn(h, c) * c**-0.5,
        "out_weight": torch.randn(c, h) * h**-0.5,
    }
    return {name: tensor.to(device, dtype) for name, tensor in parameters.items()}
