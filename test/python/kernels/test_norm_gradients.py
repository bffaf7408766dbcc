"""The last step of every backward: from shares of the products to the parameters' gradients."""

import mmap

import pytest
import torch

from tegula_kernels._common.linear import Linear
from tegula_kernels._common.norm import Norm
from tegula_kernels._common.norm_gradients import gradients_from_products, weight_gradient_kernel


@pytest.mark.filterwarnings("error")
def test_many_shapes_of_layers_give_no_warning_of_recompiles(where):
    for outputs in range(1, 18):
        width = 8 * outputs
        shapes = (outputs, 2, width), (outputs, 2), (outputs, width), (width,), (width,)
        products, sums, weight, gamma, beta = (torch.randn(each, device=where) for each in shapes)
        d_norm, (d_layer,) = gradients_from_products(
            products, sums, Norm(gamma, beta), [Linear(weight, None)]
        )
        g, s = products.sum(1), sums.sum(1)
        g -= g.mean(1, keepdim=True)
        torch.testing.assert_close(d_layer.weight, g * gamma + s.outer(beta))
        torch.testing.assert_close(tuple(d_norm), ((weight * g).sum(0), s @ weight))


def test_shares_may_lie_past_32_bit_offsets():
    """Only the first columns of very wide rows are used, so the memory stays untouched."""
    outputs, shares, width, used = 2, 128, 2**24, 8
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000  # MAP_NORESERVE

    def untouched(*shape):
        memory = mmap.mmap(-1, 4 * torch.Size(shape).numel(), flags)
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        return torch.frombuffer(memory, dtype=torch.float32).view(shape)

    products = untouched(outputs, shares, width)
    products[..., :used] = torch.randn(outputs, shares, used)
    weight, d_weight, *terms = (untouched(outputs, width) for _ in range(4))
    weight_gradient_kernel[(outputs,)](
        products, torch.zeros(outputs, shares), (weight,), (Linear(d_weight, None),),
        Norm(None, None), Norm(*terms), shares, (outputs,), width // 8, COLUMNS=used, SHARES=32,
    )  # fmt: skip
    g = products[..., :used].sum(1)
    torch.testing.assert_close(d_weight[:, :used], g - g.sum(1, keepdim=True) / width)
