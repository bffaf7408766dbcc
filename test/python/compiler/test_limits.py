"""Kernels beyond the limits of docs/limits.md are refused, with little memory and time."""

import re
import subprocess
import sys

import pytest

import tegula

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
