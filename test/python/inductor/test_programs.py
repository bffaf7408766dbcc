"""Programs give eager's results through torch.compile, with tegula compiling their kernels."""

from collections.abc import Callable
from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import flex_attention as flex

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("enabled"),
    # Lowering a graph takes far longer than its kernels do, so one simulated target must do.
    pytest.mark.parametrize(
        "device", ["sim_sm90", pytest.param("gpu_sm90", marks=pytest.mark.gpu)], indirect=True
    ),
]


class Program(NamedTuple):
    function: Callable
    inputs: Callable
    kind: str  # A part of the name of a kernel that must run.
    options: tuple = ()
    backward: bool = False


def normal(*shapes):
    return lambda: [torch.randn(shape) for shape in shapes]


def indexed(shape, count):
    return lambda: [torch.randn(shape), torch.randint(shape[0], (count,))]


def integers():
    return [torch.randint(-50, 50, (3, 40)), torch.randint(1, 9, (40,))]


def with_nans():
    x = torch.randn(5, 70).round()
    x[1, 9] = x[1, 30] = x[3, 0] = torch.nan
    return [x]


def in_place(x, y):
    x.mul_(2).add_(y)
    y.copy_(x.sin())
    return x - y


def adam_step(p, q, g, h):
    torch._foreach_addcdiv_([p, q], [g, h], torch._foreach_add(torch._foreach_abs([g, h]), 1), 0.1)


def rotary(x, angle):
    first, second = x.chunk(2, -1)
    return x * angle.cos() + torch.cat([-second, first], -1) * angle.sin()


TEMPLATES = (
    ("max_autotune_gemm", True),
    ("max_autotune_gemm_backends", "TRITON"),
    ("test_configs.max_mm_configs", 2),
)

PROGRAMS = {
    "gelu": Program(lambda x, b: F.gelu(x + b), normal((7, 33), (33,)), "poi", backward=True),
    "special": Program(
        lambda x: (x.erfinv(), x.lgamma(), x.log1p(), x.atan2(x + 1), x**x, *x.frexp()),
        lambda: [torch.rand(50) * 0.9 + 0.05],
        "poi",
    ),
    "integers": Program(
        lambda a, b: (a // b, a % b, a << b, (a > b) ^ (a < 0), a.to(torch.int8)), integers, "poi"
    ),
    "casts": Program(
        lambda x: (x.to(torch.float8_e4m3fn).view(torch.uint8), x.bfloat16(), x.double().sqrt()),
        lambda: [torch.rand(64) * 9],
        "poi",
    ),
    "scales": Program(
        lambda x: x.view(torch.uint8)[::2] + 1,
        lambda: [(2.0 ** torch.arange(-8, 8)).to(torch.float8_e8m0fnu)],
        "poi",
    ),
    "transpose": Program(lambda x, y: x + y.T, normal((40, 24), (24, 40)), "poi"),
    "rotary": Program(rotary, normal((2, 5, 16), (5, 16)), "poi"),
    "in_place": Program(in_place, normal((70,), (70,)), "poi"),
    "concatenation": Program(
        lambda x, y: torch.cat([x.sum(1, True), y.amax(1, True), x * y], 1),
        normal((6, 20), (6, 20)),
        "per",
    ),
    "pooling": Program(
        lambda x: F.max_pool2d(F.pad(x, (1, 1, 1, 1), "reflect"), 2), normal((1, 2, 6, 6)), "poi"
    ),
    "embedding": Program(lambda w, i: F.embedding(i, w), indexed((9, 16), 20), "poi", (), True),
    "scatter": Program(
        lambda x, i: x.new_zeros(12).index_add(0, i, x[:, 0]), indexed((12, 2), 12), "poi"
    ),
    "bucketize": Program(
        torch.bucketize, lambda: [torch.randn(40), torch.linspace(-1, 1, 7)], "poi"
    ),
    "softmax": Program(lambda x: x.softmax(-1), normal((5, 50)), "per", backward=True),
    "long_softmax": Program(lambda x: x.log_softmax(-1), normal((2, 2500)), "red"),
    "layer_norm": Program(
        lambda x, w, b: F.layer_norm(x, (48,), w, b), normal((9, 48), (48,), (48,)), "per", (), True
    ),
    "variance": Program(lambda x: torch.var_mean(x, 1), normal((3, 2100)), "red"),
    "cross_entropy": Program(
        lambda x, i: F.cross_entropy(x.T, i), indexed((30, 6), 6), "per", backward=True
    ),
    "extremes": Program(
        lambda x: (*x.max(1), x.argmin(1), x.isnan().any(1), (x / 9 + 1).prod(1)), with_nans, "per"
    ),
    "columns": Program(lambda x: x.sum(0), normal((300, 12)), "red"),
    "cooperative": Program(
        lambda x: x.sum(),
        normal((5000,)),
        "unk",
        (("triton.cooperative_reductions", True), ("triton.force_cooperative_reductions", True)),
    ),
    "scans": Program(lambda x: (x.cumsum(1), *x.cummax(1)), normal((4, 45)), "per"),
    "long_scan": Program(lambda x: x.cumsum(0), lambda: [torch.randint(9, (20000,))], "spl"),
    "sort": Program(
        lambda x: x.sort(dim=1, stable=True, descending=True),
        lambda: [integers()[0][:, :12]],
        "per",
    ),
    "foreach": Program(adam_step, normal((40,), (3, 9), (40,), (3, 9)), "for"),
    "block_pointers": Program(
        lambda x, y: (x * y).sum(1),
        normal((8, 64), (8, 64)),
        "per",
        (("triton.use_block_ptr", True),),
    ),
    "mm": Program(lambda a, b: (a @ b).relu(), normal((24, 40), (40, 32)), "tem", TEMPLATES),
    "bmm": Program(torch.bmm, normal((2, 16, 24), (2, 24, 16)), "tem", TEMPLATES),
}


def outcome(function, inputs, device, backward):
    """Returns the results, the inputs as they are afterwards, and their gradients."""
    inputs = [x.to(device, copy=True) for x in inputs]
    leaves = [x.requires_grad_() for x in inputs if backward and x.is_floating_point()]
    results = function(*inputs)
    if backward:
        weights = torch.linspace(-1, 2, results.numel(), device=device).view(results.shape)
        results.backward(weights)
    return results, [x.double() for x in inputs], [x.grad for x in leaves]


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, equal_nan=True)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(device, launched, name):
    function, make_inputs, kind, options, backward = PROGRAMS[name]
    torch.manual_seed(0)
    inputs = make_inputs()
    compiled = torch.compile(function, fullgraph=True, options=dict(options))
    assert_same(*(outcome(each, inputs, device, backward) for each in (compiled, function)))
    assert any(f"_{kind}_" in each for each in launched), launched


