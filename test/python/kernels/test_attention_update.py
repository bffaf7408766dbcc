"""`triangle_attention_update` against fp64, and beside eager PyTorch in the same dtype."""

import re

import pytest
import torch

import tegula
from tegula_kernels import triangle_attention_update
from tegula_kernels._attention.reference import random_parameters, reference_update

BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32
NODES = ["starting", "ending"]


def draw(device, dtype=BF16, batch=(2,), length=7, c=32, heads=2, d=32):
    """The mask has holes, and its last row and column keep nothing."""
    inputs = random_parameters(c, heads, d, dtype, device)
    inputs["z"] = (torch.randn(*batch, length, length, c) * 2 + 1).to(device, dtype)
    inputs["mask"] = torch.rand(*batch, length, length, device=device) > 0.2
    inputs["mask"][..., -1], inputs["mask"][..., -1, :] = False, False
    return inputs


def step(function, inputs, d_out, dtype=None, adds_input=False, **options):
    leaves = {
        name: tensor.detach().to(dtype or tensor.dtype).requires_grad_()
        for name, tensor in inputs.items()
        if name != "mask"
    }
    out = function(
        **(inputs | leaves), **options, **{"residual": leaves["z"]} if adds_input else {}
    )
    gradients = torch.autograd.grad(out, list(leaves.values()), d_out.to(out.dtype))
    return {"out": out.detach(), **dict(zip(leaves, gradients, strict=True))}


@pytest.fixture
def assert_right(assert_as_accurate):
    def compare(inputs, autocast=False, **options):
        d_out = torch.randn_like(inputs["z"]).bfloat16()
        with torch.autocast(d_out.device.type, BF16, autocast):
            ours, eager = (
                step(function, inputs, d_out, **options)
                for function in (triangle_attention_update, reference_update)
            )
        exact = step(reference_update, inputs, d_out, torch.float64, **options)
        assert_as_accurate(ours, eager, exact)

    return compare


def test_result_and_gradients(device, assert_right):
    inputs = draw(device)
    for node, transpose_bias in ("starting", False), ("ending", False), ("ending", True):
        assert_right(inputs, node=node, transpose_bias=transpose_bias, adds_input=True)


def test_autocast_with_dropout_as_boltz_has_it(where, assert_right):
    inputs = draw(where, FP32, batch=(1,), length=9)
    inputs["drop_mask"] = torch.rand(1, 1, 9, 1, device=where)
    assert_right(inputs, autocast=True, node="ending", adds_input=True)


@pytest.mark.parametrize(("dtype", "node"), [(FP16, "starting"), (FP32, "ending")], ids=str)
def test_other_types_and_widths_with_a_residual(where, assert_right, dtype, node):
    inputs = draw(where, dtype, batch=(2, 1), length=7, c=24, heads=3, d=16)
    inputs["mask"] = inputs["mask"][0, 0].float()
    inputs["residual"] = torch.randn_like(inputs["z"])
    inputs["drop_mask"] = torch.rand(2, 1, 1, 7, 24).to(where, dtype)
    del inputs["norm_bias"]
    options = {"node": node, "norm_bias": None, "eps": 0.1}
    assert_right(inputs, **options)


@pytest.mark.parametrize("node", NODES)
def test_masked_out_nan_reaches_no_kept_position(where, node):
    inputs = draw(where)
    z, mask = inputs.pop("z"), inputs["mask"]

    def run(padding):
        padded = z.masked_fill(~mask[..., None], padding)
        return triangle_attention_update(padded, node, **inputs, residual=padded)[mask]

    assert torch.equal(run(torch.nan), run(0))
    assert torch.equal(run(torch.inf), run(0))


@pytest.mark.parametrize("node", NODES)
def test_a_budget_holds_and_changes_no_bit(where, peak_bytes, node):
    inputs = draw(where, length=4) | {"node": node, "transpose_bias": True}
    z = inputs.pop("z")
    want = triangle_attention_update(z, **inputs, residual=z)
    with pytest.raises(ValueError, match="workspace_bytes must be at least") as error:
        triangle_attention_update(z, **inputs, workspace_bytes=0)
    least = int(re.search(r"\d+", str(error.value))[0])
    for budget in least, 2 * least, 2**30:
        out = z.clone()

        def run(out=out, budget=budget):
            triangle_attention_update(out, **inputs, residual=out, out=out, workspace_bytes=budget)

        assert peak_bytes(run, where) <= budget
        assert torch.equal(out, want)


