"""Kernels call jit functions of real Triton, whose text tegula compiles."""

import pytest
import torch

import tegula
import tegula.language as tl

theirs = pytest.importorskip("triton_functions")


@tegula.jit
def apply(x, out, FN: tl.constexpr):
    i = tl.arange(0, 8)
    tl.store(out + i, FN(tl.load(x + i)))


@tegula.jit
def softened(x):
    return theirs.soft(x)


def test_a_call_follows_tritons_globals_and_its_python_functions(device, monkeypatch):
    x = torch.tensor([-2, -1, 0, 0.5, 1, 2, 3, torch.nan], device=device).half()
    out = torch.zeros(8, device=device)

    def check(lowest, offset):
        apply[(1,)](x, out, softened)
        torch.testing.assert_close(out, x.float().clamp(lowest).tanh() + offset, equal_nan=True)

    check(0, 1)
    key = softened.cache_key
    monkeypatch.setattr(theirs, "OFFSET", theirs.tl.constexpr(5.0))
    check(0, 5)
    assert softened.cache_key != key
    monkeypatch.setattr(theirs, "LOWEST", [1])
    check(1, 5)


def test_a_function_may_be_an_argument_and_get_another_text():
    function = theirs.triton.jit(theirs.builds_ir.fn)
    x, out = torch.ones(8), torch.zeros(8)
    for factor in (2, 3):
        function._unsafe_update_src(f"def builds_ir(x):\n    return x * {factor}\n")
        apply[(1,)](x, out, function)
        assert out.tolist() == [factor] * 8


def test_compile_takes_a_kernel_of_tritons():
    signature = {"x": "*fp32", "out": "*i32", "factor": "fp32"}
    compiled = tegula.compile(theirs.scaled, signature, {"stride": 2, "N": 4}, target="simulator")
    compiled.launch((1,), torch.arange(8.0), out := torch.zeros(4).int(), 1.5)
    assert out.tolist() == [0, 3, 6, 9]


def test_a_function_that_builds_tritons_ir_is_refused_at_its_line():
    with pytest.raises(tegula.CompilationError, match="raw builds Triton's IR") as caught:
        apply[(1,)](torch.ones(8), torch.ones(8), theirs.builds_ir)
    place = caught.value.locations[-1]
    with open(theirs.__file__) as file:
        assert file.readlines()[place.line - 1].strip() == place.text.strip() == "return raw(x)"
