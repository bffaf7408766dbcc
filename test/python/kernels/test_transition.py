"""The transition and the pair bias, which both treat each position alone, against fp64."""

import pytest
import torch

from tegula_kernels import PairBias, Transition, pair_bias, transition
from tegula_kernels._pair_bias.reference import reference_pair_bias
from tegula_kernels._transition import api, backward
from tegula_kernels._transition.reference import random_parameters, reference_transition

BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32


def draw(device, shape, h, dtype, mask=None, residual=None):
    inputs = {"x": (torch.randn(shape) + 0.5).to(device, dtype)}
    inputs |= random_parameters(shape[-1], h, dtype, device)
    if mask is not None:
        factors = torch.rand(shape[:-1], device=device)
        inputs["mask"] = factors > 0.3 if mask is torch.bool else factors.to(mask)
    if residual is not None:
        inputs["residual"] = inputs["x"] if residual == "x" else torch.randn_like(inputs["x"])
    return inputs


def draw_bias(device, shape, heads, dtype):
    parameters = random_parameters(shape[-1], heads, dtype, device)
    inputs = {name: parameters[name] for name in ("norm_weight", "norm_bias")}
    z = (torch.randn(shape) + 0.5).to(device, dtype)
    return {"z": z, **inputs, "weight": parameters["gate_weight"]}


def step(function, inputs, dtype=None, autocast=None, frozen=()):
    """Returns the result and the gradients. A residual that is `x` stays so."""
    leaves = {
        name: tensor.detach().to(dtype or tensor.dtype).requires_grad_()
        for name, tensor in inputs.items()
        if tensor is not None and tensor.is_floating_point() and name not in frozen
    }
    arguments = inputs | leaves
    if "residual" in inputs and inputs["residual"] is inputs["x"]:
        arguments["residual"] = arguments["x"]
        del leaves["residual"]
    device = next(iter(inputs.values())).device.type
    with torch.autocast(device, autocast or BF16, enabled=autocast is not None):
        out = function(**arguments)
    d_out = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).bfloat16().to(out)
    gradients = torch.autograd.grad(out, list(leaves.values()), d_out)
    return {"out": out.detach(), **dict(zip(leaves, gradients, strict=True))}


@pytest.fixture
def compare(assert_as_accurate):
    def run(function, reference, inputs, autocast=None):
        ours, eager = (step(f, inputs, autocast=autocast) for f in (function, reference))
        assert_as_accurate(ours, eager, step(reference, inputs, torch.float64))

    return run


@pytest.mark.parametrize(
    ("shape", "h", "dtype", "mask", "residual"),
    [
        ((1, 21, 21, 128), 128, BF16, None, "x"),
        ((130, 256), 64, BF16, torch.bool, "x"),
        ((2, 3, 5, 24), 50, FP16, FP16, "other"),
        ((70, 16), 40, FP32, FP32, "x"),
    ],
    ids=["fused", "split", "ragged", "fp32"],
)
def test_transition_is_as_accurate_as_eager(device, compare, shape, h, dtype, mask, residual):
    compare(transition, reference_transition, draw(device, shape, h, dtype, mask, residual))


@pytest.mark.parametrize(
    ("shape", "heads", "dtype"),
    [((2, 21, 21, 128), 16, BF16), ((3, 7, 24), 3, FP16), ((2, 1, 5, 9, 32), 4, FP32)],
    ids=["bf16", "ragged", "fp32"],
)
def test_pair_bias_is_as_accurate_as_eager(device, compare, shape, heads, dtype):
    compare(pair_bias, reference_pair_bias, draw_bias(device, shape, heads, dtype))


def test_the_width_of_the_single_track(where, compare):
    compare(transition, reference_transition, draw(where, (1, 9, 384), 40, BF16))


@pytest.mark.parametrize(("c", "residual"), [(32, None), (128, "x")])
def test_autocast(where, compare, c, residual):
    inputs = draw(where, (5, 7, c), 64, FP32, torch.bool, residual)
    compare(transition, reference_transition, inputs, BF16)
    compare(pair_bias, reference_pair_bias, draw_bias(where, (5, 7, 32), 4, FP32), BF16)


