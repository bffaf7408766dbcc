"""Kernels beyond the limits of docs/limits.md are refused, with little memory and time."""

import re
import runpy
import subprocess
import sys
import textwrap

import pytest

import tegula
import tegula.language as tl

# The child may use this much CPU time, a small part of what compiling any of the kernels takes.
CHILD = """
import resource
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))

import tegula
import tegula.language as tl

@tegula.jit
def recurse(x, depth: tl.constexpr):
    return recurse(x, depth - 1) if depth else x

@tegula.jit
def branch_out(x, depth: tl.constexpr):
    return branch_out(x, depth - 1) + branch_out(x, depth - 1) if depth else x

@tegula.jit
def square(p, size: tl.constexpr):
    return tl.load(p + tl.arange(0, size)[:, None] * size + tl.arange(0, size))

@tegula.jit
def kernel(p, n):
{body}

try:
    kernel.warmup(tl.float32, 5, num_warps=1, target="sm_90a")
except tegula.CompilationError as error:
    print(error)
"""

CASES = {
    "tile": ("tl.store(p + tl.arange(0, 2**21), 0)", "1,?048,?576"),
    "thread": ("tl.store(p + tl.arange(0, 2**20), 0)", "each thread 32768 elements.*limit is 4096"),
    "padding": ("tl.store(p + tl.zeros((3,) * 10, tl.int32), 0)", "each thread 32768 elements"),
    "fma": (
        "x = square(p, 256)\ntl.store(p, tl.sum(tl.dot(x, x, input_precision='ieee')))",
        "too large.*limit is 500000",
    ),
    "batch": (
        "x = tl.load(p + tl.arange(0, 2**16)[:, None, None])\ntl.store(p, tl.sum(tl.dot(x, x)))",
        "too large",
    ),
    "static_range": ("for i in tl.static_range(10**9): tl.store(p + i, 0)", "more than 50000"),
    "unrolled tiles": (
        "for i in tl.static_range(1000): tl.store(p + i + tl.arange(0, 2**15), 0)",
        "too large",
    ),
    "unroll factors": (
        "for i in tl.range(n, loop_unroll_factor=1024):\n"
        "    for j in tl.range(n, loop_unroll_factor=1024): tl.store(p + i, j)",
        "too large",
    ),
    "call depth": ("recurse(n, 100)", "limit is 64 calls"),
    "recursion": ("recurse(n, -1)", "limit is 64 calls"),
    "call tree": ("branch_out(n, 40)", "more than 50000"),
    "nested tuples": ("a = (n,)\nfor i in tl.static_range(40): a = (a, a)", "more than 50000"),
    "constant": ("tl.store(p, 2**2**30)", "65,?536"),
}


@pytest.mark.parametrize(("body", "message"), CASES.values(), ids=CASES)
@pytest.mark.slow
def test_a_kernel_beyond_a_limit_is_refused(body, message, tmp_path):
    script = tmp_path / "kernel.py"
    script.write_text(CHILD.format(body="\n".join(f"    {line}" for line in body.splitlines())))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert re.search(message, done.stdout)
    assert "in kernel" in done.stdout or str(script) in done.stdout


def nested_branches(depth):
    body = "scf.if %c {\n" * depth + "tile.barrier\n" + "}\n" * depth
    head = 'module attributes {tile.target = "sm_80"} {\nfunc.func @k(%c: i1 {tile.name = "c"}) {\n'
    return head + body + "return\n}\n}"


def test_ir_may_nest_up_to_the_limit():
    assert tegula._core.compile(nested_branches(256), ptxas=b"").stage(5).count(b"bar.sync") == 1


@pytest.mark.parametrize(("depth", "limit"), [(257, 256), (100_000, 1024)])
def test_ir_that_nests_deeper_is_refused(depth, limit):
    with pytest.raises(tegula.CompilationError, match=f"nest more than {limit} deep"):
        tegula._core.compile(nested_branches(depth))


HELPERS = """
import tegula
import tegula.language as tl

@tegula.jit
def recurse(x, depth: tl.constexpr):
    return recurse(x, depth - 1) if depth > 1 else x

@tegula.jit
def kernel(p, n):
"""


def elifs(count):
    arms = "".join(f"elif n == {i}: v = {i}\n" for i in range(1, count))
    return f"if n == 0: v = 0\n{arms}else: v = -1\ntl.store(p, v)"


# A kernel's body for a size, the largest size that is allowed, one that is not, and the warps.
AT_THE_LIMIT = {
    "elements": ("tl.arange(0, {})".format, 2**20, 2**20 + 1, 32),
    "axes": ("tl.store(p + tl.zeros((1,) * {}, tl.int32), 0)".format, 32, 33, 1),
    "per thread": ("tl.arange(0, 32 * {})".format, 4096, 4097, 1),
    "thread's code": (
        "for i in tl.static_range({}): tl.arange(0, 32 * 4096)".format,
        500_000 // 4096,
        500_000 // 4096 + 1,
        1,
    ),
    # An iteration and its statement count one each.
    "source": ("for i in tl.static_range({}): pass".format, 24_990, 25_000, 1),
    "calls": ("tl.store(p, recurse(n, {}))".format, 64, 65, 1),
    "branches": (elifs, 256, 257, 1),
    "unrolling": ("for i in tl.range(n, loop_unroll_factor={}): pass".format, 1024, 1025, 1),
    "stages": ("for i in tl.range(n, num_stages={}): tl.store(p + i, 0)".format, 64, 65, 1),
    "shift": ("tl.store(p, (1 << {} - 1) % 7)".format, 65_536, 65_537, 1),
    "product": ("tl.store(p, 2**100 * 2 ** ({} - 101) % 7)".format, 65_536, 65_537, 1),
    "power": ("tl.store(p, 3**{} % 7)".format, 41_348, 41_349, 1),
}


@pytest.mark.parametrize(("body", "most", "more", "warps"), AT_THE_LIMIT.values(), ids=AT_THE_LIMIT)
def test_each_limit_is_as_stated(body, most, more, warps, tmp_path, monkeypatch):
    def compile(size):
        path = tmp_path / f"kernel{size}.py"
        path.write_text(HELPERS + textwrap.indent(body(size), "    "))
        kernel = runpy.run_path(str(path))["kernel"]
        return kernel.warmup(tl.float32, 5, num_warps=warps, target="sm_90a")

    monkeypatch.setenv("TEGULA_PTXAS", "")
    assert ".entry kernel" in compile(most).asm["ptx"]
    with pytest.raises(tegula.CompilationError) as caught:
        compile(more)
    assert caught.value.locations
