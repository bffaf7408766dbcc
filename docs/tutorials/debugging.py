"""Debugging: three bugs in an attention kernel, and the tool that finds each.

None of them makes a bad access, so the simulator's usual checks are silent. With `--interactive`
you type the debugger's commands yourself.
"""

import contextlib
import io
import math
import os
import pdb
import sys
from unittest import mock

import numpy as np

import tegula
import tegula.language as tl

HEADS, LENGTH, FEATURES, SPLITS, KEYS = 2, 13, 4, 3, 8


@tegula.jit
def attend(
    q, k, v, partial, weight, length, k_stride, v_stride,
    D: tl.constexpr, BN: tl.constexpr, BUGS: tl.constexpr, TOOL: tl.constexpr,
):  # fmt: skip
    """One query attends to one split of the keys. `weight` says how much that split counts."""
    split, head = tl.program_id(0), tl.program_id(1)
    feature = head * D + tl.arange(0, D)
    key = split * BN + tl.arange(0, BN)
    inside = key < length
    keys = tl.load(k + key[:, None] * k_stride + feature, mask=inside[:, None], other=0)
    scores = tl.sum(keys * tl.load(q + feature), axis=1) / math.sqrt(D)
    if "missing mask" not in BUGS:
        # This -inf is deliberate, and the NaN check says nothing of it.
        scores = tl.where(inside, scores, -math.inf)
    peak = tl.maximum(tl.max(scores), -1e30)
    shares = tl.exp(scores - peak)
    total = tl.sum(shares)
    if TOOL == "print":
        print(f"keys {key} get {shares / total:.2f}")
    if TOOL == "breakpoint":
        breakpoint()
    rows = v + key[:, None] * (k_stride if "wrong stride" in BUGS else v_stride) + feature
    values = tl.load(rows, mask=inside[:, None], other=0)
    mean = tl.sum(shares[:, None] * values, axis=0) / total
    if "empty split" not in BUGS:
        # Here 0 / 0 is thrown away, so that is no finding either.
        mean = tl.where(total > 0, mean, 0)
    tl.store(partial + split * tl.num_programs(1) * D + feature, mean)
    tl.store(weight + split * tl.num_programs(1) + head, total * tl.exp(peak))


random = np.random.default_rng(0)
q = random.standard_normal((HEADS, FEATURES), np.float32)
k = random.standard_normal((LENGTH, HEADS, FEATURES), np.float32)
# The values are a slice of a larger array, so their rows are further apart than those of the keys.
v = random.standard_normal((LENGTH, 2, HEADS, FEATURES), np.float32)[:, 0]


def attention(bugs=(), tool=None):
    partial = np.empty((SPLITS, HEADS, FEATURES), np.float32)
    weight = np.empty((SPLITS, HEADS, 1), np.float32)
    strides = k.strides[0] // k.itemsize, v.strides[0] // v.itemsize
    attend[SPLITS, HEADS](q, k, v, partial, weight, LENGTH, *strides, FEATURES, KEYS, bugs, tool)
    return (partial * weight).sum(0) / weight.sum(0)


def is_right(out):
    shares = np.exp(np.einsum("hd,nhd->hn", q, k) / math.sqrt(FEATURES))
    expected = np.einsum("hn,nhd->hd", shares / shares.sum(1, keepdims=True), v)
    return np.allclose(out, expected, atol=1e-5)


def environment(**variables):
    """You would set these in the shell, as in `TEGULA_CHECK=nan python script.py`."""
    return mock.patch.dict(os.environ, variables)


def find_the_missing_mask():
    print("The result is wrong. Splits that are cut short are the usual suspects, so print one:")
    bugs = "missing mask", "empty split", "wrong stride"
    assert not is_right(attention(bugs))
    with environment(TEGULA_PROGRAM="1,0"), contextlib.redirect_stdout(io.StringIO()) as printed:
        attention(bugs, tool="print")
    print(printed.getvalue(), end="")
    last_share = float(printed.getvalue().split()[-1].rstrip("]"))
    assert last_share > 0
    print(f"There are {LENGTH} keys, yet key 15 gets {last_share}: the scores need a mask too.\n")


def find_the_nan():
    print("With the mask the result is NaN. The NaN check finds the line that made it:")
    bugs = "empty split", "wrong stride"
    assert np.isnan(attention(bugs)).all()
    try:
        with environment(TEGULA_CHECK="nan"):
            attention(bugs)
    except tegula.KernelError as error:
        print(error)
        assert error.operands == (0, 0) and error.program_id == (2, 0, 0)
    else:
        raise AssertionError("the check found nothing")
    print("Split 2 has no keys, so it must not divide by their total.\n")


def find_the_wrong_stride(interactive):
    print("The result is finite, and still wrong. Stop in pdb, and see what the kernel reads:")
    bugs = ("wrong stride",)
    assert not is_right(attention(bugs))
    commands = "until {}\np rows[:3]\np v_stride\np np.array_equal(values[1], v.tensor[1, 0])\nc\n"
    if interactive:
        print("Type `next` twice, then `p rows`, `p v_stride` and `continue`.")
        with environment(TEGULA_PROGRAM="0"):
            attention(bugs, tool="breakpoint")
    else:
        shown = io.StringIO()
        typed = io.StringIO(commands.format(line_of("mean = tl.sum")))
        debugger = pdb.Pdb(stdin=typed, stdout=shown, nosigint=True, readrc=False)
        debugger.prompt = ""
        with environment(TEGULA_PROGRAM="0"), mock.patch("sys.breakpointhook", debugger.set_trace):
            attention(bugs, tool="breakpoint")
        print(shown.getvalue(), end="")
        assert "[ 8  9 10 11]" in shown.getvalue() and shown.getvalue().endswith("16\nFalse\n")
    print("The rows that it reads are 8 elements apart, but those of v are 16 apart.\n")


def line_of(start):
    with open(__file__) as file:
        return next(n for n, line in enumerate(file, 1) if line.strip().startswith(start))


def main(interactive=False):
    find_the_missing_mask()
    find_the_nan()
    find_the_wrong_stride(interactive)
    with environment(TEGULA_CHECK="nan"):
        assert is_right(attention())
    print("With all three mended the result is right, and the NaN check finds nothing.")


if __name__ == "__main__":
    main(interactive="--interactive" in sys.argv)
