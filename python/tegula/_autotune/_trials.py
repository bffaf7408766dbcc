"""Running a launch many times to time it, without a trace in the caller's memory."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from .. import _core, testing
from ..runtime import _devices, _placement, _timing
from ..runtime._arguments import Leaf
from . import _compiling
from ._config import Config
from ._launch import Launch
from ._memory import Queue
from ._scratch import NoTrials, Scratch
from ._snapshot import Snapshot

QUANTILES = (0.5, 0.2, 0.8)

_Action = Callable[[], None]


class Method(NamedTuple):
    """The options of `autotune` that say how to run and time trials."""

    reset_to_zero: Collection[str]
    restore_value: Collection[str]
    pre_hook: Callable[..., Any] | None
    post_hook: Callable[..., Any] | None
    warmup: float
    rep: float
    use_cuda_graph: bool
    do_bench: Callable[..., Any] | None


def _written(launch: Launch) -> list[Leaf]:
    """Returns the tensors that the kernel may write."""
    if prepared := launch.prepare():
        kernels = [prepared.kernel]
        tensors = list(itertools.compress(prepared.leaves, prepared.kernel._written))
    else:  # A subclass's `run` may pass the arguments on in any way.
        compiled = launch.compile()
        kernels = compiled if isinstance(compiled, list) else [compiled]
        tensors = launch.tensors()
    if any(getattr(kernel, "_writes_untraced", False) for kernel in kernels):
        raise NoTrials("it writes through an address that no argument gives it")
    return tensors


@contextlib.contextmanager
def _trial(launch: Launch, config: Config, method: Method) -> Iterator[tuple[_Action, _Action]]:
    """Yields a function that sets up a trial, and one that runs it."""
    tensors, listed = launch.tensors(), {*method.reset_to_zero, *method.restore_value}
    written = _written(launch) + [leaf for leaf in tensors if leaf.name in listed]
    _placement.join_streams(tensors, *launch.place())
    has_hooks = config.pre_hook or method.pre_hook or method.post_hook
    try:
        scratch = Scratch(tensors, written)
        snapshot = Snapshot(launch) if has_hooks else None
    except MemoryError:
        raise NoTrials("there is no memory for copies of the tensors that it writes") from None
    moved = launch.map(scratch.substitute)
    for leaf in _written(moved):
        if not scratch.holds(leaf):
            raise NoTrials(f"it writes '{leaf.name}', which a heuristic or a default gives it")

    def set_up() -> None:
        """Every trial starts from the caller's data, since a kernel may index by what it wrote."""
        nonlocal moved
        if snapshot:
            snapshot.restore()
            for hook in filter(None, (config.pre_hook, method.pre_hook)):
                hook(launch.named)
            moved = launch.map(scratch.substitute)  # A hook may change a descriptor.
        scratch.reset(Queue(*launch.place()), method.reset_to_zero)

    def run() -> None:
        error = None
        try:
            moved.run()
        except Exception as raised:
            error = raised
            raise
        finally:
            if method.post_hook:
                method.post_hook(moved.named, exception=error)

    with snapshot or contextlib.nullcontext():
        try:
            yield set_up, run
        finally:
            Queue(*launch.place()).wait()  # The copies are freed next.


def measure(launch: Launch, config: Config, method: Method) -> Any:
    """Returns the `QUANTILES` of a config's time in milliseconds, or raises `NoTrials`."""
    launch = _compiling.configure(launch, config)
    with _trial(launch, config, method) as (set_up, run):
        return _time(set_up, run, method, *launch.place())


def _time(set_up: _Action, run: _Action, method: Method, device: int, stream: int) -> Any:
    def set_up_and_run() -> None:
        set_up()
        run()

    if method.do_bench:
        return method.do_bench(set_up_and_run, quantiles=QUANTILES)
    if device == _core.HOST:
        return [0.0] * len(QUANTILES)
    torch = _timing.torch_with_gpu()
    if torch is None or _devices.current_stream(device) != stream:
        wait = functools.partial(_core.synchronize, device, stream)
        times = _timing.with_clock(run, method.warmup, method.rep, set_up, wait)
    else:
        with torch.cuda.device(device):
            if method.use_cuda_graph:
                return testing.do_bench_cudagraph(set_up_and_run, method.rep, None, QUANTILES)
            times = _timing.with_events(run, method.warmup, method.rep, set_up)
    return [_timing.quantile(times, fraction) for fraction in QUANTILES]
