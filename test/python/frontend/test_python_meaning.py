"""Scopes, operators and containers mean in a kernel what they mean in Python, or are errors."""

import textwrap
import types

import numpy as np
import pytest
from translating import INTEGER, POINTER, kernel_from, translated

import tegula
import tegula.language as tl

GLOBALS = "seen, k, TABLE, SIZES = 1000, 2000, {64: 10, (64, 1): 20}, [1, 2]\n"

# Each is the body of a function of the run-time integer `n`, and is also run by Python itself.
BODIES = {
    "and": "return n > 0 and 5, n and 5, n > 0 and 0, n > 0 and 2.5",
    "or": "return n > 0 or 5, n or 5, n > 0 or 0, (n > 0 and 5) or 7, not n or 3",
    "truth": "return 1 if n and (1, 2) else 0, 1 if n or None else 0, not (n and 'text')",
    "chains": "return 0 < n < 2, 0 < 1 < n, (0 <= n < 3) or 9",
    "known left": "flag = 0\nreturn flag and TABLE[0], (flag or 4) + n",
    "shifts": "return 0x80 >> n, -0x80 >> n, 1 << n, n >> 40, -n >> 40, (n << 32) & 0xFFFF",
    "dict": "half = 64\nreturn TABLE.get(half, -1), TABLE[half], TABLE[half, 1], half in TABLE",
    "own dict": "half = 64\nreturn {half: n}[64], {half: n}.get(64), (half, 1) in TABLE",
    "tuple": "half = 64\nt = (1, half, 64)\nreturn t.index(half), t.count(64), t == (1, 64, 64)",
    "in": "return 3 in (1, n), n in {0, n + 1}, n not in TABLE, len({1, 1, 2})",
    "is": "flag = True\nreturn flag is True, flag is not False, n is None",
    "text": "half = 64\nreturn len(f'{half}'), len(str(half)), len('{}'.format(half))",
    "comprehension": "t = [k for k in (1, n)]\nreturn t[1], k",
    "first iterable": "k = (n, 2)\nt = [k + 1 for k in k]\nreturn t[0], k[1]",
    "in a loop": "for i in range(n):\n    t = [k for k in (1, 2)]\nreturn (k,)",
    "walrus": "total = n\nt = [total := total + k for k in (1, 2)]\nreturn t[0], total",
    "late binding": "t = [lambda: k for k in (1, n)]\nreturn t[0](), t[1]()",
    "lambda": "f = lambda x: x + seen\nseen = n\nreturn (f(1),)",
    "copies": "a = [n, 1]\nb, c = a[:], list(a)\nb[0] = 7\nc[1] = 8\nreturn a[0], a[1], b[0], c[1]",
}


def load(folder, text):
    path = folder / "module.py"
    path.write_text("import tegula\nimport tegula.language as tl\n" + GLOBALS + text)
    module = types.ModuleType("module")
    exec(compile(path.read_text(), str(path), "exec"), vars(module))
    return module


def with_body(folder, body):
    return load(
        folder,
        f"@tegula.jit\ndef function(n):\n{textwrap.indent(body, '    ')}\n"
        "@tegula.jit(do_not_specialize=['n'])\ndef kernel(out, n):\n"
        "    for i, x in enumerate(function(n)):\n        tl.store(out + i, x)\n",
    )


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_as_in_python(tmp_path, body):
    module = with_body(tmp_path, body)
    for n in (0, 1, 3):
        wanted = [float(x) for x in module.function.fn(n)]
        out = np.full(len(wanted), -77.0)
        module.kernel[(1,)](out, n)
        assert list(out) == wanted


