"""What selects a binary, and what each kind of argument means to a kernel."""

import collections
import enum
import gc
import math
import warnings
import weakref

import numpy as np
import pytest

import tegula
import tegula.language as tl


def make_put(**options):
    @tegula.jit(**options)
    def put(out, value):
        tl.store(out, value)

    return put


def make_put_constant():
    @tegula.jit
    def put_constant(out, VALUE: tl.constexpr):
        tl.store(out, VALUE)

    return put_constant


@tegula.jit
def has_type(out, value, TYPE: tl.constexpr):
    tl.static_assert(value.dtype == TYPE)
    tl.store(out, value)


@tegula.jit
def double(x):
    return 2 * x


@tegula.jit
def square(x):
    return x * x


class Level(enum.IntEnum):
    HIGH = 7


@pytest.mark.parametrize(
    ("value", "dtype", "storage"),
    [
        (1, tl.int32, np.int64),
        (-(2**31), tl.int32, np.int64),
        (2**31, tl.int64, np.int64),
        (-(2**63), tl.int64, np.int64),
        (2**64 - 1, tl.uint64, np.uint64),
        (True, tl.int1, np.bool_),
        (0.25, tl.float32, np.float64),
        (np.int64(5), tl.int32, np.int64),
        (np.float16(1.5), tl.float32, np.float64),
        (np.True_, tl.int1, np.bool_),
        (Level.HIGH, tl.int32, np.int64),
    ],
    ids=repr,
)
def test_a_number_gets_its_type_from_its_value(value, dtype, storage):
    out = np.zeros(1, storage)
    has_type[(1,)](out, value, dtype)
    assert out[0] == value


def test_an_annotation_fixes_the_type():
    @tegula.jit
    def annotated(out, n: tl.int64, wide: tl.float64, half: tl.float16, brain: tl.bfloat16):
        tl.store(out, n << 40)
        tl.store(out + 1, wide)
        tl.store(out + 2, half)
        tl.store(out + 3, brain)

    out = np.zeros(4)
    annotated[(1,)](out, 1, 0.1, 0.1, 1 + 3 * 2**-8)
    assert out.tolist() == [2**40, 0.1, float(np.float16(0.1)), 1 + 2**-6]
    annotated[(1,)](out, -3, 2, -1e6, 1 + 2**-8)
    assert out.tolist() == [-3 * 2**40, 2, -math.inf, 1]


def test_an_annotated_pointer_takes_an_address():
    @tegula.jit
    def fetch(out, source: tl.pointer_type(tl.int32)):
        tl.store(out, tl.load(source))

    out, source = np.zeros(1, np.int32), np.array([42], np.int32)
    fetch[(1,)](out, source.ctypes.data)
    assert out[0] == 42


def test_an_argument_equal_to_one_is_still_a_variable():
    @tegula.jit
    def grow(out, M):
        tl.store(out, M.to(tl.int64) << 40)
        tl.store(out + 1, tl.cast(M, tl.int64) << 41)
        for _ in range(3):
            M = M * 3
        tl.store(out + 2, M)

    out = np.zeros(3, np.int64)
    grow[(1,)](out, 1)
    assert out.tolist() == [2**40, 2**41, 27]


def test_a_stride_of_one_gives_vector_loads():
    @tegula.jit
    def copy(source, out, stride):
        i = tl.arange(0, 1024)
        tl.store(out + i, tl.load(source + i * stride))

    def ptx(stride):
        return copy.warmup(tl.float32, tl.float32, stride, target="sm_90a").asm["ptx"]

    assert "ld.global.v4" in ptx(1)
    assert "ld.global.v4" not in ptx(2)


def binaries(kernel, values):
    """Numbers the binaries that some values select, in order of first use."""
    out, seen = np.zeros(1, np.float64), {}
    return [seen.setdefault(kernel[(1,)](out, value), len(seen)) for value in values]


