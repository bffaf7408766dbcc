"""A mistake is a CompilationError that shows the user's line."""

import pytest
from translating import INTEGER, POINTER, kernel_from, translated

import tegula
import tegula.language as tl

# The faulty line is the last one, unless one is marked.
MISTAKES = {
    "y = missing + 1": "'missing' is not defined",
    "tl.math.log1p(x)": "log1p",
    "tl.dot(x, x.T, trans_b=True)": "trans_b",
    "tl.squeeze(x, 0)": "its extent is not 1",
    "x.to(tl.float8e4b8)": "fp8e4b8 are not supported",
    "x + tl.arange(0, 5)": r"\[4, 6\] and \[5\] do not broadcast",
    "tl.arange(0, n)": "must be a constant integer",
    "tl.arange(4, 4)": "start < end",
    "tl.zeros((0, 2), tl.int8)": "must be positive",
    "tl.zeros((2,), 'fp32')": "expected a dtype",
    "tl.program_id(3)": "axes 0, 1 and 2",
    "i.to(tl.int8) + 300": "300 is out of range for int8",
    "i.to(tl.uint32) + -1": "out of range for uint32",
    "i // i.to(tl.uint32)": "only one is signed",
    "x // 2": "takes integers",
    "x & 1": "takes integers",
    "p + 1.5": "offset by an integer",
    "p * 2": "does not take pointers",
    "x.to(tl.int16, bitcast=True)": "32 bits.*16 bits",
    "p.to(tl.int32)": "64-bit integers",
    "tl.exp(x.to(tl.float16))": "takes fp32 or fp64",
    "tl.extra.libdevice.tanh(i)": r"takes \(fp32\) or \(fp64\), not \(int32\)",
    "x[4]": "out of range for axis 0",
    "x[n]": "must be a constant",
    "x[2:2]": "takes nothing",
    "x[0, 0, 0]": "too many indices",
    "x[0] = 1": "cannot assign to a part",
    "x.reshape(5, 5)": "cannot reshape",
    "x.permute(0, 0)": "each axis",
    "tl.cat(x, x.T)": "cannot concatenate",
    "tl.sum(x, 2)": "axis 2 is out of range",
    "tl.reduce(x, 0, lambda a, b: a > b)": r"must return \(fp32\), not \(int1\)",
    "tl.reduce(x, 0, lambda a, b: a + tl.sum(x))": "works on scalars",
    "tl.dot(x, x)": "cannot multiply",
    "tl.dot(x, x.T.to(tl.float16))": "one type",
    "tl.dot(x, x.T, x)": r"accumulator must be fp32\[4, 4\]",
    "tl.dot(x, x.T, input_precision='fast')": "input_precision must be",
    "tl.load(n)": "expected a pointer",
    "tl.load(p, other=0)": "needs a mask",
    "tl.load(p, cache_modifier='.wb')": "cache_modifier must be",
    "tl.store(p, x)": "one pointer takes scalars",
    "tl.store(p.to(tl.pointer_type(tl.float32, const=True)), 1)": "const pointer",
    "tl.atomic_and(p.to(tl.pointer_type(tl.float16)), 1)": "not on fp16",
    "tl.make_tensor_descriptor(p, [n, n], [n, 2], [8, 8])": "last stride",
    "tl.make_block_ptr(p, [n], [1], [0, 0], [8], [0])": "offsets needs 1",
    "tl.multiple_of(x, 4)": "needs 2 positive numbers",
    "tl.static_assert(1 > 2, 'too small')": "static assertion failed: too small",
    "tl.static_assert(n > 2)": "needs a constant",
    "raise ValueError('no such mode')": "no such mode",
    "a, b = 1, 2, 3": "3 values into 2",
    "y = 1 // 0": "by zero",
    "open('file')": "cannot call open",
    "import os": "`import` statements",
    "return x": "cannot return a value",
    "if x > 0:  # here\n    pass": "tl.where",
    "y = x if n else i": "cannot choose between",
    "if n:\n    y = 1\ntl.store(p, y)": "not assigned in every branch",
    "if n:\n    x = i\ntl.sum(x)": r"int32\[6\] after one branch.*fp32\[4, 6\]",
    "for j in range(n):\n    y = j\ntl.store(p, y)": "first assigned in a loop",
    "y = 0\nfor j in range(n):  # here\n    y += 0.5": "y is int32 before the loop.*fp32",
    "y = None\nwhile n:  # here\n    y = x": "y is None before the loop",
    "for j in range(0, n, 0):  # here\n    pass": "cannot be zero",
    "for j in range(1.5):  # here\n    pass": "integer scalars",
    "for j in tl.static_range(n):  # here\n    pass": "must be a constant",
    "for j in x:  # here\n    pass": "cannot be unpacked or iterated",
    # Misspellings.
    "tl.maximun(x, x)": "no attribute 'maximun'. Did you mean 'maximum'",
    "tl.tanh(x)": "Did you mean 'tl.extra.libdevice.tanh'",
    "tl.extra.libdevice.tahn(x)": "Did you mean 'tanh?'",
    "x.rehsape(24)": "Did you mean 'reshape'",
    "x.dtype.is_floating_point()": "Did you mean 'is_floating'",
    "offsets = i\ntl.load(p + ofsets)": "'ofsets' is not defined. Did you mean 'offsets'",
    "tl.arange(0, N)": "Did you mean 'n'",
    "exp2(x)": "Did you mean 'tl.exp2'",
    "rnage(4)": "Did you mean 'range'",
    "y = unlike_anything": "is not defined\n",
    "tl.load(p, maks=n)": "load.. got an unexpected keyword argument 'maks'. Did you mean 'mask'",
    "x.sum(keepdims=True)": "Did you mean 'keep_dims'",
    "tl.range(4, num_stage=2)": "Did you mean 'num_stages'",
    "tl.sum(x, dim=0)": r"It takes \(input, axis, keep_dims, dtype\)",
    # The limits.
    "tl.zeros((1024, 1025), tl.int8)": "1049600 elements",
    "tl.arange(0, 2048)[:, None] + tl.arange(0, 2048)": "limit is 1048576",
    "for j in tl.static_range(10**12):  # here\n    pass": "unrolls to more than",
    "y = [x + j for j in range(60000)]": "unrolls to more than",
    "y = (0,) * 10**12": "unrolls to more than",
    "y = 7**10**12": "more than 65536 bits",
    "y = 1 << 10**12": "more than 65536 bits",
    "y = 2**64": "does not fit",
}


