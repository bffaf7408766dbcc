"""`tl.inline_asm_elementwise` in the simulator, and on a GPU where there is one."""

import math
import re

import numpy as np
import ptx_forms
import ptx_reference
import pytest
import torch

import tegula
import tegula.language as tl

pytestmark = pytest.mark.filterwarnings("ignore:.*values of the constexpr")
# The code path changes nothing about inline assembly, and some of these forms need sm_90.
sm90 = pytest.mark.parametrize(
    "device", ["sim_sm90", pytest.param("gpu_sm90", marks=pytest.mark.gpu)], indirect=True
)


@pytest.fixture(autouse=True)
def _needs_sm90(request):
    if request.node.get_closest_marker("gpu") and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a GPU of compute capability 9.0")


@tegula.jit
def apply(
    sources, out, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr, N: tl.constexpr, PACK: tl.constexpr
):
    i = tl.arange(0, N)
    args = [tl.load(source + i) for source in sources]
    y = tl.inline_asm_elementwise(TEXT, CONSTRAINTS, args, out.dtype.element_ty, False, PACK)
    tl.store(out + i, y)


def run(text, constraints, *inputs, dtype=torch.int32, device="cpu", pack=1):
    sources = tuple(
        (x if isinstance(x, torch.Tensor) else torch.tensor(x, dtype=torch.int32)).to(device)
        for x in inputs
    )
    out = torch.zeros(len(sources[0]), dtype=dtype, device=device)
    apply[(1,)](sources, out, text, constraints, len(out), pack)
    return out.tolist()


@sm90
@pytest.mark.parametrize("family", ptx_forms.FAMILIES)
@pytest.mark.slow
def test_exact_forms_give_the_bits_that_the_isa_specifies(device, family):
    names, roles, count = ptx_forms.expand(family), ptx_forms.FAMILIES[family], 128
    for name, results in zip(names, ptx_forms.run(names, roles, device, count), strict=True):
        wanted = ptx_reference.results(name, roles, ptx_forms.inputs_of(name, roles, count))
        results, wanted = (ptx_forms.specified(name, roles, x) for x in (results, wanted))
        np.testing.assert_array_equal(results, wanted, err_msg=name)


# The bits of inputs and of the result on an H200, where the ISA is silent or says otherwise.
MEASURED = {
    "mul.ftz.f16": [
        (0x37FF, 0x0800, 0),
        (0x3400, 0x0BFF, 0),
        (0x1400, 0xABFF, 0x8000),
        (0x3BFF, 0x0400, 0),
    ],
    "mul.ftz.sat.f16": [(0x37FF, 0x0800, 0), (0x3400, 0x0BFF, 0), (0x3BFF, 0x0400, 0)],
    "mul.ftz.f16x2": [
        (0xBBFF_8137, 0x0400_975F, 0x8000_0000),
        (0xABFF_F29B, 0x1400_0509, 0x8000_BC28),
        (0x7719_37FF, 0xFC00_0800, 0xFC00_0000),
        (0xE37F_3400, 0xB800_0BFF, 0x5F7F_0000),
        (0x7985_1400, 0x878C_ABFF, 0xC535_8000),
    ],
    "mul.ftz.sat.f16x2": [
        (0x7719_37FF, 0xFC00_0800, 0),
        (0xE37F_3400, 0xB800_0BFF, 0x3C00_0000),
        (0x87FF_693C, 0xB800_CDFF, 0),
        (0x0400_4000, 0x3BFF_3200, 0x3600),
        (0xBDFF_3BFF, 0xBBFF_0400, 0x3C00_0000),
    ],
    # This sum is subnormal only before it is rounded, and so is kept.
    "fma.rn.ftz.f16": [(0x8400, 0x878F, 0x8400, 0x8400)],
    "fma.rn.ftz.{,sat,relu}.f16x2": [(0x0400_4000, 0x3BFF_3200, 0x83C0_0400, 0x3600)],
    "cvt.rm.ftz.f16.f32": [
        (x, 0x8001) for x in (0x8001_DADE, 0x801C_0000, 0x8009_78CD, 0x801A_1D7C, 0x8007_0C74)
    ],
    "cvt.rp.ftz.{,sat}.f16.f32": [
        (x, 1) for x in (0x68_5F5E, 0x41_9354, 0x24_DA80, 0x59_FFFF, 0x23_BD00)
    ],
}


