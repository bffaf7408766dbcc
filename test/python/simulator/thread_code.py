"""Writes per-thread code by hand, and runs it through the C API: simulated, or on a GPU."""

import ctypes as c
import itertools

import numpy as np

from tegula import _core

_library = c.CDLL(_core.__file__)
_THREAD_STAGE = 3
GLOBAL, SHARED = "!llvm.ptr<1>", "!llvm.ptr<3>"


class _Options(c.Structure):
    _fields_ = (
        ("stages", c.c_int * 3),
        ("architecture", c.c_char_p),
        ("paths", c.c_char_p * 3),
        ("simulate", c.c_bool),
        ("verify", c.c_bool),
    )


class _RunOptions(c.Structure):
    _fields_ = (("storages", c.c_void_p), ("unused", c.c_void_p * 5))


class _Error(c.Structure):
    _fields_ = (
        ("status", c.c_int),
        ("message", c.c_char_p),
        ("diagnostics", c.c_void_p * 2),
        ("kind", c.POINTER(c.c_char_p)),
    )


_library.tegula_last_error.restype = c.POINTER(_Error)


class Failure(Exception):
    """Its text is the kind of fault, if it is one, a colon and the message."""


def _call(name, *arguments):
    if getattr(_library, f"tegula_{name}")(*arguments):
        error = _library.tegula_last_error().contents
        raise Failure(f"{error.kind[0].decode() if error.kind else ''}: {error.message.decode()}")


def _addresses(values):
    return (c.c_void_p * len(values))(*(value.ctypes.data for value in values))


def _launch(kernel, grid, arguments):
    function, buffers = c.c_void_p(), []
    _call("function_load", kernel, 0, c.byref(function))
    for array in (a for a in arguments if a.ndim):
        pointer, size = c.c_void_p(), c.c_size_t(array.nbytes)
        _call("memory_allocate", 0, size, c.byref(pointer))
        _call("memory_copy", 0, None, pointer, c.c_void_p(array.ctypes.data), size)
        buffers.append((c.c_void_p(array.ctypes.data), pointer, size))
    pointers = (np.array(pointer.value, np.uint64) for _, pointer, _ in buffers)
    values = [next(pointers) if a.ndim else a for a in arguments]
    _call("launch", function, grid, None, _addresses(values))
    for host, pointer, size in buffers:
        _call("memory_copy", 0, None, host, pointer, size)
        _call("stream_synchronize", 0, None)
        _call("memory_free", 0, pointer)


def _simulate(kernel, grid, arguments):
    values = [np.array(a.ctypes.data, np.uint64) if a.ndim else a for a in arguments]
    storages = np.array([(a.ctypes.data, a.nbytes) for a in arguments], np.uint64)
    options = _RunOptions(storages.ctypes.data)
    _call("simulate", kernel, grid, _addresses(values), c.byref(options))


def run(text, *arguments, programs=1, device="cpu"):
    """Arrays are passed as pointers, and NumPy scalars by value."""
    options = _Options((_THREAD_STAGE, 0, 0), simulate=device == "cpu", verify=True)
    if device != "cpu":
        options.architecture = _core.device_info(0)["architecture"].encode()
    kernel, data = c.c_void_p(), text.encode()
    _call("compile", data, c.c_size_t(len(data)), c.byref(options), c.byref(kernel))
    try:
        execute = _simulate if device == "cpu" else _launch
        execute(kernel, (c.c_uint32 * 3)(programs, 1, 1), [np.asarray(a) for a in arguments])
    finally:
        _library.tegula_kernel_destroy(kernel)


