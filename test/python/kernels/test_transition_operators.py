"""The transition and the pair bias under tracers, checkpointing and CUDA graphs."""

import pytest
import torch
from operator_checks import assert_same, capture, step
from torch.utils import checkpoint

import tegula
from tegula_kernels import PairBias, Transition

pytestmark = pytest.mark.usefixtures("default_checks")

BF16 = torch.bfloat16
OPERATORS = torch.ops.tegula_kernels
C = 16


class Block(torch.nn.Module):
    def __init__(self, device, dtype=BF16):
        super().__init__()
        self.transition = Transition(C, 32, device=device, dtype=dtype)
        self.bias = PairBias(C, 4, device=device, dtype=dtype)

    def forward(self, z, mask):
        return self.bias(self.transition(z, mask, residual=z))


def draw(device, length=5, batch=2, dtype=BF16):
    z = torch.randn(batch, length, length, C, device=device, dtype=dtype, requires_grad=True)
    return z, torch.rand(batch, length, length, device=device) > 0.1


def test_opcheck(where):
    block, (z, mask) = Block(where), draw(where)
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    options = {"mask": mask, "residual": torch.randn_like(z).requires_grad_()}
    for operator, module, keywords in [
        (OPERATORS.transition, block.transition, options),
        (OPERATORS.pair_bias, block.bias, {}),
    ]:
        torch.library.opcheck(operator, (z, *module.parameters()), keywords, test_utils=checks)


def test_one_graph_and_one_set_of_binaries_serve_all_lengths(where):
    block, binaries = Block(where), {}
    compiled = torch.compile(block, backend="aot_eager", fullgraph=True, dynamic=True)

    def record(kernel, grid, args, kwargs):
        binaries[length].add(id(kernel[grid](*args, **kwargs)))

    for length, batch in (7, 2), (16, 3), (3, 16):
        inputs, binaries[length] = draw(where, length, batch), set()
        with (
            torch.compiler.set_stance("default" if length == 7 else "fail_on_recompile"),
            tegula.override_launches(record),
            torch.autograd.set_multithreading_enabled(False),
        ):
            result = step(compiled, block, *inputs)
        assert binaries[length] == binaries[7] != set()
        assert_same(result, step(block, block, *inputs))


def test_autocast_checkpointing_and_out_when_compiled(where):
    block, (z, mask) = Block(where, torch.float32), draw(where, dtype=torch.float32)

    @torch.autocast(where, BF16)
    def train(z, mask):
        return checkpoint.checkpoint(block, z, mask, use_reentrant=False)

    @torch.autocast(where, BF16)
    def overwrite(z):
        return block.transition(z, mask, residual=z, out=z)

    compiled = torch.compile(train, backend="aot_eager", fullgraph=True)
    assert_same(step(compiled, block, z, mask), step(train, block, z, mask))
    with torch.no_grad():
        want = overwrite(z.clone())
        torch.compile(overwrite, backend="aot_eager", fullgraph=True)(z)
    assert_same(z, want)


def test_export_with_a_dynamic_length(where):
    block, length = Block(where), torch.export.Dim("length", min=2, max=10_000)
    program = torch.export.export(block, draw(where), dynamic_shapes=[{1: length, 2: length}] * 2)
    called = {node.target for node in program.graph.nodes}
    assert {OPERATORS.transition.default, OPERATORS.pair_bias.default} <= called
    inputs = draw(where, length=9)
    for module in (program.module(), program.run_decompositions().module()):
        assert_same(step(module, module, *inputs), step(block, block, *inputs))


@pytest.mark.gpu
def test_a_cuda_graph_replays_a_training_step():
    block, (z, mask) = Block("cuda"), draw("cuda", length=70)
    graph, captured = capture(lambda: step(block, block, z, mask))
    with torch.no_grad():
        z.normal_()
        block.transition.out.weight.neg_()
    graph.replay()
    assert_same(captured, step(block, block, z, mask))