@pytest.mark.parametrize("sizes", [{"batch": (0,)}, {"length": 1}], ids=str)
def test_the_smallest_tensors(where, sizes):
    inputs = draw(where, **sizes)
    ours, eager = (
        step(function, inputs, inputs["z"], node="ending", adds_input=True)
        for function in (triangle_attention_update, reference_update)
    )
    for name, want in eager.items():
        assert (ours[name] - want).norm() <= 2**-6 * want.norm(), name


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda t: {"z": t["z"][:, 1:]}, ValueError, r"z must have shape \[..., L, L, c\]"),
        (lambda t: {"z": t["z"][..., 1:]}, ValueError, "last dimension of z must be a multiple"),
        (lambda t: {"node": "start"}, ValueError, "node must be 'starting' or 'ending'"),
        (lambda t: {"mask": t["mask"][:, 0]}, ValueError, "mask must have shape"),
        (lambda t: {"norm_bias": t["norm_bias"][1:]}, ValueError, "norm_bias must have shape"),
        (lambda t: {"q_weight": t["q_weight"][:20]}, ValueError, r"q_weight must have H \* D rows"),
        (lambda t: {"k_weight": t["k_weight"].float()}, TypeError, "k_weight must have dtype"),
        (lambda t: {"bias_weight": None}, TypeError, "bias_weight must be a tensor"),
        (lambda t: {"out_weight": t["q_weight"]}, ValueError, "out_weight must have shape"),
        (lambda t: {"residual": t["z"][0]}, ValueError, "residual must have shape"),
        (lambda t: {"drop_mask": t["mask"]}, ValueError, "drop_mask must broadcast"),
        (lambda t: {"eps": -1}, ValueError, "eps must not be negative"),
        (lambda t: {"out": t["z"].float()}, TypeError, "out must have dtype"),
        (lambda t: {"out": t["z"].transpose(1, 2)}, ValueError, "out must be contiguous"),
        (lambda t: {"out": t["z"], "drop_mask": t["z"]}, ValueError, "overlap drop_mask"),
        (lambda t: {"out": t["z"].requires_grad_()}, ValueError, "are for inference"),
        (lambda t: {"workspace_bytes": "1"}, TypeError, "workspace_bytes must be a number"),
    ],
)
def test_errors_name_the_argument(change, error, message):
    inputs = draw("cpu") | {"node": "starting"}
    with pytest.raises(error, match=message):
        triangle_attention_update(**(inputs | change(inputs)))


def train_step(**sizes):
    inputs = draw("cpu", batch=(1,), length=2, **sizes)
    step(triangle_attention_update, inputs, inputs["z"], adds_input=True, node="starting")


def test_the_usual_sizes_use_wgmma_and_tma(monkeypatch, decided):
    monkeypatch.setenv("TEGULA_TARGET", "sm_90a")
    binaries = {}

    def compile_only(kernel, grid, args, kwargs):
        binaries[kernel.__name__] = kernel.warmup(*args, target="sm_90a", **kwargs)

    with tegula.override_launches(compile_only):
        train_step(c=128, heads=4)
    assert {"quick_kernel", "bias_gradient_kernel"} < binaries.keys()
    for name, binary in binaries.items():
        assert not decided(binary, "dot", instruction="mma.sync"), name
        assert not decided(binary, "no-tma"), name


def test_the_widest_sizes_fit_the_smallest_card(footprints, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "sm_86")
    train_step(c=512, heads=4, d=128)
    assert 0 < max(footprint.shared for _, footprint in footprints) <= 99 * 1024


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("length", "c", "heads", "d"), [(259, 128, 4, 32), (140, 256, 8, 32), (70, 512, 4, 128)]
)
def test_real_sizes_are_right_and_repeatable(assert_right, length, c, heads, d):
    inputs = draw("cuda", batch=(1,), length=length, c=c, heads=heads, d=d)
    assert_right(inputs, node="starting", adds_input=True)
    steps = [step(triangle_attention_update, inputs, inputs["z"], node="ending") for _ in range(2)]
    torch.testing.assert_close(*steps, rtol=0, atol=0)


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements():
    """A batch of copies gives one element's results in each, and the sum of its gradients."""
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 60 * 2**30:
        pytest.skip("needs 60 GiB")
    inputs, copies = draw("cuda", batch=(1,), length=256, c=128, heads=4), 257
    one = step(triangle_attention_update, inputs, inputs["z"], node="ending")
    inputs["z"] = inputs["z"].repeat(copies, 1, 1, 1)
    assert inputs["z"].numel() > 2**31
    for name, many in step(triangle_attention_update, inputs, inputs["z"], node="ending").items():
        ours = many[-1:] if name in ("out", "z") else many.float() / copies
        assert (ours - one[name]).norm() < 2**-7 * one[name].norm(), name
