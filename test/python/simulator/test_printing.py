"""`print` and `assert`: whole tiles in the simulator, and values on a GPU too."""

import collections
import io
import pickle
import sys

import numpy as np
import pytest
import torch

import tegula
import tegula.language as tl
from tegula._frontend import _printing

# A launch without any tensor goes to the GPU if there is one.
ON_CPU = np.zeros(1)


@tegula.jit
def show(x, N: tl.constexpr):
    print(tl.load(x + tl.arange(0, N)))


def test_print_takes_what_python_takes(capsys):
    Pair = collections.namedtuple("Pair", "a b")
    log = io.StringIO()

    @tegula.jit
    def kernel(x, scale):
        n = tl.load(x)
        print(n)
        print("n", n, "twice", 2 * n, None, tl.float16, sep="|", end="!\n", flush=True)
        print()
        text = f"{n=} {scale} {scale:.3f} {n:>5} {n:#x} {n > 3!r} {{100%}}"
        print("<" + text + ">")
        print((n, "s"), Pair(n, 2), {"k": n}, str(n), ", ".join((f"{n}", "z")))
        print("{} {b:04}".format(n, b=n), "%d %5.2f %s%%" % (n, scale, n))  # noqa: UP031, UP032
        print("error", n, file=sys.stderr)
        print("logged", n, file=log)

    kernel[(1,)](np.array([41]), 0.1)
    out, error = capsys.readouterr()
    assert out.splitlines() == [
        "41",
        "n|41|twice|82|None|fp16!",
        "",
        "<n=41 0.1 0.100    41 0x29 True {100%}>",
        "(41, 's') Pair(a=41, b=2) {'k': 41} 41 41, z",
        "41 0041 41  0.10 41%",
    ]
    assert (error, log.getvalue()) == ("error 41\n", "logged 41\n")


@pytest.mark.parametrize("device", ["sim_sm90", "sim_sm80"], indirect=True)
def test_a_tile_appears_whole_as_numpy_shows_it(device, capsys):
    @tegula.jit
    def kernel(x):
        rows, columns = tl.arange(0, 24), tl.arange(0, 20)
        pointers = x + rows[:, None] * 20 + columns
        tile = tl.load(pointers)
        print(tl.dot(tile, tile.T))
        print(f"{tl.sum(tile.to(tl.float32), 0):.1f}")
        print(pointers[:2, :3], x + 7)

    x = np.random.default_rng(0).integers(-3, 4, (24, 20)).astype(np.float16)
    kernel[(1,)](x)
    sums = np.array2string(x.sum(0), formatter={"all": "{:.1f}".format})
    product = x.astype(np.float32) @ x.T
    assert capsys.readouterr().out == f"{product}\n{sums}\nx +\n[[ 0  1  2]\n [20 21 22]] x + 7\n"


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "bfloat16", "uint8", "bool"])
def test_every_bit_pattern_is_shown_as_its_value(name, capsys):
    dtype = getattr(torch, name)
    bits = (torch.arange(256) * 257).to(torch.int16 if dtype.itemsize == 2 else torch.uint8)
    x = bits.bool() if name == "bool" else bits.view(dtype)
    show[(1,)](x, 256)
    assert capsys.readouterr().out == f"{(x.float() if x.is_floating_point() else x).numpy()}\n"


def test_programs_print_in_order_and_one_can_be_chosen(capsys, monkeypatch):
    @tegula.jit
    def kernel(on_cpu):
        for step in range(2):
            print(tl.program_id(0) * 10 + step, end=" ")
        print()

    kernel[(200, 2)](ON_CPU)
    lines = [f"pid ({x}, {y}, 0) {x * 10} {x * 10 + 1} " for y in range(2) for x in range(200)]
    assert capsys.readouterr().out.splitlines() == lines
    monkeypatch.setenv("TEGULA_PROGRAM", "3, 1")
    kernel[(5, 2)](ON_CPU)
    assert capsys.readouterr().out == "pid (3, 1, 0) 30 31 \n"
    monkeypatch.setenv("TEGULA_PROGRAM", "first")
    with pytest.raises(ValueError, match="TEGULA_PROGRAM is 'first'"):
        kernel[(1,)](ON_CPU)


def test_a_print_comes_out_before_a_later_fault(capsys):
    @tegula.jit
    def kernel(x):
        i = tl.arange(0, 256)
        print(i[-2:])
        tl.store(x + i, 0)

    with pytest.raises(tegula.KernelError, match="out-of-bounds"):
        kernel[(1,)](np.zeros(3))
    assert capsys.readouterr().out == "[254 255]\n"


@tegula.jit
def product(a, b, out, steps, limit):
    i, k = tl.arange(0, 128), tl.arange(0, 64)
    total = tl.zeros((128, 128), tl.float32)
    for step in tl.range(steps, warp_specialize=True):
        left = tl.load(a + i[:, None] * 256 + step * 64 + k)
        right = tl.load(b + (step * 64 + k[:, None]) * 128 + i)
        total = tl.dot(left, right, total)
        print(total[127, :2])
        assert step < limit, f"step {step}"
    tl.store(out + i[:, None] * 128 + i, total)


