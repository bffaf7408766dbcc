"""TriMul on extreme values, on every form that an argument may take, and on wrong ones."""

import enum

import pytest
import torch
from torch.autograd import forward_ad
from torch.nn.utils import prune
from trimul_calls import BF16, DIRECTIONS, FP16, FP32, draw, draw_small, run

from tegula_kernels import (
    TriangleMultiplicativeUpdate,
    triangle_multiplicative_update,
    triangle_multiplicative_update_with_residual,
)
from tegula_kernels._common.linear import Linear
from tegula_kernels._common.norm import Norm
from tegula_kernels._trimul.contract import contract
from tegula_kernels._trimul.emit import emit
from tegula_kernels._trimul.operands import Numerics, Weights
from tegula_kernels._trimul.project import project
from tegula_kernels._trimul.reference import reference_update

pytestmark = pytest.mark.usefixtures("default_checks")


def assert_near(inputs, tolerance, d_out=None, direction="outgoing"):
    """Compares with fp64 whatever fits the dtype, and returns the names of those results."""
    ours = run(triangle_multiplicative_update, inputs, direction, d_out)
    exact = run(reference_update, inputs, direction, d_out, torch.float64)
    fitting = {n for n, t in exact.items() if t.abs().max() < 0.9 * torch.finfo(ours[n].dtype).max}
    for name in fitting:
        assert ours[name].shape == exact[name].shape, name
        assert (ours[name] - exact[name]).norm() <= tolerance * exact[name].norm(), name
    return fitting


@pytest.mark.parametrize(
    ("name", "factor", "loss_scale"),
    [
        ("p_in_weight", 300, 1),  # The product overflows.
        ("p_in_weight", 5e4, 256),  # So do a and b.
        ("p_in_weight", 0.03, 256),  # The product's gradient does.
        ("norm_in_weight", 100, 1),
        ("x", 3e4, 1024),
        ("x", 1, 2048),
    ],
)
def test_fp16_does_not_overflow_where_the_result_fits(where, name, factor, loss_scale):
    inputs = draw_small(where, dtype=FP16)
    inputs[name] = (inputs[name].float() * factor).clamp(-6e4, 6e4).half()
    inputs["mask"][:, 2] = False  # Here the product is zero, and its gradient 316 times larger.
    d_out = torch.randn_like(inputs["x"]) * loss_scale
    assert {"out", "x"} <= assert_near(inputs, 2e-2, d_out)


def test_a_constant_row_normalises_to_zero(where):
    inputs = draw(where, (2,), 7, c=24, h=40, dtype=FP32, biases=True)
    inputs["x"][:, 1] = 0
    want = triangle_multiplicative_update(**inputs)
    inputs["x"][:, 1] = torch.tensor([12345.678, -1e9, 0.1, 3, 1e30, -3e38, 7e-3])[:, None]
    assert torch.equal(triangle_multiplicative_update(**inputs), want)


def test_zero_tensors_and_lazy_negation(where):
    inputs = draw_small(where)
    d_out = torch.randn_like(inputs["x"])
    want = run(triangle_multiplicative_update, inputs, "outgoing", d_out)
    negated = {n: torch._neg_view(-t) if t.is_floating_point() else t for n, t in inputs.items()}
    ours = run(triangle_multiplicative_update, negated, "outgoing", torch._neg_view(-d_out))
    torch.testing.assert_close(ours, want, rtol=0, atol=0)
    zeros = torch._efficientzerotensor(d_out.shape, device=where)
    assert not run(triangle_multiplicative_update, inputs, "outgoing", zeros)["x"].any()
    outs = [triangle_multiplicative_update(**inputs | {"x": x}) for x in (zeros, 0 * d_out)]
    assert torch.equal(*outs)


