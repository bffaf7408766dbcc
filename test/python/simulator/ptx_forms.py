"""The forms of inline PTX that have exact results, and a kernel to run them on awkward numbers."""

import functools
import hashlib
import itertools
import re

import numpy as np
import torch

import tegula
import tegula.language as tl

# In a name, `{a,b}` stands for each choice and `<ints>` for a set of choices.
SETS = {
    "ints": "u16,u32,u64,s16,s32,s64",
    "longs": "u32,u64,s32,s64",
    "all": "u8,u16,u32,u64,s8,s16,s32,s64",
    "round": "rn,rz,rm,rp",
    "whole": "rni,rzi,rmi,rpi",
    "order": "eq,ne,lt,le,gt,ge",
    "tests": "eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan",
}

# The operands' types, the result's first. T and S are the name's first and last types, W is twice
# as wide as T, and `|` adds a second result.
FAMILIES = {
    "mov.{pred,b16,b32,b64,f32,f64,s16,u64}": "T T",
    "{add,sub,div,rem,min,max}.<ints>": "T T T",
    "{add,sub}.sat.s32": "T T T",
    "{add,min,max}.{u16x2,s16x2}": "T T T",
    "{min,max}.relu.{s32,s16x2}": "T T T",
    "mul.{lo,hi}.<ints>": "T T T",
    "mul.wide.{u16,u32,s16,s32}": "W T T",
    "{mad.lo,mad.hi,sad}.<ints>": "T T T T",
    "mad.wide.{u16,u32,s16,s32}": "W T T W",
    "{mad,mad24}.hi.sat.s32": "T T T T",
    "mul24.{lo,hi}.{u32,s32}": "T T T",
    "mad24.{lo,hi}.{u32,s32}": "T T T T",
    "{abs,neg}.{s16,s32,s64}": "T T",
    "{dp4a,dp2a.lo,dp2a.hi}.{u32,s32}.{u32,s32}": "T T T T",
    "{and,or,xor}.{pred,b16,b32,b64}": "T T T",
    "not.{pred,b16,b32,b64}": "T T",
    "cnot.{b16,b32,b64}": "T T",
    "{shl,shr}.{b16,b32,b64}": "T T u32",
    "shr.<ints>": "T T u32",
    "shf.{l,r}.{clamp,wrap}.b32": "T T T u32",
    "{popc,clz}.{b32,b64}": "u32 T",
    "bfind.{,shiftamt}.<longs>": "u32 T",
    "brev.{b32,b64}": "T T",
    "bfe.<longs>": "T T byte byte",
    "bfi.{b32,b64}": "T T T byte byte",
    "szext.{clamp,wrap}.{u32,s32}": "T T u32",
    "bmsk.{clamp,wrap}.b32": "T T T",
    "prmt.b32.{,f4e,b4e,rc8,ecl,ecr,rc16}": "T T T T",
    "lop3.b32": "T T T T 0xE4",
    "lop3.{and,or}.b32": "T|pred T T T 0x28 pred",
    "{add,sub,mul}.{,<round>}.{,ftz}.{,sat}.f32": "T T T",
    "{add,sub,mul,div}.<round>.f64": "T T T",
    "{add,sub,mul}.{,ftz}.{,sat}.{f16,f16x2}": "T T T",
    "{add,sub,mul}.rn.{bf16,bf16x2}": "T T T",
    "fma.<round>.{,ftz}.{,sat}.f32": "T T T T",
    "{fma,mad}.<round>.f64": "T T T T",
    "fma.rn.{,ftz}.{,sat,relu}.{f16,f16x2}": "T T T T",
    "fma.rn.{,relu}.{bf16,bf16x2}": "T T T T",
    "div.<round>.{,ftz}.f32": "T T T",
    "{rcp,sqrt}.<round>.{f32,ftz.f32,f64}": "T T",
    "{abs,neg}.{,ftz}.{f32,f16,f16x2}": "T T",
    "{abs,neg}.{f64,bf16,bf16x2}": "T T",
    "copysign.{f32,f64}": "T T T",
    "{min,max}.f64": "T T T",
    "{min,max}.{,ftz}.{,NaN}.{,xorsign.abs}.{f32,f16,f16x2}": "T T T",
    "{min,max}.{,NaN}.{,xorsign.abs}.{bf16,bf16x2}": "T T T",
    "setp.{eq,ne}.{b16,b32,b64}": "pred|pred T T",
    "setp.<order>.<ints>": "pred|pred T T",
    "setp.{lo,ls,hi,hs}.{u16,u64}": "pred|pred T T",
    "setp.<tests>.{f32,ftz.f32,f64,f16x2,bf16x2}": "pred|pred T T",
    "setp.{lt,geu}.{f16,ftz.f16,bf16}": "pred T T",
    "setp.lt.{and,or,xor}.{s32,f32,ftz.f16x2}": "pred|pred T T pred",
    "set.lt.{u32,s32,f32,f16,bf16}.{u16,s64,f32,f64}": "T S S",
    "set.ge.{u32,s32,f16}.f16": "T S S",
    "set.leu.{u16.f16,s16.bf16,u32.bf16,f16x2.f16x2,u32.f16x2,bf16x2.bf16x2,s32.bf16x2}": "T S S",
    "set.gt.{and,or,xor}.{u32.s32,ftz.f32.f32,f16x2.f16x2}": "T S S pred",
    "selp.{b16,u32,s64,f32,f64}": "T T T pred",
    "slct.{b16.s32,f64.s32,u32.f32,ftz.f32.f32}": "T T T S",
    "testp.{finite,infinite,number,notanumber,normal,subnormal}.{f32,f64}": "pred T",
    "cvt.<all>.<all>": "T S",
    "cvt.sat.{u8,s8,u16,s16,u32,s32}.{u64,s64}": "T S",
    "cvt.sat.{u8.s8,s8.u8,u64.s16,s32.u32,s64.u64,u16.s32}": "T S",
    "cvt.<whole>.<all>.{f32,f64}": "T S",
    "cvt.{rni,rmi}.{u16,u32,s16,s32,s64}.{f16,bf16}": "T S",
    "cvt.rpi.ftz.{,sat}.s32.f32": "T S",
    "cvt.<round>.{f16,bf16,f32,f64}.{s16,u32,s32,u64,s64}": "T S",
    "cvt.rn.{,sat}.{f16,f32,f64}.{u8,s8,u16}": "T S",
    "cvt.{,<whole>}.{f16.f16,bf16.bf16,f32.f32,ftz.f32.f32,sat.f32.f32,f64.f64}": "T S",
    "cvt.{,ftz}.{f32.f16,f32.bf16,f64.f32}": "T S",
    "cvt.{f64.f16,f64.bf16,sat.f32.f16,sat.f64.f32,sat.f16.f16,sat.f64.f64}": "T S",
    "cvt.<round>.{f16.bf16,bf16.f16,f16.f64,bf16.f64,sat.f16.f64}": "T S",
    "cvt.<round>.{,ftz}.{f16.f32,bf16.f32,f32.f64,sat.f16.f32,sat.f32.f64}": "T S",
    "cvt.{rn,rz}.{,relu}.{,satfinite}.{f16,bf16}.f32": "T S",
    "cvt.{rna,rna.satfinite,rn,rz,rn.relu,rz.relu}.tf32.f32": "T S",
    "cvt.{rn,rz}.{,relu}.{,satfinite}.{f16x2,bf16x2}.f32": "T S S",
    "cvt.rn.satfinite.{,relu}.{e4m3x2,e5m2x2}.f32": "T S S",
    "cvt.rn.satfinite.{,relu}.{e4m3x2,e5m2x2}.f16x2": "T S",
    "cvt.rn.{,relu}.f16x2.{e4m3x2,e5m2x2}": "T S",
    "cvt.pack.sat.{u16,s16}.s32": "u32 s32 s32",
    "cvt.pack.sat.{u2,s2,u4,s4,u8,s8}.s32.b32": "u32 s32 s32 b32",
    "shfl.sync.{up,down,bfly,idx}.b32": "T|pred T T T -1",
    "vote.sync.{any,all,uni}.pred": "T T -1",
    "vote.sync.ballot.b32": "T pred -1",
    "redux.sync.{add,min,max}.{u32,s32}": "T T -1",
    "redux.sync.{and,or,xor}.b32": "T T -1",
}

