"""Triangle attention under tracers, checkpointing and CUDA graphs."""

import pickle

import pytest
import torch
from operator_checks import Recorder, assert_same, capture, step
from torch.utils import checkpoint

import tegula
from tegula_kernels import TriangleAttention, triangle_attention

pytestmark = pytest.mark.usefixtures("default_checks")

BF16 = torch.bfloat16
OPERATORS = torch.ops.tegula_kernels
C = 32


class Block(torch.nn.Module):
    """The update, and then the bare attention with its result as q, k, v and the bias."""

    def __init__(self, device, dtype=BF16):
        super().__init__()
        self.update = TriangleAttention(C, 1, 32, "ending", device=device, dtype=dtype)

    def forward(self, z, mask):
        z = self.update(z, mask, residual=z)
        heads, bias = z[:, :, None], z[:, None, None, :, :, 0]
        return triangle_attention(heads, heads, heads, bias, mask[:, :, None, None])


def draw(device, length=3, batch=1, dtype=BF16):
    z = torch.randn(batch, length, length, C, device=device, dtype=dtype, requires_grad=True)
    return z, torch.rand(batch, length, length, device=device) > 0.1


def _no_launches():
    return tegula.override_launches(lambda *launch: None)


def test_opcheck_of_the_public_and_the_private_operators(where):
    calls = []
    block, (z, mask) = Block(where), draw(where)
    with Recorder(calls), torch.autograd.set_multithreading_enabled(False), _no_launches():
        step(block, block, z, mask)
        with torch.no_grad():
            block.update(z, mask, residual=z, workspace_bytes=2**20)
    assert len(calls) == 5
    for operator, args in calls:
        with torch.no_grad(), _no_launches():
            torch.library.opcheck(operator, args, test_utils=["test_faketensor"])
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    heads, parameters = z[:, :, None].detach().requires_grad_(), block.parameters()
    for operator, args in [
        (OPERATORS.triangle_attention_with_aux, (heads, heads, heads, z[0, :, :, 0].detach())),
        (OPERATORS.triangle_attention_update, (z, "starting", mask, *parameters)),
    ]:
        torch.library.opcheck(operator, args, test_utils=checks)


def test_one_graph_serves_all_lengths(where):
    block = Block(where)
    compiled = torch.compile(block, backend="aot_eager", fullgraph=True, dynamic=True)
    for stance, length, batch in ("default", 3, 2), ("fail_on_recompile", 2, 3):
        inputs = draw(where, length, batch)
        with torch.compiler.set_stance(stance):
            assert_same(step(compiled, block, *inputs), step(block, block, *inputs))


def test_one_set_of_binaries_serves_all_lengths(where):
    block, binaries = Block(where), []

    def record(kernel, grid, args, kwargs):
        binaries[-1].append(id(kernel.warmup(*args, **kwargs)))

    for length, batch in (5, 2), (1, 1), (16, 16), (131, 1):
        binaries.append([])
        with tegula.override_launches(record), torch.autograd.set_multithreading_enabled(False):
            step(block, block, *draw(where, length, batch))
        assert binaries[-1] == binaries[0] != []


def test_checkpointing_and_out_when_compiled(where):
    block, (z, mask) = Block(where), draw(where)

    def train(z, mask):
        return checkpoint.checkpoint(block, z, mask, use_reentrant=False)

    def overwrite(z):
        return block.update(z, mask, residual=z, out=z, workspace_bytes=8 * z.numel() + 4000)

    compiled, want = torch.compile(train, backend="aot_eager", fullgraph=True), block.forward
    assert_same(step(compiled, block, z, mask), step(want, block, z, mask))
    assert_same(step(train, block, z, mask), step(want, block, z, mask))
    with torch.no_grad():
        want = block.update(z, mask, residual=z)
        torch.compile(overwrite, backend="aot_eager", fullgraph=True)(z)
    assert_same(z, want)


def test_export_with_a_dynamic_length_and_pickling(where):
    block, length = Block(where), torch.export.Dim("length", min=2, max=10_000)
    program = torch.export.export(block, draw(where), dynamic_shapes=[{1: length, 2: length}] * 2)
    called = {node.target for node in program.graph.nodes}
    assert OPERATORS.triangle_attention.default in called
    assert OPERATORS.triangle_attention_update.default in called
    inputs, copy = draw(where, length=2), pickle.loads(pickle.dumps(block))
    for module in (program.module(), program.run_decompositions().module(), copy):
        assert_same(step(module, module, *inputs), step(block, block, *inputs))


def test_derivatives_without_kernels_are_refused(where):
    block, (z, mask) = Block(where), draw(where)
    (d_z,) = torch.autograd.grad(block(z, mask).sum(), z, create_graph=True)
    with pytest.raises(NotImplementedError, match="has no second derivative"):
        d_z.sum().backward()
    with pytest.raises(
        NotImplementedError, match=r"does not support the transforms of torch\.func"
    ):
        torch.func.grad(lambda z: block(z, mask).sum())(z)


@pytest.mark.gpu
def test_a_cuda_graph_replays_a_training_step():
    block, (z, mask) = Block("cuda"), draw("cuda", length=70)
    graph, captured = capture(lambda: step(block, block, z, mask))
    with torch.no_grad():
        z.normal_()
        block.update.q.weight.neg_()
    graph.replay()
    assert_same(captured, step(block, block, z, mask))
