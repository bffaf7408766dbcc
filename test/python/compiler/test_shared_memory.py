"""Kernels whose fastest form does not fit into shared memory."""

import pytest
from fuzz.check import Array, check

import tegula
import tegula.language as tl


@tegula.jit
def product(a, b, out, n):
    """Each stage takes 64 KiB. With 32 rows, neither target uses wgmma."""
    i, k = tl.arange(0, 32), tl.arange(0, 512)
    total = tl.zeros((32, 32), tl.float32)
    for step in range(n):
        lhs = tl.load(a + step * 16 + i[:, None] * 512 + k[None, :])
        rhs = tl.load(b + step * 16 + k[:, None] * 32 + i[None, :])
        total = tl.dot(lhs, rhs, total)
    tl.store(out + i[:, None] * 32 + i[None, :], total)


def run_product(device, stages):
    operand = Array("float16", 33 * 512, -3, 3)
    arguments = {"a": operand, "b": operand, "out": Array("float32", 1024), "n": 5}
    return check(product, arguments, 1, device, num_stages=stages)


def test_a_pipeline_gives_up_as_many_buffers_as_it_must(device, target, decided):
    fitting = tegula.get_architecture(target).max_shared_bytes // (64 * 1024)
    assert not decided(run_product(device, fitting), "frugal")
    for stages in fitting + 1, 9:
        compiled = run_product(device, stages)
        assert decided(compiled, "frugal", bytes=stages * 64 * 1024)
        buffers = [each.fields["buffers"] for each in compiled.remarks if each.id == "pipelined"]
        assert buffers == [str(fitting)] * 2


@pytest.mark.parametrize(("stages", "kept"), [(2, 2), (5, 3)])
def test_the_footprint_is_that_of_the_code(stages, kept):
    arguments = tl.float16, tl.float16, tl.float32, 5
    footprint = product.footprint(*arguments, num_stages=stages, target="sm_90a")
    assert footprint == (stages * 64 * 1024, kept * 64 * 1024, 227 * 1024)
    assert footprint == product.footprint(*arguments, num_stages=stages, target="sm_90a")
    compiled = product.warmup(*arguments, num_stages=stages, target="sm_90a")
    assert compiled.metadata.shared == footprint.shared


def test_a_kernel_that_does_not_fit_with_one_buffer_is_refused():
    @tegula.jit
    def deep(a, b, out):
        i, k = tl.arange(0, 64), tl.arange(0, 1024)
        lhs, rhs = tl.load(a + i[:, None] * 1024 + k), tl.load(b + k[:, None] * 64 + i)
        tl.store(out + i[:, None] * 64 + i, tl.dot(lhs, rhs))

    with pytest.raises(tegula.OutOfResources, match="shared memory") as caught:
        deep.warmup(tl.float16, tl.float16, tl.float32, target="sm_90a")
    assert caught.value.required == 256 * 1024
    footprint = deep.footprint(tl.float16, tl.float16, tl.float32, target="sm_86")
    assert footprint.shared > footprint.limit == 99 * 1024


@tegula.jit
def many_states(x, y, out, n):
    """Each state takes 64 KiB as the operand of a dot."""
    i, j = tl.arange(0, 16), tl.arange(0, 128)
    first = tl.load(y + j[:, None] * 128 + j[None, :])
    second, third, fourth = first + 1, first - 1, first + 2
    total = tl.zeros((16, 128), tl.float32)
    for step in range(n):
        rows = tl.load(x + step * 16 + i[:, None] * 128 + j[None, :])
        total = tl.dot(rows, first, total, input_precision="ieee")
        total = tl.dot(rows, second, total, input_precision="ieee")
        total = tl.dot(rows, third, total, input_precision="ieee")
        total = tl.dot(rows, fourth, total, input_precision="ieee")
        first, second, third, fourth = second, third, fourth, 1 - first
    tl.store(out + i[:, None] * 128 + j[None, :], total)


def test_computed_operands_take_turns_with_one_buffer(device, decided):
    arguments = {
        "x": Array("float32", 17 * 128, -3, 3),
        "y": Array("float32", 128 * 128, -3, 3),
        "out": Array("float32", 16 * 128),
        "n": 3,
    }
    compiled = check(many_states, arguments, 1, device, num_warps=16)
    assert decided(compiled, "frugal")
    assert compiled.metadata.shared < 128 * 1024


@tegula.jit
def inner_loop_in_a_branch(a, b, out, n):
    """Each operand takes 32 KiB."""
    i, k = tl.arange(0, 64), tl.arange(0, 256)
    total = tl.zeros((64, 64), tl.float32)
    for outer in range(n):
        lhs = tl.load(a + outer * 16 + i[:, None] * 256 + k[None, :])
        if outer % 2 == 0:
            for step in range(n):
                total = tl.dot(lhs, tl.load(b + step * 16 + k[:, None] * 64 + i[None, :]), total)
    tl.store(out + i[:, None] * 64 + i[None, :], total)


def test_an_outer_loop_gives_up_its_buffers_first(device, decided):
    operand = Array("float16", 65 * 256, -3, 3)
    arguments = {"a": operand, "b": operand, "out": Array("float32", 4096), "n": 5}
    compiled = check(inner_loop_in_a_branch, arguments, 1, device, num_stages=4)
    assert decided(compiled, "frugal")
    assert decided(compiled, "pipelined", buffers=4)
