"""LayerNorm against PyTorch in fp64."""

import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.nn import functional

from tegula_kernels import LayerNorm, layer_norm

BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32


def draw(shape, dtype, device, parameters=("weight", "bias"), parameter_dtype=None):
    inputs = {"input": (3 + 2 * torch.randn(shape)).to(device, dtype)}
    for name in parameters:
        inputs[name] = torch.randn(shape[-1]).to(device, parameter_dtype or dtype)
    return inputs


def run(function, inputs, d_out, dtype=None):
    """Returns the output and all gradients, computed in `dtype` if that is given."""
    leaves = {name: t.detach().to(dtype or t.dtype).requires_grad_() for name, t in inputs.items()}
    out = function(normalized_shape=d_out.shape[-1:], **leaves)
    gradients = torch.autograd.grad(out, list(leaves.values()), d_out.to(out.dtype))
    return {"out": out.detach(), **dict(zip(leaves, gradients, strict=True))}


def eager(input, normalized_shape, **parameters):
    parameters = {name: tensor.float() for name, tensor in parameters.items()}
    return functional.layer_norm(input.float(), normalized_shape, **parameters).to(input.dtype)


@pytest.fixture
def check(assert_as_accurate):
    def compare(inputs):
        d_out = torch.randn_like(inputs["input"])
        ours = run(layer_norm, inputs, d_out)
        exact = run(functional.layer_norm, inputs, d_out, torch.float64)
        assert_as_accurate(ours, run(eager, inputs, d_out), exact)
        again = run(layer_norm, inputs, d_out)
        assert all(torch.equal(ours[name], again[name]) for name in ours)

    return compare


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((2, 131, 128), BF16),
        ((37, 384), FP16),
        ((9, 4096), BF16),
        ((5, 7), FP32),
        ((1, 1000), FP32),
        ((3, 20001), BF16),
    ],
    ids=str,
)
def test_output_and_gradients(device, check, shape, dtype):
    check(draw(shape, dtype, device))


@pytest.mark.parametrize("parameters", [(), ("weight",), ("bias",)], ids=str)
def test_optional_parameters(device, check, parameters):
    check(draw((21, 64), BF16, device, parameters))


def test_fp32_parameters_with_bf16_input(device, check):
    check(draw((21, 64), BF16, device, parameter_dtype=FP32))


def test_widest_row(device, check):
    check(draw((2, 65536), FP32, device, ()))


def test_width_of_one_gives_the_bias(device):
    inputs = draw((5, 1), FP32, device)
    assert torch.equal(layer_norm(normalized_shape=1, **inputs), inputs["bias"].expand(5, 1))


def test_strided_input_and_several_normalized_dimensions(device):
    x = torch.randn(8, 5, 8, device=device).permute(1, 2, 0)
    torch.testing.assert_close(layer_norm(x, (8, 8)), functional.layer_norm(x, (8, 8)))


@pytest.mark.parametrize(
    ("width", "dtype"), [(384, FP32), (128, FP32), (7, FP32), (384, FP16), (20001, FP32)], ids=str
)
def test_a_constant_row_normalises_to_zero(where, width, dtype):
    values = torch.tensor([12345.678, -1e9, 0.1, 1e30, -3e38]).clamp(
        *torch.finfo(dtype).max * torch.tensor([-1, 1])
    )
    x = values[:, None].repeat(1, width).to(where, dtype)
    assert torch.equal(layer_norm(x, width), torch.zeros_like(x))


def test_zero_tensors_and_lazy_negation(where):
    inputs = draw((5, 7), FP32, where)
    d_out = torch.randn_like(inputs["input"])
    want = run(layer_norm, inputs, d_out)
    negated = {name: torch._neg_view(-tensor) for name, tensor in inputs.items()}
    torch.testing.assert_close(
        run(layer_norm, negated, torch._neg_view(-d_out)), want, rtol=0, atol=0
    )
    zeros = torch._efficientzerotensor((5, 7), device=where)
    assert not run(layer_norm, inputs, zeros)["input"].any()
    assert torch.equal(layer_norm(zeros, 7, bias=inputs["bias"]), inputs["bias"].expand(5, 7))


def by_definition(x, shape, weight=None, bias=None):
    """PyTorch's own LayerNorm has wrong derivatives in some compositions of the two modes."""
    centered = x - x.mean(-1, keepdim=True)
    out = centered * (centered.square().mean(-1, keepdim=True) + 1e-5).rsqrt()
    return out if weight is None else out * weight + bias


def dual_numbers(f, point, along):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(*map(forward_ad.make_dual, point, along))).tangent


def gradient_penalty(f, point, along):
    point = [tensor.requires_grad_() for tensor in point]
    loss = f(*point).sin().sum()
    gradients = torch.autograd.grad(loss, point, create_graph=True)
    return torch.autograd.grad(loss + sum(d.square().sum() for d in gradients), point)


def dual_backward(f, point, along):
    point = [tensor.requires_grad_() for tensor in point]
    with forward_ad.dual_level():
        loss = f(*map(forward_ad.make_dual, point, along)).sin().sum()
        return [forward_ad.unpack_dual(d).tangent for d in torch.autograd.grad(loss, point)]


def loss_of(f):
    return lambda *point: f(*point).sin().sum()


def gradient_of(f, point):
    return func.grad(loss_of(f), argnums=tuple(range(len(point))))


def tangent_of(f):
    """The direction depends on the point, so that its derivative counts too."""
    return lambda *point: func.jvp(f, point, tuple(tensor.cos() for tensor in point))[1]