def test_tf32_follows_torch(where):
    for function, inputs in [
        (transition, draw(where, (70, 16), 40, FP32, FP32, "x")),
        (pair_bias, draw_bias(where, (2, 1, 5, 9, 32), 4, FP32)),
    ]:
        full = step(function, inputs)
        torch.backends.cuda.matmul.fp32_precision = "tf32"
        try:
            fast = step(function, inputs)
        finally:
            torch.backends.cuda.matmul.fp32_precision = "none"
        assert not torch.equal(fast["out"], full["out"])
        for name, ours in fast.items():
            assert (ours - full[name]).norm() < 1e-3 * full[name].norm(), name


def test_a_norm_without_parameters(where, compare):
    absent = {"norm_weight": None, "norm_bias": None}
    compare(transition, reference_transition, draw(where, (40, 16), 32, BF16) | absent)
    compare(pair_bias, reference_pair_bias, draw_bias(where, (5, 7, 16), 4, BF16) | absent)


@pytest.mark.parametrize(("dtype", "c"), [(FP16, 24), (FP32, 16)], ids=str)
def test_slabs_change_only_the_order_of_the_sums(where, monkeypatch, dtype, c):
    inputs = draw(where, (3, 101, c), 50 if c == 24 else 40, dtype, dtype, "other")
    whole = step(transition, inputs)
    torch.testing.assert_close(step(transition, inputs), whole, rtol=0, atol=0)
    monkeypatch.setattr(backward, "SLAB_BYTES", 2**15)
    monkeypatch.setattr(api._OPERATION.replays[1], "programs", {})
    for name, ours in step(transition, inputs).items():
        bound = 0 if name in ("out", "x", "mask", "residual") else 8 * torch.finfo(dtype).eps
        assert (ours - whole[name]).float().norm() <= bound * whole[name].float().norm(), name


def test_only_the_gradients_that_are_needed(where):
    for function, inputs in [
        (transition, draw(where, (70, 16), 40, FP32, FP32, "other")),
        (pair_bias, draw_bias(where, (5, 9, 32), 4, FP32)),
    ]:
        whole, names = step(function, inputs), list(inputs)
        for frozen in names[:1], names[1:]:
            ours = step(function, inputs, frozen=frozen)
            torch.testing.assert_close(ours, {n: t for n, t in whole.items() if n not in frozen})


@pytest.mark.parametrize("dtype", [BF16, FP32], ids=str)
def test_a_masked_position_keeps_its_residual_and_nan_stays_where_it_is(where, dtype):
    inputs = draw(where, (70, 16), 40, dtype, torch.bool, "x")
    x, mask = inputs["x"], inputs["mask"]
    x[:, 0] *= 1e-9
    clean = transition(**inputs)
    assert torch.equal(clean[~mask], x[~mask])
    x[~mask] = torch.nan
    assert torch.equal(transition(**inputs)[mask], clean[mask])


def test_out_may_be_the_input(where):
    inputs = draw(where, (1, 21, 21, 128), 128, BF16, residual="x")
    want, x = transition(**inputs), inputs["x"]
    version = x._version
    assert transition(**inputs, out=x) is x
    assert torch.equal(x, want)
    assert x._version > version


def test_strided_and_empty_inputs(where):
    inputs = draw(where, (6, 6, 16), 40, FP32, FP32, "other")
    strided = inputs | {name: inputs[name].transpose(0, 1) for name in ("x", "mask", "residual")}
    strided["gate_weight"] = inputs["gate_weight"].T.contiguous().T
    assert torch.equal(transition(**strided), transition(**inputs).transpose(0, 1))
    for function, inputs, shape in [
        (transition, draw(where, (2, 0, 16), 8, BF16, BF16, "other"), (2, 0, 16)),
        (pair_bias, draw_bias(where, (2, 0, 3, 16), 4, BF16), (2, 4, 0, 3)),
    ]:
        results = step(function, inputs)
        assert results["out"].shape == shape
        assert not any(tensor.any() for tensor in results.values())


