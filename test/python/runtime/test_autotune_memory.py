"""Tuning is invisible: memory ends as after one launch, and nothing else is touched on the way."""

import numpy as np
import pytest
import torch

import tegula
import tegula.language as tl
from tegula._autotune import _memory
from tegula.tools.tensor_descriptor import TensorDescriptor


@tegula.jit
def bump(x, step, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(x + i * step, tl.load(x + i * step, i < n) + 1, i < n)


def tuned(kernel, between=lambda: None, hook=None, **options):
    """Runs two trials of each config, and calls `between` in between."""

    def bench(call, quantiles):
        call()
        between()
        call()
        return 1.0

    configs = [tegula.Config({"BLOCK": n}, pre_hook=hook) for n in (8, 16)]
    return tegula.autotune(configs, [], do_bench=bench, cache_results=False, **options)(kernel)[
        (1,)
    ]


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack_device__, self._array = array.__dlpack_device__, array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)


LIBRARIES = {
    "torch": torch.from_numpy,
    "numpy": lambda array: array,
    "dlpack": OnlyDLPack,
    "reinterpreted": lambda array: tegula.reinterpret(array.view(np.int32), tl.float32),
}
OPTIONS = {
    "plain": {},
    "zeroed": {"reset_to_zero": ["x"]},
    "restored": {"restore_value": ["x"]},
    "hooked": {"hook": lambda arguments: None},
}


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("wrap", LIBRARIES.values(), ids=LIBRARIES)
def test_writes_between_the_elements_of_a_view_are_kept(wrap, options):
    memory = np.full(16, 10, np.float32)

    def other_thread():
        assert (memory[::2] == 10).all()
        memory[1::2] += 1

    tuned(bump, other_thread, **options)(wrap(memory[::2]), 2, 8)
    assert memory.tolist() == [11, 12] * 8


@pytest.mark.parametrize("wrap", LIBRARIES.values(), ids=LIBRARIES)
def test_only_the_view_is_zero_in_a_trial(wrap):
    @tegula.jit(debug=True)
    def check(x, BLOCK: tl.constexpr):
        tl.store(x, tl.load(x) + tl.load(x + 1) + tl.load(x + 2))

    def post_hook(arguments, exception):
        out = np.zeros(1, np.float32)
        tegula.jit(copy_one)[(1,)](arguments["x"], out)
        seen.append(out[0])

    memory, seen = np.array([1, 2, 4], np.float32), []
    tuned(check, reset_to_zero=["x"], post_hook=post_hook)(wrap(memory[::2]))
    assert (seen, memory.tolist()) == ([2] * 4, [7, 2, 4])


def copy_one(x, out):
    tl.store(out, tl.load(x))


@pytest.mark.parametrize("hook", [None, lambda arguments: None], ids=["plain", "hooked"])
@pytest.mark.parametrize(
    "view",
    [lambda t: t[1:2], lambda t: t[1].expand(4, 4), lambda t: t[1:].unfold(0, 3, 1)],
    ids=["short", "expanded", "overlapping"],
)
def test_a_write_past_a_view_happens_once(where, view, hook):
    with torch.inference_mode():
        memory = torch.zeros(10, device=where)
    tuned(bump, hook=hook, reset_to_zero=["x"])(view(memory), 1, 8)
    assert memory.tolist() == [0] + [1] * 8 + [0]


def test_a_reversed_array():
    memory = np.zeros(8, np.float32)
    tuned(bump, hook=lambda arguments: None)(memory[::-1], -1, 8)
    assert memory.tolist() == [1] * 8


def test_trials_keep_the_overlap_and_the_alignment_of_their_arguments(where):
    @tegula.jit
    def move(pair, block, BLOCK: tl.constexpr):
        tl.store(pair[0], tl.load(pair[0]) + 1)
        block.store([0], block.load([0]) + tl.load(pair[1]))

    def places(pair, block, **kwargs):
        first = pair[0].data_ptr()
        seen.add((first % 256, pair[1].data_ptr() - first, block.base.data_ptr() - first))

    memory, seen = torch.ones(12, device=where), set()
    move.add_pre_run_hook(places)
    tuned(move)((memory[1:], memory[2:]), TensorDescriptor.from_tensor(memory[8:], [4]))
    assert (len(seen), memory.tolist()) == (1, [1, 2] + [1] * 6 + [2] * 4)


