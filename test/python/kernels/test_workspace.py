"""TriMul with `out` and `workspace_bytes`."""

import re

import pytest
import torch

from tegula_kernels import triangle_multiplicative_update
from tegula_kernels._trimul.reference import random_parameters, sampled_update

BF16 = torch.bfloat16
DIRECTIONS = ["outgoing", "incoming"]


def draw(device, batch=2, length=19, c=16, h=24):
    inputs = random_parameters(c, h, BF16, device, biases=True)
    inputs["x"] = torch.randn(batch, length, length, c, device=device, dtype=BF16)
    inputs["mask"] = torch.rand(batch, length, length, device=device) > 0.1
    inputs["drop_mask"] = torch.rand(batch, 1, length, c, device=device, dtype=BF16)
    return inputs | {"residual": inputs["x"]}


def least_budget(**arguments):
    with pytest.raises(ValueError, match="workspace_bytes must be at least") as error:
        triangle_multiplicative_update(**arguments, workspace_bytes=0)
    return int(re.search(r"\d+", str(error.value))[0])


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("in_place", [True, False], ids=["in_place", "apart"])
@pytest.mark.parametrize("slack", [1, 1.5, 8])
def test_the_budget_holds_and_the_result_is_the_same(where, peak_bytes, direction, in_place, slack):
    inputs = draw(where) | {"direction": direction}
    want = triangle_multiplicative_update(**inputs)
    inputs["out"] = inputs["x"] if in_place else torch.empty_like(want)
    budget = slack * least_budget(**inputs)
    peak = peak_bytes(
        lambda: triangle_multiplicative_update(**inputs, workspace_bytes=budget), where
    )
    assert torch.equal(inputs["out"], want)
    assert 0 < peak <= budget


def assert_least_budget_holds(inputs, where, peak_bytes):
    want = triangle_multiplicative_update(**inputs)
    inputs["out"] = torch.empty_like(want)
    budget = least_budget(**inputs)
    peak = peak_bytes(
        lambda: triangle_multiplicative_update(**inputs, workspace_bytes=budget), where
    )
    assert torch.equal(inputs["out"], want)
    assert peak <= budget


def test_fp16_with_a_drop_mask_of_rows_in_bands(where, peak_bytes):
    inputs = {n: t.half() if t.is_floating_point() else t for n, t in draw(where).items()}
    inputs["p_in_weight"] *= 300
    inputs["drop_mask"] = torch.rand(2, 19, 1, 1, device=where)
    assert_least_budget_holds(inputs, where, peak_bytes)


def test_bands_share_the_deviations_of_a_folded_norm(where, peak_bytes):
    x = torch.randn(17, 17, 192, device=where, dtype=BF16)
    inputs = random_parameters(192, 192, BF16, where) | {"x": x, "residual": x}
    assert_least_budget_holds(inputs | {"direction": "incoming"}, where, peak_bytes)


def test_the_least_budget_is_the_least_and_is_lower_apart(where):
    inputs = draw(where, length=40)
    least = least_budget(**inputs)
    with pytest.raises(ValueError, match=f"at least {least} "):
        triangle_multiplicative_update(**inputs, workspace_bytes=least - 1)
    assert least < least_budget(**inputs, out=inputs["x"])


def test_copies_of_strided_arguments_count(where, peak_bytes):
    inputs = draw(where, batch=1)
    inputs["x"] = inputs["residual"] = inputs["x"].transpose(1, 2)
    assert_least_budget_holds(inputs, where, peak_bytes)


def test_out_may_be_the_residual_and_is_returned(where):
    inputs = draw(where)
    residual = inputs["residual"] = torch.randn_like(inputs["x"])
    want, version = triangle_multiplicative_update(**inputs), residual._version
    assert torch.equal(triangle_multiplicative_update(**inputs, workspace_bytes=2**20), want)
    budget = least_budget(**inputs, out=residual)
    assert (
        triangle_multiplicative_update(**inputs, out=residual, workspace_bytes=budget) is residual
    )
    assert torch.equal(residual, want)
    assert residual._version > version


@pytest.mark.parametrize("shape", [(), (0,), (2, 1)], ids=str)
def test_any_batch_in_inference_mode(where, shape):
    with torch.inference_mode():
        inputs = random_parameters(16, 16, BF16, where)
        x = torch.randn(*shape, 3, 3, 16, device=where, dtype=BF16)
        want = triangle_multiplicative_update(x, **inputs, residual=x)
        triangle_multiplicative_update(x, **inputs, residual=x, out=x)
    assert torch.equal(x, want)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_in_place_when_compiled(where, dtype):
    inputs = {n: t.to(dtype) if t.is_floating_point() else t for n, t in draw(where).items()}
    want = triangle_multiplicative_update(**inputs)
    budget = least_budget(**inputs, out=inputs["x"])
    compiled = torch.compile(triangle_multiplicative_update, fullgraph=True)
    compiled(**inputs, out=inputs["x"], workspace_bytes=budget)
    assert torch.equal(inputs["x"], want)


def test_errors_name_the_argument():
    inputs = draw("cpu", length=4)
    x = inputs["x"]
    both = torch.cat([x, x])
    for changes, error, message in [
        ({"out": x[:1]}, ValueError, "out must have shape"),
        ({"out": x.float()}, TypeError, "out must have dtype"),
        ({"out": x.clone().transpose(1, 2)}, ValueError, "out must be contiguous"),
        ({"x": both[:2], "out": both[1:3]}, ValueError, "overlap x"),
        ({"drop_mask": x.view(-1, 16)[:8], "out": x}, ValueError, "overlap drop_mask"),
        ({"workspace_bytes": float("nan")}, TypeError, "workspace_bytes must be a number"),
        ({"workspace_bytes": "1 GB"}, TypeError, "workspace_bytes must be a number"),
        ({"workspace_bytes": 2**20, "x": x.clone().requires_grad_()}, ValueError, "no_grad"),
    ]:
        with pytest.raises(error, match=message):
            triangle_multiplicative_update(**inputs | changes)


@pytest.mark.gpu
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_8192_tokens_in_place(peak_bytes, direction):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 45 * 10**9:
        pytest.skip("needs 45 GB")
    parameters = random_parameters(128, 128, BF16, "cuda")
    x = torch.randn(8192, 8192, 128, device="cuda", dtype=BF16)
    mask = torch.rand(8192, 8192, device="cuda") > 0.1
    chosen = torch.tensor([0, 2047, 2049, 4096, 8191], device="cuda")
    want = sampled_update(x, direction, mask, chosen, **parameters)
    options = {"out": x, "workspace_bytes": 1.5 * x.nbytes, **parameters}
    peak = peak_bytes(lambda: triangle_multiplicative_update(x, direction, mask, **options), "cuda")
    assert peak <= 1.5 * x.nbytes
    assert (x[chosen[:, None], chosen] - want).norm() < 1e-2 * want.norm()
