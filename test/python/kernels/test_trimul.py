"""TriMul's outputs and gradients against PyTorch in fp64."""

import enum

import pytest
import torch
from trimul_calls import BF16, DIRECTIONS, FP16, FP32, draw, draw_small, drop_mask_for, run

from tegula_kernels import (
    triangle_multiplicative_update,
)
from tegula_kernels._common import fitting
from tegula_kernels._common.linear import Linear
from tegula_kernels._common.norm import Norm
from tegula_kernels._trimul import folding, inference, layouts, update
from tegula_kernels._trimul.reference import random_parameters, reference_update


@pytest.fixture
def check(assert_as_accurate):
    def compare(
        inputs, direction="outgoing", *, backward=False, add_input=False, wrap=None, fixed=()
    ):
        d_out = torch.randn_like(inputs["x"]) if backward else None
        ours, eager = (
            run(wrap(f) if wrap else f, inputs, direction, d_out, None, add_input, fixed)
            for f in (triangle_multiplicative_update, reference_update)
        )
        exact = run(reference_update, inputs, direction, d_out, torch.float64, add_input, fixed)
        assert_as_accurate(ours, eager, exact)

    return compare


@pytest.mark.parametrize("dtype", [BF16, FP16], ids=str)
def test_a_repeated_call_gives_what_a_first_call_does(monkeypatch, where, dtype):
    def results(seed):
        torch.manual_seed(seed)
        inputs = draw(where, length=3, dtype=dtype)
        x = inputs["x"]
        changes = [
            {"residual": x + 1},
            {"residual": x},
            {"residual": x, "direction": "incoming", "eps": 0.5},
            {"drop_mask": torch.rand_like(x[:, :, :1, :1])},
            {"residual": x, "out": x},
        ]
        return [triangle_multiplicative_update(**inputs | change) for change in changes]

    first = results(0)
    results(1)
    monkeypatch.setattr(torch.Tensor, "new_empty", None)  # Only a replay can do without it.
    torch.testing.assert_close(results(0), first, rtol=0, atol=0)


def test_a_repeated_call_follows_the_name_of_a_precision(where):
    inputs, member = draw_small(where), enum.IntEnum("Precision", {"BF16": 0}).BF16
    for _ in range(3):
        assert triangle_multiplicative_update(**inputs, precision=0).dtype == FP32
    assert triangle_multiplicative_update(**inputs, precision=member).dtype == BF16


def test_a_repeated_call_follows_autocast(where):
    inputs = draw_small(where)
    for _ in range(3):
        assert triangle_multiplicative_update(**inputs).dtype == FP32
    with torch.autocast(where, BF16):
        assert triangle_multiplicative_update(**inputs).dtype == BF16


@pytest.mark.parametrize("in_place", [False, True])
def test_rows_in_slabs(where, assert_as_accurate, in_place):
    """In fp32 they begin at 40 channels. Neither width is a whole number of slabs or chunks."""
    inputs = draw(where, length=4, c=72, h=40, dtype=FP32, biases=True)
    x, mask = inputs["x"], inputs["mask"]
    x[0, 0, :, 0], x[0, 1], x[0, 2] = 1e3, x[0, 1] + 100, -3e38
    mask[:, -1], mask[:, :, -1] = False, False
    plain = inputs | {"x": x.where(x > -1e38, 0)}  # A constant row normalises like zeros.
    eager, exact = (
        run(reference_update, plain, "outgoing", dtype=t) for t in (FP32, torch.float64)
    )
    x[~mask] = torch.nan
    ours = {"out": triangle_multiplicative_update(**inputs, out=x if in_place else None)}
    assert_as_accurate(*({"out": each["out"][mask]} for each in (ours, eager, exact)))


@pytest.mark.parametrize("c", [192, 256])
def test_a_norm_that_is_folded_into_the_gate(device, assert_as_accurate, c):
    """Hopper does that at these widths, where the residual is the input."""
    inputs = draw(device, length=3, c=c, biases=c == 192)
    if c == 192:
        del inputs["norm_in_weight"]
    x = inputs["x"]
    x[0, 0], x[0, 1, :, 0], x[0, 2, 0], x[0, 2, 1] = x[0, 0] + 50, 30, 0, 1e4
    inputs["p_out_weight"] *= 1e4  # The residual must not hide the update.
    eager, exact = (
        run(reference_update, inputs, "outgoing", None, t, True, eps=1e-12)
        for t in (BF16, torch.float64)
    )
    ours = run(triangle_multiplicative_update, inputs, "outgoing", add_input=True, eps=1e-12)
    assert_as_accurate(ours, eager, exact)
    assert ((ours["out"] - exact["out"]).norm(dim=-1) < 1e-2 * exact["out"].norm(dim=-1)).all()