@pytest.mark.parametrize(
    ("batch", "shape"),
    [
        ((1,), (5, 5)),
        ((), (1, 5, 5)),
        ((2,), (5, 5)),
        ((2,), (2, 1, 5)),
        ((2, 1), (2, 5, 5)),
        ((2, 2), (2, 1, 5, 5)),
    ],
    ids=str,
)
def test_the_mask_broadcasts_or_has_its_batch_axes_flattened(where, batch, shape):
    inputs, mask = draw_small(where, batch), torch.rand(shape, device=where) > 0.3
    full = inputs["mask"]
    full.copy_(mask.view_as(full) if mask.numel() == full.numel() else mask)
    want = triangle_multiplicative_update(**inputs)
    assert torch.equal(triangle_multiplicative_update(**inputs | {"mask": mask}), want)


@pytest.mark.parametrize(
    "shape",
    [(2, 5, 1, 1), (2, 1, 5, 1), (5, 1, 16), (1, 5, 16), (2, 5, 5, 16), (16,), ()],
    ids=str,
)
def test_the_drop_mask_broadcasts(where, shape):
    inputs = draw_small(where, (2,)) | {"drop_mask": torch.rand(shape, device=where)}
    assert "drop_mask" in assert_near(inputs, 1e-5, torch.randn_like(inputs["x"]))


def test_every_precision_of_cuequivariance(where):
    inputs = draw_small(where)
    names = ["NONE", "DEFAULT", "TF32", "TF32x3", "IEEE", "MXFP8", "BFLOAT16"]
    results = {}
    for member in enum.Enum("Precision", names, start=-1):
        forms = (member, member.name, member.value)
        first, *others = (triangle_multiplicative_update(**inputs, precision=p) for p in forms)
        assert all(torch.equal(first, other) for other in others)
        results[member.name] = first
    assert all(torch.equal(results[n], results["NONE"]) for n in ("DEFAULT", "MXFP8"))
    torch.testing.assert_close(results["NONE"], results["IEEE"])
    rounded = {n: t.bfloat16() if t.is_floating_point() else t for n, t in inputs.items()}
    assert torch.equal(results["BFLOAT16"], triangle_multiplicative_update(**rounded))


def test_tf32_rounds_to_nearest(where):
    """Truncation would shrink the result and the gradients by about 1e-3."""
    inputs = draw(where, length=16, c=16, dtype=FP32)
    d_out = torch.randn_like(inputs["x"])
    ours = run(triangle_multiplicative_update, inputs, "outgoing", d_out, precision="tf32")
    exact = run(reference_update, inputs, "outgoing", d_out, torch.float64)
    for name in ("out", "x", "p_in_weight", "g_in_weight", "p_out_weight", "g_out_weight"):
        gain = (ours[name] * exact[name]).sum() / exact[name].square().sum()
        assert abs(gain - 1) < 3e-4, name


@pytest.mark.parametrize(
    "function",
    [triangle_multiplicative_update, torch.ops.tegula_kernels.triangle_multiplicative_update],
    ids=["function", "operator"],
)
def test_missing_derivatives_are_refused(where, function):
    inputs = draw_small(where)
    x = inputs.pop("x")
    with forward_ad.dual_level():
        function(x, **inputs)
        for name, tensor in (("x", x), ("g_out_weight", inputs["g_out_weight"])):
            with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
                function(**{"x": x, **inputs, name: forward_ad.make_dual(tensor, tensor)})
    with pytest.raises(NotImplementedError, match=r"torch\.func"):
        torch.func.jvp(lambda x: function(x, **inputs), (x,), (x,))
    out = function(x.requires_grad_(), **inputs)
    (slope,) = torch.autograd.grad(out.sum(), x, create_graph=True)
    assert torch.equal(slope, torch.autograd.grad(out.sum(), x, retain_graph=True)[0])
    with pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.grad(out.sum() + slope.square().sum(), x, retain_graph=True)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.grad(out, x, forward_ad.make_dual(x.detach(), x.detach()))


