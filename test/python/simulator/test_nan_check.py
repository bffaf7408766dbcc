"""TEGULA_CHECK=nan: the line that made a bad value which reaches memory, and nothing else."""

import linecache
import math

import numpy as np
import pytest

import tegula
import tegula.language as tl


@pytest.fixture(autouse=True)
def _check(monkeypatch):
    monkeypatch.setenv("TEGULA_CHECK", "compiler,nan")


def finding(kernel, *args, grid=(1,), **kwargs):
    """Returns the error, and the text of the line that it blames."""
    with pytest.raises(tegula.KernelError) as caught:
        kernel[grid](*args, **kwargs)
    place = caught.value.locations[-1]
    return caught.value, linecache.getline(place.file, place.line).strip()


def floats(*values):
    return np.array(values, np.float32)


@tegula.jit
def divide(x, y, out, n):
    i = tl.program_id(0) * 3 + tl.arange(0, 3)
    quotient = tl.load(x + i, i < n, 0) / tl.load(y + i, i < n, 0)
    tl.store(out + i, tl.sqrt(quotient + 1), i < n)


def test_a_report_names_the_line_program_element_and_operands(monkeypatch):
    x, y, out = floats(1, 1, 1, 1, 0), floats(1, 1, 1, 1, 0), np.zeros(5, np.float32)
    error, line = finding(divide, x, y, out, 5, grid=(2,))
    assert line.startswith("quotient =") and not out[3:].any()
    assert error.message.startswith("0.0 / 0.0 gives nan in element [1], which reaches offset 4 of")
    assert (error.kind, error.program_id, error.element) == ("nan", (1, 0, 0), (1,))
    assert (error.operands, error.argument, error.offset) == ((0, 0), "out", 16)
    monkeypatch.setenv("TEGULA_CHECK", "")
    divide[(2,)](x, y, out, 5)
    assert math.isnan(out[4])


def test_masked_lanes_padding_and_bad_inputs_are_no_findings():
    x, y, out = floats(3, math.nan, math.inf, 0), floats(1, 1, 2, 1), np.zeros(4, np.float32)
    divide[(2,)](x, y, out, 4)
    np.testing.assert_array_equal(out, [2, math.nan, math.inf, 1])


@tegula.jit
def softmax(x, out, n, STABLE: tl.constexpr):
    i = tl.arange(0, 8)
    scores = tl.where(i < n, tl.load(x + i), -math.inf) * -1 * -2
    shifted = scores - (tl.max(scores) if STABLE else 0)
    weights = tl.exp(shifted)
    tl.store(out + i, weights / tl.sum(weights))
    tl.store(out + 8 + i, shifted)


def test_a_deliberate_infinity_is_no_finding_but_its_nan_is():
    x, out = floats(1, 2, 100, 4, 5, 6, 7, 8), np.zeros(16, np.float32)
    softmax[(1,)](x, out, 5, True)
    assert out[2] == 1 and out[-1] == -math.inf
    error, line = finding(softmax, x, out, 5, False)
    assert line == "weights = tl.exp(shifted)" and "exp(200.0) gives inf" in error.message
    error, line = finding(softmax, x, out, 0, True)
    assert line.startswith("shifted =") and "-inf - -inf gives nan" in error.message


@tegula.jit
def in_a_loop(tile, n):
    older, newer = tl.zeros_like(tile), tile
    for _ in range(n):
        older, newer = newer, older
    return older


@tegula.jit
def in_a_while_loop(tile, n):
    total = tl.zeros_like(tile)
    while n > 0:
        n -= 1
        if n == 1:
            total += tile
            break
    return total


@tegula.jit
def rearranged(tile, n):
    return tl.cat(tl.flip(tile.T, 0), tile[1:, :].T, dim=1)[:, 1:9]


@tegula.jit
def reduced(tile, n):
    return tl.cat(tl.cumsum(tl.sum(tile, 1), reverse=True), tl.cumsum(tl.sum(tile, 0)))


@tegula.jit
def multiplied(tile, n):
    return tl.dot(tile, tile.T, input_precision="ieee")


@tegula.jit
def as_bits(tile, n):
    return tile.to(tl.int32, bitcast=True).T.to(tl.float32, bitcast=True)


@pytest.mark.parametrize(
    "path", [in_a_loop, in_a_while_loop, rearranged, reduced, multiplied, as_bits]
)
def test_exactly_the_spoilt_elements_are_findings(path, monkeypatch):
    @tegula.jit
    def kernel(x, out, n, stored):
        i = tl.arange(0, 6)[:, None] * 5 + tl.arange(0, 5)
        logarithm = tl.log(tl.load(x + i))
        moved = tl.ravel(path(logarithm, n))
        j = tl.arange(0, moved.numel)
        tl.store(out + j, moved, (j == stored) | (stored < 0))

    x, out = np.full((6, 5), 2, np.float32), np.zeros(40, np.float32)
    x[2, 3] = -1
    with monkeypatch.context() as unchecked:
        unchecked.setenv("TEGULA_CHECK", "")
        kernel[(1,)](x, out, 3, np.int32(-1))
    spoilt = np.isnan(out)
    assert 0 < spoilt.sum() < 20
    for stored, is_spoilt in enumerate(spoilt):
        if is_spoilt:
            error, line = finding(kernel, x, out, 3, stored)
            assert line.startswith("logarithm") and (error.element, error.operands) == (
                (2, 3),
                (-1,),
            )
        else:
            kernel[(1,)](x, out, 3, stored)