COUNT = 1024  # Of the numbers that each form gets.
FLOATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
is_type = re.compile(r"pred|([bus]|[bt]?f)\d+(x2)?|u?e\dm\dx2").fullmatch


def expand(family):
    text = re.sub(r"(\{[^{}<]*)?<(\w+)>", lambda m: _spell_set(*m.groups()), family)
    parts = [part.split(",") for part in re.split("[{}]", text)]
    names = ("".join(choice) for choice in itertools.product(*parts))
    return [re.sub(r"\.+", ".", name).strip(".") for name in names]


def _spell_set(opening, name):
    return opening + SETS[name] if opening else "{" + SETS[name] + "}"


def width(type):
    if narrow := {"pred": 1, "byte": 32, "e2m1x2": 8}.get(type):
        return narrow
    bits = 8 if "m" in type else int(re.search(r"\d+", type)[0])
    return bits * (2 if type.endswith("x2") else 1)


def operand_types(name, roles):
    """Returns the types of the results, and those of the inputs. A constant stands for itself."""
    types = [word for word in name.split(".") if is_type(word)]
    named = {"T": types[0], "S": types[-1], "W": f"b{2 * width(types[0])}"}
    results, *inputs = roles.split()
    return [named.get(x, x) for x in results.split("|")], [named.get(x, x) for x in inputs]


