"""Every conversion with a float on either side, bit for bit against exact rational arithmetic."""

import math
import random
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pytest
from numpy_launch import launch

import tegula
import tegula.language as tl


class Integer(NamedTuple):
    dtype: tl.dtype
    width: int
    signed: bool

    def decode(self, bits):
        return Fraction(bits - (bits >> (self.width - 1) << self.width if self.signed else 0))

    def encode(self, value, toward_zero=False):
        low = -(1 << (self.width - 1)) if self.signed else 0
        high = low + (1 << self.width) - 1
        return (0 if value != value else int(max(low, min(high, value)))) % (1 << self.width)


class Float(NamedTuple):
    dtype: tl.dtype
    width: int
    fraction: int
    largest: int  # The bits of the largest finite value.

    @property
    def min_exponent(self):
        return 2 - (1 << (self.width - self.fraction - 2))

    def decode(self, bits):
        """A Fraction, or a float for the zeros, the infinities and NaN."""
        sign, bits = divmod(bits, 1 << (self.width - 1))
        exponent, fraction = divmod(bits, 1 << self.fraction)
        if bits > self.largest:
            value = math.nan if fraction else math.inf
        else:
            units = fraction + (bool(exponent) << self.fraction)
            value = (
                units * Fraction(2) ** (max(exponent - 1, 0) + self.min_exponent - self.fraction)
                or 0.0
            )
        return -value if sign else value

    def encode(self, value, toward_zero=False):
        """The bits of the rounded value, or None for NaN."""
        if value != value:
            return None
        negative = math.copysign(1, value) < 0 if isinstance(value, float) else value < 0
        limit = self.largest + (self.width > 8)
        size = abs(value)
        if size in (0, math.inf):
            bits = limit if size else 0
        else:
            exponent = size.numerator.bit_length() - size.denominator.bit_length()
            exponent = max(exponent, self.min_exponent)
            units = (int if toward_zero else round)(
                size / Fraction(2) ** (exponent - self.fraction)
            )
            bits = ((exponent - self.min_exponent) << self.fraction) + units
            bits = min(bits, self.largest if toward_zero else limit)
        return negative << (self.width - 1) | bits


INTEGERS = [
    Integer(getattr(tl, f"{'' if signed else 'u'}int{width}"), width, signed)
    for width in (8, 16, 32, 64)
    for signed in (True, False)
]
FLOATS = [
    Float(tl.float8e4nv, 8, 3, 0x7E),
    Float(tl.float8e5, 8, 2, 0x7B),
    Float(tl.float16, 16, 10, 0x7BFF),
    Float(tl.bfloat16, 16, 7, 0x7F7F),
    Float(tl.float32, 32, 23, 0x7F7FFFFF),
    Float(tl.float64, 64, 52, 0x7FEFFFFFFFFFFFFF),
]
COUNT = 1024


def hard_inputs(source):
    """Bit patterns at and beside the limits of every type, and the ties of every float type."""
    if source.width == 8:
        return list(range(256)) * (COUNT // 256)
    generator = random.Random(source.width)
    values = [0.0, math.inf, Fraction(1, 2), Fraction(1)]
    values += [Fraction(2) ** power for power in (7, 8, 15, 16, 24, 31, 32, 53, 63, 64)]
    for narrow in FLOATS[:-1]:
        codes = [0, 1, (1 << narrow.fraction) - 1, narrow.largest - 1]
        codes += [generator.randrange(narrow.largest) for _ in range(8)]
        whole = [
            narrow.encode(Fraction(generator.getrandbits(n)))
            for n in (12, 26, 30, 31, 40, 56, 62, 63)
        ]
        for code in codes + [min(code, narrow.largest - 1) for code in whole]:
            values.append((Fraction(narrow.decode(code)) + narrow.decode(code + 1)) / 2)
        largest = narrow.decode(narrow.largest)
        values.append(largest + (largest - narrow.decode(narrow.largest - 1)) / 2)
    centres = [source.encode(signed) for value in values for signed in (value, -value)]
    patterns = [(centre + step) % (1 << source.width) for centre in centres for step in (-1, 0, 1)]
    return patterns + [generator.getrandbits(source.width) for _ in range(COUNT - len(patterns))]


@tegula.jit
def convert(
    source,
    results,
    FROM: tl.constexpr,
    TO: tl.constexpr,
    ROUNDING: tl.constexpr,
    BLOCK: tl.constexpr,
):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(source + i).to(FROM, bitcast=True)
    for k in tl.static_range(len(TO)):
        y = x.to(TO[k], fp_downcast_rounding=ROUNDING)
        tl.store(results[k] + i, y.to(results[k].dtype.element_ty, bitcast=True))


def check(device, source, targets, rounding, block):
    inputs = hard_inputs(source)
    outputs = tuple(np.zeros(COUNT, f"i{target.width // 8}") for target in targets)
    patterns = np.array(inputs, f"u{source.width // 8}").view(f"i{source.width // 8}")
    types = tuple(target.dtype for target in targets)
    launch(
        convert,
        device,
        (COUNT // block,),
        patterns,
        outputs,
        source.dtype,
        types,
        rounding,
        block,
        num_warps=1,
    )

    values = [source.decode(bits) for bits in inputs]
    wrong = []
    for target, output in zip(targets, outputs, strict=True):
        for bits, value, got in zip(
            inputs, values, output.view(f"u{target.width // 8}").tolist(), strict=True
        ):
            want = target.encode(value, toward_zero=rounding == "rtz")
            if not (math.isnan(target.decode(got)) if want is None else got == want):
                wrong.append(f"{bits:#x} to {target.dtype} gave {got:#x}, not {want and hex(want)}")
    assert not wrong


# A block of 32 gives each thread one element, and a block of 128 gives it pairs.
@pytest.mark.parametrize("block", [32, 128])
@pytest.mark.parametrize("source", FLOATS + INTEGERS, ids=lambda source: str(source.dtype))
@pytest.mark.slow
def test_casts_round_once_and_saturate(device, source, block):
    targets = [target for target in FLOATS if target != source]
    check(device, source, targets + (INTEGERS if source in FLOATS else []), None, block)


@pytest.mark.parametrize("source", FLOATS[2:], ids=lambda source: str(source.dtype))
def test_narrowing_toward_zero(device, source):
    check(device, source, [target for target in FLOATS if target.width < source.width], "rtz", 128)