@pytest.mark.parametrize("kind", ["normal", "signs", "uneven signs", "outlier", "zeros"])
def test_folded_weights_sum_to_zero_and_are_as_close_as_a_rounding(where, kind):
    """Rows of few values have ties, which all round the same way."""
    drawn = torch.randn(192, 192, device=where)
    weight = {
        "normal": drawn, "signs": drawn.sign(), "uneven signs": (drawn + 1).sign() * 0.3,
        "outlier": drawn + 100 * torch.eye(192, device=where), "zeros": 0 * drawn,
    }[kind].bfloat16()  # fmt: skip
    folded = folding.fold(Norm(None, None), Linear(weight, None)).weight.double()
    exact = 0.5 * (weight.double() - weight.double().mean(1, keepdim=True))
    assert ((folded - exact).norm(dim=1) <= 2**-7 * exact.norm(dim=1)).all()
    assert (folded.sum(1).abs() <= 2**-12 * exact.norm(dim=1)).all()


def test_transposed_planes_change_no_bit(monkeypatch, where):
    """The last element's NaN must not reach the padding of the first one's columns."""
    inputs = draw(where, (2,), 5, c=128)
    inputs["x"][1, 0, 0] = torch.nan
    results = []
    for gains in (True, False):
        monkeypatch.setattr(inference, "gains_from_transposing", lambda *_, gains=gains: gains)
        monkeypatch.setattr(update._replayed_forward, "programs", {})
        with torch.no_grad():
            results.append(triangle_multiplicative_update(**inputs))
    assert results[0][0].isfinite().all()
    torch.testing.assert_close(*results, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("most_interleaved", [0, 1 << 29])
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_the_layout_of_the_planes_changes_no_bit(monkeypatch, where, direction, most_interleaved):
    """Inference has its own. Lines of 64 bytes give rows of 144 the room of 160."""
    monkeypatch.setattr(layouts, "_MOST_INTERLEAVED_BYTES", most_interleaved)
    monkeypatch.setattr(layouts, "_LINE_BYTES", 64)
    planes = layouts.new_passing_planes(torch.empty(2, 3, 131, 8, device=where), 16, BF16)
    assert planes.stride(2) == (16 * 160 if most_interleaved else 160)
    inputs = draw(where, (2,), 3)
    # Another eps makes it another kind of call, which no replay answers.
    options = {"direction": direction, "eps": 0.25 if most_interleaved else 0.5}
    first = triangle_multiplicative_update(**inputs, **options)
    inputs["x"].requires_grad_()
    assert torch.equal(first, triangle_multiplicative_update(**inputs, **options))


def test_the_widest_layers(where, check):
    check(draw(where, length=2, c=768), add_input=True)


def test_the_last_choice_of_each_kernel(monkeypatch, device, check):
    """Only wide fp32 on a small card needs these. No other test has these widths in fp32."""
    monkeypatch.setattr(fitting, "_first_to_fit", lambda ask, choices: [*choices][-1][-1])
    check(draw(device, length=3, c=56, h=8, dtype=FP32, biases=True), backward=True, add_input=True)


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("c", [64, 128, 256])
def test_forward_at_the_models_widths(device, check, c, direction):
    check(draw(device, c=c), direction, add_input=True)


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(("batch", "length"), [((), 1), ((2, 1, 2), 3), ((2,), 16)], ids=str)
def test_forward_at_any_length_and_batch(device, check, batch, length, direction):
    check(draw(device, batch, length), direction, add_input=True)


@pytest.mark.parametrize(("c", "h"), [(64, 128), (96, 40), (384, 192)])
def test_forward_at_other_widths(device, check, c, h):
    inputs = draw(device, (2 if h < 64 else 1,), 3, c, h, biases=True)
    extras = {"residual": torch.randn_like(inputs["x"]), "drop_mask": drop_mask_for(inputs["x"])}
    check(inputs | extras)


@pytest.mark.parametrize(("c", "direction"), [(128, "outgoing"), (256, "incoming")])
def test_backward_at_the_models_widths(device, check, c, direction):
    check(draw(device, c=c), direction, backward=True, add_input=True)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_lines_longer_than_a_tile(device, check, direction):
    check(draw(device, length=131, c=8), direction, backward=True)


@pytest.mark.parametrize("dtype", [FP16, FP32], ids=str)
def test_backward_with_every_option(device, check, dtype):
    inputs = draw(device, (2,), 7, c=24, h=40, dtype=dtype, biases=True)
    inputs["mask"] = (inputs["mask"] * torch.rand(2, 7, 7, device=device)).to(dtype)
    inputs["residual"] = torch.randn_like(inputs["x"])
    inputs["drop_mask"] = drop_mask_for(inputs["x"]).view(14, 24)
    check(inputs, "incoming", backward=True)


@pytest.mark.parametrize("device", ["sim_sm90"], indirect=True)
def test_fused_backward_with_every_option(device, check):
    """Masks that need no gradient leave each projection to one kernel."""
    inputs = draw(device, (2,), 2, c=64, h=128, biases=True)
    inputs["mask"] = torch.rand(2, 2, 2).bfloat16()
    inputs["residual"] = torch.randn_like(inputs["x"])
    inputs["drop_mask"] = drop_mask_for(inputs["x"])
    check(inputs, "incoming", backward=True, fixed=("mask", "drop_mask"))


@pytest.mark.parametrize("device", ["sim_sm90"], indirect=True)
def test_fused_backward_with_frozen_weights(device, check):
    """The hidden channels do not fill the last chunk."""
    inputs = draw(device, length=3, c=32, h=24, biases=True)
    del inputs["norm_in_weight"], inputs["norm_in_bias"]
    check(inputs, backward=True, fixed=inputs.keys() - {"x"})


@pytest.mark.parametrize("device", ["sim_sm90"], indirect=True)
@pytest.mark.parametrize("c", [16, 32, 64], ids=["by parts", "streamed", "resident"])
def test_constant_rows_have_the_gradients_of_zeros(device, c):
    inputs = draw(device, length=3, c=c)
    x, d_out = inputs["x"], torch.randn_like(inputs["x"])
    x[0, 1] = 0
    want = run(triangle_multiplicative_update, inputs, "outgoing", d_out)
    x[0, 1] = torch.tensor([100, -1e9, 1e20])[:, None]
    ours = run(triangle_multiplicative_update, inputs, "outgoing", d_out)
    for name, each in want.items():  # The two differ in their roundings.
        assert (ours[name] - each).norm() <= 2 * torch.finfo(BF16).eps * each.norm(), name


def test_backward_with_no_option(device, check):
    inputs = draw(device, c=16)
    required = ["x", "p_in_weight", "g_in_weight", "p_out_weight", "g_out_weight"]
    check({name: inputs[name] for name in required}, backward=True)


def test_autocast_with_fp32_input_and_weights(device, check):
    inputs = draw(device, c=32, dtype=FP32)
    check(inputs, backward=True, add_input=True, wrap=torch.autocast(device, BF16))


@pytest.mark.parametrize("dtype", [FP16, FP32], ids=str)
def test_small_fp16_gradients_of_a_large_input(device, assert_as_accurate, dtype):
    inputs = draw(device, c=32, dtype=dtype, biases=True)
    inputs["x"] *= 300
    d_out = torch.randn_like(inputs["x"]) * (2**-14 if dtype == FP32 else 2**-3)
    ours, eager = (
        run(torch.autocast(device, FP16)(f), inputs, "outgoing", d_out)
        for f in (triangle_multiplicative_update, reference_update)
    )
    exact = run(reference_update, inputs, "outgoing", d_out, torch.float64)
    assert_as_accurate(ours, eager, exact)


@pytest.mark.gpu
@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(("length", "c"), [(385, 128), (300, 256), (140, 512), (70, 768)])
def test_real_sizes(check, length, c, direction):
    inputs = draw("cuda", length=length, c=c)
    inputs["drop_mask"] = drop_mask_for(inputs["x"])
    # At 128 channels, a gradient for the drop mask selects other kernels.
    for fixed in [(), ("drop_mask",)][: 1 + (c == 128)]:
        check(inputs, direction, backward=True, add_input=True, fixed=fixed)


@pytest.mark.gpu
@pytest.mark.parametrize(("train", "limit"), [(False, 3.2), (True, 6.3)])
def test_peak_memory_in_pair_sized_tensors(train, limit):
    inputs = draw("cuda", length=768, c=128)
    d_out = torch.randn_like(inputs["x"]) if train else None
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run(triangle_multiplicative_update, inputs, "outgoing", d_out, add_input=True)
    assert torch.cuda.max_memory_allocated() - before <= limit * inputs["x"].nbytes


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements():
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 40 * 2**30:
        pytest.skip("needs 40 GiB")
    parameters = random_parameters(256, 256, BF16, "cuda")
    x = torch.randn(4096, 4096, 256, device="cuda", dtype=BF16)
    out = triangle_multiplicative_update(x, **parameters)
    # Where some rows cross the same columns, the result depends on those rows alone.
    chosen = torch.tensor([0, 2047, 2049, 4095], device="cuda")
    exact = {name: tensor.float() for name, tensor in parameters.items()}

    def norm(name, t):
        return torch.layer_norm(t, (256,), exact[name + "_weight"], exact[name + "_bias"])

    rows = norm("norm_in", x[chosen].float())
    a, b = (rows @ exact["p_in_weight"].T * (rows @ exact["g_in_weight"].T).sigmoid()).chunk(2, -1)
    value = norm("norm_out", torch.einsum("ikc,jkc->ijc", a, b)) @ exact["p_out_weight"].T
    want = value * (rows[:, chosen] @ exact["g_out_weight"].T).sigmoid()
    assert (out[chosen][:, chosen] - want).norm() < 1e-2 * want.norm()
