"""The last step of every backward: from shares of the products to the parameters' gradients."""

import pytest
import torch

from tegula_kernels._common.linear import Linear
from tegula_kernels._common.norm import Norm
from tegula_kernels._common.norm_gradients import gradients_from_products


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