@sm90
@pytest.mark.parametrize("family", MEASURED)
def test_flushing_to_zero_gives_the_bits_of_the_hardware(device, family):
    *inputs, wanted = torch.tensor(MEASURED[family]).T.contiguous()
    roles, constraints = "T" + " S" * len(inputs), "=l" + ",l" * len(inputs)
    for name in ptx_forms.expand(family):
        text = ptx_forms.statement(name, roles)
        results = run(text, constraints, *inputs, dtype=torch.int64, device=device)
        reference = ptx_reference.results(name, roles, torch.stack(inputs).numpy())
        assert results == reference.tolist() == wanted.tolist(), name


def reals(bits, type):
    """The lanes of `bits` as float64, the lower lanes first."""
    lane = type.removesuffix("x2")
    size = ptx_forms.width(lane)
    if lane != type:
        return np.concatenate([reals(bits & 2**size - 1, lane), reals(bits >> size, lane)])
    if lane == "bf16":
        return reals(bits << 16, "f32")
    return bits.astype(f"u{size // 8}").view(f"f{size // 8}").astype(np.float64)


# The errors that the PTX ISA allows, relative and absolute.
APPROXIMATE = {
    "ex2.approx.{,ftz}.f32": (np.exp2, 2**-22, 0),
    "ex2.approx.{f16,f16x2}": (np.exp2, 2**-9.9, 0),
    "ex2.approx.ftz.{bf16,bf16x2}": (np.exp2, 2**-7, 0),
    "lg2.approx.{,ftz}.f32": (np.log2, 2**-22, 2**-22),
    "sin.approx.{,ftz}.f32": (np.sin, 0, 2**-20.5),
    "cos.approx.{,ftz}.f32": (np.cos, 0, 2**-20.5),
    "tanh.approx.f32": (np.tanh, 2**-11, 0),
    "tanh.approx.{f16,f16x2}": (np.tanh, 0, 2**-10.987),
    # The ISA says 2^-8. An H200 gives 0.62890625 for 0.74609375, which is 2.55e-7 further off.
    "tanh.approx.{bf16,bf16x2}": (np.tanh, 0, 2**-8 + 2.55e-7),
    "rcp.approx.{,ftz}.f32": (np.reciprocal, 2**-23, 0),
    "sqrt.approx.{,ftz}.f32": (np.sqrt, 2**-23, 0),
    "rsqrt.approx.{f32,ftz.f32,f64}": (lambda x: 1 / np.sqrt(x), 2**-22.9, 0),
    "rcp.approx.ftz.f64": (np.reciprocal, 2**-19, 0),
    "rsqrt.approx.ftz.f64": (lambda x: 1 / np.sqrt(x), 2**-19, 0),
    "div.full.{,ftz}.f32": (np.divide, 2**-22, 0),
    "div.approx.{,ftz}.f32": (lambda a, b: a / np.where(abs(b) > 2**126, np.inf * b, b), 2**-22, 0),
}
_LIMITS = {"f16": torch.half, "bf16": torch.bfloat16, "f32": torch.float, "f64": torch.double}


