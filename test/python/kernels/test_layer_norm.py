"""LayerNorm against PyTorch in fp64."""

import pytest
import torch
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


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements():
    x = torch.randn(2**24 + 5, 128, device="cuda", dtype=BF16)
    torch.testing.assert_close(layer_norm(x, 128)[-99:], functional.layer_norm(x[-99:], (128,)))