def test_the_modules(where):
    z = torch.randn(2, 5, 7, 16, device=where)
    module = Transition(16, 40, eps=0.1, device=where)
    want = reference_transition(z, *module.parameters(), 0.1, residual=z)
    torch.testing.assert_close(module(z, residual=z), want)
    module = PairBias(16, 4, eps=0.1, device=where)
    torch.testing.assert_close(module(z), reference_pair_bias(z, *module.parameters(), 0.1))
    module.projection = torch.nn.Linear(16, 4)
    with pytest.raises(ValueError, match=r"PairBias\.projection must have no bias"):
        module(z)


def test_errors_name_the_argument():
    inputs = draw("cpu", (2, 3, 3, 16), 24, BF16, torch.bool, "other")
    x, weight = inputs["x"], inputs["gate_weight"]
    room = torch.empty(2 * x.numel(), dtype=BF16)
    for changes, message in [
        ({"x": x.double()}, "x must have dtype"),
        ({"x": x[..., :12]}, "last dimension of x"),
        ({"x": x[0, 0, 0, 0]}, r"x must have shape \[\.\.\., c\]"),
        ({"norm_bias": x}, "norm_bias must have shape"),
        ({"gate_weight": None}, "gate_weight must be a tensor"),
        ({"gate_weight": weight[0]}, r"gate_weight must have shape \[h, 16\]"),
        ({"value_weight": weight.float()}, "value_weight must have dtype"),
        ({"out_weight": weight}, r"out_weight must have shape \[16, 24\]"),
        ({"mask": x}, "mask must have shape"),
        ({"residual": x[:1]}, "residual must have shape"),
        ({"eps": -1}, "eps must not be negative"),
        ({"out": x.float()}, "out must have dtype"),
        ({"out": x.transpose(1, 2)}, "out must be contiguous"),
        ({"out": x, "gate_weight": weight.clone().requires_grad_()}, "out is for inference"),
        ({"x": room[: x.numel()].view_as(x), "out": room[8:][: x.numel()].view_as(x)}, "overlap x"),
        ({"group": "world"}, "group must be a process group"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            transition(**inputs | changes)
    inputs = draw_bias("cpu", (3, 3, 16), 4, BF16)
    for changes, message in [
        ({"z": x[0, 0]}, r"z must have shape \[\.\.\., rows, L, c\]"),
        ({"norm_weight": x}, "norm_weight must have shape"),
        ({"weight": weight.repeat(2, 1)}, "H is from 1 to 32"),
        ({"weight": weight.half()}, "weight must have dtype"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            pair_bias(**inputs | changes)


def test_a_derivative_without_a_kernel_is_an_error(where):
    inputs = draw(where, (70, 16), 40, FP32, FP32, "x")
    x = inputs["x"].requires_grad_()
    (d_x,) = torch.autograd.grad(transition(**inputs).square().sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="transition has no second derivative"):
        d_x.sum().backward()
    with pytest.raises(NotImplementedError, match=r"torch\.func"):
        torch.func.grad(lambda x: transition(**inputs | {"x": x}).sum())(x)


@pytest.mark.gpu
def test_past_2_to_the_31_elements():
    if torch.cuda.mem_get_info()[0] < 30e9:
        pytest.skip("needs 30 GB")
    z = torch.randn(1, 4100, 4100, 128, device="cuda", dtype=BF16).requires_grad_()
    tail = z[:, -2:].detach().requires_grad_()
    assert z.numel() - tail.numel() > 2**31
    for module, axis in (Transition(128, dtype=BF16), 1), (PairBias(128, 16, dtype=BF16), 2):
        results = []
        for x in z, tail:
            out = module.cuda()(x)
            d_x, *_ = torch.autograd.grad(out, [x, *module.parameters()], out)
            results.append((out.detach().narrow(axis, -2, 2).clone(), d_x[:, -2:].clone()))
            del out, d_x
        torch.testing.assert_close(*results, rtol=0, atol=0)