def matrices():
    return torch.ones(128, 256).half(), torch.ones(256, 128).half(), torch.zeros(128, 128)


def test_warpgroups_that_take_turns_can_print(capsys):
    product[(1,)](*matrices(), 4, 4, num_warps=8)
    assert capsys.readouterr().out == "[64. 64.]\n[128. 128.]\n[192. 192.]\n[256. 256.]\n"


def test_a_failure_stops_the_other_program_of_a_cluster(capsys):
    with pytest.raises(tegula.KernelError, match="step 0") as caught:
        product[(2,)](*matrices(), 4, 0, num_warps=8, multicast=True)
    assert capsys.readouterr().out == f"pid {caught.value.program_id} [64. 64.]\n"


def test_a_combining_function_prints_for_each_call(capfd):
    @tegula.jit
    def add(a, b):
        print(f"{min(a, b)} + {max(a, b)}")
        return a + b

    @tegula.jit
    def kernel(on_cpu):
        print("total", tl.reduce(tl.arange(3, 5), 0, add))

    kernel[(1,)](ON_CPU)
    assert set(capfd.readouterr().out.splitlines()) == {"pid (0, 0, 0) 3 + 4", "total 7"}


def test_a_kernel_that_prints_pickles_and_has_ptx(capsys):
    compiled = show[(1,)](np.arange(3), 3)
    pickle.loads(pickle.dumps(compiled)).launch((1,), np.arange(3) + 1)
    assert capsys.readouterr().out == "[0 1 2]\n[1 2 3]\n"
    assert ".entry" in compiled.asm["ptx"]


def test_a_gpu_prints_values(device, capfd, monkeypatch):
    """Without NumPy the simulator prints as a GPU does."""
    monkeypatch.setattr(_printing, "has_numpy", lambda: False)

    @tegula.jit
    def kernel(x, n):
        tile = tl.load(x + tl.arange(0, 3))
        print(f"n={n} {n:04x} {n / 8:.2f} 100%s", n > 0, n.to(tl.int64) << 40)
        print("tile", tile, -n, tl.arange(0, 2))

    kernel[(1,)](torch.tensor([0.5, -2, 0.1], device=device), 41)
    if device == "cuda":
        torch.cuda.synchronize()
    assert sorted(capfd.readouterr().out.splitlines()) == [
        "pid (0, 0, 0) idx (0) tile ... -41 0",
        "pid (0, 0, 0) idx (0) tile 0.5 -41 ...",
        "pid (0, 0, 0) idx (1) tile -2 -41 ...",
        "pid (0, 0, 0) idx (1) tile ... -41 1",
        "pid (0, 0, 0) idx (2) tile 0.1 -41 ...",
        f"pid (0, 0, 0) n=41 0029 5.12 100%s 1 {41 << 40}",
    ]


def test_bad_formats_are_errors_at_their_line():
    @tegula.jit
    def kernel(n, SPEC: tl.constexpr):
        print(f"{n:{SPEC}}")

    with pytest.raises(tegula.CompilationError, match=r"(?s)Unknown format code 'q'.*print\(f"):
        kernel[(1,)](5, "q")
    with pytest.raises(tegula.CompilationError, match="a GPU cannot print with the format 'b'"):
        kernel.run(5, "b", grid=(1,), warmup="sm_90a")


def test_the_simulator_checks_assertions_and_a_gpu_only_on_request():
    @tegula.jit
    def kernel(x):
        assert tl.load(x + tl.program_id(0)) < 4, "too large"

    kernel[(1,)](x := np.array([3, 9]))
    with pytest.raises(tegula.KernelError, match="assertion failed: too large") as caught:
        kernel[(2,)](x)
    assert caught.value.program_id == (1, 0, 0)
    for debug in (False, True):
        ptx = kernel.run(x, grid=(1,), warmup="sm_90a", debug=debug).asm["ptx"]
        assert ("__assertfail" in ptx) == debug


def test_an_assertion_shows_the_values_in_its_message():
    @tegula.jit
    def kernel(x, limit):
        tile = tl.load(x + tl.arange(0, 3))
        assert tile < limit, f"{tile} reaches {limit}"

    kernel[(1,)](x := np.array([1, 7, 2]), 8)
    with pytest.raises(tegula.KernelError, match=r"failed: \[1 7 2\] reaches 7") as caught:
        kernel[(1,)](x, 7)
    assert caught.value.kind == "assertion" and "assert tile" in str(caught.value)
    assert "vprintf" in kernel.run(x, 7, grid=(1,), warmup="sm_90a", debug=True).asm["ptx"]


def test_a_kernel_without_debugging_is_the_one_that_a_gpu_runs():
    @tegula.jit
    def kernel(x):
        tl.store(x, 1 / tl.load(x))

    x = np.ones(1, np.float32)
    assert kernel[(1,)](x).asm["tile"] == kernel.run(x, grid=(1,), warmup="sm_90a").asm["tile"]
