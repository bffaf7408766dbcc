"""`tl.math`, libdevice and random numbers."""

import math

import numpy as np
import pytest
import torch
from tile_checks import check, name, normal, run, same

import tegula.language as tl
from tegula.language.extra import cuda, libdevice

WIDE = [(torch.float32, 2e-6), (torch.float64, 1e-14)]


@pytest.mark.parametrize(("dtype", "tolerance"), WIDE, ids=name)
@pytest.mark.parametrize(("shape", "num_warps"), [((), 1), ((3, 45), 4)], ids=name)
def test_math(device, dtype, tolerance, shape, num_warps):
    x = normal(*shape, dtype=dtype)
    y = x.abs() + 0.25
    anywhere = ["exp", "exp2", "sin", "cos", "erf", "floor", "ceil", "abs", "sigmoid"]
    positive = ["log", "log2", "sqrt", "rsqrt"]

    def both(module, x, y):
        return [getattr(module, f)(x) for f in anywhere] + [getattr(module, f)(y) for f in positive]

    def kernel(x, y):
        return [*both(tl, x, y), tl.fdiv(x, y), tl.fma(x, y, 1.0), x.exp()]

    a, b = x.double(), y.double()
    wanted = [w.to(dtype) for w in (*both(torch, a, b), a / b, a * b + 1, a.exp())]
    check(device, kernel, [x, y], wanted, num_warps, tolerance, tolerance / 10)


def test_correctly_rounded_functions_are_exact(device):
    x, y = normal(300).abs(), normal(300, seed=1)
    quotient = (x.double() / y.double()).float()
    fused = (x.double() * y.double() - (x * y).double()).float()

    def kernel(x, y, product):
        return tl.sqrt_rn(x), tl.div_rn(x, y), tl.fdiv(x, y, True), tl.fma(x, y, -product)

    check(device, kernel, [x, y, x * y], [x.double().sqrt().float(), quotient, quotient, fused])


def test_fast_tanh_and_sigmoid_keep_their_stated_error(device):
    x = torch.cat([torch.linspace(-12, 12, 999), torch.tensor([-math.inf, math.inf])])
    tanh, sigmoid = run(
        device, lambda x: (tl.math.fast_tanh(x), tl.math.fast_sigmoid(x)), [x], [x, x]
    )
    same(tanh, x.tanh(), rtol=2**-11)
    same(sigmoid, x.sigmoid(), atol=2**-12)


@pytest.mark.parametrize(("dtype", "tolerance"), WIDE, ids=name)
def test_libdevice(device, dtype, tolerance):
    x = torch.linspace(0.05, 0.95, 33, dtype=dtype)
    y = normal(33, dtype=dtype)
    unary = """acos asin asinh atan atanh ceil cos cosh erf erfc erfinv exp exp2 expm1 floor lgamma
        log log10 log1p log2 rsqrt sin sinh sqrt tan tanh trunc abs""".split()
    binary = ["atan2", "copysign", "fmod", "hypot", "pow"]

    def both(module, x, y):
        return (
            [getattr(module, f)(x) for f in unary]
            + [getattr(module, f)(x, y) for f in binary]
            + [module.pow(y, 3), module.pow(2.0, y), module.isnan(y), module.isinf(y / 0)]
        )

    wanted = [
        w.to(dtype) if w.is_floating_point() else w for w in both(torch, x.double(), y.double())
    ]
    check(device, lambda x, y: both(libdevice, x, y), [x, y], wanted, 1, 2 * tolerance, tolerance)


def test_libdevice_fast_and_integer_functions(device):
    x, n = torch.linspace(0.5, 4, 16), torch.arange(1, 17, dtype=torch.int32) * 37

    def kernel(x, n):
        fast = [libdevice.fast_expf(x), libdevice.fast_logf(x), libdevice.fast_log2f(x)]
        rest = [libdevice.fast_dividef(1, x), libdevice.rint(x), libdevice.float_as_int(x)]
        return [*fast, *rest, libdevice.popc(n), libdevice.clz(n)]

    counts = [[int(v).bit_count() for v in n], [32 - int(v).bit_length() for v in n]]
    wanted = [x.exp(), x.log(), x.log2(), 1 / x, x.round(), x.view(torch.int32)]
    wanted += list(torch.tensor(counts, dtype=torch.int32))
    check(device, kernel, [x, n], wanted, rtol=2e-6, atol=1e-6)


