"""ptxas accepts each kind of kernel for each architecture. Nothing is run, so no GPU is needed."""

import re

import pytest

import tegula
import tegula.language as tl

pytestmark = pytest.mark.parametrize(
    "architecture", ["sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120"]
)


@tegula.jit
def matmul(a, b, out, depth, PRECISION: tl.constexpr):
    i, k = tl.arange(0, 64), tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.int32 if a.dtype.element_ty.is_int() else tl.float32)
    for start in range(0, depth, 64):
        offsets = i[:, None] * depth + start + k[None, :]
        left, right = tl.load(a + offsets), tl.load(b + offsets)
        total = tl.dot(left, right.T, total, input_precision=PRECISION, out_dtype=total.dtype)
    tl.store(out + i[:, None] * 64 + k[None, :], total)


@tegula.jit
def described_matmul(a, b, out, n, SPECIALIZE: tl.constexpr):
    a = tl.make_tensor_descriptor(a, [n, n], [n, 1], [128, 64])
    b = tl.make_tensor_descriptor(b, [n, n], [n, 1], [64, 64])
    out = tl.make_tensor_descriptor(out, [n, n], [n, 1], [128, 64])
    for row in tl.range(0, n, 128, warp_specialize=SPECIALIZE):
        total = tl.zeros((128, 64), tl.float32)
        for k in range(0, n, 64):
            total = tl.dot(a.load([row, k]), b.load([k, 0]), total)
        out.store([row, 0], total.to(out.dtype))


@tegula.jit
def atomics(pointers):
    i = tl.arange(0, 1024)
    for p in pointers:
        values = tl.load(p + 1024 + i)
        tl.atomic_add(p + i, values, sem="relaxed")
        tl.store(p + 2048 + i, tl.atomic_add(p + i, values, scope="sys"))
        if values.dtype.primitive_bitwidth >= 32:
            tl.atomic_max(p + i, values)
            tl.atomic_cas(p, tl.atomic_xchg(p, tl.min(values)), tl.max(values))


@tegula.jit
def conversions(pointers):
    i = tl.arange(0, 256)
    for source in pointers:
        for destination in pointers:
            tl.store(destination + 256 + i, tl.load(source + i), cache_modifier=".cg")


@tegula.jit
def collectives(x, counts, n):
    i = tl.arange(0, 24)[:, None] * 64 + tl.arange(0, 64)[None, :]
    values = tl.load(x + i, mask=i < n, other=0, eviction_policy="evict_first")
    tl.device_assert(values >= 0, "negative")
    tl.device_print("largest", tl.argmax(tl.sum(values, 0), 0))
    ordered = tl.sort(tl.cumsum(tl.softmax(values.to(tl.float32), 1), 0), 1)
    tl.store(x + i, tl.sin(ordered) + tl.erf(ordered) + tl.rand(n, i), mask=i < n)
    tl.store(counts + tl.arange(0, 32), tl.histogram(values.to(tl.int32), 32))


def assembled(compiled, architecture):
    """Returns the PTX, once ptxas has accepted it."""
    assert compiled.asm["cubin"].startswith(b"\x7fELF")
    ptx = compiled.asm["ptx"]
    assert re.search(r"^\.target (\w+)", ptx, re.MULTILINE)[1] == architecture
    return ptx


def tensor_core_instructions(ptx):
    return set(re.findall(r"\b(?:wgmma\.mma_async|mma\.sync)", ptx))


def best_instruction(architecture):
    return {"wgmma.mma_async" if architecture == "sm_90a" else "mma.sync"}


@pytest.mark.parametrize(
    "dtype", [tl.float16, tl.bfloat16, tl.float32, tl.int8, tl.float8e4nv, tl.float8e5], ids=str
)
def test_dots_use_the_tensor_cores(architecture, dtype):
    precision = "tf32" if dtype.is_fp32() else None
    compiled = matmul.warmup(dtype, dtype, tl.float32, 256, precision, target=architecture)
    ptx = assembled(compiled, architecture)
    assert tensor_core_instructions(ptx) == best_instruction(architecture)


@pytest.mark.parametrize("specialize", [False, True])
def test_descriptors(architecture, specialize):
    compiled = described_matmul.warmup(*[tl.bfloat16] * 3, 256, specialize, target=architecture)
    ptx = assembled(compiled, architecture)
    assert tensor_core_instructions(ptx) == best_instruction(architecture)
    assert ("cp.async.bulk.tensor" in ptx) == (not architecture.startswith("sm_8"))
    # On sm_120, a load that may go to another block is a slow call.
    assert ("shared::cluster" in ptx) == (architecture == "sm_90a")


def test_a_pipeline_is_as_deep_as_shared_memory_allows(architecture):
    types, limit = [tl.bfloat16] * 3, tegula.get_architecture(architecture).max_shared_bytes
    compiled = described_matmul.warmup(*types, 256, False, num_stages=12, target=architecture)
    stage_bytes = (128 + 64) * 64 * 2
    assert limit - 2 * stage_bytes < compiled.metadata.shared <= limit


def test_atomics(architecture):
    dtypes = (tl.float16, tl.bfloat16, tl.float32, tl.float64, tl.int32, tl.uint64)
    compiled = atomics.warmup(tuple(map(tegula.MockTensor, dtypes)), target=architecture)
    assert "atom." in assembled(compiled, architecture)


def test_conversions(architecture):
    dtypes = (tl.float8e4nv, tl.float8e5, tl.float16, tl.bfloat16, tl.float32, tl.float64)
    compiled = conversions.warmup(tuple(map(tegula.MockTensor, dtypes)), target=architecture)
    has_fp8 = architecture not in ("sm_80", "sm_86")
    assert ("e4m3x2" in assembled(compiled, architecture)) == has_fp8


def test_collectives_libdevice_and_debugging(architecture):
    compiled = collectives.warmup(
        tl.bfloat16, tl.int32, 1000, debug=True, check_bounds=True, target=architecture
    )
    assert "vprintf" in assembled(compiled, architecture)


@pytest.mark.slow
def test_trimul(architecture, monkeypatch):
    import torch

    from tegula_kernels import TriangleMultiplicativeUpdate

    monkeypatch.setenv("TEGULA_TARGET", architecture)
    instructions = set()

    def compile_only(kernel, grid, args, kwargs):
        compiled = kernel.warmup(*args, target=architecture, **kwargs)
        instructions.update(tensor_core_instructions(assembled(compiled, architecture)))

    x = torch.zeros(1, 5, 5, 32, dtype=torch.bfloat16, requires_grad=True)
    with tegula.override_launches(compile_only):
        TriangleMultiplicativeUpdate(32, dtype=x.dtype)(x, residual=x).backward(x)
    assert instructions == best_instruction(architecture)
