"""Timing a function, on a GPU or by the clock. Times are in milliseconds."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

_Action = Callable[[], Any]

# More than any GPU's L2. Clearing it also keeps the GPU busy while the host enqueues a call.
FLUSH_BYTES = 256 << 20
_PROBE_CALLS = 5


def _nothing() -> None:
    pass


def torch_with_gpu() -> Any:
    """Returns torch, if the program has imported it and it has a GPU."""
    torch = sys.modules.get("torch")
    return torch if torch and torch.cuda.is_available() else None


def with_events(fn: _Action, warmup: float, rep: float, setup: _Action = _nothing) -> list[float]:
    """Times calls of `fn` on torch's current stream, each with a cold L2 cache."""
    torch = sys.modules["torch"]
    flush = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")

    def measure(calls: int) -> tuple[list[float], float]:
        events = [torch.cuda.Event(enable_timing=True) for _ in range(2 * calls + 1)]
        events[0].record()
        for start, end in zip(events[1::2], events[2::2], strict=True):
            setup()
            flush.zero_()
            start.record()
            fn()
            end.record()
        torch.cuda.synchronize()
        times = [a.elapsed_time(b) for a, b in zip(events[1::2], events[2::2], strict=True)]
        return times, events[0].elapsed_time(events[-1]) / calls

    setup()
    fn()
    _, period = measure(_PROBE_CALLS)
    measure(max(1, int(warmup / period)))
    return measure(max(1, int(rep / period)))[0]


def with_clock(
    fn: _Action, warmup: float, rep: float, setup: _Action = _nothing, wait: _Action = _nothing
) -> list[float]:
    """Times calls of `fn` on the host. `wait` returns once their work is done."""

    def measure(duration: float) -> list[float]:
        times: list[float] = []
        deadline = time.perf_counter() + duration / 1e3
        while not times or time.perf_counter() < deadline:
            setup()
            wait()
            start = time.perf_counter()
            fn()
            wait()
            times.append((time.perf_counter() - start) * 1e3)
        return times

    measure(warmup)
    return measure(rep)


def quantile(times: Sequence[float], fraction: float) -> float:
    if not 0 <= fraction <= 1:
        raise ValueError(f"a quantile is from 0 to 1, not {fraction}")
    ordered = sorted(times)
    position = fraction * (len(ordered) - 1)
    low, high = ordered[math.floor(position)], ordered[math.ceil(position)]
    return low + (high - low) * (position % 1)