def test_cuda_extras(device):
    def kernel():
        start = cuda.globaltimer()
        sizes = [tl.to_tensor(n) for n in (cuda.num_warps(), cuda.num_threads())]
        return *sizes, (cuda.globaltimer() >= start) & (start > 0)

    check(device, kernel, [], [*torch.tensor([2, 64], dtype=torch.int32), torch.tensor(True)], 2)


def test_inline_assembly_gives_several_results(device):
    n = torch.arange(40, dtype=torch.int32)

    def kernel(n):
        code = "add.s32 $0, $2, 1; shl.b32 $1, $2, 2;"
        return tl.inline_asm_elementwise(code, "=&r,=r,r", [n], (tl.int32, tl.int32), True, 1)

    check(device, kernel, [n], [n + 1, n * 4])


def test_philox_gives_the_published_known_answers(device):
    # The test vectors of Random123, for the counter and key made of the digits of pi.
    counter = torch.tensor([0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344], dtype=torch.uint32)
    wanted = torch.tensor([0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1], dtype=torch.uint32)
    check(device, lambda *c: tl.philox(0x299F31D0_A4093822, *c), list(counter), list(wanted))


def philox(bits, counter, key):
    multipliers, steps = {
        32: ((0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)),
        64: ((0xD2E7470EE14C6C93, 0xCA5A826395121157), (0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B)),
    }[bits]
    for _ in range(10):
        high0, low0 = divmod(multipliers[0] * counter[0], 1 << bits)
        high1, low1 = divmod(multipliers[1] * counter[2], 1 << bits)
        counter = high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0
        key = [(k + step) % (1 << bits) for k, step in zip(key, steps, strict=True)]
    return counter


def test_random_numbers_follow_from_seed_and_offset(device):
    seed, offsets = (7 << 32) + 123, [i * 300_000_007 for i in range(45)]
    words = np.array(
        [philox(32, (n % 2**32, n >> 32, 0, 0), (123, 7)) for n in offsets], "uint32"
    ).T
    wide = np.array([philox(64, (n, n, n, n), (seed, 0)) for n in offsets], "uint64").T
    signed = words.view("int32")
    uniform = np.where(signed < 0, ~signed, signed).astype("float32") * np.float32(4.6566127e-10)
    radius, angle = np.sqrt(-2 * np.log(uniform[::2])), np.float32(2 * np.pi) * uniform[1::2]
    gaussian = np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1).reshape(4, -1)
    index = torch.tensor(offsets)

    def exact(n):
        first = tl.randint(seed, n), tl.rand(seed, n)
        return *first, *tl.randint4x(seed, n), *tl.rand4x(seed, n), *tl.philox(seed, n, n, n, n)

    wanted = [words[0], uniform[0], *words, *uniform, *wide]
    check(device, exact, [index], [torch.from_numpy(x.copy()) for x in wanted])
    wanted = [torch.from_numpy(x) for x in (gaussian[0], *gaussian)]
    check(device, lambda n: (tl.randn(seed, n), *tl.randn4x(seed, n)), [index], wanted, atol=1e-5)


def test_random_words_become_uniform_and_normal_values(device):
    words = torch.tensor([0, -1, 2**30, -(2**30) - 1, 2**31 - 1, -(2**31)], dtype=torch.int32)
    uniform = torch.tensor([0, 0, 0.5, 0.5, 1, 1])
    (got,) = run(device, lambda x: [tl.uint_to_uniform_float(x)], [words], [uniform])
    same(got, uniform, rtol=2e-7)
    assert got.max() < 1

    u, v = torch.linspace(0.01, 0.99, 45), torch.linspace(0.99, 0.01, 45)
    radius, angle = (-2 * u.log()).sqrt(), 2 * math.pi * v
    wanted = [radius * angle.cos(), radius * angle.sin()]
    check(device, lambda u, v: tl.pair_uniform_to_normal(u, v), [u, v], wanted, atol=1e-5)