def test_integers_share_a_binary_unless_their_facts_differ():
    assert binaries(make_put(), [3, 5, 16, 32, 0, 1, -3, -16]) == [0, 0, 0, 0, 0, 1, 2, 2]


@pytest.mark.parametrize("entry", ["value", 1])
def test_do_not_specialize(entry):
    assert binaries(make_put(do_not_specialize=[entry]), [3, 16, 1, -3]) == [0, 0, 0, 0]
    assert binaries(make_put(do_not_specialize_on_alignment=[entry]), [3, 16, 1]) == [0, 0, 1]


def test_pointers_are_specialized_on_alignment():
    out = np.zeros(8, np.int32)
    put, plain = make_put(), make_put(do_not_specialize_on_alignment=["out"])
    assert put[(1,)](out, 5) is put[(1,)](out[4:], 6) is not put[(1,)](out[1:], 7)
    assert plain[(1,)](out[2:], 8) is plain[(1,)](out, 9)
    assert out.tolist() == [9, 7, 8, 0, 6, 0, 0, 0]


@pytest.mark.parametrize("option", ["do_not_specialize", "do_not_specialize_on_alignment"])
@pytest.mark.parametrize("entry", ["vlaue", 2])
def test_an_entry_that_matches_no_parameter_warns(option, entry):
    with pytest.warns(RuntimeWarning, match=f"{option} lists {entry!r}") as caught:
        make_put(**{option: [entry]})
    assert caught[0].filename == __file__


def test_constexprs_are_told_apart_by_type_and_bits():
    values = [1, 1.0, True, 0.0, -0.0, math.nan, float("nan"), tl.constexpr(1), np.int64(1)]
    assert binaries(make_put_constant(), values) == [0, 1, 2, 3, 4, 5, 5, 0, 0]


def test_every_kind_of_constexpr():
    @tegula.jit
    def apply(out, FN: tl.constexpr, MODE: tl.constexpr, TYPE: tl.constexpr, PAIR: tl.constexpr):
        x = FN(tl.full((), PAIR[0] + PAIR[1], tl.float32))
        if MODE is not None and MODE == "negate":
            x = -x
        tl.store(out, x.to(TYPE))

    out = np.zeros(1, np.float32)
    for arguments, want in [
        ((double, None, tl.float32, (1, 0.25)), 2.5),
        ((square, None, tl.float32, (1, 0.25)), 1.5625),
        ((square, "".join(["neg", "ate"]), tl.float32, (1, 0.25)), -1.5625),
        ((square, "negate", tl.int32, (1, 0.25)), -1),
        ((square, "keep", tl.int32, (3, 0.25)), 10),
    ]:
        apply[(1,)](out, *arguments)
        assert out[0] == want


def test_a_list_that_changes_in_place_is_another_constexpr():
    @tegula.jit
    def first(out, ITEMS: tl.constexpr):
        tl.store(out, ITEMS[0])

    out, items = np.zeros(1, np.int32), [0]
    for items[0] in (4, 5):
        first[(1,)](out, items)
        assert out[0] == items[0]


def test_tuples_and_none():
    Affine = collections.namedtuple("Affine", "scale shift")

    @tegula.jit
    def combine(out, sources, affine, bias=None):
        total = tl.load(sources[0]) + tl.load(sources[1][0]) * sources[1][1]
        if bias is not None:
            total += tl.load(bias)
        tl.store(out, total * affine.scale + affine.shift)

    out, a, b = np.zeros(1, np.float32), np.array([2], np.float32), np.array([3], np.int8)
    combine[(1,)](out, (a, (b, 10)), Affine(2, 0.5))
    assert out[0] == 64.5
    combine[(1,)](out, (a, (b, 1)), Affine(2, 0.5), bias=a)
    assert out[0] == 14.5


def test_reinterpret():
    out = np.zeros(1, np.int32)
    make_put()[(1,)](tegula.reinterpret(out, tl.float32), 1.0)
    assert out[0] == 0x3F800000


SCALE = 2


@tegula.jit
def scaled(x):
    return x * SCALE