@sm90
@pytest.mark.parametrize("family", APPROXIMATE)
@np.errstate(all="ignore")
def test_approximate_forms_are_within_their_bounds(device, family):
    function, relative, absolute = APPROXIMATE[family]
    names, roles = ptx_forms.expand(family), "T T T" if family.startswith("div") else "T T"
    for name, bits in zip(names, ptx_forms.run(names, roles, device), strict=True):
        type = name.rpartition(".")[2]
        limits = torch.finfo(_LIMITS[type.removesuffix("x2")])
        inputs = [reals(x, type) for x in ptx_forms.inputs_of(name, roles)[: roles.count(" ")]]
        if "ftz" in name:
            inputs = [np.where(abs(x) < limits.tiny, 0 * x, x) for x in inputs]
        got, want = reals(bits, type), function(*inputs)
        want = np.where(abs(want) > limits.max * (1 + limits.eps / 4), np.inf * want, want)
        if "ftz" in name:
            assert not (abs(got[got != 0]) < limits.tiny).any(), name
        floor = limits.tiny * (1 if "ftz" in name else limits.eps)
        bounded = abs(inputs[0]) <= 2 * math.pi if name[:3] in ("sin", "cos") else slice(None)
        np.testing.assert_allclose(
            got[bounded], want[bounded], relative, max(absolute, floor), err_msg=name
        )


def f32(*values):
    return torch.tensor(values, dtype=torch.float32)


def in_register(bits, instruction):
    return f"{{ .reg .b{bits} d; {instruction}; cvt.u32.u{bits} $0, d; }}"


# These need a Blackwell GPU, so their values come from the PTX ISA alone.


def test_fp4_rounds_to_even_and_saturates():
    x = f32(0.25, 0.26, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 5.01, 1e9, math.inf, math.nan)
    codes = [0, 1, 2, 2, 4, 4, 6, 6, 7, 7, 7, 7]
    text = in_register(8, "cvt.rn.satfinite.e2m1x2.f32 d, -1.5, $1")
    assert run(text, "=r,f", x) == [0xB0 | code for code in codes]
    assert run(text.replace("rn", "rn.relu"), "=r,f", x) == codes


@pytest.mark.parametrize(
    ("type", "bits", "largest", "smallest"),
    [("e2m1x2", 4, 6, 0.5), ("e2m3x2", 6, 7.5, 0.125), ("e3m2x2", 6, 28, 0.0625)],
)
def test_narrow_floats_come_back_from_f16(type, bits, largest, smallest):
    codes, size = list(range(2**bits)), ptx_forms.width(type)
    widen = f".reg .b{size} n; cvt.u{size}.u32 n, $1; cvt.rn.f16x2.{type} $0, n;"
    values = torch.tensor(run(widen, "=r,r", codes)).short().view(torch.half).float()
    positive, negative = values.chunk(2)
    assert positive[[0, 1, -1]].tolist() == [0, smallest, largest]
    assert (positive.diff() > 0).all() and torch.equal(negative, -positive)
    assert (
        run(in_register(size, f"cvt.rn.satfinite.{type}.f32 d, 0.0, $1"), "=r,f", values) == codes
    )


def test_scales_round_to_powers_of_two():
    x = f32(0, 2.0**-127, 1.5 * 2.0**-127, 1, 1.001, 3, 1.5 * 2.0**127, math.inf, math.nan)
    convert = in_register(16, "cvt.MODE.ue8m0x2.f32 d, 0.0, $1")
    for mode, codes in {
        "rp": [0, 0, 1, 127, 128, 129, 255, 255, 255],
        "rp.satfinite": [0, 0, 1, 127, 128, 129, 254, 254, 255],
        "rz.satfinite": [0, 0, 0, 127, 127, 128, 254, 254, 255],
    }.items():
        assert run(convert.replace("MODE", mode), "=r,f", x) == codes
    widen = ".reg .b16 n; cvt.u16.u32 n, $1; cvt.rn.bf16x2.ue8m0x2 $0, n;"
    assert run(widen, "=r,r", [0x7F00, 0xFFFE]) == [0x3F80_0040, 0x7FFF_7F00]