def test_what_hooks_write_reaches_the_trial_and_is_undone():
    def hook(arguments):
        memory[0] += 10  # Through a closure.
        arguments["block"].block_shape = [4]

    @tegula.jit
    def spread(x, block, BLOCK: tl.constexpr):
        block.store([0], block.load([0]) + tl.load(x))

    memory, out, seen = np.zeros(1, np.float32), torch.zeros(4), []
    post_hook = lambda arguments, exception: seen.append(arguments["block"].base[0].item())  # noqa: E731
    tuned(spread, hook=hook, post_hook=post_hook)(memory, TensorDescriptor.from_tensor(out, [1]))
    assert (seen, memory[0], out.tolist()) == ([10] * 4, 10, [10] * 4)


@tegula.jit
def bump_through_table(table, address, BLOCK: tl.constexpr):
    x = tl.load(table).to(tl.pointer_type(tl.float32))
    tl.store(x, tl.load(x) + 1)


@tegula.jit
def bump_through_integer(table, address, BLOCK: tl.constexpr):
    tl.atomic_add(address.to(tl.int64).to(tl.pointer_type(tl.float32)), 1)


@pytest.mark.parametrize("kernel", [bump_through_table, bump_through_integer])
def test_a_write_through_an_untraced_address_happens_once(where, kernel):
    x = torch.zeros(1, device=where)
    with pytest.warns(RuntimeWarning, match="untuned, because it writes through an address"):
        tuned(kernel)(torch.tensor([x.data_ptr()], device=where), x.data_ptr())
    assert x.item() == 1


@pytest.mark.gpu
def test_a_write_in_assembly_happens_once():
    @tegula.jit
    def bump_in_assembly(table, BLOCK: tl.constexpr):
        text = "{ .reg .b64 p; ld.global.b64 p, [$1]; atom.global.add.s32 $0, [p], 1; }"
        tl.inline_asm_elementwise(text, "=r,l", [table], tl.int32, is_pure=False, pack=1)

    x, once = torch.zeros(2, 1, dtype=torch.int32, device="cuda")
    bump_in_assembly[(1,)](torch.tensor([once.data_ptr()], device="cuda"), 8)
    with pytest.warns(RuntimeWarning, match="untuned, because it writes through an address"):
        tuned(bump_in_assembly)(torch.tensor([x.data_ptr()], device="cuda"))
    assert x.item() == once.item() > 0


def test_a_kernel_that_only_reads_through_a_table_is_tuned(where):
    @tegula.jit
    def add_through(table, out, BLOCK: tl.constexpr):
        tl.store(out, tl.load(out) + tl.load(tl.load(table).to(tl.pointer_type(tl.float32))))

    x, trials = torch.ones(2, device=where), []
    tuned(add_through, lambda: trials.append(1))(torch.tensor([x[1:].data_ptr()], device=where), x)
    assert (x.tolist(), len(trials)) == ([2, 1], 2)


def test_a_tensor_that_cannot_be_copied_gets_no_trials(monkeypatch):
    class Pointer:
        dtype, device = torch.float32, "cpu"

        def data_ptr(self):
            return x.data_ptr()

    def refuse(size, tensors):
        raise torch.OutOfMemoryError

    x = torch.zeros(1)
    with pytest.warns(RuntimeWarning, match="it writes 'x', whose size is unknown"):
        tuned(bump)(Pointer(), 1, 1)
    with pytest.warns(RuntimeWarning, match="it writes 'x', which the launch does not pass"):
        tuned(tegula.heuristics({"x": lambda arguments: x})(bump))(step=1, n=1)
    monkeypatch.setattr(_memory, "_allocate", refuse)
    with pytest.warns(RuntimeWarning, match="there is no memory for copies"):
        tuned(bump)(x, 1, 1)
    assert x.item() == 3


@pytest.mark.gpu
@pytest.mark.parametrize("hook", [None, lambda arguments: None], ids=["plain", "hooked"])
def test_a_pinned_tensor_that_a_side_stream_is_still_writing(hook):
    configs = [tegula.Config({"BLOCK": n}, pre_hook=hook) for n in (8, 16)]
    kernel = tegula.autotune(configs, [], cache_results=False, reset_to_zero=["x"])(bump)
    pinned = torch.zeros(16).pin_memory()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        pinned.copy_(torch.full((16,), 10.0, device="cuda"), non_blocking=True)
        kernel[(1,)](pinned[::2], 2, 8)
    torch.cuda.synchronize()
    assert pinned.tolist() == [11, 10] * 8
    assert all(0 < times[0] < 100 for times in kernel.configs_timings.values())
