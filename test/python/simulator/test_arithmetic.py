"""The simulator's own arithmetic: conversions, division and libdevice."""

import math

import numpy as np
import pytest
from thread_code import Failure, Kernel

from tegula.language.extra import _overloads

TYPES = {"float16": "f16", "float32": "f32", "float64": "f64"}


def name(dtype):
    return TYPES.get(np.dtype(dtype).name, f"i{8 * np.dtype(dtype).itemsize}")


def apply(op, dtype, *inputs, declare=None):
    """Maps `op`, a format string over the operands, over arrays."""
    count = len(inputs[0])
    inputs = [np.resize(x, -(-count // 32) * 32) for x in inputs]
    k = Kernel(*"abcd"[: len(inputs)], "out")
    k.declarations += [declare] if declare else []
    index = k.op("add", k.op("mul", k.value("nvvm.read.ptx.sreg.ctaid.x : i32"), 32), "%tid")
    operands = [
        k.load(f"%{p}", index, x.itemsize, type=name(x.dtype))
        for p, x in zip("abcd", inputs, strict=False)
    ]
    out = np.zeros(len(inputs[0]), dtype)
    k.store(k.value(op.format(*operands)), "%out", index, out.itemsize, type=name(dtype))
    k.run(*inputs, out, programs=len(out) // 32)
    return out[:count]


def call(symbol, dtype, *inputs):
    signature = f"({', '.join(name(x.dtype) for x in inputs)}) -> {name(dtype)}"
    op = f"llvm.call @__nv_{symbol}({', '.join(['{}'] * len(inputs))}) : {signature}"
    return apply(op, dtype, *inputs, declare=f"llvm.func @__nv_{symbol}{signature}")


@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_every_f16_and_every_tie(wide):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        extended = apply(f"llvm.fpext {{}} : f16 to {name(wide)}", wide, halves)
        np.testing.assert_array_equal(extended, halves.astype(wide))
        ties = np.append((extended[:-1] + extended[1:]) / 2, wide([65520, 1e30]))
        x = np.concatenate([ties, np.nextafter(ties, wide(0)), np.nextafter(ties, 2 * ties)])
        rounded = apply(f"llvm.fptrunc {{}} : {name(wide)} to f16", np.float16, x)
        np.testing.assert_array_equal(rounded, x.astype(np.float16))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_division_and_shifts_never_trap(dtype):
    lowest = np.iinfo(dtype).min
    a, b = np.array([[lowest, 7, -7, -7], [-1, 0, 2, 100]], dtype)

    def run(op):
        return list(apply(f"llvm.{op} {{}}, {{}} : {name(dtype)}", dtype, a, b))

    assert run("sdiv") == [lowest, -1, -3, 0]
    assert run("srem") == [0, -1, -1, -7]
    assert run("udiv")[:2] == [0, -1]
    assert run("shl") == [0, 7, -28, 0]
    assert run("ashr") == [-1, 7, -2, -1]


@pytest.mark.parametrize(
    ("inverse", "function", "points"),
    [
        ("erfinv", math.erf, [-2, -0.4, 1e-20, 0.47, 0.48, 1.5]),
        ("erfcinv", math.erfc, [-1.5, -0.1, 0.47, 0.5, 3, 25]),
        ("normcdfinv", lambda x: math.erfc(-x / 2**0.5) / 2, [-30, -1, 0.25, 2]),
    ],
)
def test_inverse_functions(inverse, function, points):
    values = np.array([function(x) for x in points])
    np.testing.assert_allclose(call(inverse, np.float64, values), points, rtol=1e-13)


def test_functions_that_libm_lacks():
    x = np.array([0.0, 0.5, -3, 40])
    np.testing.assert_allclose(call("cyl_bessel_i0", np.float64, x), np.i0(x), rtol=1e-14)
    assert list(call("sinpi", np.float64, x)) == [0, 1, 0, 0]
    assert list(call("cospi", np.float64, x)) == [1, 0, -1, 1]
    near, far = call("erfcx", np.float64, np.array([100, np.nextafter(100, 200)]))
    assert near == pytest.approx(far, rel=1e-14)


def test_directed_rounding():
    a, b = np.float32([1, -1]), np.float32([2**-30, -(2**-30)])
    above = float(np.nextafter(np.float32(1), np.float32(2)))
    expected = {"rn": [1, -1], "rz": [1, -1], "ru": [above, -1], "rd": [1, -above]}
    integers = {"rn": [2, -2], "rz": [1, -1], "ru": [2, -1], "rd": [1, -2]}
    for mode, sums in expected.items():
        assert list(call(f"fadd_{mode}", np.float32, a, b)) == sums
        assert list(call(f"float2int_{mode}", np.int32, a * 1.5)) == integers[mode]


def test_every_function_of_the_language_has_a_model():
    def numpy_type(type):
        return (
            f"float{type.primitive_bitwidth}"
            if type.is_floating()
            else f"int{max(type.primitive_bitwidth, 32)}"
        )

    for overloads in _overloads.table().values():
        for symbol, operands, result in overloads:
            out = call(symbol, numpy_type(result), *(np.ones(2, numpy_type(t)) for t in operands))
            assert out[:1].tobytes() == out[1:].tobytes(), symbol


def test_what_has_no_model_is_refused():
    x = np.zeros(1, np.float32)
    with pytest.raises(Failure, match="no model of '__nv_nothing'"):
        call("nothing", np.float32, x)
    with pytest.raises(Failure, match="no model of '__nv_sin'"):
        call("sin", np.float32, x)
    with pytest.raises(Failure, match="no model of 'frob' in inline assembly"):
        apply('thread.user_asm "frob $0, $1;", "=r,r"({}) : (f32) -> f32', np.float32, x)