def test_stochastic_rounding_goes_up_on_a_carry():
    x = f32(*[1 + 2.0**-12] * 3)  # A quarter of the way to the next f16.
    noise = [0x17FF_17FF, 0x1800_17FF, 0x17FF_1800]
    results = run("cvt.rs.f16x2.f32 $0, $1, $1, $2;", "=r,f,r", x, noise)
    assert results == [0x3C00_3C00, 0x3C01_3C00, 0x3C00_3C01]


def test_pairs_of_f32_and_extremes_of_three():
    text = """.reg .b64 p, q; .reg .f32 a, b; mov.b64 p, {$1, $2}; mov.b64 q, {$2, $2};
        fma.rn.f32x2 p, p, q, p; mov.b64 {a, b}, p; max.abs.f32 $0, a, b, 5.0;"""
    results = run(text, "=f,f,f", f32(-3, 1, 1), f32(1, 3, 1), dtype=torch.float32)
    assert results == [6, 12, 5]


# Whole statements.

X = [0, 1, -7, 0x12345678]
STATEMENTS = {
    "mov.b32 ${0}, $1; // $$ and a comment\n/* another */": lambda x: x,
    "add.s32 $0, $1, -(010 + 0b11 * 0x10U) ;": lambda x: x - 56,
    "lop3.b32 $0, $1, 0xff, 0x100, (0xf0 & 0xcc) | 0xaa;": lambda x: x & 0xFF | 0x100,
    "{.reg.b8 b<4>; mov.b32 {b0,b1,_,b3}, $1; mov.b32 $0, {b1,b0,b3,b3};}": lambda x: (
        int.from_bytes([x >> shift & 0xFF for shift in (8, 0, 24, 24)], "little", signed=True)
    ),
    "{ .reg .s32 t; mov.s32 t, 3; { .reg .s32 t; mov.s32 t, 4; } add.s32 $0, $1, t; }": (
        lambda x: x + 3
    ),
    "{ .reg .pred %p; setp.lt.s32 %p, $1, 1; @%p mov.s32 $0, -1; @!%p mov.s32 $0, 2; }": (
        lambda x: -1 if x < 1 else 2
    ),
    "cvt.s8.s32 $0, $1;": lambda x: (x + 128) % 256 - 128,
    """{ .reg .pred p; .reg .u32 n; mov.u32 n, $1; mov.u32 $0, 0;
       next${:uid}: setp.eq.u32 p, n, 0; @p bra done;
       { shr.u32 n, n, 1; add.u32 $0, $0, 1; bra.uni next${:uid}; } done: }""": (
        lambda x: (x % 2**32).bit_length()
    ),
    "{ .reg .u32 t; add.cc.u32 t, $1, -2; addc.cc.u32 t, t, 0; addc.u32 $0, t, 0; }": (
        lambda x: x - 2 + (x % 2**32 >= 2)
    ),
    "{ .reg .u32 t; sub.cc.u32 t, $1, 2; subc.u32 $0, 10, 3; }": lambda x: 7 - (x % 2**32 < 2),
    "{ .reg .u32 t; mad.lo.cc.u32 t, $1, 1, -1; madc.hi.u32 $0, $1, 16, 0; }": (
        lambda x: x % 2**32 // 2**28 + (x != 0)
    ),
    "bar.sync 0; bar.warp.sync -1; membar.gl; fence.sc.gpu; nanosleep.u32 1; mov.b32 $0, $1;": (
        lambda x: x
    ),
}


@sm90
@pytest.mark.parametrize("text", STATEMENTS, ids=range(len(STATEMENTS)))
def test_statement(device, text):
    assert run(text, "=&r, r", X, device=device) == list(map(STATEMENTS[text], X))


@sm90
def test_float_constants(device):
    text = "fma.rn.f32 $0, $1, -2.5e-1, 0f40400000; add.f32 $0, $0, 0d3FE0000000000000;"
    assert run(text, "=f,f", f32(4, -8), dtype=torch.float32, device=device) == [2.5, 5.5]