def test_one_binary_serves_all_sizes(device, launched):
    def function(x):
        return (x - x.mean(1, keepdim=True)).flip(0)

    compiled = torch.compile(function, dynamic=True)
    torch.manual_seed(0)
    for index, shape in enumerate([(5, 70), (16, 96), (33, 71)]):
        x = torch.randn(shape, device=device)
        with torch.compiler.set_stance("fail_on_recompile" if index else "default"):
            assert_same(compiled(x), function(x))
    assert launched


def test_a_negative_integer_gets_a_binary_of_its_own(device, launched):
    def function(x, shift):
        return (torch.arange(40, device=device) + shift) // 4 + x

    compiled, x = torch.compile(function, dynamic=True), torch.arange(40, device=device)
    for shift in (7, -23, 9):
        assert torch.equal(compiled(x, shift), function(x, shift))
    assert len(launched) >= 3


def test_an_input_that_is_not_aligned(device, launched):
    compiled, x = torch.compile(torch.neg), torch.arange(2052.0, device=device)
    for start in (0, 1):
        assert torch.equal(compiled(x[start:][:2048]), -x[start:][:2048])
    assert launched


def test_dropout_keeps_its_mask_for_the_backward(device, launched):
    torch.manual_seed(0)
    x = torch.ones(4000, device=device, requires_grad=True)
    y = torch.compile(lambda x: F.dropout(x, 0.5))(x)
    y.sum().backward()
    assert set(y.tolist()) == {0, 2} and abs(y.mean().item() - 1) < 0.1
    assert torch.equal(x.grad, y) and launched


@pytest.fixture
def flex_templates(monkeypatch, device):
    """On the CPU torch has a C++ template in place of the kernels, and no backward."""
    if device == "cpu":
        from torch._inductor.kernel.flex import flex_attention as lowering
        from torch._inductor.kernel.flex import flex_decoding

        monkeypatch.setattr(flex_decoding, "get_split_k", lambda *sizes: 2)  # It asks the GPU.
        monkeypatch.setattr(flex, "_validate_device", lambda *tensors: None)
        for function in (lowering.flex_attention.__wrapped__, flex._apply_kernel_options):
            constants = ("none" if each == "cpu" else each for each in function.__code__.co_consts)
            code = function.__code__.replace(co_consts=tuple(constants))
            monkeypatch.setattr(function, "__code__", code)


# Blocks that torch chooses for an H100, under which loads go by TMA.
HOPPER = {"BLOCK_M": 128, "BLOCK_N": 64, "num_warps": 8, "num_stages": 3}
HOPPER |= {"BLOCK_M1": 64, "BLOCK_N1": 128, "BLOCK_M2": 128, "BLOCK_N2": 64}


@pytest.mark.parametrize(
    "queries, keys, head, dtype, options",
    [
        pytest.param(128, 160, 16, torch.float32, None, id="training"),
        pytest.param(384, 384, 64, torch.float16, HOPPER, id="hopper"),
        pytest.param(1, 160, 16, torch.float32, None, id="decode"),
    ],
)
def test_flex_attention(device, launched, flex_templates, queries, keys, head, dtype, options):
    def keeps(batch, head, query, key):
        return (query + 40 >= key) & ((key // 128 != 1) | (query < 256))

    def bias(score, batch, head, query, key):
        return score + (key - query) / 64

    places = torch.arange(queries, device=device)[:, None], torch.arange(keys, device=device)
    blocks = flex.create_block_mask(keeps, 1, 1, queries, keys, device)

    def attention(*inputs):
        q, k, v = (each.to(dtype) for each in inputs)
        return flex.flex_attention(q, k, v, bias, blocks, kernel_options=options).float()

    def reference(q, k, v):
        scores = bias(q @ k.mT / head**0.5, 0, 0, *places)
        return scores.masked_fill(~keeps(0, 0, *places), -torch.inf).softmax(-1) @ v

    torch.manual_seed(0)
    inputs = [torch.randn(1, 1, n, head).to(dtype).float() for n in (queries, keys, keys)]
    compiled, backward = torch.compile(attention, fullgraph=True), queries > 1
    actual, expected = (outcome(each, inputs, device, backward) for each in (compiled, reference))
    tolerance = max(1e-4, 8 * torch.finfo(dtype).eps)
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)
    assert sum("_tem_" in each for each in launched) >= 1 + backward
