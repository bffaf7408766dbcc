"""`compiled.explain()`, held against the PTX that it describes."""

import re
from linecache import getline

import pytest

import tegula
import tegula.language as tl
from tegula.compiler import _occupancy


def remarks(compiled):
    """The report's remarks by the source text that they follow."""
    found = {}
    for text in compiled.explain().splitlines():
        if heading := re.match(r"\S+\.py:\d+( > \S+)*: (.*)", text):
            assert heading[2] not in found
            current = found[heading[2]] = []
        elif text.startswith("    ") and found:
            current.append(text.strip())
    return found


def about(compiled, fragment):
    (found,) = (texts for line, texts in remarks(compiled).items() if fragment in line)
    return found


@tegula.jit
def copy(x, out, n, stride, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    values = tl.load(x + i * stride, mask=i < n)
    tl.store(out + i, values)


@pytest.mark.parametrize(
    ("n", "stride", "block", "width", "limit"),
    [
        (1024, 1, 1024, 16, ""),
        (1001, 1, 1024, 4, ", limited by the mask"),
        (1024, 3, 1024, 4, ", limited by contiguity"),
        (1024, 1, 1022, 8, ", limited by the extent"),
        (256, 1, 256, 8, ", limited by the layout"),
    ],
)
def test_the_width_is_the_one_emitted(n, stride, block, width, limit):
    compiled = copy.warmup(tl.float32, tl.float32, n, stride, block)
    widths = [text for text in about(compiled, "tl.load") if "-byte" in text]
    assert widths == [f"load: {width}-byte accesses along axis 0{limit}"]
    vectors = re.findall(r"ld\.global\S*?(?:\.v(\d))?\.b32", compiled.asm["ptx"])
    assert {4 * int(count or 1) for count in vectors} == {width}


def test_an_atomic_without_a_vector_form():
    @tegula.jit
    def count(x):
        tl.atomic_max(x + tl.arange(0, 1024), 1)

    assert about(count.warmup(tl.int32), "atomic_max") == [
        "atomic_rmw: 4-byte accesses along axis 0, limited by the instruction"
    ]


@tegula.jit
def matmul(a, b, c, order, N, K, ROWS: tl.constexpr):
    rows, depth = tl.arange(0, ROWS), tl.arange(0, 32)
    # The sign of this is unknown, so the kernel gets a second version, which is not reported.
    columns = (order * tl.program_id(0) * 64 + tl.arange(0, 64)) % N
    total = tl.zeros((ROWS, 64), tl.float32)
    for k in range(0, K, 32):
        left = tl.load(a + rows[:, None] * K + (k + depth))
        right = tl.load(b + (k + depth[:, None]) * N + columns)
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * N + columns, total.to(tl.float16))


def compile_matmul(rows=64, **options):
    return matmul.warmup(*[tl.float16] * 3, -3, 256, 256, rows, **options)


@pytest.mark.parametrize(
    ("target", "rows", "remark"),
    [
        ("sm_90a", 64, "dot uses wgmma"),
        ("sm_90a", 32, "dot uses mma.sync: wgmma needs rows in multiples of 64"),
        ("sm_80", 64, "dot uses mma.sync"),
    ],
)
def test_dots_and_pipelines(target, rows, remark):
    compiled = compile_matmul(rows, target=target)
    assert remark in about(compiled, "tl.dot")
    assert ("wgmma.mma_async" in compiled.asm["ptx"]) == (remark == "dot uses wgmma")
    assert about(compiled, "right = ") == [
        "load: 16-byte accesses along axis 1",
        "load is pipelined through 3 buffers",
    ]


def test_remarks_are_data_and_a_load_by_tma_has_no_width():
    compiled = compile_matmul(rows=256, target="sm_90a")
    left = [each for each in compiled.remarks if "left =" in getline(*each.locations[0][:2])]
    assert [(each.id, each.fields) for each in left] == [
        ("tma", {"access": "load"}),
        ("pipelined", {"buffers": "3", "by": "all"}),
    ]
    assert all(each.id and each.message in compiled.explain() for each in compiled.remarks)


def test_why_a_load_is_not_pipelined():
    @tegula.jit
    def total(x, out, n):
        sums = tl.zeros((128,), tl.float32)
        for start in range(0, n, 128):
            sums += tl.load(x + start + tl.arange(0, 128))
        tl.store(out, tl.sum(sums))

    reason = "load is not pipelined: it feeds no dot, and tl.range gives no num_stages"
    assert reason in about(total.warmup(tl.float32, tl.float32, 4096), "sums +=")
    assert "load is not pipelined: num_stages is 1" in about(compile_matmul(num_stages=1), "left =")


@tegula.jit
def transposed(x):
    i = tl.arange(0, 64)
    return tl.load(x + i[:, None] * 64 + i).T


def test_unrolled_calls_are_reported_once():
    @tegula.jit
    def transpose(x, out):
        i = tl.arange(0, 64)
        for step in tl.static_range(4):
            tl.store(out + step * 4096 + i[:, None] * 64 + i, transposed(x + step * 4096))

    compiled = transpose.warmup(tl.float32, tl.float32)
    report = compiled.explain()
    assert report.count("load: 16-byte") == report.count("store: 16-byte") == 1
    assert report.count("layout is converted through") == 1
    assert re.search(r"test_explain.py:\d+ > test_explain.py:\d+: return tl.load", report)


def test_resources():
    compiled = compile_matmul()
    if compiled.n_regs is None:
        pytest.skip("needs ptxas")
    first, second, *_ = compiled.explain().splitlines()
    assert first == (
        f"matmul for sm_90a: 128 threads, {compiled.metadata.shared} bytes of shared memory, "
        f"{compiled.n_regs} registers, 0 spills"
    )
    assert re.match(r"occupancy: \d+ programs per SM", second)


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        (("sm_90a", 128, 32, 0), "16 programs per SM (64 of 64 warps)"),
        (("sm_90a", 128, 33, 0), "12 programs per SM (48 of 64 warps), limited by registers"),
        (
            ("sm_90a", 128, 64, 115712),
            "2 programs per SM (8 of 64 warps), limited by shared memory",
        ),
        (("sm_90a", 128, 64, 115713), "1 program per SM (4 of 64 warps), limited by shared memory"),
        (("sm_90a", 128, 32, 0, 16), "4 programs per SM (16 of 64 warps), limited by barriers"),
        (("sm_80", 128, 32, 0, 16), "16 programs per SM (64 of 64 warps)"),
        (("sm_86", 1024, 24, 0), "1 program per SM (32 of 48 warps), limited by threads"),
        (("sm_120", 128, 32, 0), "12 programs per SM (48 of 48 warps)"),
    ],
)
def test_occupancy(resources, expected):
    assert _occupancy.occupancy(*resources) == expected


@pytest.mark.gpu
@pytest.mark.parametrize("num_warps", [1, 4, 8])
@pytest.mark.parametrize("num_stages", [1, 6])
def test_occupancy_is_the_drivers(num_warps, num_stages):
    compiled = compile_matmul(128, num_warps=num_warps, num_stages=num_stages)
    compiled._load(0)
    assert f"occupancy: {compiled._function['programs_per_multiprocessor']} " in compiled.explain()