@sm90
def test_packed_tied_and_predicate_operands(device):
    x = torch.arange(1000).to(torch.int8)
    assert run("not.b32 $0, $1;", "=r,r", x, dtype=x.dtype, device=device, pack=4) == (~x).tolist()
    assert run("add.s32 $0, $0, $2;", "=r,0,r", [1, 2], [10, 20], device=device) == [11, 22]
    flags = torch.tensor([True, False])
    assert run("not.pred $0, $1;", "=b,b", flags, dtype=torch.bool, device=device) == [False, True]


@sm90
def test_special_registers_and_pointers(device):
    @tegula.jit
    def kernel(out):
        i = tl.arange(0, 64)
        text: tl.constexpr = """mov.u32 $0, %tid.x; mov.u32 $1, %ntid.x; mov.u32 $2, %ctaid.y;
            mov.u32 $3, %nctaid.y; mov.u32 $4, %lanemask_lt; prefetch.global.L2 [$6 + 4];
            cvt.u32.u64 $5, $6;"""
        values = tl.inline_asm_elementwise(
            text, "=r,=r,=r,=r,=r,=r,l", [out + 0 * i], (tl.uint32,) * 6, False, 1
        )
        for row in tl.static_range(6):
            tl.store(out + (6 * tl.program_id(1) + row) * 64 + values[0], values[row])

    out = torch.zeros(2, 6, 64, dtype=torch.int64, device=device)
    kernel[(1, 2)](out, num_warps=2)
    wanted = [[i, 64, 1, 2, 2 ** (i % 32) - 1, out.data_ptr() % 2**32] for i in range(64)]
    assert out[1].T.tolist() == wanted


def test_a_register_that_was_not_written_is_nan():
    assert math.isnan(run("", "=f,f", f32(1), dtype=torch.float32)[0])


def test_trap_is_reported_at_its_line():
    text = ".reg .pred p; setp.eq.s32 p, $1, 3; @p trap; mov.b32 $0, $1;"
    assert run(text, "=r,r", [1, 2]) == [1, 2]
    with pytest.raises(tegula.KernelError, match=r"(?s)'trap'.*inline_asm_elementwise"):
        run(text, "=r,r", [1, 3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ld.global.b32 $0, [$1];", "no model of 'ld.global.b32'"),
        ("add.rni.f32 $0, $1, $1;", "no model of 'add.rni.f32'"),
        ("add.rn.rz.f32 $0, $1, $1;", "no model of 'add.rn.rz.f32'"),
        ("cvt.f32.s32 $0, $1;", "no model of 'cvt.f32.s32'"),
        (".shared .b32 x;", "no model of '.shared'"),
        ("mov.u32 $0, %clusterid.x;", "undeclared register '%clusterid.x'"),
        ("{ .reg .b32 t; } mov.b32 $0, t;", "undeclared register 't'"),
        (".reg .b32 t<2>; mov.b32 $0, t2;", "undeclared register 't2'"),
        (".reg .b32 t, t;", "'t' is declared twice"),
        ("add.s32 $0, $1;", "'add.s32' takes 3 operands, not 2"),
        ("add.s64 $0, $1, 1;", "needs a .s64, but '$0' is a 32-bit register"),
        ("add.f32 $0, $1, 1;", "cannot be this integer constant"),
        ("lop3.b32 $0, $1, $1, $1, $1;", "needs a constant"),
        ("mov.b32 1, $1;", "must be a register"),
        ("mov.b32 $0, 09;", "'09' is not a number"),
        ("mov.b32 $0, $1", "expected ';' before the end"),
        ("{ mov.b32 $0, é; }", r"found '\C3'"),
        ("bra away;", "no label 'away'"),
    ],
)
def test_other_text_is_refused_by_name_at_its_line(text, message):
    with pytest.raises(tegula.CompilationError, match=re.escape(message)) as caught:
        run(text, "=r,r", [1])
    assert "inline_asm_elementwise" in str(caught.value)
