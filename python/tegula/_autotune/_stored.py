"""The times of a kernel's configs, kept in the disk cache."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from .. import _core
from ..compiler import _disk_cache, _toolchain
from ..runtime import _devices
from ._config import Config


def name(kernel: Any, key: Hashable, device: int, configs: Sequence[Config], do_bench: Any) -> str:
    """Returns a hash of all that the times depend on."""
    while not hasattr(kernel, "cache_key"):
        kernel = kernel.fn
    return _toolchain.digest(
        _toolchain.compiler_key(),
        kernel.cache_key,
        "simulator" if device == _core.HOST else _devices.properties(device)["name"],
        _function_key(do_bench),
        *map(repr, (key, *configs)),
    )


def _function_key(fn: Any) -> str:
    """Names a timing function by its code and the plain values that it closes over."""
    code = getattr(fn, "__code__", None)
    if code is None:
        return repr(fn)
    values = [*code.co_consts, *(cell.cell_contents for cell in fn.__closure__ or ())]
    plain = [value for value in values if isinstance(value, int | float | str)]
    return f"{fn.__module__}.{fn.__qualname__} {code.co_code.hex()} {plain}"


def read(key: str, count: int) -> list[list[float]] | None:
    """Returns the times stored for `count` configs, unless they are absent or damaged."""
    import json

    try:
        stored = json.loads(_disk_cache.read(key, "timings") or b"")
        timings = [[float(time) for time in times] for times in stored]
    except (ValueError, TypeError):
        return None
    return timings if len(timings) == count and all(timings) else None


def write(key: str, timings: list[list[float]]) -> None:
    import json

    _disk_cache.write(key, "timings", json.dumps(timings).encode())