@pytest.mark.parametrize("body", MISTAKES)
def test_mistake(tmp_path, body):
    with pytest.raises(tegula.CompilationError, match=MISTAKES[body]) as caught:
        translated(kernel_from(tmp_path, body), POINTER, INTEGER)
    lines = body.split("\n")
    faulty = next((line for line in lines if line.endswith("# here")), lines[-1])
    assert caught.value.locations[-1].line == 4 + lines.index(faulty)
    assert faulty.strip() in str(caught.value)


def test_an_error_shows_the_calls_that_led_to_it():
    @tegula.jit
    def inner(x):
        return 1 + tl.trans(x)

    @tegula.jit
    def outer(x):
        return inner(x * 2)

    def kernel():
        outer(tl.arange(0, 4))

    with pytest.raises(tegula.CompilationError, match="two axes") as caught:
        translated(kernel)
    shown = [(at.function, at.text[at.column - 1 :]) for at in caught.value.locations]
    assert shown == [
        ("kernel", "outer(tl.arange(0, 4))"),
        ("outer", "inner(x * 2)"),
        ("inner", "tl.trans(x)"),
    ]


def test_a_called_function_gets_suggestions_of_its_own():
    @tegula.jit
    def helper(value, SCALE: tl.constexpr = 1):
        return valeu * SCALE  # noqa: F821

    def wrong_keyword():
        helper(1, scale=2)

    def wrong_name():
        helper(1, SCALE=2)

    for kernel, meant in ((wrong_keyword, "SCALE"), (wrong_name, "value")):
        with pytest.raises(tegula.CompilationError, match=f"Did you mean '{meant}'"):
            translated(kernel)


def test_recursion_must_end_on_a_constant():
    @tegula.jit
    def count(n):
        if n == 0:
            return 0
        return count(n - 1) + 1

    def kernel(n):
        tl.device_print("count", count(n))

    assert "value = 60 : i32" in translated(kernel, 60).text
    with pytest.raises(tegula.CompilationError, match="nested too deeply") as caught:
        translated(kernel, INTEGER)
    assert len(str(caught.value).splitlines()) < 25


def test_all_paths_must_return_the_same_type():
    @tegula.jit
    def sometimes(n):
        if n > 0:
            return n

    def kernel(n):
        sometimes(n)

    with pytest.raises(tegula.CompilationError, match="returns int32 on one path and None"):
        translated(kernel, INTEGER)


def test_code_that_is_not_compiled_is_not_checked(tmp_path):
    body = "if n is None:\n    raise tl.no_such_thing(undefined)"
    assert translated(kernel_from(tmp_path, body), POINTER, INTEGER).name == "kernel"


def test_the_language_needs_a_kernel():
    with pytest.raises(RuntimeError, match="inside a @tegula"):
        tl.arange(0, 4)