def _is_constant(type):
    return not type[0].isalpha()


def statement(name, roles):
    """Returns PTX that takes the inputs from $1 to $4, and puts the results side by side in $0."""
    results, inputs = operand_types(name, roles)
    lines, operands, sources = [], [], iter(range(1, 5))

    def declare(register, type):
        lines.append(f".reg .{'pred' if type == 'pred' else f'b{width(type)}'} {register};")
        return register

    for index, type in enumerate(inputs):
        operands.append(type if _is_constant(type) else declare(f"a{index}", type))
        if type == "pred":
            lines.append(f"setp.ne.u64 a{index}, ${next(sources)}, 0;")
        elif not _is_constant(type):
            lines.append(f"cvt.u{width(type)}.u64 a{index}, ${next(sources)};")
    targets = "|".join(declare(f"d{index}", type) for index, type in enumerate(results))
    lines.append(f"{name} {targets}, {', '.join(operands)};")
    bits = width(results[0])
    lines.append("selp.u64 $0, 1, 0, d0;" if bits == 1 else f"cvt.u64.u{bits} $0, d0;")
    if len(results) == 2:
        lines.append("@d1 or.b64 $0, $0, 1 << 32;")
    return "{ " + " ".join(lines) + " }"


def _random(label, count):
    """Unlike NumPy's generators, a hash gives the same numbers in every release."""
    data = hashlib.shake_128(label.encode()).digest(8 * count * 5)
    return np.frombuffer(data, "<u8").reshape(5, count)


