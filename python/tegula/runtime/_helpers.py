"""Small host-side functions that `tegula` exports."""

from __future__ import annotations

from typing import Any

from .._frontend import constexpr_function


@constexpr_function
def cdiv(x: Any, y: Any) -> Any:
    """Divides and rounds up."""
    return (x + y - 1) // y


@constexpr_function
def next_power_of_2(n: Any) -> Any:
    """Returns the smallest power of two that is at least `n`, or 0 for 0."""
    if type(n) is int:
        return 1 << (n - 1).bit_length() if n > 0 else 0
    # Symbolic sizes have no bit_length, but can be compared.
    power = 1
    while power < n:
        power *= 2
    return power if n > 0 else 0
