"""The stand-ins for Boltz-2."""

from typing import Any

import torch
from torch import Tensor

from .parts import Kernel


def update(kernel: Kernel, module: Any, x: Tensor, mask: Any = None) -> Tensor:
    return kernel(x, mask)


def pair_bias(kernel: Kernel, module: Any, input: Tensor) -> Any:
    return kernel(input) if is_pair_bias(module) and input.ndim == 4 else NotImplemented


def is_pair_bias(module: Any) -> bool:
    """Boltz keeps it in an `nn.Sequential`, which ends with a layer of einops."""
    last = module._modules.get("2")
    return len(module._modules) == 3 and getattr(last, "pattern", None) == "b ... h -> b h ..."


def pair_block(kernels: list[Kernel], module: Any, z: Tensor, pair_mask: Tensor) -> Tensor:
    *updates, transition = kernels
    z = z.float()  # Boltz's drop masks are fp32 even when nothing is dropped.
    batch, length = z.shape[:2]
    shapes = [(batch, length, 1, 1)] * 3 + [(batch, 1, length, 1)]
    for kernel, shape in zip(updates, shapes, strict=True):
        # Boltz draws in inference too, so a seed would otherwise give other samples.
        draws = torch.rand(shape, dtype=torch.float32, device=z.device)
        rate = module.dropout if module.training else 0
        z = kernel(z, pair_mask, (draws >= rate) / (1 - rate) if rate else None, add=True)
    return transition(z, add=True)


def block(
    kernels: list[Kernel], module: Any, z: Tensor, s: Tensor, mask: Tensor, pair_mask: Tensor
) -> tuple[Tensor, Tensor]:
    z = pair_block(kernels, module, z, pair_mask)
    with torch.autocast("cuda", enabled=False):
        s = s.float()
        normal = module.pre_norm_s(s)
        s = s + module.attention(s=normal, z=z, mask=mask.float(), k_in=normal)
        return module.s_post_norm(s + module.transition_s(s)), z