UNASSIGNED = "seen cannot be used here"
ERRORS = {
    "loop": ("for i in range(n):\n    if i > 0: n += seen\n    seen = i", UNASSIGNED),
    "while": ("while n < seen:\n    seen = 0", UNASSIGNED),
    "augmented": ("seen += n", UNASSIGNED),
    "dead branch": ("if False: seen = 1\nn += seen", UNASSIGNED),
    "empty loop": ("for seen in (): pass\nn += seen", UNASSIGNED),
    "annotation": ("seen: int\nn += seen", UNASSIGNED),
    "nested function": ("n += seen\ndef seen(): pass", UNASSIGNED),
    "lambda": ("(lambda: seen)()\nseen = 1", UNASSIGNED),
    "in a lambda": ("(lambda: (seen, seen := 1))()", UNASSIGNED),
    "comprehension": ("[1 for a in (1,) if seen for seen in (2,)]", UNASSIGNED),
    "global list": ("for i in range(n): SIZES[0] += 1", "SIZES, which is not a local"),
    "alias": ("a = [n]\nb = a\nb[0] = 1\nn = a[0]", "changed through another name"),
    "run-time key": ("TABLE.get(n, 0)", "a key must be a constant"),
    "key in a tuple": ("(n, 1) in TABLE", "a key must be a constant"),
    "index": ("(1, 2).index(n)", "a constant is needed"),
    "changed dict": ("d = {1: 2}\nif n: d.update({1: 3})", "cannot change a dict"),
    "or": ("(n > 0 and (1, 2)) or (3, 4)", "cannot choose between"),
    "is": ("(n > 0) is True", "needs a constant"),
    "negative shift": ("n << -1", "negative shift count"),
}


@pytest.mark.parametrize(("body", "message"), ERRORS.values(), ids=ERRORS)
def test_what_cannot_be_as_in_python_is_an_error(tmp_path, body, message):
    with pytest.raises(tegula.CompilationError, match=message):
        translated(with_body(tmp_path, body).function, INTEGER)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "uint64"])
def test_a_constant_shifts_as_the_type_that_it_takes(dtype):
    @tegula.jit
    def masks(x, TOP: tl.constexpr):
        i = tl.arange(0, 8)
        tl.store(x + i, TOP >> tl.load(x + i))

    x, top = np.arange(8, dtype=dtype), np.iinfo(dtype).max // 2 + 1
    masks[(1,)](x, top)
    assert list(x) == [top >> n for n in range(8)]


def test_a_scalar_skips_the_load_of_a_tile():
    @tegula.jit
    def maybe(x, n):
        i = tl.arange(0, 8)
        tl.store(x + i, n > 0 and tl.load(x + 1000 + i))

    maybe[(1,)](x := np.ones(8, np.int32), 0)
    assert not x.any()


@pytest.mark.parametrize("postponed", [False, True])
@pytest.mark.parametrize(
    ("note", "value", "square"),
    [
        ("float", 65536, 2.0**32),
        ("float | None", 65536, 2.0**32),
        ("tl.float32", 65536, 2.0**32),
        ("tl.int64", 65536, 2.0**32),
        ("bool", 3, 1),
        ("int", True, 1),
        ("int", 2**31 + 2**32, float((3 << 31) ** 2 % 2**64)),
    ],
)
def test_an_annotation_fixes_the_type(tmp_path, note, value, square, postponed):
    note = repr(note) if postponed else note
    module = load(
        tmp_path,
        f"@tegula.jit\ndef squared(x: {note}):\n    y = x\n    return y * y\n"
        f"@tegula.jit\ndef kernel(out, x: {note}, plain):\n    tl.store(out, x * x)\n"
        f"    tl.store(out + 1, squared(plain))\n    tl.store(out + 2, squared({value}))\n",
    )
    module.kernel[(1,)](out := np.zeros(3), value, value)
    assert list(out) == [square] * 3


def test_a_callee_s_annotation_drops_no_integer_bits(tmp_path):
    heading = "def kernel(p, n: tl.int32):"
    kernel = tegula.jit(kernel_from(tmp_path, "tl.static_assert(n.dtype == tl.int64)", heading))

    def caller(p, n):
        kernel(p, n.to(tl.int64))

    assert translated(caller, POINTER, INTEGER).text


@pytest.mark.parametrize("program", [0, 1])
def test_branches_make_block_pointers_with_32_and_64_bit_extents(program):
    @tegula.jit
    def either(x, length, out, n, program):
        if program == 0:
            p = tl.make_block_ptr(x, (n,), (1,), (0,), (8,), (0,))
        else:
            p = tl.make_block_ptr(x, (tl.load(length),), (2,), (0,), (8,), (0,))
        tl.store(out + tl.arange(0, 8), tl.load(p, boundary_check=(0,), padding_option="zero"))

    x, out = np.arange(1, 17, dtype=np.int32), np.zeros(8, np.int32)
    either[(1,)](x, np.array([3]), out, 5, program)
    assert list(out) == ([1, 3, 5, 0, 0, 0, 0, 0] if program else [1, 2, 3, 4, 5, 0, 0, 0])
