"""Calls that repeat an earlier one's allocations and launches, on other tensors."""

import weakref

import pytest
import torch
from operator_checks import assert_same

import tegula
import tegula.language as tl
from tegula_kernels import PairBias, Transition, TriangleAttention, triangle_attention
from tegula_kernels._common.replay import Replayed


@tegula.jit
def add(pair, out_ptr, shift, SIZE: tl.constexpr):
    i = tl.arange(0, SIZE)
    tl.store(out_ptr + i, tl.load(pair[0] + i) + tl.load(pair[1] + i) + shift)


def counted(run):
    """Returns the replayed function, and the list of the calls that reached `run`."""
    calls = []
    return Replayed(lambda *arguments: (calls.append(None), run(*arguments))[1]), calls


def add_halves(tensors, shift):
    first, second = tensors
    out = first.new_empty(12)
    add[(1,)]((first, second[4:]), out[8:], shift, 4)
    return [out[8:].view(2, 2), None]


def test_the_third_call_of_a_kind_is_replayed(where):
    replayed, calls = counted(add_halves)
    for shift, is_same in [(1, False), (2, False), (2, True)]:
        for offset in (0, 4, 8, 12):
            first, second = (torch.randn(20, device=where)[offset : offset + 8] for _ in range(2))
            second = first if is_same else second
            out, nothing = replayed([first, second], shift)
            assert_same(out, (first[:4] + second[4:] + shift).view(2, 2))
            assert nothing is None
    assert len(calls) == 6


@pytest.mark.parametrize(
    "prepare",
    [torch.clone, torch.Tensor.neg_, lambda x: x[::2].contiguous(), lambda x: x.chunk(2)[1]],
    ids=["copy", "in place", "contiguous", "several views"],
)
def test_a_call_that_does_more_always_runs(where, prepare):
    replayed, calls = counted(lambda given: add_halves([prepare(given[0]), given[1]], 0))
    for _ in range(4):
        first, second = torch.randn(2, 8, device=where)
        want = prepare(first.clone())[:4] + second[4:]
        assert_same(replayed([first, second])[0].flatten(), want)
    assert len(calls) == 4


def test_a_tensor_is_freed_after_its_last_launch(where):
    def run(tensors):
        middle = add_halves([tensors.pop(0), tensors[0]], 0)[0]
        return add_halves([middle, tensors[0]], 0)

    def note(kernel, grid, args, kwargs):
        alive.append(first() is not None)

    replayed, alive = Replayed(run), []
    for _ in range(3):
        tensors = [torch.zeros(8, device=where) for _ in range(2)]
        first = weakref.ref(tensors[0])
        with tegula.override_launches(note):
            replayed(tensors)
    assert alive == [True, False] * 3


@pytest.mark.parametrize("is_training", [False, True])
def test_the_operations_replay_and_change_no_bit(where, monkeypatch, is_training):
    options = {"device": where, "dtype": torch.bfloat16}
    attention = TriangleAttention(32, 2, 32, "ending", **options)
    transition, bias = Transition(32, 64, **options), PairBias(32, 2, **options)
    parameters = [p for layer in (attention, transition, bias) for p in layer.parameters()]

    @torch.set_grad_enabled(is_training)
    def run(given, mask):
        z = given.clone().requires_grad_(is_training)
        out = None if is_training else z
        pair = attention(z, mask, residual=z, out=out)
        pair = transition(pair, residual=pair, out=out)
        q = pair.unflatten(3, (2, 16)).transpose(2, 3)
        result = triangle_attention(q, q, q, bias(pair)[:, None], mask[:, :, None, None])
        return result, is_training and torch.autograd.grad(result, [z, *parameters], q.detach())

    first, second = (
        (torch.randn(1, 3, 3, 32, **options), torch.rand(1, 3, 3, device=where) > 0.2)
        for _ in range(2)
    )
    want = run(*first)
    run(*second)
    monkeypatch.setattr(torch.Tensor, "new_empty", None)  # Only a replay can do without it.
    assert_same(run(*first), want)
