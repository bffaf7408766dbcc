"""Each instruction against the PTX ISA's description of it.

The same tests run on a GPU, which shows that the simulator reads the ISA as the hardware does.
"""

import numpy as np
import pytest
from thread_code import GLOBAL, SHARED, Kernel, aligned

RANDOM = np.random.default_rng(0)
LANE = np.arange(32)
MATRIX = (
    "shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, eltType = #nvvm.ld_st_matrix_elt_type<b16>"
)
# The bytes of -2, -1, 0, 1 and 2.
ENCODINGS = {
    "f16": np.arange(-2, 3).astype(np.float16).view(np.uint16),
    "bf16": (np.arange(-2, 3).astype(np.float32).view(np.uint32) >> 16).astype(np.uint16),
    # Tensor cores ignore the low 13 bits, where rounding would not.
    "tf32": np.arange(-2, 3).astype(np.float32).view(np.uint32)
    | np.uint32([1, 1, 0, 1, 1]) * 0x1FFF,
    "i8": np.arange(-2, 3).astype(np.int8).view(np.uint8),
    "f8E4M3FN": np.uint8([0xC0, 0xB8, 0, 0x38, 0x40]),
    "f8E5M2": np.uint8([0xC0, 0xBC, 0, 0x3C, 0x40]),
}


@pytest.fixture
def hopper(device, target):
    if target != "sm_90a":
        pytest.skip("needs sm_90a")
    return device


def swizzled(offsets, span):
    bits = {0: 0, 32: 1, 64: 2, 128: 3}[span]
    return offsets ^ (offsets >> 7 & (1 << bits) - 1) << 4


def fragments(matrix, per_register):
    """Each thread's registers for an operand a or the accumulators: 16 rows for each warp."""
    warps, columns = len(matrix) // 16, matrix.shape[1] // (4 * per_register)
    tiles = matrix.reshape(warps, 2, 8, columns, 4, per_register)
    return np.ascontiguousarray(tiles.transpose(0, 2, 4, 3, 1, 5)).reshape(32 * warps, -1)


def random_product(type, m, n):
    codes = ENCODINGS[type]
    k = 32 // codes.itemsize
    a, b, c = (RANDOM.integers(-2, 3, shape) for shape in [(m, k), (n, k), (m, n)])
    dtype = np.int32 if type == "i8" else np.float32
    return codes[a + 2], codes[b + 2], c.astype(dtype), (a @ b.T).astype(dtype)


@pytest.mark.parametrize("type", ENCODINGS)
def test_mma(device, target, type):
    if type.startswith("f8") and target == "sm_80":
        pytest.skip("needs sm_89")
    a, b, c, product = random_product(type, 16, 8)
    per_register, out = 4 // a.itemsize, "i32" if type == "i8" else "f32"
    k = Kernel("a", "b", "c", target=target)
    ra, rb, rc = map(
        ", ".join, [k.load_row("%a", 4), k.load_row("%b", 2), k.load_row("%c", 4, out)]
    )
    k.store_row(
        k.values(f"thread.mma {type}[{ra}], {type}[{rb}], [{rc}] : 4 x {out}", 4), "%c", out
    )
    b = np.ascontiguousarray(b.reshape(8, 2, 4, per_register).transpose(0, 2, 1, 3))
    result = fragments(c, 2)
    k.run(fragments(a, per_register), b, result, device=device)
    np.testing.assert_array_equal(result, fragments(c + product, 2))