def _floats(label, count, exponent_bits, mantissa_bits):
    """Special values, both ends of the range, whole numbers, and ties at every position."""
    bits, kind, low, near, form = _random(label, count)
    top = 2**exponent_bits - 1
    exponents = [
        *(near, near % 3, top - near % 3),
        *(top // 2 - reach // 2 + near % reach for reach in (3, 3, 12, 30)),
        top // 2 + near % 66,
    ]
    exponent = np.choose((kind % 8).astype(int), exponents) & top
    tail = (np.uint64(1) << low % (mantissa_bits + 1)) - 1
    mantissas = [bits, bits, bits & ~tail, bits | tail, 0 * bits]
    mantissa = np.choose((form % 5).astype(int), mantissas) & 2**mantissa_bits - 1
    return (bits >> 63 << exponent_bits | exponent) << mantissa_bits | mantissa


@functools.cache
def numbers(type, slot, count=COUNT):
    """The bits of the input at `slot`, as uint64."""
    label = f"{type} {slot}"
    if type in FLOATS:
        return _floats(label, count, *FLOATS[type])
    if type.endswith("x2") and "m" not in type:
        lane = type.removesuffix("x2")
        return numbers(lane, slot, count) | numbers(lane, slot + 4, count) << width(lane)
    bits, kind, low, _, _ = _random(label, count)
    if type == "pred":  # Some warps are all false, and some all true.
        warp = np.arange(count) // 32 % 4
        return np.where(warp < 2, warp.astype(np.uint64), bits & 1)
    if type == "byte":
        return np.where(kind % 4 == 0, bits % 256, bits % 66)
    size = width(type)
    edge = (np.uint64(1) << (size - 1) * (low % 2)) + bits % 4 - 3
    choices = [bits, bits, bits % 70, bits >> low % 64, ~(bits >> low % 64), edge]
    return np.choose((kind % 6).astype(int), choices) & 2**size - 1


def inputs_of(name, roles, count=COUNT):
    types = [type for type in operand_types(name, roles)[1] if not _is_constant(type)]
    values = [numbers(type, slot, count) for slot, type in enumerate(types)]
    return np.stack(values + [np.zeros(count, np.uint64)] * (4 - len(values)))


@tegula.jit
def _run_each(inputs, outputs, TEXTS: tl.constexpr, ROWS: tl.constexpr, COUNT: tl.constexpr):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    rows = [
        [tl.load(inputs + (4 * row + slot) * COUNT + i) for slot in range(4)]
        for row in range(max(ROWS) + 1)
    ]
    for form in tl.static_range(len(TEXTS)):
        args = rows[ROWS[form]]
        y = tl.inline_asm_elementwise(TEXTS[form], "=l,l,l,l,l", args, tl.int64, True, 1)
        tl.store(outputs + form * COUNT + i, y)


def run(names, roles, device, count=COUNT):
    """Returns the bits of each form's results, a row for each."""
    keys = [tuple(operand_types(name, roles)[1]) for name in names]
    tables = {key: inputs_of(name, roles, count) for key, name in zip(keys, names, strict=True)}
    inputs = torch.from_numpy(np.stack(list(tables.values())).view(np.int64)).to(device)
    outputs = torch.empty(len(names), count, dtype=torch.int64, device=device)
    texts = tuple(statement(name, roles) for name in names)
    _run_each[(count // 128,)](inputs, outputs, texts, tuple(map(list(tables).index, keys)), count)
    return outputs.cpu().numpy().view(np.uint64)


def specified(name, roles, results):
    """Returns one form's results, with a fixed value for each that the PTX ISA leaves open."""
    (result, *_), inputs = operand_types(name, roles)
    if re.fullmatch(r"(div|rem)\.[us]\d+", name):
        return np.where(inputs_of(name, roles, len(results))[1] == 0, 0, results)
    lane, op = result.removesuffix("x2"), name.partition(".")[0]
    computes_f64 = "f64" in (lane, *inputs) and op not in ("mov", "selp", "slct")
    if lane in FLOATS and (computes_f64 or op in ("abs", "neg")):
        nan = 2 ** sum(FLOATS[lane]) - 1  # Every NaN becomes all ones.
        for shift in range(0, width(result), width(lane)):
            is_nan = results >> shift & nan > nan - 2 ** FLOATS[lane][1] + 1
            results = np.where(is_nan, results | 2 * nan + 1 << shift, results)
    return results
