"""Which arguments overlap is a fact of the launch, which the IR states as `tile.storage`."""

import re

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tegula
import tegula.language as tl
from tegula.tools.tensor_descriptor import TensorDescriptor


def add(x, y, out):
    tl.store(out, tl.load(x) + tl.load(y))


def storages(compiled):
    """The number of each pointer parameter that has one, by name."""
    pattern = r'tile\.name = "([^"]+)"[^}]*tile\.storage = (\d+)'
    return {name: int(number) for name, number in re.findall(pattern, compiled.asm["tile"])}


def groups(*arguments, kernel=add):
    return list(storages(tegula.jit(kernel).warmup(*arguments)).values())


class Exported:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def test_views_of_one_storage_overlap_wherever_they_lie(device):
    a, b, c = (torch.zeros(2, 16, device=device) for _ in range(3))
    assert groups(a, b, c) == [0, 1, 2]
    assert groups(a[0], b, a[1]) == [0, 1, 0]
    assert groups(b, a.detach(), a.view(torch.int32)[1, 4:]) == [0, 1, 1]
    assert groups(tegula.reinterpret(a[1], tl.int32), torch.nn.Parameter(a), c) == [0, 0, 1]


def test_stand_ins_and_empty_tensors_overlap_nothing():
    mock, empty = tegula.MockTensor(tl.float32), torch.empty(0)
    assert groups(tl.float32, tl.float32, tl.float32) == [0, 1, 2]
    assert groups(mock, mock, mock) == groups(empty, empty, empty) == [0, 1, 2]


def test_libraries_that_share_memory_overlap():
    array, other = np.zeros((2, 16), np.float32), np.zeros(16, np.float32)
    assert groups(array[0], other, array[1, ::-1]) == [0, 1, 0]
    assert groups(torch.from_numpy(array[0]), other, array[1]) == [0, 1, 0]
    assert groups(Exported(array[:, 4:]), other, Exported(array[1])) == [0, 1, 0]
    tensor = torch.zeros(2, 16)
    assert groups(other, tensor[0].numpy(), tensor[1]) == [0, 1, 1]


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(1, 4)), min_size=2, max_size=6))
def test_storages_that_meet_are_grouped_transitively(spans):
    def write_all(pointers):
        for pointer in pointers:
            tl.store(pointer, 1)

    memory = np.zeros(16, np.int32)
    tensors = tuple(torch.from_numpy(memory[start : start + size]) for start, size in spans)
    cells = [set(range(start, start + size)) for start, size in spans]
    for _ in spans:
        cells = [set().union(*(other for other in cells if other & own)) for own in cells]
    numbers = groups(tensors, kernel=write_all)
    assert [numbers.index(n) for n in numbers] == [cells.index(own) for own in cells]


def test_descriptors_and_tuples_take_part(device):
    def copy(source, pair):
        tl.store(pair[1][0], tl.sum(source.load([0, 0])) + tl.load(pair[0]))

    a, b = torch.zeros(2, 8, 16, device=device), torch.zeros(16, device=device)
    compiled = tegula.jit(copy).warmup(TensorDescriptor.from_tensor(a[0], [8, 16]), (b, (a[1], 3)))
    assert storages(compiled) == {"source": 0, "pair[0]": 1, "pair[1][0]": 0}


def test_a_bare_address_may_overlap_anything():
    def copy(x: tl.pointer_type(tl.float32), out):
        tl.store(out, tl.load(x))

    kernel, x, out = tegula.jit(copy), torch.ones(4), torch.zeros(4)
    assert list(storages(kernel[(1,)](x, out))) == ["x", "out"]
    assert list(storages(kernel[(1,)](x.data_ptr(), out))) == ["out"]


@pytest.mark.parametrize("shared_first", [False, True])
def test_overlap_among_inputs_costs_no_second_compile(shared_first, device, compilations):
    kernel = tegula.jit(add)
    a, b, out = (torch.ones(2, 16, device=device) for _ in range(3))
    launches = [(a, b, out), (a[0], a[1], out)][:: -1 if shared_first else 1]
    assert kernel[(1,)](*launches[0]) is kernel[(1,)](*launches[1])
    assert (len(compilations), out[0, 0].item()) == (1, 2)


def test_overlap_with_an_output_compiles_again_and_says_so(device, monkeypatch, capsys):
    monkeypatch.setenv("TEGULA_LOG", "compiles")
    kernel = tegula.jit(add)
    a, b, c = (torch.ones(4, device=device) for _ in range(3))
    launches = [(a, b, c), (a, b, a), (a, b, b), (c, a, c), (c, b, a)]
    usual, first, second, first_again, usual_again = (kernel[(1,)](*each) for each in launches)
    assert (first_again, usual_again) == (first, usual)
    assert len({usual.hash, first.hash, second.hash}) == 3
    assert "overlap changed from none to x with out" in capsys.readouterr().err