def test_a_change_to_anything_that_was_read_compiles_again(monkeypatch):
    shift, table = 100, {"last": 0}

    @tegula.jit
    def kernel(out, x):
        tl.store(out, scaled(x) + shift + table["last"])

    def launch():
        out = np.zeros(1, np.int32)
        return kernel[(1,)](out, 3), out[0]

    first, result = launch()
    assert result == 106
    shift = int("100")
    assert launch() == (first, 106)
    monkeypatch.setitem(globals(), "SCALE", 5)
    assert launch()[1] == 115
    shift = 200
    assert launch()[1] == 215
    table["last"] = 1000
    assert launch()[1] == 1215
    monkeypatch.setitem(globals(), "scaled", square)
    assert launch()[1] == 1209


def test_an_updated_source_compiles_again():
    put, out = make_put(), np.zeros(1, np.int32)
    put[(1,)](out, 3)
    key = put.cache_key
    put._unsafe_update_src(put.src.replace("out, value)\n", "out, -value)\n"))
    put[(1,)](out, 3)
    assert out[0] == -3
    assert put.cache_key != key


def test_the_environment_selects_a_binary(monkeypatch):
    put, out = make_put(), np.zeros(1, np.int32)
    hopper = put[(1,)](out, 3)
    monkeypatch.setenv("TEGULA_TARGET", "sm_80")
    assert (hopper.metadata.target, put[(1,)](out, 3).metadata.target) == ("sm_90a", "sm_80")
    monkeypatch.setenv("TEGULA_TARGET", "sm_70")
    with pytest.raises(ValueError, match="TEGULA_TARGET is 'sm_70'"):
        put[(1,)](out, 3)
    monkeypatch.delenv("TEGULA_TARGET")
    assert put[(1,)](out, 3) is hopper
    for switch in ("TEGULA_DEBUG", "TRITON_DEBUG"):
        monkeypatch.setenv(switch, "1")
        options = put[(1,)](out, 3).options
        assert (options["debug"], options["check_bounds"]) == (True, switch == "TEGULA_DEBUG")
        monkeypatch.delenv(switch)
        assert put[(1,)](out, 3) is hopper


def test_a_recompile_is_explained(monkeypatch, capsys):
    @tegula.jit
    def kernel(out, n, BLOCK: tl.constexpr):
        i = tl.arange(0, 4)
        tl.store(out + i, BLOCK * SCALE, i < n)

    monkeypatch.setenv("TEGULA_LOG", "compiles")
    out = np.zeros(4, np.int32)
    for n, block in [(3, 8), (5, 8), (5, 4), (32, 4)]:
        kernel[(1,)](out, n, block)
    monkeypatch.setitem(globals(), "SCALE", 9)
    kernel[(1,)](out, 32, 4)
    assert [line.split(": ", 2)[2] for line in capsys.readouterr().err.splitlines()] == [
        "first use",
        "BLOCK changed from 8 to 4",
        "n changed from i32 (not negative) to i32 (divisible by 16, not negative)",
        "SCALE changed from 2 to 9",
    ]


def test_sixteen_values_of_a_constexpr_warn_once():
    put, out = make_put_constant(), np.zeros(1, np.int32)
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", ".*constexpr")
        counts = [put[(1,)](out, value) and len(caught) for value in range(18)]
    assert counts == [0] * 15 + [1] * 3
    assert "'VALUE'" in str(caught[0].message)
    assert "run-time argument" in str(caught[0].message)


def test_a_launch_keeps_neither_its_kernel_nor_its_tensors():
    tuned = tegula.autotune([tegula.Config({"VALUE": 1}), tegula.Config({"VALUE": 2})], [])
    kernel, out = tuned(make_put_constant()), np.zeros(1, np.int32)
    kernel[(1,)](out)
    tensor, function = weakref.ref(out), weakref.ref(kernel.fn)
    del out
    assert tensor() is None
    del kernel
    gc.collect()
    assert function() is None