def test_the_module_follows_its_layers(where):
    module, x = TriangleMultiplicativeUpdate(16, device=where), draw_small(where)["x"]
    prune.l1_unstructured(module.p_out, "weight", 0.5)
    with torch.no_grad():
        before = module(x)
        module.p_out.weight_orig *= 2
        assert torch.equal(module(x), 2 * before)
        module.norm_out.eps = 1e12
        assert module(x).abs().max() < 1e-4
    module.g_out = torch.nn.Sequential(module.g_out)
    with pytest.raises(ValueError, match="g_out must be a plain"):
        module(x)


def test_fp32_norm_parameters_are_not_rounded(device):
    inputs = {n: t.float() if n.startswith("norm") else t for n, t in draw(device).items()}
    nudged = inputs | {"norm_in_weight": inputs["norm_in_weight"] * (1 + 2**-10)}
    assert torch.equal(nudged["norm_in_weight"].bfloat16(), inputs["norm_in_weight"].bfloat16())
    first, second = (triangle_multiplicative_update(**each) for each in (inputs, nudged))
    assert not torch.equal(first, second)


def test_tf32_follows_the_argument_and_else_torch(device):
    inputs = draw(device, c=16, dtype=FP32)
    exact = run(reference_update, inputs, "outgoing", dtype=torch.float64)["out"]

    def error(precision):
        out = triangle_multiplicative_update(**inputs, precision=precision)
        return (out - exact).norm() / exact.norm()

    assert max(error(None), error("ieee")) < 2e-6 < error("tf32") < 5e-3
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    try:
        assert error(None) == error("tf32")
    finally:
        torch.backends.cuda.matmul.fp32_precision = "none"


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("filling", [torch.nan, torch.inf])
def test_a_masked_position_never_reaches_a_kept_one(where, direction, filling):
    inputs = draw(where)
    x, mask = inputs["x"], inputs["mask"]
    mask[:, -2:], mask[:, :, -2:] = False, False
    clean = triangle_multiplicative_update(**inputs, direction=direction, residual=x)
    x[~mask] = filling
    out = triangle_multiplicative_update(**inputs, direction=direction, residual=x)
    assert torch.equal(out[mask], clean[mask])


def test_repeats_are_bit_identical(device):
    inputs = draw(device, length=5)
    d_out = torch.randn_like(inputs["x"])
    first, second = (
        run(triangle_multiplicative_update, inputs, "outgoing", d_out, add_input=True)
        for _ in range(2)
    )
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_a_retained_graph_gives_the_same_gradient_again(device):
    inputs = draw(device)
    x = inputs["x"].requires_grad_()
    out = triangle_multiplicative_update(**inputs, residual=x)
    d_out = torch.randn_like(out)
    (first,) = torch.autograd.grad(out, x, d_out, retain_graph=True)
    assert torch.equal(first, torch.autograd.grad(out, x, d_out)[0])


def test_masked_rows_and_heavy_tails_stay_finite(device):
    inputs = draw(device)
    inputs["x"] = torch.empty_like(inputs["x"], dtype=FP32).cauchy_().mul(100).bfloat16()
    inputs["mask"][:, 2:5] = False
    d_out = torch.randn_like(inputs["x"])
    result = run(triangle_multiplicative_update, inputs, "outgoing", d_out, add_input=True)
    assert all(tensor.isfinite().all() for tensor in result.values())


def test_strided_and_unaligned_arguments(device):
    inputs = draw(device)
    want = run(triangle_multiplicative_update, inputs, "outgoing", add_input=True)["out"]
    for name in ("x", "mask", "p_in_weight"):
        inputs[name] = inputs[name].mT.contiguous().mT
    weight = inputs["g_out_weight"]
    inputs["g_out_weight"] = torch.cat([weight[0, :1], weight.flatten()])[1:].view_as(weight)
    assert torch.equal(triangle_multiplicative_update(**inputs, residual=inputs["x"]), want)


@pytest.mark.parametrize(("batch", "length"), [(0, 5), (2, 0)])
def test_empty_input(device, batch, length):
    inputs = draw(device, (batch,), length)
    assert triangle_multiplicative_update(**inputs).shape == inputs["x"].shape
    result = run(triangle_multiplicative_update, inputs, "outgoing", inputs["x"], add_input=True)
    assert result["x"].shape == inputs["x"].shape
    assert torch.equal(result["p_in_weight"], torch.zeros_like(inputs["p_in_weight"]))


