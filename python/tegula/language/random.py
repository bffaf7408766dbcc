"""Counter-based random numbers: Philox 4x32 and 4x64 (Salmon et al., 2011).

The same seed and offsets give the same bits as in Triton.
"""

from __future__ import annotations

from typing import Any

from .._frontend._tensor import constant_int, tensor, to_tensor
from .._frontend._types import integer_type, uint32, uint64
from ._elementwise import maximum, where
from .math import cos, log, sin, sqrt, umulhi

__all__ = [
    "pair_uniform_to_normal",
    "philox",
    "philox_impl",
    "rand",
    "rand4x",
    "randint",
    "randint4x",
    "randn",
    "randn4x",
    "uint_to_uniform_float",
]

# By word size: the two multipliers, and the two steps of the key schedule.
_MULTIPLIERS = {32: (0xD2511F53, 0xCD9E8D57), 64: (0xD2E7470EE14C6C93, 0xCA5A826395121157)}
_KEY_STEPS = {32: (0x9E3779B9, 0xBB67AE85), 64: (0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B)}
# The largest floats that scale every non-negative integer of that size to below 1.
_TO_UNIT = {32: 2.0**-31 * (1 - 2.0**-24), 64: 2.0**-63 * (1 - 2.0**-23)}


def _word_size(x: Any, what: str) -> int:
    if not x.dtype.is_int() or x.dtype.primitive_bitwidth < 32:
        raise TypeError(f"{what} must be 32-bit or 64-bit integers, not {x.dtype}")
    return int(x.dtype.primitive_bitwidth)


def philox_impl(
    c0: Any, c1: Any, c2: Any, c3: Any, k0: Any, k1: Any, n_rounds: int = 10
) -> tuple[tensor, ...]:
    """Runs the Philox rounds on four counter words and two key words, all uint32 or all uint64."""
    bits = _word_size(to_tensor(c0), "Philox's counters")
    (m0, m1), (step0, step1) = _MULTIPLIERS[bits], _KEY_STEPS[bits]
    for _ in range(constant_int(n_rounds, "n_rounds")):
        c0, c1, c2, c3 = umulhi(c2, m1) ^ c1 ^ k0, c2 * m1, umulhi(c0, m0) ^ c3 ^ k1, c0 * m0
        k0, k1 = k0 + step0, k1 + step1
    return c0, c1, c2, c3


def philox(seed: Any, c0: Any, c1: Any, c2: Any, c3: Any, n_rounds: int = 10) -> tuple[tensor, ...]:
    """Returns four random unsigned words for an integer `seed` and four counter words."""
    if not to_tensor(seed).dtype.is_int():
        raise TypeError(f"the seed must be an integer, not {to_tensor(seed).dtype}")
    key = to_tensor(seed).to(uint64)
    bits = _word_size(to_tensor(c0), "Philox's counters")
    word = integer_type(bits, signed=False)
    low, high = key.to(word), (key >> 32).to(word) if bits == 32 else to_tensor(0).to(word)
    c0, c1, c2, c3 = (to_tensor(c).to(word, bitcast=True) for c in (c0, c1, c2, c3))
    return philox_impl(c0, c1, c2, c3, low, high, n_rounds)


def randint4x(seed: Any, offset: Any, n_rounds: int = 10) -> tuple[tensor, ...]:
    """Returns four random uint32 values for each integer in `offset`."""
    counter = to_tensor(offset)
    low = counter.to(uint32)
    zero = low * 0
    high = (counter >> 32).to(uint32) if counter.dtype.primitive_bitwidth > 32 else zero
    return philox(seed, low, high, zero, zero, n_rounds)


def randint(seed: Any, offset: Any, n_rounds: int = 10) -> tensor:
    """Returns one random uint32 for each integer in `offset`. `randint4x` costs the same."""
    return randint4x(seed, offset, n_rounds)[0]


def uint_to_uniform_float(x: Any) -> tensor:
    """Maps random 32-bit or 64-bit integers to fp32 values in [0, 1)."""
    bits = _word_size(to_tensor(x), "random words")
    signed = to_tensor(x).to(integer_type(bits, signed=True))
    return where(signed < 0, ~signed, signed) * _TO_UNIT[bits]


def rand4x(seed: Any, offsets: Any, n_rounds: int = 10) -> tuple[tensor, ...]:
    """Returns four fp32 values, uniform in [0, 1), for each integer in `offsets`."""
    return tuple(map(uint_to_uniform_float, randint4x(seed, offsets, n_rounds)))


def rand(seed: Any, offset: Any, n_rounds: int = 10) -> tensor:
    """Returns one fp32 value, uniform in [0, 1), for each integer in `offset`."""
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


def pair_uniform_to_normal(u1: Any, u2: Any) -> tuple[tensor, tensor]:
    """Turns two uniform values into two standard normal ones, by the Box-Muller transform."""
    radius = sqrt(-2.0 * log(maximum(u1, 1e-7)))
    angle = 6.283185307179586 * u2
    return radius * cos(angle), radius * sin(angle)


def randn4x(seed: Any, offset: Any, n_rounds: int = 10) -> tuple[tensor, ...]:
    """Returns four standard normal fp32 values for each integer in `offset`."""
    uniform = rand4x(seed, offset, n_rounds)
    return *pair_uniform_to_normal(*uniform[:2]), *pair_uniform_to_normal(*uniform[2:])


def randn(seed: Any, offset: Any, n_rounds: int = 10) -> tensor:
    """Returns one standard normal fp32 value for each integer in `offset`."""
    words = randint4x(seed, offset, n_rounds)[:2]
    return pair_uniform_to_normal(*map(uint_to_uniform_float, words))[0]
