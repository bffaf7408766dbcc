"""The update as a module."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from .._common.modules import own_parameters
from .api import triangle_attention_update
from .update import TENSOR_NAMES

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup


class TriangleAttention(nn.Module):
    """`triangle_attention_update` with its parameters.

    They live in the submodules `norm`, `q`, `k`, `v`, `gate`, `pair_bias` and `out`, and are
    initialised as PyTorch initialises those.
    """

    def __init__(
        self,
        dim: int,
        heads: int = 4,
        head_dim: int = 32,
        node: str = "starting",
        *,
        transpose_bias: bool = False,
        eps: float = 1e-5,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.node, self.transpose_bias = node, transpose_bias
        self.norm = nn.LayerNorm(dim, eps, device=device, dtype=dtype)
        self.q = nn.Linear(dim, heads * head_dim, False, device, dtype)
        self.k = nn.Linear(dim, heads * head_dim, False, device, dtype)
        self.v = nn.Linear(dim, heads * head_dim, False, device, dtype)
        self.gate = nn.Linear(dim, heads * head_dim, False, device, dtype)
        self.pair_bias = nn.Linear(dim, heads, False, device, dtype)
        self.out = nn.Linear(heads * head_dim, dim, False, device, dtype)

    def forward(
        self,
        z: Tensor,
        mask: Tensor | None = None,
        *,
        residual: Tensor | None = None,
        drop_mask: Tensor | None = None,
        out: Tensor | None = None,
        workspace_bytes: int | None = None,
        group: "ProcessGroup | None" = None,
    ) -> Tensor:
        parameters = own_parameters(self, "q", "k", "v", "gate", "pair_bias", "out")
        return triangle_attention_update(
            z, self.node, mask, **dict(zip(TENSOR_NAMES[4:], parameters, strict=True)),
            eps=self.norm.eps, transpose_bias=self.transpose_bias, residual=residual,
            drop_mask=drop_mask, out=out, workspace_bytes=workspace_bytes, group=group,
        )  # fmt: skip

    def extra_repr(self) -> str:
        return f"node={self.node!r}, transpose_bias={self.transpose_bias}"
