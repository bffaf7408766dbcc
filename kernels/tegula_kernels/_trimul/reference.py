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
    norm_out_eps: float | None = None,
    **parameters: Tensor,
) -> Tensor:
    normal = _norm("norm_in", x, parameters, eps)
    a, b = _operands(normal, mask, parameters)
    equation = "...ikc,...jkc->...ijc" if direction == "outgoing" else "...kic,...kjc->...ijc"
    last_eps = eps if norm_out_eps is None else norm_out_eps
    out = _output(torch.einsum(equation, a, b), normal, parameters, last_eps)
    if drop_mask is not None:
        is_flat = drop_mask.shape == (x.shape[:-3].numel() * x.shape[-2], x.shape[-1])
        out = out * (drop_mask.view(*x.shape[:-3], 1, *x.shape[-2:]) if is_flat else drop_mask)
    return out if residual is None else residual + out


def sampled_update(
    x: Tensor, direction: str, mask: Tensor, chosen: Tensor, **parameters: Tensor
) -> Tensor:
    """The update of `x`, [L, L, c], in fp32, where the `chosen` rows cross the same columns.

    That depends on those rows or those columns alone, so it takes little memory at any length.
    """
    parameters = {name: tensor.float() for name, tensor in parameters.items()}
    if direction == "outgoing":
        lines, mask = x[chosen], mask[chosen]
    else:
        lines, mask = x[:, chosen].transpose(0, 1), mask[:, chosen].T
    a, b = _operands(_norm("norm_in", lines.float(), parameters), mask, parameters)
    normal = _norm("norm_in", x[chosen[:, None], chosen].float(), parameters)
    return _output(torch.einsum("ikc,jkc->ijc", a, b), normal, parameters)


def _norm(name: str, input: Tensor, parameters: dict[str, Tensor], eps: float = 1e-5) -> Tensor:
    weight, bias = parameters.get(name + "_weight"), parameters.get(name + "_bias")
    return functional.layer_norm(input, input.shape[-1:], weight, bias, eps)


def _linear(name: str, input: Tensor, parameters: dict[str, Tensor]) -> Tensor:
    return functional.linear(input, parameters[name + "_weight"], parameters.get(name + "_bias"))


def _operands(
    normal: Tensor, mask: Tensor | None, parameters: dict[str, Tensor]
) -> tuple[Tensor, ...]:
    planes = _linear("p_in", normal, parameters) * _linear("g_in", normal, parameters).sigmoid()
    return (planes if mask is None else planes * mask[..., None]).chunk(2, dim=-1)


def _output(
    product: Tensor, normal: Tensor, parameters: dict[str, Tensor], eps: float = 1e-5
) -> Tensor:
    value = _linear("p_out", _norm("norm_out", product, parameters, eps), parameters)
    return value * _linear("g_out", normal, parameters).sigmoid()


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
