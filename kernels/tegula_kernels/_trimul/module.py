"""The update as a module."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from .._common.library import is_traced
from .._common.modules import check_linear, update_parameters
from .._common.precision import Precision
from .api import triangle_multiplicative_update

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

_LAYERS = tuple(
    (name, nn.LayerNorm if name.startswith("norm") else nn.Linear)
    for name in ("norm_in", "p_in", "g_in", "norm_out", "p_out", "g_out")
)


class TriangleMultiplicativeUpdate(nn.Module):
    """`triangle_multiplicative_update` with its parameters.

    They live in the submodules `norm_in`, `p_in`, `g_in`, `norm_out`, `p_out` and `g_out`, and are
    initialised as PyTorch initialises those. `bias` adds biases to the four projections.
    """

    def __init__(
        self,
        dim: int,
        hidden_dim: int | None = None,
        direction: str = "outgoing",
        *,
        bias: bool = False,
        eps: float = 1e-5,
        precision: Precision = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        hidden_dim = dim if hidden_dim is None else hidden_dim
        self.direction, self.precision = direction, precision
        self.norm_in = nn.LayerNorm(dim, eps, device=device, dtype=dtype)
        self.p_in = nn.Linear(dim, 2 * hidden_dim, bias, device, dtype)
        self.g_in = nn.Linear(dim, 2 * hidden_dim, bias, device, dtype)
        self.norm_out = nn.LayerNorm(hidden_dim, eps, device=device, dtype=dtype)
        self.p_out = nn.Linear(hidden_dim, dim, bias, device, dtype)
        self.g_out = nn.Linear(dim, dim, bias, device, dtype)

    def forward(
        self,
        x: Tensor,
        mask: Tensor | None = None,
        *,
        residual: Tensor | None = None,
        drop_mask: Tensor | None = None,
        out: Tensor | None = None,
        workspace_bytes: int | None = None,
        group: "ProcessGroup | None" = None,
    ) -> Tensor:
        layers: Any = self._modules
        parameters: list[Any] = []
        is_eager = not is_traced(x)
        for name, kind in _LAYERS:
            layer = layers[name]
            if is_eager and type(layer) is kind and not layer._forward_pre_hooks:
                # Reading them as attributes would take a quarter of a small update's time.
                own = layer._parameters
                if "weight" in own and "bias" in own:
                    parameters += [own["weight"], own["bias"]]
                    continue
            if kind is nn.Linear:
                check_linear("TriangleMultiplicativeUpdate", name, layer)
            update_parameters(layer)
            parameters += [layer.weight, layer.bias]
        return triangle_multiplicative_update(
            x, self.direction, mask, *parameters, eps=layers["norm_in"].eps,  # type: ignore[misc]
            precision=self.precision, residual=residual, drop_mask=drop_mask, out=out,
            workspace_bytes=workspace_bytes, group=group, norm_out_eps=layers["norm_out"].eps,
        )  # fmt: skip

    def extra_repr(self) -> str:
        return f"direction={self.direction!r}"
