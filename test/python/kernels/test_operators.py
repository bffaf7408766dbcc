"""TriMul and LayerNorm as operators: under tracers, checkpointing and CUDA graphs."""

import functools
import io

import pytest
import torch
from operator_checks import Recorder, assert_same, capture
from torch.utils import checkpoint

import tegula
from tegula_kernels import (
    LayerNorm,
    TriangleMultiplicativeUpdate,
    layer_norm,
    triangle_multiplicative_update,
)
from tegula_kernels._trimul.reference import random_parameters

pytestmark = pytest.mark.usefixtures("default_checks")

BF16, FP32 = torch.bfloat16, torch.float32
OPERATORS = torch.ops.tegula_kernels
C = 16


class Block(torch.nn.Module):
    def __init__(self, device, dtype=BF16):
        super().__init__()
        self.update = TriangleMultiplicativeUpdate(C, device=device, dtype=dtype)
        self.norm = LayerNorm(C, device=device, dtype=dtype)

    def forward(self, x, mask):
        return self.norm(self.update(x, mask, residual=x))


def draw(device, length=5, dtype=BF16, batch=1):
    x = torch.randn(batch, length, length, C, device=device, dtype=dtype, requires_grad=True)
    return x, torch.rand(batch, length, length, device=device) > 0.1


def step(function, block, x, mask):
    """Returns the output and every gradient."""
    out = function(x, mask)
    return out.detach(), *torch.autograd.grad(out, (x, *block.parameters()), x.detach().to(out))


def test_opcheck_of_trimul(where):
    x, mask = draw(where)
    parameters = {n: t.requires_grad_() for n, t in random_parameters(C, C, BF16, where).items()}
    arguments = {"mask": mask, "residual": torch.randn_like(x).requires_grad_(), **parameters}
    torch.library.opcheck(OPERATORS.triangle_multiplicative_update.default, (x,), arguments)


def test_opcheck_of_layer_norm(where):
    x, _ = draw(where)
    weight = torch.randn(C, device=where, requires_grad=True)
    torch.library.opcheck(OPERATORS.layer_norm.default, (x.transpose(1, 2), [C], weight))


def test_the_fakes_of_the_private_operators_match_them(where):
    calls = []
    block, (x, mask) = Block(where), draw(where)
    with Recorder(calls):
        step(block, block, x.transpose(1, 2), mask)
        with torch.no_grad():
            block.update(x, mask, residual=x)
            block.update(x, mask, residual=x, workspace_bytes=2**20)
    assert len(calls) == 6
    for operator, args in calls:
        torch.library.opcheck(operator, args, test_utils=["test_schema", "test_faketensor"])


def test_eager_calls_bypass_the_dispatcher(where):
    block, inputs = Block(where), draw(where)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        step(block, block, *inputs)
    names = {event.name for event in profile.events()}
    assert "aten::empty" in names
    assert not any(name.startswith("tegula") for name in names)


def test_fake_tensors_give_shapes_and_run_nothing():
    with torch._subclasses.FakeTensorMode():
        block, inputs = Block("cpu"), draw("cpu", length=100_000)
        out, d_x, *_ = step(block, block, *inputs)
    assert out.shape == d_x.shape == (1, 100_000, 100_000, C)


def test_the_operators_check_their_arguments():
    with pytest.raises(TypeError, match="p_in_weight"):
        OPERATORS.triangle_multiplicative_update(torch.ones(3, 3, C))
    with pytest.raises(ValueError, match="bias"):
        OPERATORS.layer_norm(torch.ones(3, C), [C], None, torch.ones(3))


def test_one_graph_and_one_set_of_binaries_serve_all_lengths(where):
    """In the simulator the longest would take minutes, so its launches are only compiled."""
    block = Block(where)
    compiled = torch.compile(block, fullgraph=True, dynamic=True)
    binaries = {}

    def record(kernel, grid, args, kwargs):
        if length == 705 and where == "cpu":
            binaries[length].add(id(kernel.warmup(*args, grid=grid, **kwargs)))
        else:
            binaries[length].add(id(kernel[grid](*args, **kwargs)))

    for length in (7, 33, 64, 705):
        inputs, binaries[length] = draw(where, length), set()
        stance = torch.compiler.set_stance("default" if length == 7 else "fail_on_recompile")
        # The override holds for one thread, which the backward must therefore not leave.
        with (
            stance,
            tegula.override_launches(record),
            torch.autograd.set_multithreading_enabled(False),
        ):
            result = step(compiled, block, *inputs)
        assert binaries[length] == binaries[7] != set()
        if length < 64 or where == "cuda":
            assert_same(result, step(block, block, *inputs))