def test_both_entry_points_and_the_module_agree(device):
    inputs = draw(device)
    x, mask = inputs.pop("x"), inputs.pop("mask")
    module = TriangleMultiplicativeUpdate(x.shape[-1], None, "incoming", device=device, dtype=BF16)
    with torch.no_grad():
        stale = module(x, mask, residual=x)
        # This changes the weights in place, which the next call must see.
        module.load_state_dict({".".join(n.rsplit("_", 1)): t for n, t in inputs.items()})
        want = module(x, mask, residual=x)
    assert not torch.equal(stale, want)
    first = triangle_multiplicative_update(x, "incoming", mask, **inputs, residual=x)
    second = triangle_multiplicative_update_with_residual(
        x, "incoming", x, None, mask=mask, **inputs
    )
    assert torch.equal(first, want)
    assert torch.equal(second, want)


def test_stages_take_bands_of_rows_and_groups_of_channels(device):
    inputs = draw(device)
    x, mask = inputs["x"], inputs["mask"]
    want = triangle_multiplicative_update(**inputs, residual=x)
    names = ["norm_in", "p_in", "g_in", "norm_out", "p_out", "g_out"]
    weights = Weights(
        *(
            (Norm if "norm" in n else Linear)(inputs[n + "_weight"], inputs.get(n + "_bias"))
            for n in names
        )
    )
    numerics = Numerics(BF16, "ieee", 1e-5, 1e-5)
    bands = [band.clone() for band in x.split(5, dim=1)]
    masks = [band.clone() for band in mask.split(5, dim=1)]
    parts = [project(*band, *weights[:3], numerics) for band in zip(bands, masks, strict=True)]
    a, b = torch.cat(parts, dim=2).chunk(2)
    groups = [torch.cat(group) for group in zip(a.split(10), b.split(10), strict=True)]
    product = torch.cat([contract(group, True, "ieee") for group in groups])
    for band, planes in zip(bands, product.split(5, dim=2), strict=True):
        emit(band, planes.contiguous(), weights, None, band, numerics, out=band)
    assert torch.equal(torch.cat(bands, dim=1), want)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("x", torch.ones(3, 4, 16), ValueError),
        ("x", torch.ones(3, 3, 12), ValueError),
        ("x", torch.ones(3, 3, 776), ValueError),
        ("x", torch.ones(3, 3, 16, dtype=torch.float64), TypeError),
        ("direction", "sideways", ValueError),
        ("mask", torch.ones(1, 3), ValueError),
        ("mask", torch.ones(1, 3, 3, device="meta"), ValueError),
        ("norm_out_bias", torch.ones(8), ValueError),
        ("p_in_weight", None, TypeError),
        ("p_in_weight", torch.ones(24, 16), ValueError),
        ("p_in_weight", torch.ones(32, 16, dtype=BF16), TypeError),
        ("g_in_bias", torch.ones(16), ValueError),
        ("p_out_weight", None, TypeError),
        ("g_out_weight", torch.ones(16, 8), ValueError),
        ("eps", -1.0, ValueError),
        ("precision", "best", ValueError),
        ("residual", torch.ones(1, 3, 3, 16, dtype=BF16), TypeError),
        ("drop_mask", torch.ones(1, 2, 3, 16), ValueError),
        ("drop_mask", torch.ones(2, 1, 3, 16), ValueError),
        ("mask", torch.ones(2, 3, 3), ValueError),
        ("norm_out_eps", -1.0, ValueError),
    ],
)
def test_errors_name_the_argument(name, value, error):
    inputs = draw("cpu", length=3, c=16, dtype=FP32)
    with pytest.raises(error, match=rf"\b{name}\b"):
        triangle_multiplicative_update(**inputs | {name: value})
