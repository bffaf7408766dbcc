"""Reductions, scans, gathers, histograms and atomics in arbitrary layouts, against NumPy.

A kernel cannot choose its layouts, so these tests write the IR themselves, with thread bits dealt
at random, and simulate it through the C API.
"""

import ctypes
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tegula import _core

OPT = Path(__file__).parents[3] / "build/bin/tegula-opt"
pytestmark = pytest.mark.skipif(not OPT.exists(), reason="needs a CMake build of this checkout")

ELEMENTS = {"int8": "i8", "int16": "i16", "int32": "i32", "int64": "i64"}
ELEMENTS |= {"float16": "f16", "float32": "f32", "float64": "f64"}
STAGE_GPU = 2
SEEDS = range(24)


class CompileOptions(ctypes.Structure):
    _fields_ = [
        *[(name, ctypes.c_int) for name in ("first_stage", "last_stage", "keep_stages")],
        *[(name, ctypes.c_char_p) for name in ("architecture", "ptxas", "libdevice", "dump_dir")],
        *[(name, ctypes.c_bool) for name in ("simulate", "verify")],
    ]


class Error(ctypes.Structure):
    _fields_ = [("status", ctypes.c_int), ("message", ctypes.c_char_p)]


def simulate(text, arrays):
    library = ctypes.CDLL(_core.__file__)
    library.tegula_last_error.restype = ctypes.POINTER(Error)

    def check(status):
        assert status == 0, library.tegula_last_error().contents.message.decode() + text.decode()

    kernel = ctypes.c_void_p()
    options = CompileOptions(first_stage=STAGE_GPU, simulate=True, verify=True)
    check(
        library.tegula_compile(
            text, ctypes.c_size_t(len(text)), ctypes.byref(options), ctypes.byref(kernel)
        )
    )
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
    arguments = (ctypes.c_void_p * len(arrays))(*map(ctypes.addressof, pointers))
    status = library.tegula_simulate(kernel, (ctypes.c_uint32 * 3)(1, 1, 1), arguments, None)
    library.tegula_kernel_destroy(kernel)
    check(status)


def index_bits(extent):
    return (extent - 1).bit_length()


class Layout:
    """`columns` has a (dimension, bit of the coordinate), or None, for each thread bit."""

    def __init__(self, shape, columns):
        self.shape, self.columns = tuple(shape), columns

    @classmethod
    def deal(cls, generator, shape, warp_bits):
        bits = [(dim, bit) for dim, extent in enumerate(shape) for bit in range(index_bits(extent))]
        count = 5 + warp_bits
        # At most 32 registers, so that the kernels compile quickly.
        used = min(len(bits), count, max(len(bits) - 5, count - generator.choice([0, 0, 1, 3])))
        columns = sorted(generator.sample(bits, used)) + [None] * (count - used)
        if generator.random() < 0.7:
            generator.shuffle(columns)
        return cls(shape, columns)

    def move(self, shape, dims):
        """The layout of a tile whose dimension i is our dims[i], or new where that is None."""
        places = [
            column and column[0] in dims and (dims.index(column[0]), column[1])
            for column in self.columns
        ]
        return Layout(
            shape,
            [
                place if place and place[1] < index_bits(shape[place[0]]) else None
                for place in places
            ],
        )

    def without(self, axis):
        dims = [dim for dim in range(len(self.shape)) if dim != axis]
        return self.move([self.shape[dim] for dim in dims], dims)

    def type(self, element):
        if not self.shape:
            return element
        bits = [
            1 << column[1] + sum(map(index_bits, self.shape[column[0] + 1 :])) if column else 0
            for column in self.columns
        ]
        extents = "".join(f"{extent}x" for extent in self.shape)
        return f"tensor<{extents}{element}, #tile.layout<lanes = {bits[:5]}, warps = {bits[5:]}>>"