DERIVATIVES = {
    "dual_numbers": dual_numbers,
    "gradient_penalty": gradient_penalty,
    "dual_backward": dual_backward,
    "hvp": lambda f, point, along: torch.autograd.functional.hvp(loss_of(f), point, along)[1],
    "jvp_of_grad": lambda f, point, along: func.jvp(gradient_of(f, point), point, along)[1],
    "grad_of_jvp": lambda f, point, along: gradient_of(tangent_of(f), point)(*point),
    "jvp_of_jvp": lambda f, point, along: func.jvp(tangent_of(f), point, along)[1],
    "hessian": lambda f, point, along: func.hessian(loss_of(f))(point[0][:1], *point[1:]),
    "vmap": lambda f, point, along: func.vmap(lambda x: f(x, *point[1:]), 1)(point[0][None]),
    "ensemble": lambda f, point, along: func.vmap(f)(
        *map(torch.stack, zip(point, along, strict=True))
    ),
    "per_sample": lambda f, point, along: func.vmap(lambda x: gradient_of(f, point)(x, *point[1:]))(
        point[0]
    ),
}


def compare_derivatives(derivative, inputs, norm=layer_norm):
    point = tuple(inputs.values())
    along = tuple(map(torch.randn_like, point))
    ours, want = (
        derivative(
            lambda x, *parameters, f=f: f(x, x.shape[-1:], *parameters),
            *(tuple(t.detach().to(dtype) for t in tensors) for tensors in (point, along)),
        )
        for f, dtype in ((norm, FP32), (by_definition, torch.float64))
    )
    torch.testing.assert_close(ours, want, rtol=1e-4, atol=1e-4, check_dtype=False)


@pytest.mark.parametrize("parameters", [(), ("weight", "bias")], ids=["plain", "affine"])
@pytest.mark.parametrize("name", DERIVATIVES)
def test_derivatives_compose(where, name, parameters):
    compare_derivatives(DERIVATIVES[name], draw((3, 7), FP32, where, parameters))


@pytest.mark.parametrize("shape", [(70, 96), (2, 4100), (0, 7)], ids=str)
def test_second_derivatives_of_many_rows_and_wide_ones(where, shape):
    compare_derivatives(DERIVATIVES["jvp_of_grad"], draw(shape, FP32, where))


@pytest.mark.parametrize("derivative", [dual_numbers, gradient_penalty])
def test_the_operator_has_the_derivatives_too(where, derivative):
    compare_derivatives(derivative, draw((3, 7), FP32, where), torch.ops.tegula_kernels.layer_norm)


def test_forward_mode_when_compiled(where):
    compiled = torch.compile(lambda *arguments: layer_norm(*arguments), backend="aot_eager")
    inputs = draw((3, 7), FP32, where)
    compiled(inputs["input"], (7,), inputs["weight"], inputs["bias"])
    compare_derivatives(dual_numbers, inputs, compiled)
    compare_derivatives(torch.compile(DERIVATIVES["jvp_of_grad"], backend="aot_eager"), inputs)


def test_a_third_derivative_is_refused(where):
    x = torch.randn(3, 7, device=where, requires_grad=True)
    value = layer_norm(x, 7)
    for _ in range(2):
        (value,) = torch.autograd.grad(value.sin().sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="no third derivative"):
        value.sum().backward()


def test_no_rows(device):
    inputs = draw((0, 64), FP32, device)
    result = run(layer_norm, inputs, inputs["input"])
    assert result["out"].shape == result["input"].shape == (0, 64)
    assert torch.equal(result["weight"], torch.zeros(64, device=device))


def test_module_takes_the_state_of_torch(device):
    theirs, ours = torch.nn.LayerNorm(64, device=device), LayerNorm(64, device=device)
    torch.nn.init.normal_(theirs.weight)
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn(3, 64, device=device)
    torch.testing.assert_close(ours(x), theirs(x))


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("input", torch.ones(2, 8, dtype=torch.int32), TypeError),
        ("input", torch.ones(2, 8, device="meta"), ValueError),
        ("normalized_shape", (4,), ValueError),
        ("normalized_shape", (), ValueError),
        ("weight", torch.ones(4), ValueError),
        ("weight", torch.ones(8, dtype=torch.float64), TypeError),
        ("bias", torch.ones(8, device="meta"), ValueError),
        ("bias", 0.0, TypeError),
        ("eps", -1.0, ValueError),
    ],
)
def test_errors_name_the_argument(name, value, error):
    with pytest.raises(error, match=f"^{name} "):
        layer_norm(**{"input": torch.ones(2, 8), "normalized_shape": 8, name: value})


def test_cuda_autocast_widens_the_result_unless_the_dtype_is_kept():
    with torch._subclasses.FakeTensorMode():
        x = torch.empty(3, 8, device="cuda", dtype=BF16)
        module = LayerNorm(8, elementwise_affine=False, keep_dtype=True)
        torch.set_autocast_enabled("cuda", True)  # `torch.autocast` would not, without a GPU.
        try:
            outs = [layer_norm(x, 8), layer_norm(x, 8, keep_dtype=True), module(x)]
        finally:
            torch.set_autocast_enabled("cuda", False)
    assert [out.dtype for out in outs] == [torch.float32, BF16, BF16]


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements():
    x = torch.randn(2**24 + 5, 128, device="cuda", dtype=BF16)
    torch.testing.assert_close(layer_norm(x, 128)[-99:], functional.layer_norm(x[-99:], (128,)))