def test_every_option_and_batch_dimensions_when_compiled(where):
    x = torch.randn(2, 1, 3, 3, C, device=where, dtype=BF16)
    inputs = random_parameters(C, 8, BF16, where, biases=True)
    inputs |= {"x": x, "residual": x + 1, "mask": x[..., 0].abs(), "drop_mask": x[:, :, :1].abs()}
    leaves = [tensor.requires_grad_() for tensor in inputs.values()]
    compiled = torch.compile(triangle_multiplicative_update, backend="aot_eager", fullgraph=True)
    outs = [
        function(**inputs, direction="incoming", precision=0)
        for function in (compiled, triangle_multiplicative_update)
    ]
    assert_same(*((out, torch.autograd.grad(out, leaves, x)) for out in outs))


def test_autocast_when_compiled(where):
    block, inputs = Block(where, FP32), draw(where, dtype=FP32)
    compiled = torch.compile(block.update, backend="aot_eager", fullgraph=True)
    results = [
        step(torch.autocast(where, BF16)(f), block.update, *inputs)
        for f in (compiled, block.update)
    ]
    assert [tensor.dtype for tensor in results[0][:2]] == [BF16, FP32]
    assert_same(*results)


@pytest.mark.parametrize("strict", [False, True])
def test_export_with_a_dynamic_length(where, strict):
    block, length = Block(where), torch.export.Dim("length", min=2, max=10_000)
    shapes = [{1: length, 2: length}] * 2
    file = io.BytesIO()
    program = torch.export.export(block, draw(where), dynamic_shapes=shapes, strict=strict)
    torch.export.save(program, file)
    program = torch.export.load(file)
    called = [node.target for node in program.graph.nodes if node.op == "call_function"]
    assert OPERATORS.triangle_multiplicative_update.default in called
    assert OPERATORS.layer_norm.default in called
    inputs = draw(where, length=9)
    want = step(block, block, *inputs)
    for module in (program.module(), program.run_decompositions().module()):
        assert_same(step(module, module, *inputs), want)


def recompute_everything():
    return checkpoint.create_selective_checkpoint_contexts([])


@pytest.mark.parametrize(
    "options",
    [
        {"use_reentrant": True},
        {"use_reentrant": False},
        {"use_reentrant": False, "context_fn": recompute_everything},
    ],
    ids=["reentrant", "hooks", "selective"],
)
def test_activation_checkpointing(where, options):
    block, (x, mask) = Block(where), draw(where)
    out = checkpoint.checkpoint(block, x, mask, **options)
    out.backward(x.detach())
    gradients = [leaf.grad for leaf in (x, *block.parameters())]
    assert_same((out, *gradients), step(block, block, x, mask))


def test_activation_checkpointing_when_compiled(where):
    block, inputs = Block(where), draw(where)
    function = functools.partial(checkpoint.checkpoint, block, use_reentrant=False)
    compiled = torch.compile(lambda x, mask: function(x, mask), backend="aot_eager", fullgraph=True)
    assert_same(step(compiled, block, *inputs), step(block, block, *inputs))


def test_inference_mode_when_compiled(where):
    block, (x, mask) = Block(where), draw(where)

    def function(x):
        return layer_norm(block.update(x, mask, residual=x), x.shape[-1:])

    with torch.inference_mode():
        assert_same(torch.compile(function, backend="aot_eager", fullgraph=True)(x), function(x))


@pytest.mark.gpu
def test_a_cuda_graph_replays_a_training_step():
    block, (x, mask) = Block("cuda"), draw("cuda", length=70)
    graph, captured = capture(lambda: step(block, block, x, mask))
    for _ in range(2):
        with torch.no_grad():
            x.normal_()
            block.update.p_out.weight.neg_()
        graph.replay()
        assert_same(captured, step(block, block, x, mask))


@pytest.mark.gpu
def test_reduce_overhead():
    block = Block("cuda")
    compiled = torch.compile(block, fullgraph=True, mode="reduce-overhead")
    torch._dynamo.utils.counters.clear()
    for _ in range(4):
        inputs = draw("cuda", length=70)
        torch.compiler.cudagraph_mark_step_begin()
        assert_same(step(compiled, block, *inputs), step(block, block, *inputs))
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
