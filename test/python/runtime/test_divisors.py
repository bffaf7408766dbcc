"""Multiples of 4, 8 and 16 widen accesses, and select a binary only where they do."""

import numpy as np
import pytest

import tegula
import tegula.language as tl


def make_copy():
    @tegula.jit
    def copy(source, out, rows, columns, stride):
        i, j = tl.arange(0, 32)[:, None], tl.arange(0, 64)[None, :]
        inside = (i < rows) & (j < columns)
        tl.store(out + i * 64 + j, tl.load(source + i * stride + j, inside), inside)

    return copy


def loaded_bytes(compiled):
    widths = (each.fields for each in compiled.remarks if each.id == "access-width")
    return next(int(each["bytes"]) for each in widths if each["access"] == "load")


def aligned(count, dtype, skipped=0):
    """Counts up from an address that lies `skipped` elements past a multiple of 16."""
    whole = np.arange(count + 32).astype(dtype)
    first = -whole.ctypes.data % 16 // whole.itemsize + skipped
    return whole[first : first + count]


def launch(copy, dtype, rows, columns, stride, skipped=0):
    source, out = aligned(32 * stride, dtype, skipped), aligned(32 * 64, dtype).reshape(32, 64)
    compiled = copy[(1,)](source, out, rows, columns, stride)
    np.testing.assert_array_equal(out[:rows, :columns], source.reshape(32, -1)[:rows, :columns])
    return compiled


@pytest.mark.parametrize(
    ("columns", "stride", "skipped", "expected"),
    [(56, 72, 0, 16), (52, 72, 0, 8), (56, 68, 0, 8), (56, 72, 4, 8), (56, 72, 2, 4), (8, 9, 0, 2)],
)
def test_accesses_are_as_wide_as_the_launch_allows(columns, stride, skipped, expected):
    assert loaded_bytes(launch(make_copy(), np.float16, 9, columns, stride, skipped)) == expected


@pytest.mark.parametrize("order", [1, -1])
def test_only_facts_that_change_the_code_select_a_binary(order):
    copy = make_copy()
    wide = [(32, 64, 64), (7, 56, 72), (12, 52, 68), (8, 4, 80)]
    narrow = [(16, 16, 65), (3, 5, 67), (4, 8, 69)]
    binaries = [
        {launch(copy, np.float32, *sizes) for sizes in each[::order]} for each in (wide, narrow)
    ]
    assert [loaded_bytes(each) for each in binaries[0]] == [16]
    # The store is still wide where the columns allow.
    assert [loaded_bytes(each) for each in binaries[1]] == [4, 4]


def test_a_binary_refuses_only_what_its_code_cannot_take():
    compiled = launch(make_copy(), np.float16, 16, 64, 64)
    source, out = aligned(32 * 72, np.float16), aligned(32 * 64, np.float16)
    compiled.launch((1,), source, out, 3, 56, 72)
    np.testing.assert_array_equal(out[128:184], source[144:200])
    with pytest.raises(ValueError, match=r"'stride'.* divisible by 8"):
        compiled.launch((1,), source, out, 3, 56, 68)


def test_a_matmul_of_multiples_of_eight_uses_tma(decided):
    @tegula.jit
    def matmul(a, b, out, m, n, k):
        i, j = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
        total = tl.zeros((64, 64), tl.float32)
        for first in range(0, k, 64):
            left = tl.load(a + i * k + first + j, (i < m) & (first + j < k), 0)
            right = tl.load(b + (first + i) * n + j, (first + i < k) & (j < n), 0)
            total = tl.dot(left, right, total)
        tl.store(out + i * n + j, total, (i < m) & (j < n))

    compiled = matmul.warmup(*[tl.float16] * 3, 4104, 4104, 4104, target="sm_90a")
    assert decided(compiled, "tma", access="load")
    assert not decided(compiled, "access-width", access="load")
    assert compiled is matmul.warmup(*[tl.float16] * 3, 4097, 4096, 64, target="sm_90a")
