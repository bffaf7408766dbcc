"""The clocks. Every figure in the benchmarks is a summary of turns taken with one of them."""

import contextlib
import functools
import os
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import torch

from .case import Clock

_Key = TypeVar("_Key", bound=Hashable)
Samples = Mapping[_Key, list[float]]  # Microseconds.

TURNS, FEWEST_TURNS, SECONDS = 16, 3, 5  # Slow cases stop early.
SAMPLES_PER_TURN = 3
FLUSH_BYTES = 512 << 20
PAUSE_CYCLES = 8_000_000  # About 4 ms, in which the host queues a call of many launches.
HOST_CALLS = 500  # So few that the stream's queue never fills.


def on_gpu() -> bool:
    return bool(torch.cuda.is_initialized())  # type: ignore[no-untyped-call]


def synchronize() -> None:
    if on_gpu():
        torch.cuda.synchronize()


def wall_us(function: Callable[[], object], calls: int = 1, wait: bool = True) -> float:
    synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        function()
    if wait:
        synchronize()
    return (time.perf_counter() - start) / calls * 1e6


@functools.cache
def _flush_buffer() -> torch.Tensor:
    return torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")


def _between_events(function: Callable[[], object]) -> tuple[Any, Any]:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
    _flush_buffer().zero_()  # Empties L2, and lets the host run ahead of the GPU.
    start.record()
    function()
    end.record()
    return start, end


def _queued_us(function: Callable[[], object]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
    torch.cuda._sleep(PAUSE_CYCLES)  # type: ignore[no-untyped-call]
    start.record()
    function()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end) * 1e3)


@contextlib.contextmanager
def _on_one_core() -> Iterator[None]:
    """Cores differ in speed, so every contender's host time is taken on the same one."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def take_turn(functions: Mapping[_Key, Callable[[], object]], clock: Clock) -> Samples[_Key]:
    """Times each function a few times, in a random order."""
    if not on_gpu():
        return {key: [wall_us(function)] for key, function in functions.items()}
    order = [*functions] * SAMPLES_PER_TURN
    random.shuffle(order)
    samples = defaultdict(list)
    if clock is Clock.DEVICE:
        # The first pair pays for the switch between processes, and is left out.
        events = [(key, *_between_events(functions[key])) for key in [order[0], *order]]
        synchronize()
        for key, start, end in events[1:]:
            samples[key].append(start.elapsed_time(end) * 1e3)
    elif clock is Clock.QUEUED:
        for key in dict.fromkeys(order):
            function = functions[key]
            function()  # L2 then holds what this function leaves, and not another.
            samples[key] = [_queued_us(function) for _ in range(SAMPLES_PER_TURN)]
    else:
        with _on_one_core():
            for key in order:
                once = wall_us(functions[key])
                calls = HOST_CALLS if clock is Clock.HOST else min(40, 2 + int(10_000 / once))
                samples[key].append(wall_us(functions[key], calls, wait=clock is Clock.WALL))
        synchronize()
    return samples


def take_turns(
    players: Sequence[Callable[[], Samples[_Key]]], clock: Clock, turns: int = TURNS
) -> dict[_Key, float]:
    """Gives each player its turns, so that a busy card's lower clock slows all of them alike.

    Returns medians, except for the host's time, which noise can only lengthen.
    """
    samples: dict[_Key, list[float]] = defaultdict(list)
    deadline = time.monotonic() + SECONDS
    for turn in range(turns):
        if turn >= FEWEST_TURNS and time.monotonic() > deadline:
            break
        for player in random.sample(players, len(players)):
            for key, times in player().items():
                samples[key] += times
    summarize = min if clock is Clock.HOST else statistics.median
    return {key: summarize(times) for key, times in samples.items()}


def time_here(
    functions: Mapping[_Key, Callable[[], object]], clock: Clock = Clock.DEVICE
) -> dict[_Key, float]:
    """Times functions of this one process, in microseconds."""
    turns = TURNS if on_gpu() else 1
    return take_turns([lambda: take_turn(functions, clock)], clock, turns)


def profile(function: Callable[[], object]) -> list[tuple[str, float]]:
    """Returns the name and the microseconds of all that ran on the GPU, in order, from CUPTI."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        function()
        synchronize()
    events = sorted(profiler.profiler.kineto_results.events(), key=lambda each: each.start_ns())
    return [(event.name(), event.duration_ns() / 1e3) for event in events]
