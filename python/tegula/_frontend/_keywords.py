"""String arguments that become attributes."""

from typing import Any

_EVICTIONS = {"evict_first": "first", "evict_last": "last"}


def keyword(given: Any, choices: dict[str, str], name: str, enum: str) -> str | None:
    """Returns the attribute of the enumeration `enum` for an optional string argument."""
    if not given:
        return None
    if given not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {given!r}")
    return f"#tile<{enum} {choices[given]}>"


def eviction(policy: Any) -> str | None:
    return keyword(policy, _EVICTIONS, "eviction_policy", "eviction")
