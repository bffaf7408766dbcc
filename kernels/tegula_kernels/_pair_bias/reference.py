"""The pair bias in plain PyTorch, for the tests."""

from torch import Tensor
from torch.nn import functional


def reference_pair_bias(
    z: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    weight: Tensor,
    eps: float = 1e-5,
) -> Tensor:
    normal = functional.layer_norm(z, z.shape[-1:], norm_weight, norm_bias, eps)
    return functional.linear(normal, weight).movedim(-1, -3)
