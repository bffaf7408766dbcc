"""Runs a function of tiles inside a kernel, and compares its results with torch's."""

import math

import torch

import tegula
import tegula.language as tl

TL = {
    torch.bool: tl.int1,
    torch.int8: tl.int8,
    torch.int16: tl.int16,
    torch.int32: tl.int32,
    torch.int64: tl.int64,
    torch.uint8: tl.uint8,
    torch.uint16: tl.uint16,
    torch.uint32: tl.uint32,
    torch.uint64: tl.uint64,
    torch.float8_e4m3fn: tl.float8e4nv,
    torch.float8_e5m2: tl.float8e5,
    torch.float16: tl.float16,
    torch.bfloat16: tl.bfloat16,
    torch.float32: tl.float32,
    torch.float64: tl.float64,
}
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]


def name(value):
    """Gives parametrized tests readable ids."""
    return str(value).removeprefix("torch.").replace(" ", "")


def whole(*shape, low=-4, high=5, dtype=torch.float32, seed=0):
    """Small whole numbers, whose sums and products are exact in any order."""
    if dtype in (torch.bool, torch.uint8, torch.uint16, torch.uint32, torch.uint64):
        low, high = max(low, 0), 2 if dtype == torch.bool else high
    return torch.randint(low, high, shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def normal(*shape, dtype=torch.float32, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator, dtype=torch.float64).to(dtype)


def blank(device, *shape, dtype=torch.float32):
    return torch.full(shape, 77).to(dtype).to(device)


def same(got, want, rtol=0.0, atol=0.0, label=""):
    """Exact unless a tolerance is given. NaN equals NaN."""
    got = got.cpu()
    assert (got.dtype, got.shape) == (want.dtype, want.shape), label
    if want.is_floating_point():
        got, want = got.double(), want.double()
        right = torch.isclose(got, want, rtol=rtol, atol=atol, equal_nan=True).numpy()
    else:
        right = got.numpy() == want.numpy()
    assert right.all(), (
        f"{label}: {(~right).sum()} of {right.size} wrong: "
        f"got {got.numpy()[~right][:8]}, want {want.numpy()[~right][:8]}"
    )


@tegula.constexpr_function
def addresses(base, shape):
    """Pointers to a contiguous array of that shape."""
    for axis, extent in enumerate(shape):
        along = [extent if other == axis else 1 for other in range(len(shape))]
        base += tl.arange(0, extent).reshape(along) * math.prod(shape[axis + 1 :])
    return base


def run(device, function, inputs, like, num_warps=4):
    """Returns what `function` gives for tiles of `inputs`, which must have the types of `like`."""
    if not isinstance(function, tegula.JITFunction):
        function = tegula.constexpr_function(function)
    in_shapes = tuple(tuple(x.shape) for x in inputs)
    out_shapes = tuple(tuple(x.shape) for x in like)

    @tegula.jit
    def kernel(sources, targets):
        tiles = [tl.load(addresses(p, s)) for p, s in zip(sources, in_shapes, strict=True)]
        results = function(*tiles)
        for target, shape, result in zip(targets, out_shapes, results, strict=True):
            wanted: tl.constexpr = (target.dtype.element_ty, shape)
            tl.static_assert((result.dtype, result.shape) == wanted, f"{result} is not {wanted}")
            tl.store(addresses(target, shape), result)

    outputs = tuple(blank(device, *x.shape, dtype=x.dtype) for x in like)
    kernel[(1,)](tuple(x.contiguous().to(device) for x in inputs), outputs, num_warps=num_warps)
    return [output.cpu() for output in outputs]


def check(device, function, inputs, wanted, num_warps=4, rtol=0.0, atol=0.0):
    results = run(device, function, inputs, wanted, num_warps)
    for index, (got, want) in enumerate(zip(results, wanted, strict=True)):
        same(got, want, rtol, atol, f"result {index}")
