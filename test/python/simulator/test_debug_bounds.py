"""The bounds checks that `check_bounds=True` compiles in for a GPU."""

import linecache
import subprocess
import sys

import numpy as np
import pytest
from thread_code import aligned

import tegula
import tegula.language as tl
from tegula.runtime import _execution
from tegula.tools.tensor_descriptor import TensorDescriptor

MARGIN = 4096


@pytest.fixture(params=["sm_90a", "sm_80"])
def like_a_gpu(request, monkeypatch):
    """Gives the kernel its bounds, and lets the simulator reach `MARGIN` bytes beyond them."""

    def simulate(kernel, grid, leaves):
        bounds = [bound for leaf in leaves if leaf.is_pointer for bound in leaf.bounds]
        pairs = zip(bounds[::2], bounds[1::2], strict=True)
        wider = iter([(begin - MARGIN, end - begin + 2 * MARGIN) for begin, end in pairs])
        storages = [next(wider) if leaf.is_pointer else (0, 0) for leaf in leaves]
        values = [leaf.bits for leaf in leaves] + bounds
        kernel._build().simulate(grid, values, storages + [(0, 0)] * len(bounds))

    monkeypatch.setattr(_execution, "simulate", simulate)
    monkeypatch.setenv("TEGULA_TARGET", request.param)
    monkeypatch.setenv("TEGULA_DEBUG", "1")


def fenced(values):
    """A copy of `values` whose storage has mapped zeros on both sides, and those zeros."""
    memory = aligned(np.zeros(values.nbytes + 2 * MARGIN, np.uint8))
    array = np.frombuffer(memoryview(memory)[MARGIN:-MARGIN], values.dtype).reshape(values.shape)
    array[...] = values
    return array, [memory[:MARGIN], memory[-MARGIN:]]


def report(launch, *arguments):
    with pytest.raises(tegula.KernelError) as caught:
        launch(*arguments)
    assert caught.value.kind == "assertion"
    where = caught.value.locations[-1]
    return caught.value.message, linecache.getline(where.file, where.line)


@tegula.jit
def touch(out, x, shift, n, HOW: tl.constexpr):
    i = tl.arange(0, 640)
    if HOW == "load":
        tl.store(out + i, tl.load(x + shift + i, i < n))
    elif HOW == "store":
        tl.store(x + shift + i, 7, i < n)
    elif HOW == "atomic_add":
        tl.atomic_add(x + shift + i, 7, i < n)
    else:
        tl.atomic_cas(x + shift + n - 1, 0, 7)
        tl.atomic_cas(x + shift, 0, 7)


@pytest.mark.parametrize("how", ["load", "store", "atomic_add", "atomic_cas"])
def test_each_kind_of_access(like_a_gpu, how):
    out, _ = fenced(np.zeros(640, np.int32))
    x, margins = fenced(np.zeros(512, np.int32))
    touch[(1,)](out, x[16:32], -16, 512, how)
    assert x[0] == x[-1] == (0 if how == "load" else 7)
    for shift, n in [(0, 528), (-16, 512), (3, 510)]:
        message, line = report(touch[(1,)], out, x, shift, n, how)
        assert f"out-of-bounds {how.split('_')[0]} through 'x'" in message
        assert f"tl.{how}(x + shift" in line
    assert not np.any(margins)


def test_an_element_must_fit_as_a_whole(like_a_gpu):
    @tegula.jit
    def second_word(x, out):
        tl.store(out, tl.load(x.to(tl.pointer_type(tl.int32)) + 1))

    out, _ = fenced(np.zeros(1, np.int32))
    second_word[(1,)](fenced(np.ones(8, np.int8))[0], out)
    assert out[0] == 0x01010101
    assert "'x'" in report(second_word[(1,)], fenced(np.ones(7, np.int8))[0], out)[0]


def test_chosen_and_untraced_pointers(like_a_gpu):
    @tegula.jit
    def write(table, pair, which, at):
        tl.store(tl.load(table).to(tl.pointer_type(tl.int32)), 5)
        tl.store(tl.where(which > 0, pair[1], pair[0]) + at, 9)

    other = np.zeros(1, np.int32)
    table, _ = fenced(np.array([other.ctypes.data]))
    pair = tuple(fenced(np.zeros(size, np.int32))[0] for size in (4, 8))
    write[(1,)](table, pair, 2, 7)
    assert (other[0], pair[1][7]) == (5, 9)
    assert "through 'pair[0]' or 'pair[1]'" in report(write[(1,)], table, pair, 0, 7)[0]


