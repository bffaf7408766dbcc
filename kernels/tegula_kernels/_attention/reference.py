"""Triangle attention in plain PyTorch, and random parameters, for the demo and the tests."""

import torch
from torch import Tensor
from torch.nn import functional


def reference_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor,
    mask: Tensor | None = None,
    scale: float | None = None,
) -> Tensor:
    logits = (q * (q.shape[-1] ** -0.5 if scale is None else scale)) @ k.mT + bias
    if mask is not None:
        logits = logits.masked_fill(mask == 0, max(-1e9, torch.finfo(logits.dtype).min))
    return logits.softmax(-1).to(v.dtype) @ v


def reference_update(
    z: Tensor,
    node: str,
    mask: Tensor | None = None,
    *,
    eps: float = 1e-5,
    transpose_bias: bool = False,
    residual: Tensor | None = None,
    drop_mask: Tensor | None = None,
    **parameters: Tensor,
) -> Tensor:
    if node == "ending":
        z, mask = z.transpose(-2, -3), None if mask is None else mask.mT
    normal = functional.layer_norm(
        z, z.shape[-1:], parameters.get("norm_weight"), parameters.get("norm_bias"), eps
    )
    q, k, v, gate, bias = (
        functional.linear(normal, parameters[f"{name}_weight"])
        for name in ("q", "k", "v", "gate", "bias")
    )
    q, k, v = (torch.unflatten(x, -1, (bias.shape[-1], -1)).transpose(-2, -3) for x in (q, k, v))
    bias = bias.movedim(-1, -3).unsqueeze(-4)
    mask = None if mask is None else mask[..., None, None, :]
    attended = reference_attention(q, k, v, bias.mT if transpose_bias else bias, mask)
    gated = attended.transpose(-2, -3).flatten(-2) * gate.sigmoid()
    update = functional.linear(gated, parameters["out_weight"])
    update = update.transpose(-2, -3) if node == "ending" else update
    update = update if drop_mask is None else update * drop_mask
    return update if residual is None else residual + update


def random_parameters(
    c: int, heads: int, head_size: int, dtype: torch.dtype, device: str
) -> dict[str, Tensor]:
    """Returns parameters, by argument name, that keep every activation near unit scale."""
    width = heads * head_size
    parameters = {"norm_weight": 1 + 0.2 * torch.randn(c), "norm_bias": 0.1 * torch.randn(c)}
    shapes = dict.fromkeys(("q", "k", "v", "gate"), (width, c))
    for name, (outputs, inputs) in (shapes | {"bias": (heads, c), "out": (c, width)}).items():
        parameters[f"{name}_weight"] = torch.randn(outputs, inputs) * inputs**-0.5
    return {name: tensor.to(device, dtype) for name, tensor in parameters.items()}