def place_operand(image, start, matrix, transposed, span):
    """Stores `matrix[mn, k]` in the ISA's canonical layout. Returns the descriptor's offsets."""
    mn, k = np.indices(matrix.shape)
    size, row = matrix.itemsize, span or 16
    if not transposed:
        leading, stride = (128, 256) if span == 0 else (16, 8 * row)
        offsets = mn % 8 * row + mn // 8 * stride + k * size % 16 + k * size // 16 * leading
    elif span == 0:
        leading, stride = 128, 256
        offsets = mn % 8 * size + mn // 8 * stride + k % 8 * 16 + k // 8 * leading
    else:
        leading, stride = 16 * row, 8 * row
        offsets = mn * size % row + mn * size // row * leading + k % 8 * row + k // 8 * stride
    image.view(matrix.dtype)[swizzled(start + offsets, span) // size] = matrix
    return leading, stride


def test_mma_of_doubles(device, target):
    # So many bits that fp32 would lose most of each product.
    a, b, c = (RANDOM.integers(-(2**24), 2**24, shape) for shape in [(16, 4), (8, 4), (16, 8)])
    k = Kernel("a", "b", "c", target=target)
    ra, rb, rc = map(
        ", ".join, [k.load_row("%a", 4), k.load_row("%b", 2), k.load_row("%c", 4, "f64")]
    )
    k.store_row(k.values(f"thread.mma f64[{ra}], f64[{rb}], [{rc}] : 4 x f64", 4), "%c", "f64")
    result = fragments(c.astype(np.float64), 2)
    k.run(fragments(a.astype(np.float64), 1), b.astype(np.float64), result, device=device)
    np.testing.assert_array_equal(result, fragments(a @ b.T + c, 2))


def check_wgmma(device, type, n, span, transposed=False, in_registers=False, accumulates=True):
    a, b, c, product = random_product(type, 64, n)
    out = "i32" if type == "i8" else "f32"
    image = aligned(np.zeros(8192 + 32768, np.uint8))
    # The last step along K of a swizzled row begins inside the swizzle's pattern.
    step = 0 if transposed else max(span - 32, 0)
    k = Kernel("image", "a", "c", threads=128, shared=image.size)
    k.copy("%image", "%smem", image.size)
    k.fence_proxy()
    k.do("nvvm.barrier")

    def describe(start, matrix):
        return k.descriptor(start, *place_operand(image, start, matrix, transposed, span), span)

    registers = k.load_row("%a", 4) + k.load_row("%c", n // 2, out)
    types = ", ".join(["i32"] * 4 + [out] * (n // 2))
    registers = k.values(f"thread.wgmma_fence[{', '.join(registers)}] : {types}", len(registers))
    operand = f"{describe(step, a)} : i64"
    if in_registers:
        operand = f"{', '.join(registers[:4])} : i32, i32, i32, i32"
    flags = ["transpose_a"] * (not in_registers) + ["transpose_b"] if transposed else []
    d = k.values(
        f"thread.wgmma {type}[{operand}], {type}[{describe(8192 + step, b)}], "
        f"[{', '.join(registers[4:] * accumulates)}] {{{', '.join(flags)}}} : {n // 2} x {out}",
        n // 2,
    )
    k.do("nvvm.wgmma.commit.group.sync.aligned")
    d = k.values(
        f"thread.wgmma_wait pending 0 [{', '.join(d)}] : {', '.join([out] * len(d))}", len(d)
    )
    k.store_row(d, "%c", out)
    result = fragments(c, 2)
    k.run(image, fragments(a, 4 // a.itemsize), result, device=device)
    np.testing.assert_array_equal(result, fragments(c * accumulates + product, 2))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("span", [0, 32, 64, 128])
@pytest.mark.parametrize("n", [8, 136, 256])
def test_wgmma_layouts(hopper, n, span, transposed):
    check_wgmma(hopper, "bf16", n, span, transposed)


@pytest.mark.parametrize("in_registers", [False, True])
@pytest.mark.parametrize("type", ENCODINGS)
def test_wgmma_types(hopper, type, in_registers):
    check_wgmma(hopper, type, 48, 128, in_registers=in_registers)


def test_wgmma_from_zero(hopper):
    check_wgmma(hopper, "f16", 64, 64, transposed=True, in_registers=True, accumulates=False)


@pytest.mark.parametrize("layout", ["row", "col"])
@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("instruction", ["ldmatrix", "stmatrix"])
def test_matrix_moves(device, target, instruction, count, layout):
    if instruction == "stmatrix" and target != "sm_90a":
        pytest.skip("needs sm_90a")
    memory = aligned(np.arange(256, dtype=np.uint16).reshape(32, 8))
    rows = RANDOM.permutation(32).astype(np.int32)
    matrices = memory[rows].reshape(4, 8, 8)[:count]
    if layout == "col":
        matrices = matrices.transpose(0, 2, 1)
    registers = np.ascontiguousarray(matrices.reshape(count, 32, 2).transpose(1, 0, 2))

    k = Kernel("memory", "rows", "registers", shared=512, target=target)
    k.copy("%memory", "%smem", 512)
    k.do("nvvm.barrier")
    address = k.at("%smem", k.load("%rows", "%tid", 4), 16)
    attributes, words = f"layout = #nvvm.mma_layout<{layout}>, {MATRIX}", ", ".join(["i32"] * count)
    if instruction == "ldmatrix":
        type = f"!llvm.struct<({words})>" if count > 1 else "i32"
        loaded = k.value(
            f"nvvm.ldmatrix {address} {{num = {count} : i32, {attributes}}} : ({SHARED}) -> {type}"
        )
        parts = (k.value(f"llvm.extractvalue {loaded}[{i}] : {type}") for i in range(count))
        k.store_row(list(parts) if count > 1 else [loaded], "%registers")
        result = np.zeros_like(registers)
        k.run(memory, rows, result, device=device)
        np.testing.assert_array_equal(result, registers)
    else:
        values = ", ".join(k.load_row("%registers", count))
        k.do(f"nvvm.stmatrix {address}, {values} {{{attributes}}} : {SHARED}, {words}")
        k.do("nvvm.barrier")
        k.copy("%smem", "%memory", 512)
        result = aligned(memory)
        result[rows[: 8 * count]] = 0
        k.run(result, rows, registers, device=device)
        np.testing.assert_array_equal(result, memory)


@pytest.mark.parametrize(
    ("kind", "offset", "control", "expected"),
    [
        ("idx", 5, 31, 0 * LANE + 5),
        ("idx", 1, 24 << 8 | 31, LANE // 8 * 8 + 1),
        ("bfly", 6, 31, LANE ^ 6),
        ("up", 3, 0, np.where(LANE >= 3, LANE - 3, LANE)),
        ("up", 3, 24 << 8, np.where(LANE % 8 >= 3, LANE - 3, LANE)),
        ("down", 3, 31, np.where(LANE < 29, LANE + 3, LANE)),
    ],
)
def test_shuffle(device, target, kind, offset, control, expected):
    k = Kernel("out", target=target)
    operands = ", ".join(map(k.constant, [-1, "%tid", offset, control]))
    k.store_row([k.value(f"nvvm.shfl.sync {kind} {operands} : i32 -> i32")], "%out")
    out = np.zeros(32, np.int32)
    k.run(out, device=device)
    np.testing.assert_array_equal(out, expected)


def test_an_arrival_completes_the_barrier_of_another_warp(device, target):
    k = Kernel("out", threads=64, target=target)
    warp, threads = k.op("udiv", "%tid", 32), k.constant(64)
    k.do(f"nvvm.barrier.arrive id = {k.op('sub', 2, warp)} number_of_threads = {threads}")
    k.do(f"nvvm.barrier id = {k.op('add', 1, warp)} number_of_threads = {threads}")
    k.store_row([warp], "%out")
    out = np.full(64, -1, np.int32)
    k.run(out, device=device)
    np.testing.assert_array_equal(out, np.arange(64) // 32)


def test_votes_and_reductions(device, target):
    k = Kernel("out", target=target)
    mask, low, value = k.constant(-1), k.where("slt", "%tid", 5), k.op("sub", "%tid", 7)
    results = [k.value(f"nvvm.vote.sync ballot {mask}, {low} -> i32")]
    for kind in ["any", "all", "uni"]:
        vote = k.value(f"nvvm.vote.sync {kind} {mask}, {low} -> i1")
        results.append(k.value(f"llvm.zext {vote} : i1 to i32"))
    for kind in ["add", "min", "max", "umin", "umax", "or"]:
        results.append(k.value(f"nvvm.redux.sync {kind} {value}, {mask} : i32 -> i32"))
    k.store_row(results, "%out")
    out = np.zeros((32, len(results)), np.int32)
    k.run(out, device=device)
    assert (out == [31, 1, 0, 0, 272, -7, 24, 0, -1, -1]).all()


@pytest.mark.parametrize("size", [4, 8, 16])
def test_cp_async_fills_with_zeros(device, target, size):
    k = Kernel("source", "out", shared=32 * size, target=target)
    count = k.op("urem", "%tid", size + 1)
    addresses = f"{k.at('%smem', '%tid', size)}, {k.at('%source', '%tid', size)}"
    k.do(f"thread.cp_async {addresses}, {size} reading {count}")
    k.do("nvvm.cp.async.commit.group")
    k.do("nvvm.cp.async.wait.group 0")
    k.store_row(k.load_row("%smem", size // 4), "%out")
    source = aligned(RANDOM.integers(1, 256, (32, size), np.uint8))
    out = np.ones_like(source)
    k.run(source, out, device=device)
    np.testing.assert_array_equal(out, source * (np.arange(size) < LANE[:, None] % (size + 1)))


@pytest.mark.parametrize("nan_fill", [False, True])
@pytest.mark.parametrize("span", [0, 32, 64, 128])
def test_tma(hopper, span, nan_fill):
    """Loads a box that sticks out on all sides, and stores it where it sticks out too."""
    shape, box = (3, 6, 20), (4, 8, (span or 48) // 4)
    size = 4 * int(np.prod(box))
    k = Kernel("source", "image", "out", shared=size + 8)
    source_map = k.tensor_map(0, shape, box, span, nan_fill)
    out_map = k.tensor_map(2, shape, box, span)
    barrier, leader = k.at("%smem", size), k.where("eq", "%tid", 0)
    k.mbarrier_init(barrier, 1, leader)
    k.do("nvvm.fence.mbarrier.init")
    k.do("nvvm.barrier")
    k.expect_bytes(barrier, size, leader)
    start = ", ".join(map(k.constant, [-4, -1, 0]))
    k.tma_load(source_map, start, barrier, leader)
    k.do(f"thread.mbarrier_wait {barrier}, {k.constant(0)}")
    k.copy("%smem", "%image", size)
    start = ", ".join(map(k.constant, [16, 2, 1]))
    k.tma_store(out_map, start, leader)
    k.do("nvvm.cp.async.bulk.commit.group")
    k.do("nvvm.cp.async.bulk.wait_group 0")

    source = aligned(RANDOM.random(shape, np.float32))
    image, out = aligned(np.zeros(size // 4, np.float32)), aligned(np.ones(shape, np.float32))
    k.run(source, image, out, device=hopper)
    padded = np.pad(source, [(0, 1), (1, 1), (4, 32)], constant_values=np.nan if nan_fill else 0)
    tile, expected = padded[..., : box[2]], np.ones_like(out)
    np.testing.assert_array_equal(image[swizzled(np.arange(0, size, 4), span) // 4], tile.ravel())
    expected[1:, 2:, 16:] = tile[:2, :4, :4]
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(("word", "count"), [("i8", 1), ("i8", 4), ("i16", 2), ("i64", 2)])
@pytest.mark.parametrize(
    "hints", ["", "{evict = #tile<eviction first>}", "{cache = #tile<OP_cache cg>}"]
)
def test_predicated_load_keeps_its_fill(device, target, word, count, hints):
    size, types = int(word[1:]) // 8 * count, ", ".join([word] * count)
    k = Kernel("source", "out", target=target)
    fill = ", ".join([k.constant(7, word)] * count)
    words = k.values(
        f"thread.load {k.at('%source', '%tid', size)} if {k.where('slt', '%tid', 9)} "
        f"else({fill} : {types}) {hints.replace('OP', 'load')} -> {types}",
        count,
    )
    k.do(
        f"thread.store {k.at('%out', '%tid', size)}[{', '.join(words)}] "
        f"if {k.where('slt', '%tid', 20)} {hints.replace('OP', 'store')} : {GLOBAL}, {types}"
    )
    source = aligned(RANDOM.integers(-99, 99, (9, count)).astype(f"int{word[1:]}"))
    out = aligned(np.zeros((20, count), source.dtype))
    k.run(source, out, device=device)
    np.testing.assert_array_equal(out, np.pad(source, [(0, 11), (0, 0)], constant_values=7))


@pytest.mark.parametrize(("type", "count"), [("f16", 1), ("f16", 2), ("f16", 8), ("f32", 4)])
def test_vector_atomics(hopper, type, count):
    k = Kernel("total", "old")
    one, types = k.constant(1.0, type), ", ".join([type] * count)
    old = k.values(
        f"thread.atomic fadd relaxed gpu %total[{', '.join([one] * count)}] : {GLOBAL}, "
        f"{types} -> {types}",
        count,
    )
    total = aligned(np.arange(count).astype(f"float{type[1:]}"))
    k.store(old[-1], "%old", "%tid", total.itemsize, type=type)
    seen = np.zeros(32, total.dtype)
    k.run(total, seen, device=hopper)
    np.testing.assert_array_equal(total, np.arange(count) + 32)
    np.testing.assert_array_equal(np.sort(seen), LANE + count - 1)


@pytest.mark.parametrize(
    ("format", "values", "codes"),
    [
        ("f8E4M3FN", [1, -448, 2**-9, 1e9, 1.0625, 1.1875, 2**-10, -np.inf], "38fe017e383a00fe"),
        ("f8E5M2", [1, -57344, 2**-16, 1e9, 1.125, 1.375, 2**-17, -np.inf], "3cfb017b3c3e00fb"),
    ],
)
def test_fp8_conversions(hopper, format, values, codes):
    k = Kernel("x", "codes")
    pair = ", ".join(k.load_row("%x", 2, "f32"))
    packed = k.value(f"thread.cvt_fp8 {format} {pair} : (f32, f32) -> i16")
    halves = k.values(f"thread.cvt_fp8 {format} {packed} : (i16) -> (f16, f16)", 2)
    again = k.value(f"thread.cvt_fp8 {format} {', '.join(halves)} : (f16, f16) -> i16")
    k.store(again, "%codes", "%tid", 2, type="i16")
    k.store_row([k.value(f"llvm.fpext {half} : f16 to f32") for half in halves], "%x", "f32")
    x, out = np.resize(np.float32(values), 64), np.zeros(64, np.uint8)
    k.run(x, out, device=hopper)
    assert out.tobytes().hex() == codes * 8
    assert list(x[:4]) == [*values[:3], -values[1]]


@pytest.mark.parametrize("fuses", [True, False])
def test_multiply_add_contracts(device, target, fuses):
    k = Kernel("x", target=target)
    a, b = k.load_row("%x", 2, "f32")
    product = k.value(f"llvm.fmul {a}, {a} {{fastmathFlags = #llvm.fastmath<contract>}} : f32")
    flags = f"{{fastmathFlags = #llvm.fastmath<{'contract' if fuses else 'none'}>}}"
    k.store(k.value(f"llvm.fsub {b}, {product} {flags} : f32"), "%x", "%tid", 8, type="f32")
    x = np.tile(np.float32([1 + 2**-13, 1 + 2**-12]), (32, 1))
    k.run(x, device=device)
    assert (x[:, 0] == (-(2**-26) if fuses else 0)).all()
