"""The stand-ins for OpenFold3 and Protenix, which both descend from OpenFold.

With `inplace_safe`, their modules may overwrite the pair tensor.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .._common.checks import autocast_dtype
from .._common.modules import is_hooked
from .parts import Kernel

Dropout = Callable[[Tensor], Tensor] | None


def trimul(
    kernel: Kernel,
    module: Any,
    z: Tensor,
    mask: Any = None,
    inplace_safe: bool = False,
    _add_with_inplace: bool = False,
    use_cueq_triangle_kernels: bool = False,
) -> Tensor:
    adds = inplace_safe and _add_with_inplace and not use_cueq_triangle_kernels
    return kernel(z, mask, add=adds, in_place=adds)


def attention(
    kernel: Kernel, module: Any, x: Tensor, mask: Any = None, transpose_bias: bool = False
) -> Tensor:
    return kernel(x, mask, transpose_bias=transpose_bias)


def _triangle_updates(
    kernels: list[Kernel],
    z: Tensor,
    mask: Any,
    dropouts: tuple[Dropout, Dropout],
    in_place: bool,
    transpose_bias: bool = False,
    attends_first: bool = False,
) -> Tensor:
    """`dropouts` are those of the two TriMuls and of the two attentions. They act on a row."""
    row, dtype = (*z.shape[:-3], 1, *z.shape[-2:]), autocast_dtype(z) or z.dtype
    for index in (2, 3, 0, 1) if attends_first else (0, 1, 2, 3):
        dropout, options = dropouts[index // 2], {"add": True, "in_place": in_place}
        drop_mask = None if dropout is None else dropout(z.new_ones(row, dtype=dtype))
        if index == 3:  # The stock block transposes z around the ending attention.
            drop_mask = None if drop_mask is None else drop_mask.transpose(-2, -3)
            options = {**options, "transposed": True, "transpose_bias": transpose_bias}
        z = kernels[index](z, mask, drop_mask, **options)
    return z


def openfold3_transition(kernel: Kernel, module: Any, x: Tensor, mask: Any = None) -> Tensor:
    update = kernel(x, mask)
    return update.to(torch.promote_types(update.dtype, (x if mask is None else mask).dtype))


def openfold3_pair_bias(kernel: Kernel, module: Any, z: Tensor, a: Tensor, mask: Any) -> Any:
    kept = a.new_ones(a.shape[:-1]) if mask is None else mask.expand(*a.shape[:-2], -1)
    return [(kept[..., None, None, :] - 1) * module.inf, kernel(z)]


def openfold3_block(
    kernels: list[Kernel],
    module: Any,
    z: Tensor,
    pair_mask: Tensor,
    inplace_safe: bool = False,
    _mask_trans: bool = True,
    use_cueq_triangle_kernels: bool = False,
    attends_first: bool = False,
) -> Any:
    layer = module.ps_dropout_row_layer
    if is_hooked(layer):
        return NotImplemented
    dropout = layer if layer.training else None
    in_place = inplace_safe and not use_cueq_triangle_kernels
    dropouts = (None if in_place else dropout, dropout)
    z = _triangle_updates(kernels, z, pair_mask, dropouts, in_place, True, attends_first)
    if _mask_trans and not inplace_safe:  # The product with the mask promotes the stock update.
        z = z.to(torch.promote_types(z.dtype, pair_mask.dtype))
    return kernels[4](z, pair_mask if _mask_trans else None, add=True, in_place=inplace_safe)


def openfold3_template(
    kernels: list[Kernel],
    module: Any,
    t: Tensor,
    mask: Tensor,
    inplace_safe: bool = False,
    _mask_trans: bool = True,
) -> Any:
    attends_first = not module.tri_mul_first
    return openfold3_block(
        kernels, module, t, mask, inplace_safe, _mask_trans, False, attends_first
    )


def protenix_transition(kernel: Kernel, module: Any, x: Tensor) -> Tensor:
    return kernel(x) if module.training else kernel(x).to(x.dtype)


def protenix_pair_bias(
    kernel: Kernel,
    module: Any,
    z: Tensor,
    q: Tensor,
    kv: Tensor,
    inplace_safe: bool = False,
    enable_efficient_fusion: bool = False,
) -> Any:
    if enable_efficient_fusion:  # Then z has been normalised, and has its channels first.
        return NotImplemented
    return module.attention(q_x=q, kv_x=kv, attn_bias=kernel(z), inplace_safe=inplace_safe)


def protenix_block(
    kernels: list[Kernel],
    module: Any,
    z: Tensor,
    s: Any,
    pair_mask: Any,
    inplace_safe: bool = False,
) -> tuple[Any, Tensor]:
    def drop(ones: Tensor) -> Tensor:
        return functional.dropout(ones, module.p_drop)

    dropout = drop if module.training and module.p_drop and not inplace_safe else None
    z = _triangle_updates(kernels, z, pair_mask, (dropout, dropout), inplace_safe)
    z = kernels[4](z, add=True, in_place=inplace_safe)
    if module.c_s > 0:
        s = s + module.attention_pair_bias(a=s, s=None, z=z)
        s = s + module.single_transition(s)
    return s, z
