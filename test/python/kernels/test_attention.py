"""`triangle_attention` against fp64, and beside eager PyTorch in the same dtype."""

import pytest
import torch

from tegula_kernels import triangle_attention
from tegula_kernels._attention.reference import reference_attention

BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32
LEAVES = ("q", "k", "v", "bias")


def draw(device, dtype=BF16, batch=1, rows=4, heads=2, queries=21, keys=70, d=32):
    """Returns views like those that models pass. Row 0 keeps a prefix, and row 1 no key."""
    inputs = {
        name: torch.randn(batch, rows, length, heads, d).to(device, dtype).transpose(2, 3)
        for name, length in (("q", queries), ("k", keys), ("v", keys))
    }
    inputs["bias"] = torch.randn(batch, 1, queries, keys, heads).to(device, dtype).movedim(4, 2)
    mask = torch.rand(batch, rows, 1, 1, keys, device=device) > 0.3
    mask[:, 0], mask[:, 1:2] = torch.arange(keys, device=device) < keys - 3, False
    return inputs | {"mask": mask}


def step(function, inputs, d_out, dtype=None, **options):
    leaves = {n: inputs[n].detach().to(dtype or inputs[n].dtype).requires_grad_() for n in LEAVES}
    out = function(**(inputs | leaves), **options)
    gradients = torch.autograd.grad(out, list(leaves.values()), d_out.to(out.dtype))
    return {"out": out.detach(), **dict(zip(LEAVES, gradients, strict=True))}


@pytest.fixture
def assert_right(assert_as_accurate):
    def compare(inputs, **options):
        d_out = torch.randn_like(inputs["q"])
        ours, eager = (
            step(function, inputs, d_out, **options)
            for function in (triangle_attention, reference_attention)
        )
        exact = step(reference_attention, inputs, d_out, torch.float64, **options)
        assert_as_accurate(ours, eager, exact)
        return ours

    return compare


def test_result_and_gradients(device, assert_right):
    assert_right(draw(device, batch=2, queries=131, keys=141, heads=1))


@pytest.mark.parametrize(("dtype", "d"), [(FP16, 16), (FP32, 12)], ids=str)
def test_other_types_and_head_sizes(where, assert_right, dtype, d):
    assert_right(draw(where, dtype, rows=3, d=d), scale=-0.4)


@pytest.mark.parametrize(("rows", "queries", "keys"), [(1, 1, 2), (7, 3, 128), (40, 2, 5)])
def test_any_sizes_without_a_mask(where, assert_right, rows, queries, keys):
    inputs = draw(where, rows=rows, queries=queries, keys=keys)
    assert_right({name: inputs[name].contiguous() for name in LEAVES})


@pytest.mark.parametrize("offset", [-200, 200])
def test_logits_beyond_the_range_of_an_exponential(where, assert_right, offset):
    inputs = draw(where, queries=70)
    inputs["bias"][:, :, 0, 5] += offset
    inputs["bias"][:, :, 1, 66, 65:] += offset
    inputs["bias"][:, :, :, :, 2] = -torch.inf
    assert_right(inputs)


@pytest.mark.parametrize("level", [-1e30, -torch.inf])
def test_a_query_whose_bias_hides_all_kept_keys_weighs_them_alike(where, level):
    inputs = draw(where)
    inputs["mask"][..., 9] = False
    inputs["q"][:, :, :, 3], inputs["bias"][:, :, :, 3] = 0, 0
    d_out = torch.randn_like(inputs["q"])
    d_out[:, :, :, 4:] = 0
    exact = step(reference_attention, inputs, d_out, torch.float64)
    inputs["bias"][:, :, :, 3], inputs["bias"][..., 9] = level, 0
    for name, ours in step(triangle_attention, inputs, d_out).items():
        assert (ours - exact[name]).norm() < 2**-7 * exact[name].norm(), name


@pytest.mark.parametrize("poison", [torch.nan, torch.inf, 1e4])
def test_a_masked_out_key_changes_no_bit(where, poison):
    inputs = draw(where)
    inputs["mask"][..., 7] = False
    clean = triangle_attention(**inputs)
    for name in "kv":
        inputs[name].masked_fill_(~inputs["mask"].mT, poison)
    inputs["bias"][..., 7] = poison
    out = triangle_attention(**inputs)
    assert torch.equal(out[:, [0, 2, 3]], clean[:, [0, 2, 3]])
    assert out.isfinite().all()


def test_lengths_aux_and_missing_axes(where):
    q, k, v, bias, _ = draw(where).values()
    bias[:, :, 1, 4] -= 1e4
    lengths = torch.tensor([70, 0, 99, 33], dtype=torch.int32, device=where).view(4, 1, 1, 1)
    mask = torch.arange(70, device=where) < lengths
    out, log_sum, top = triangle_attention(
        q[0], k[0], v[0], bias[0, 0], return_aux=True, kv_lengths=lengths
    )
    assert torch.equal(out, triangle_attention(q, k, v, bias, mask))
    logits = (q.double() @ k.double().mT * 32**-0.5 + bias).masked_fill(~mask, -1e9)
    torch.testing.assert_close(log_sum, logits.logsumexp(-1).float())
    torch.testing.assert_close(top, logits.amax(-1).float())


def test_autocast_rounds_all_but_the_bias(where):
    inputs = draw(where, FP32)
    with torch.autocast(where, BF16):
        out = triangle_attention(**inputs)
    inputs |= {name: inputs[name].bfloat16() for name in "qkv"}
    assert torch.equal(out, triangle_attention(**inputs))
    exact = reference_attention(*(inputs[name].double() for name in LEAVES), inputs["mask"])
    assert (out - exact).norm() < 2**-8 * exact.norm()


@pytest.mark.parametrize("sizes", [{"batch": 0}, {"queries": 0}, {"keys": 0}], ids=str)
def test_empty_tensors(where, sizes):
    inputs = draw(where, **sizes)
    d_out = torch.ones_like(inputs["q"])
    ours, eager = (step(f, inputs, d_out) for f in (triangle_attention, reference_attention))
    torch.testing.assert_close(ours, eager)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda t: {"q": t["q"].double()}, TypeError, "q must have dtype"),
        (lambda t: {"k": t["k"].half()}, TypeError, "k must have dtype torch.bfloat16"),
        (lambda t: {"v": t["v"][:, :3]}, ValueError, r"v must have shape \[1, 4, 2, 70, 32\]"),
        (lambda t: {"q": t["q"][None]}, ValueError, r"q must have shape \[B, N, H, Q, D\]"),
        (lambda t: {"bias": t["bias"].mT}, ValueError, "bias must broadcast to"),
        (lambda t: {"bias": None}, TypeError, "bias must be a tensor"),
        (lambda t: {"mask": t["mask"].mT}, ValueError, "mask must broadcast to"),
        (lambda t: {"kv_lengths": t["mask"].sum(-1)}, ValueError, "mask and kv_lengths"),
        (lambda t: {"mask": None, "kv_lengths": t["q"]}, TypeError, "kv_lengths must have dtype"),
        (lambda t: {"scale": "1"}, TypeError, "scale must be a number"),
    ],
)
def test_errors_name_the_argument(change, error, message):
    inputs = draw("cpu")
    with pytest.raises(error, match=message):
        triangle_attention(**(inputs | change(inputs)))