class Kernel:
    """Collects ops. Its pointer parameters are `%<name>`; `%tid` and `%smem` are predefined."""

    def __init__(self, *pointers, threads=32, shared=0, target="sm_90a", cluster=1):
        self.parameters = [f'%{p}: {GLOBAL} {{tile.name = "{p}", tile.written}}' for p in pointers]
        self.threads, self.shared, self.target, self.cluster = threads, shared, target, cluster
        self.declarations, self.lines, self._numbers = [], [], itertools.count()

    def do(self, op):
        self.lines.append(op)

    def value(self, op):
        return self.values(op, 1)[0]

    def values(self, op, count):
        names = [f"%v{next(self._numbers)}" for _ in range(count)]
        self.do(f"{', '.join(names)} = {op}")
        return names

    def constant(self, value, type="i32"):
        if isinstance(value, str):
            return value
        return self.value(f"llvm.mlir.constant({value} : {type}) : {type}")

    def op(self, name, a, b, type="i32"):
        return self.value(
            f"llvm.{name} {self.constant(a, type)}, {self.constant(b, type)} : {type}"
        )

    def where(self, predicate, a, b):
        return self.op(f'icmp "{predicate}"', a, b)

    def at(self, base, index=0, stride=1, offset=0):
        """The address `base + index * stride + offset`, in bytes."""
        type = SHARED if base == "%smem" else GLOBAL
        total = self.op("add", self.op("mul", index, stride), offset)
        return self.value(f"llvm.getelementptr {base}[{total}] : ({type}, i32) -> {type}, i8")

    def load(self, base, *place, type="i32"):
        space = SHARED if base == "%smem" else GLOBAL
        return self.value(f"llvm.load {self.at(base, *place)} : {space} -> {type}")

    def store(self, value, base, *place, type="i32"):
        space = SHARED if base == "%smem" else GLOBAL
        self.do(f"llvm.store {value}, {self.at(base, *place)} : {type}, {space}")

    def load_row(self, base, count, type="i32"):
        """This thread's row of a table of 32-bit values, or of doubles."""
        size = 8 if type == "f64" else 4
        return [self.load(base, "%tid", size * count, size * i, type=type) for i in range(count)]

    def store_row(self, values, base, type="i32"):
        size = 8 if type == "f64" else 4
        for i, value in enumerate(values):
            self.store(value, base, "%tid", size * len(values), size * i, type=type)

    def copy(self, source, destination, size):
        """All threads copy `size` bytes, a multiple of 16 for each."""
        for offset in range(0, size, 16 * self.threads):
            place, type = ("%tid", 16, offset), "vector<4xi32>"
            self.store(self.load(source, *place, type=type), destination, *place, type=type)

    def fence_proxy(self):
        self.do(
            "nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = "
            "#nvvm.shared_space<cta>}"
        )

    def descriptor(self, offset, leading, stride, swizzle):
        """A wgmma descriptor of the matrix at `offset` in shared memory."""
        address = self.value(f"llvm.ptrtoint {self.at('%smem', offset)} : {SHARED} to i64")
        start = self.op("and", self.op("lshr", address, 4, "i64"), 0x3FFF, "i64")
        mode = {0: 0, 128: 1, 64: 2, 32: 3}[swizzle]
        return self.op("or", start, mode << 62 | stride >> 4 << 32 | leading >> 4 << 16, "i64")

    def tensor_map(self, parameter, shape, box, swizzle, nan_fill=False):
        """Adds a map of the contiguous f32 tensor in pointer `parameter`."""
        strides = [4 * int(np.prod(shape[dim:])) for dim in range(1, len(shape))]
        name = f"%map{len(self.parameters)}"
        tensor = (
            f"#hw.tensor<address = 1 * arg{parameter}, shape = {list(shape)}, "
            f"strides = {strides}{', nan_fill' * nan_fill}>"
        )
        self.parameters.append(
            f"{name}: !llvm.ptr {{llvm.byval = !llvm.array<128 x i8>, llvm.align = 64 : i64, "
            f"nvvm.grid_constant, hw.tensor_map = #hw.tensor_map<{tensor}, "
            f"box = tensor<{'x'.join(map(str, box))}xf32>, swizzle = {swizzle}>}}"
        )
        return name

    def mbarrier_init(self, barrier, count, leader):
        operands = f"{barrier}, {self.constant(count)}, predicate = {leader}"
        self.do(f"nvvm.mbarrier.init {operands} : {SHARED}, i32, i1")

    def expect_bytes(self, barrier, size, leader):
        operands = f"{barrier}, {self.constant(size)}, predicate = {leader}"
        self.do(f"nvvm.mbarrier.arrive.expect_tx {operands} : {SHARED}, i32, i1")

    def tma_load(self, tensor_map, start, barrier, leader, ranks=None):
        """Copies a box to the start of shared memory, in each block that has a bit in `ranks`."""
        mask = f"multicast_mask = {self.constant(ranks, 'i16')} " if ranks else ""
        self.do(
            f"nvvm.cp.async.bulk.tensor.shared.cluster.global %smem, {tensor_map}, {barrier}, "
            f"box[{start}] {mask}predicate = {leader} : {SHARED}, !llvm.ptr"
        )

    def tma_store(self, tensor_map, start, leader):
        """Copies a box from the start of shared memory."""
        self.do(
            f"nvvm.cp.async.bulk.tensor.global.shared.cta {tensor_map}, %smem, box[{start}], "
            f"predicate = {leader} : !llvm.ptr, {SHARED}"
        )

    def text(self, without=None):
        """The module, less the ops whose text holds `without`."""
        lines = [line for line in self.lines if not (without and without in line)]
        assert without is None or lines != self.lines
        return "\n".join(
            [
                f'module attributes {{tile.target = "{self.target}"}} {{',
                "llvm.mlir.global external @shared() {addr_space = 3 : i32, alignment = 1024 : i64}"
                " : !llvm.array<0 x i8>",
                *self.declarations,
                f"llvm.func @kernel({', '.join(self.parameters)}) attributes {{nvvm.kernel, "
                f"nvvm.reqntid = array<i32: {self.threads}>, "
                f"hw.cluster_size = {self.cluster} : i32, "
                f"hw.shared_bytes = {self.shared} : i64}} {{",
                "%tid = nvvm.read.ptx.sreg.tid.x : i32",
                f"%smem = llvm.mlir.addressof @shared : {SHARED}",
                *lines,
                "llvm.return",
                "}}",
            ]
        )

    def run(self, *arguments, without=None, **options):
        run(self.text(without), *arguments, **options)


def aligned(array):
    """A copy that starts at a multiple of 128 bytes."""
    memory = np.zeros(array.nbytes + 128, np.uint8)
    start = -memory.ctypes.data % 128
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