@pytest.mark.parametrize("device", ["sim_sm90", "sim_sm80"], indirect=True)
def test_an_overflow_after_a_pipelined_dot(device):
    @tegula.jit
    def kernel(a, b, out, rows, steps):
        left = tl.make_tensor_descriptor(a, (64, 128), (128, 1), (64, 32))
        right = tl.make_tensor_descriptor(b, (128, 64), (64, 1), (32, 64))
        total = tl.zeros((64, 64), tl.float32)
        for step in range(steps):
            total = tl.dot(left.load((0, step * 32)), right.load((step * 32, 0)), total)
        half = total.to(tl.float16)
        tl.make_tensor_descriptor(out, (rows, 64), (64, 1), (64, 64)).store((0, 0), half)

    a, b, out = (np.ones(shape, np.float16) for shape in ((64, 128), (128, 64), (64, 64)))
    a[50], b[:, 9] = 32, 16
    kernel[(1,)](a, b, out, 50, 4)
    assert out[0, 9] == 2048
    error, line = finding(kernel, a, b, out, 51, 4)
    assert line.startswith("half =") and error.offset == (50 * 64 + 9) * 2
    assert error.message.startswith(
        "the conversion of 65536.0 to fp16 gives inf in element [50, 9]"
    )


def test_a_sum_that_overflows_shows_its_row():
    @tegula.jit
    def kernel(x, out):
        tl.atomic_add(out, tl.sum(tl.load(x + tl.arange(0, 3))))

    error, _ = finding(kernel, floats(3e38, 1, 3e38), floats(0))
    assert error.element == () and error.operands[0].tolist() == floats(3e38, 1, 3e38).tolist()


def test_an_overflow_inside_an_atomic():
    @tegula.jit
    def kernel(out, n):
        i = tl.arange(0, 3)
        tl.atomic_add(out + i, i * 20000, i < n)

    kernel[(3,)](np.zeros(3, np.float16), 2)
    error, line = finding(kernel, np.zeros(3, np.float16), 3, grid=(3,))
    assert line.startswith("tl.atomic_add") and error.program_id == (1, 0, 0)
    assert (error.operands, error.offset) == ((40000, 40000), 4)


@tegula.jit
def load_without_other(x, out, n, USE: tl.constexpr):
    i = tl.arange(0, 4)
    tile = tl.load(x + i, i < n)
    if USE == "masked store":
        tl.store(out + i, tile + 1, i < n)
    elif USE == "where":
        tl.store(out, tl.sum(tl.where(i < n, tile, 0)))
    elif USE == "masked test":
        tl.store(out + i, 1, (tile > 0) & (i < n))
    elif USE == "masked index":
        tl.store(out + i, tl.load(x + tile.to(tl.int32), i < n, 0))
    elif USE == "store":
        tl.store(out + i, tile)
    elif USE == "sum":
        tl.store(out, tl.sum(tile))
    elif USE == "test":
        tl.store(out + i, 1, tile > 0)
    elif USE == "index":
        tl.store(out + i, tl.load(x + tile.to(tl.int32)))


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_masked_load_without_other_is_reported_when_it_is_stored(dtype):
    x, out = np.ones(3, dtype), np.zeros(4, dtype)
    for use in ("masked store", "where", "masked test", "masked index"):
        load_without_other[(1,)](x, out, 3, use)
    for use in ("store", "sum", "test", "index"):
        error, line = finding(load_without_other, x, out, 3, use)
        assert line == "tile = tl.load(x + i, i < n)"
        assert (error.kind, error.element) == ("unspecified", (3,))
        assert "without `other`" in error.message


def test_programs_that_wait_for_each_other_keep_their_own_findings():
    @tegula.jit
    def kernel(x, flag):
        program = tl.program_id(0)
        inverse = 1 / tl.load(x + program)
        if program == 0:
            while tl.load(flag) == 0:
                pass
            tl.store(x, inverse)
        else:
            tl.atomic_xchg(flag, 1)

    kernel[(2,)](x := floats(2, 0), np.zeros(1, np.int32))
    assert x[0] == 0.5
    error, _ = finding(kernel, floats(0, 2), np.zeros(1, np.int32), grid=(2,))
    assert error.program_id == (0, 0, 0)