class Kernel:
    def __init__(self, seed):
        self.generator = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.warp_bits = self.generator.choice([0, 1, 2, 2, 3])
        self.lines, self.arrays = [], []
        rank = self.generator.choice([1, 2, 2, 3])
        extents = {1: [1, 7, 64, 100, 385, 1000], 2: [1, 2, 3, 8, 13, 24, 32], 3: [1, 3, 4, 5, 8]}[
            rank
        ]
        self.layout = self.deal(self.generator.choices(extents, k=rank))
        self.axis = self.generator.randrange(rank)

    def deal(self, shape):
        return Layout.deal(self.generator, shape, self.warp_bits)

    def integers(self, low, high, dtype, layout=None):
        return self.numbers.integers(low, high, (layout or self.layout).shape).astype(dtype)

    def emit(self, text, results=1):
        names = [f"%v{len(self.lines)}_{k}" for k in range(results)]
        self.lines.append(f"{', '.join(names)} = {text}" if names else text)
        return names[0] if results == 1 else names

    def splat(self, scalar, layout, element):
        return (
            self.emit(f"tile.splat {scalar} : {layout.type(element)}") if layout.shape else scalar
        )

    def pointers(self, array, layout):
        """The addresses of the elements of `array`, which becomes a parameter, and their type."""
        self.arrays.append(array)
        pointer = f"!tile.ptr<{ELEMENTS[array.dtype.name]}>"
        result = self.splat(f"%p{len(self.arrays) - 1}", layout, pointer)
        whole = layout.type("i32")
        for dim, extent in enumerate(layout.shape):
            line = layout.move([extent], [dim]).type("i32")
            dims = [dim if other == dim else None for other in range(len(layout.shape))]
            thin = layout.move([1 if other is None else extent for other in dims], dims).type("i32")
            steps = self.emit(f"tile.range 0 : {line}")
            steps = self.emit(f"tile.reshape {steps} : {line} -> {thin}")
            steps = self.emit(f"tile.broadcast {steps} : {thin} -> {whole}")
            stride = self.emit(f"arith.constant {array.strides[dim] // array.itemsize} : i32")
            steps = self.emit(f"arith.muli {steps}, {self.splat(stride, layout, 'i32')} : {whole}")
            result = self.emit(f"tile.addptr {result}, {steps} : {layout.type(pointer)}, {whole}")
        return result, layout.type(pointer)

    def load(self, array, layout=None):
        return self.emit("tile.load {} : {}".format(*self.pointers(array, layout or self.layout)))

    def store(self, value, dtype, layout=None):
        layout = layout or self.layout
        array = np.full(layout.shape, 77, dtype)
        pointers, kind = self.pointers(array, layout)
        self.emit(f"tile.store {pointers}, {value} : {kind}", results=0)
        return array

    def store_every_copy(self, value, dtype, layout):
        """Stores `value` with a last dimension that runs over the threads that hold an element."""
        element, rank = ELEMENTS[np.dtype(dtype).name], len(layout.shape)
        spare = iter(range(len(layout.columns)))
        columns = [column or (rank, next(spare)) for column in layout.columns]
        wide = Layout([*layout.shape, 1 << layout.columns.count(None)], columns)
        if rank == 0:
            return self.store(self.splat(value, wide, element), dtype, wide)
        thin = Layout([*layout.shape, 1], layout.columns).type(element)
        value = self.emit(f"tile.reshape {value} : {layout.type(element)} -> {thin}")
        return self.store(
            self.emit(f"tile.broadcast {value} : {thin} -> {wide.type(element)}"), dtype, wide
        )

    def combine(self, op, values, elements, body, attributes=""):
        result = self.layout if op == "scan" else self.layout.without(self.axis)
        sides = [f"%{side}{k}: {element}" for side in "lr" for k, element in enumerate(elements)]
        outputs = ", ".join(f"%y{k}" for k in range(len(elements)))
        before, after = (", ".join(map(layout.type, elements)) for layout in (self.layout, result))
        return self.emit(
            f"tile.{op} {', '.join(values)} axis {self.axis} {attributes} : "
            f"{before} -> {after} {{\n^bb0({', '.join(sides)}):\n{body}\n"
            f"tile.yield {outputs} : {', '.join(elements)}\n}}",
            results=len(values),
        )

    def run(self):
        parameters = [
            f"%p{k}: !tile.ptr<{ELEMENTS[array.dtype.name]}>" for k, array in enumerate(self.arrays)
        ]
        lines = [
            'module attributes {tile.target = "sm_90a"} {',
            f"func.func @k({', '.join(parameters)})",
            f"attributes {{tile.num_warps = {1 << self.warp_bits} : i32}} {{",
            *self.lines,
            "return }}",
        ]
        passes = [OPT, "--allocate-shared", "--insert-barriers"]
        prepared = subprocess.run(passes, input="\n".join(lines).encode(), capture_output=True)
        assert prepared.returncode == 0, prepared.stderr.decode()
        simulate(prepared.stdout, self.arrays)


