"""Classes under `@tegula.aggregate`."""

import pytest
import torch
from tile_checks import run

import tegula
import tegula.language as tl


@tegula.aggregate
class Sum:
    total: tl.tensor
    step: tl.constexpr = 1

    @tegula.jit
    def plus(self, x):
        return tl.aggregate_replace(self, total=self.total + x * self.step)

    def __getitem__(self, index):
        return (self.total, self.step)[index]

    @staticmethod
    def starting_at_one():
        return Sum(1, step=3)


SETTINGS = {"factor": 2}


@tegula.aggregate
class Window(Sum):
    size: tl.constexpr = 4

    def __init__(self, start):
        self.total = start * SETTINGS["factor"]

    @tegula.jit
    def indices(self):
        return self.total + tl.arange(0, self.size)


def test_through_loops_and_branches():
    @tegula.jit
    def kernel(out, n):
        sums = Sum.starting_at_one()
        for i in range(n):
            if i % 2 == 1:
                sums = sums.plus(i)
        tl.static_assert(sums[1] == 3)
        tl.store(out, sums[0])

    kernel[(1,)](out := torch.zeros(1, dtype=torch.int32), 6)
    assert out.item() == 1 + 3 * (1 + 3 + 5)


def test_an_initializer_is_part_of_the_key(monkeypatch):
    @tegula.jit
    def kernel(out, start):
        tl.store(out + tl.arange(0, 4), Window(start).plus(1).indices())

    out = torch.zeros(4, dtype=torch.int32)
    first = kernel[(1,)](out, 5)
    assert out.tolist() == [11, 12, 13, 14]
    assert kernel[(1,)](out, 5) is first
    monkeypatch.setitem(SETTINGS, "factor", 3)
    kernel[(1,)](out, 5)
    assert out.tolist() == [16, 17, 18, 19]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: Sum(), "Sum.*missing.*total"),
        (lambda x: tl.aggregate_replace(Sum(x), other=x), "Sum has no field other"),
        (lambda x: tl.aggregate_replace(x), "expected an object of a @tegula.aggregate"),
        (lambda x: setattr(Sum(x), "total", x), "cannot change; use tl.aggregate_replace"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(tegula.CompilationError, match=message):
        run("cpu", mistake, [torch.ones(2)], [])
