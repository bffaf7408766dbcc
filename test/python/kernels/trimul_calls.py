"""Inputs for TriMul's tests, and a call that returns its output and gradients."""

import torch

from tegula_kernels._trimul.reference import random_parameters

BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32
DIRECTIONS = ["outgoing", "incoming"]


def draw(device, batch=(1,), length=9, c=None, h=None, dtype=BF16, biases=False):
    """Returns an input, a mask and parameters. Tests that keep the defaults share binaries."""
    c = c or (128 if device == "cuda" else 16)  # The simulator's time grows with the channels.
    inputs = random_parameters(c, h or c, dtype, device, biases)
    inputs["x"] = (0.5 + torch.randn(*batch, length, length, c)).to(device, dtype)
    inputs["mask"] = (torch.rand(*batch, length, length) > 0.1).to(device)
    return inputs


def draw_small(device, batch=(1,), dtype=FP32):
    """Tests of the host's side and of edge values share these binaries."""
    return draw(device, batch, 5, 16, dtype=dtype)


def drop_mask_for(x):
    return (torch.rand_like(x[..., :1, :, :]) > 0.25).to(x.dtype) * 1.25


def run(function, inputs, direction, d_out=None, dtype=None, add_input=False, fixed=(), **options):
    """Returns the output and, given `d_out`, the gradients of all inputs that are not `fixed`.

    `dtype` converts the inputs.
    """
    leaves = {
        name: tensor.detach().to(dtype or tensor.dtype).requires_grad_(d_out is not None)
        for name, tensor in inputs.items()
        if tensor.is_floating_point() and name not in fixed
    }
    if dtype is not None:
        inputs = inputs | {name: inputs[name].to(dtype) for name in fixed}
    residual = {"residual": leaves["x"]} if add_input else {}
    out = function(direction=direction, **inputs | leaves | residual, **options)
    if d_out is None:
        return {"out": out}
    gradients = torch.autograd.grad(out, list(leaves.values()), d_out.to(out.dtype))
    return {"out": out.detach(), **dict(zip(leaves, gradients, strict=True))}
