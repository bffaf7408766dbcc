"""The update in plain PyTorch, and random parameters for it, for the demo, tests and benchmarks."""

import torch
from torch import Tensor
from torch.nn import functional


def reference_update(
    x: Tensor,
    direction: str,
    mask: Tensor | None = None,
    *,
    residual: Tensor | None = None,
    drop_mask: Tensor | None = None,
    eps: float = 1e-5,
    **parameters: Tensor,
) -> Tensor:
    def norm(name: str, input: Tensor) -> Tensor:
        weight, bias = parameters.get(name + "_weight"), parameters.get(name + "_bias")
        return functional.layer_norm(input, input.shape[-1:], weight, bias, eps)

    def linear(name: str, input: Tensor) -> Tensor:
        return functional.linear(
            input, parameters[name + "_weight"], parameters.get(name + "_bias")
        )

    normal = norm("norm_in", x)
    planes = linear("p_in", normal) * linear("g_in", normal).sigmoid()
    if mask is not None:
        planes = planes * mask[..., None]
    equation = "...ikc,...jkc->...ijc" if direction == "outgoing" else "...kic,...kjc->...ijc"
    product = torch.einsum(equation, *planes.chunk(2, dim=-1))
    out = linear("p_out", norm("norm_out", product)) * linear("g_out", normal).sigmoid()
    if drop_mask is not None:
        out = out * drop_mask.reshape(*x.shape[:-3], 1, *x.shape[-2:])
    return out if residual is None else residual + out


def random_parameters(
    c: int, h: int, dtype: torch.dtype, device: str, biases: bool = False
) -> dict[str, Tensor]:
    """Returns parameters, by argument name, that keep every activation near unit scale."""
    parameters = {}
    for name, width in (("norm_in", c), ("norm_out", h)):
        parameters[name + "_weight"] = 1 + 0.2 * torch.randn(width)
        parameters[name + "_bias"] = 0.1 * torch.randn(width)
    shapes = {"p_in": (2 * h, c), "g_in": (2 * h, c), "p_out": (c, h), "g_out": (c, c)}
    for name, (outputs, inputs) in shapes.items():
        parameters[name + "_weight"] = torch.randn(outputs, inputs) * inputs**-0.5
        if biases:
            parameters[name + "_bias"] = 0.3 * torch.randn(outputs)
    return {name: tensor.to(device, dtype) for name, tensor in parameters.items()}