def assert_copies_equal(copies, want):
    np.testing.assert_array_equal(
        copies, np.broadcast_to(np.asarray(want)[..., None], copies.shape)
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_reduce_with_one_op(seed):
    k = Kernel(seed)
    cases = [
        ("addi", np.add, k.integers(-99, 99, "int32")),
        ("addi", np.add, k.integers(-(2**50), 2**50, "int64")),
        ("xori", np.bitwise_xor, k.integers(-128, 128, "int8")),
        ("maxsi", np.maximum, k.integers(-999, -1, "int16")),
        ("muli", np.multiply, k.integers(0, 9, "int32") * 2 + 1),
        ("addf", np.add, k.integers(-99, 99, "float64")),
        (
            "minnumf",
            np.fmin,
            np.where(k.integers(0, 2, bool), k.integers(1, 99, "float32"), np.nan),
        ),
        ("maximumf", np.maximum, k.integers(-999, -1, "float16")),
    ]
    checks = []
    for op, function, x in k.generator.sample(cases, 3):
        element = ELEMENTS[x.dtype.name]
        y = k.combine("reduce", [k.load(x)], [element], f"%y0 = arith.{op} %l0, %r0 : {element}")
        copies = k.store_every_copy(y, x.dtype, k.layout.without(k.axis))
        checks.append((copies, function.reduce(x, k.axis, dtype=x.dtype)))
    k.run()
    for copies, want in checks:
        assert_copies_equal(copies, want)


@pytest.mark.parametrize("seed", SEEDS)
def test_reduce_without_an_identity_skips_padding(seed):
    # Padding loads as zero or worse, and each combination counts one more.
    k = Kernel(100 + seed)
    x, y = k.integers(1, 999, "int16"), k.integers(-99, 99, "float64")
    body = """
        %y0 = arith.minsi %l0, %r0 : i16
        %one = arith.constant 1.0 : f64
        %sum = arith.addf %l1, %r1 : f64
        %y1 = arith.addf %sum, %one : f64"""
    least, total = k.combine("reduce", [k.load(x), k.load(y)], ["i16", "f64"], body)
    least = k.store_every_copy(least, x.dtype, k.layout.without(k.axis))
    total = k.store_every_copy(total, y.dtype, k.layout.without(k.axis))
    k.run()
    assert_copies_equal(least, x.min(k.axis))
    assert_copies_equal(total, y.sum(k.axis) + y.shape[k.axis] - 1)


@pytest.mark.parametrize("op", ["reduce", "scan"])
@pytest.mark.parametrize("seed", SEEDS[:8])
def test_a_combiner_with_effects_never_sees_padding(seed, op):
    k = Kernel(700 + seed)
    x = k.integers(1, 99, "int32")
    body = """
        %zero = arith.constant 0 : i32
        %least = arith.minsi %l0, %r0 : i32
        %real = arith.cmpi sgt, %least, %zero : i32
        tile.assert %real, "combined padding" : i1
        %y0 = arith.addi %l0, %r0 : i32"""
    y = k.combine(op, [k.load(x)], ["i32"], body)
    copies = k.store_every_copy(y, x.dtype, k.layout if op == "scan" else k.layout.without(k.axis))
    k.run()
    assert_copies_equal(copies, x.cumsum(k.axis) if op == "scan" else x.sum(k.axis))


@pytest.mark.parametrize("seed", range(60))
def test_copies_of_an_inexact_sum_agree(seed):
    k = Kernel(200 + seed)
    x = k.numbers.standard_normal(k.layout.shape, "float32")
    squares = k.emit("arith.mulf {0}, {0} : {1}".format(k.load(x), k.layout.type("f32")))
    total = k.combine("reduce", [squares], ["f32"], "%y0 = arith.addf %l0, %r0 : f32")
    copies = k.store_every_copy(total, x.dtype, k.layout.without(k.axis))
    k.run()
    assert_copies_equal(copies, copies[..., 0])
    np.testing.assert_allclose(copies[..., 0], (x.astype(float) ** 2).sum(k.axis), rtol=1e-6)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_scan_keeps_the_order(seed, reverse):
    # Composes the maps h -> h * m + c, which do not commute.
    k = Kernel(300 + seed)
    m, c = k.integers(0, 50, "int32") * 2 + 1, k.integers(1, 999, "int32")
    body = """
        %y0 = arith.muli %l0, %r0 : i32
        %scaled = arith.muli %l1, %r0 : i32
        %y1 = arith.addi %scaled, %r1 : i32"""
    _, h = k.combine("scan", [k.load(m), k.load(c)], ["i32", "i32"], body, "{reverse}" * reverse)
    copies = k.store_every_copy(h, c.dtype, k.layout)
    k.run()
    want = c.copy()
    steps, factors = (
        np.moveaxis(a[..., None], k.axis, 0)[:: -1 if reverse else 1] for a in (want, m)
    )
    for i in range(1, len(steps)):
        steps[i] += steps[i - 1] * factors[i]
    assert_copies_equal(copies, want)


@pytest.mark.parametrize("seed", SEEDS)
def test_gather(seed):
    k = Kernel(400 + seed)
    shape = list(k.layout.shape)
    shape[k.axis] = k.generator.choice([1, 3, 8, shape[k.axis]])
    # A source in the layout of the indices often needs no scratch.
    source = k.deal(shape) if seed % 2 else k.layout.move(shape, list(range(len(shape))))
    x = k.integers(-99, 99, k.generator.choice(list(ELEMENTS)), source)
    indices = k.integers(0, shape[k.axis], k.generator.choice(["int16", "int32", "int64"]))
    element = ELEMENTS[x.dtype.name]
    index_type = k.layout.type(ELEMENTS[indices.dtype.name])
    types = f"{source.type(element)}, {index_type} -> {k.layout.type(element)}"
    y = k.emit(f"tile.gather {k.load(x, source)}[{k.load(indices)}] axis {k.axis} : {types}")
    copies = k.store_every_copy(y, x.dtype, k.layout)
    k.run()
    assert_copies_equal(copies, np.take_along_axis(x, indices, k.axis))


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_histogram_drops_values_without_a_bin(seed):
    k = Kernel(500 + seed)
    bins = k.generator.choice([1, 5, 32, 300])
    x = k.integers(-2, bins + 2, k.generator.choice(["int16", "int32", "int64"]))
    result = k.deal([bins])
    types = f"{k.layout.type(ELEMENTS[x.dtype.name])} -> {result.type('i32')}"
    copies = k.store_every_copy(k.emit(f"tile.histogram {k.load(x)} : {types}"), "int32", result)
    k.run()
    assert_copies_equal(copies, np.bincount(x[(x >= 0) & (x < bins)], minlength=bins))


ATOMICS = [
    ("add", np.add, "int32"),
    ("add", np.add, "int8"),
    ("min", np.minimum, "int64"),
    ("max", np.maximum, "int16"),
    ("fadd", np.add, "float16"),
    ("fadd", np.add, "float64"),
    ("fmax", np.maximum, "float32"),
    ("fmin", np.minimum, "float64"),
    ("fmin", np.minimum, "float16"),
    ("xchg", lambda old, new: new, "float32"),
]


@pytest.mark.parametrize("seed", SEEDS[:20])
def test_atomic_runs_once_and_every_copy_sees_the_old_value(seed):
    k = Kernel(600 + seed)
    kind, function, dtype = ATOMICS[seed % len(ATOMICS)]
    before, x = k.integers(-99, 99, dtype), k.integers(-99, 99, dtype)
    memory = before.copy()
    pointers, pointer_type = k.pointers(memory, k.layout)
    old = k.emit(f"tile.atomic_rmw {kind} acq_rel gpu {pointers}, {k.load(x)} : {pointer_type}")
    copies = k.store_every_copy(old, dtype, k.layout)
    k.run()
    np.testing.assert_array_equal(memory, function(before, x))
    assert_copies_equal(copies, before)