@tegula.jit
def gram(x, out, depth, STAGES: tl.constexpr = 3):
    rows, columns = tl.arange(0, 64), tl.arange(0, 32)
    pointers = x + columns[:, None] * 64 + rows[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for _ in tl.range(0, depth, 32, num_stages=STAGES):
        block = tl.load(pointers)
        total += tl.dot(block.T, block)
        pointers += 32 * 64
    tl.store(out + rows[:, None] * 64 + rows[None, :], total)


def test_a_pipelined_load_does_not_run_ahead_of_its_check(like_a_gpu):
    x, _ = fenced(np.arange(128 * 64).reshape(128, 64).astype(np.float16) % 3)
    out, _ = fenced(np.zeros((64, 64), np.float32))
    assert "cp.async" in gram[(1,)](x, out, 128).asm["ptx"]
    np.testing.assert_array_equal(out, x.T @ x)
    # The loads that are in flight when the check fails would be beyond the margin.
    assert "block = tl.load" in report(gram[(1,)], x, out, 1024)[1]


def test_a_descriptor_that_is_larger_than_its_tensor(like_a_gpu, decided):
    @tegula.jit
    def copy(source, out, rows, start):
        target = tl.make_tensor_descriptor(out, [rows, 16], [16, 1], [32, 16])
        target.store([0, 0], source.load([start, 0]))

    (x, _), (out, _) = (fenced(np.full((20, 16), value, np.float32)) for value in (1, 0))
    source = TensorDescriptor.from_tensor(x, [32, 16])
    compiled = copy[(1,)](source, out, 20, 0)
    assert out.all()
    assert decided(compiled, "tma", access="load") == (compiled.metadata.target == "sm_90a")
    assert "store through 'out'" in report(copy[(1,)], source, out, 21, 0)[0]
    source.shape = [21, 16]
    for start in (-12, -40, 21):  # The block ends in time, or is empty.
        copy[(1,)](source, out, 20, start)
    assert "load through 'source'" in report(copy[(1,)], source, out, 20, -11)[0]


def test_the_simulator_keeps_its_own_report():
    x, out = np.zeros(512, np.int32), np.zeros(640, np.int32)
    with pytest.raises(tegula.KernelError) as caught:
        touch[(1,)](out, x, 0, 528, "load", check_bounds=True)
    error = caught.value
    assert (error.kind, error.argument, error.offset) == ("out-of-bounds", "x", 2048)


@pytest.mark.gpu
def test_on_a_gpu():
    # A failed assertion ends the process's CUDA context.
    result = subprocess.run([sys.executable, __file__], capture_output=True, text=True)
    assert "in bounds: 3584" in result.stdout, result.stderr
    assert result.returncode != 0
    line = touch.fn.__code__.co_firstlineno + 6
    assert "7, i < n" in linecache.getline(__file__, line)
    assert f"{__file__}:{line}: touch" in result.stdout + result.stderr
    assert "out-of-bounds store through 'x'" in result.stdout + result.stderr


if __name__ == "__main__":
    import torch

    x = torch.zeros(512, dtype=torch.int32, device="cuda")
    touch[(1,)](x, x[16:32], -16, 512, "store", check_bounds=True)
    print("in bounds:", x.sum().item(), flush=True)
    touch[(1,)](x, x, 0, 513, "store", check_bounds=True)
    torch.cuda.synchronize()


def test_debug_gives_assertions_and_no_bounds_checks(monkeypatch):
    @tegula.jit
    def positive(x, check_bounds: tl.constexpr = True):
        tl.device_assert(tl.load(x) > 0, "not positive")

    monkeypatch.delenv("TEGULA_DEBUG", raising=False)
    ptx = positive.warmup(tl.float32, check_bounds=True, debug=True, target="sm_90a").asm["ptx"]
    assert "assertfail" in ptx
    assert ptx.partition(".entry")[2].partition(")")[0].count(".param") == 1
