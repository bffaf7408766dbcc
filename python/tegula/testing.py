"""Timing kernels. Times are in milliseconds."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .runtime import _timing

__all__ = ["Benchmark", "do_bench", "do_bench_cudagraph", "perf_report"]

_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": lambda times: sum(times) / len(times),
    "median": lambda times: _timing.quantile(times, 0.5),
    "all": list,
}
_GRAPH_REPLAYS = 10
_MAX_CALLS_IN_GRAPH = 2000


def _summary(quantiles: Sequence[float] | None, mode: str) -> Callable[[list[float]], Any]:
    if mode not in _SUMMARIES:
        raise ValueError(f"return_mode is one of {', '.join(_SUMMARIES)}, not {mode!r}")
    if quantiles is None:
        return _SUMMARIES[mode]
    if len(quantiles) == 1:
        return lambda times: _timing.quantile(times, quantiles[0])
    return lambda times: [_timing.quantile(times, fraction) for fraction in quantiles]


def _clearing(tensors: Iterable[Any] | None) -> Callable[[], None]:
    tensors = list(tensors or ())

    def clear() -> None:
        for tensor in tensors:
            tensor.grad = None

    return clear


def do_bench(
    fn: Callable[[], Any],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """Calls `fn` for about `warmup` milliseconds, then times it for about `rep`.

    When torch is imported and has a GPU, this is the time on its current stream, with a cold L2
    cache. Otherwise it is the time by the clock. The gradients of `grad_to_none` are dropped before
    each call. Returns the `quantiles` if given, else the "min", "max", "mean", "median" or "all".
    """
    summarize = _summary(quantiles, return_mode)
    measure = _timing.with_events if _timing.torch_with_gpu() else _timing.with_clock
    return summarize(measure(fn, warmup, rep, _clearing(grad_to_none)))


def do_bench_cudagraph(
    fn: Callable[[], Any],
    rep: float = 20,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """Like `do_bench`, but replays a CUDA graph of many calls: no host time, and a warm cache."""
    summarize, clear = _summary(quantiles, return_mode), _clearing(grad_to_none)
    torch = _timing.torch_with_gpu()
    if torch is None:
        raise RuntimeError("do_bench_cudagraph needs torch and a GPU")

    def measure(action: Callable[[], Any]) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        action()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end))

    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        fn()
        calls = max(1, min(_MAX_CALLS_IN_GRAPH, int(rep / max(measure(fn), 1e-3))))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            for _ in range(calls):
                clear()
                fn()
        graph.replay()
        return summarize([measure(graph.replay) / calls for _ in range(_GRAPH_REPLAYS)])


@dataclasses.dataclass
class Benchmark:
    """A table for `perf_report`: a row for each of `x_vals`, a column for each of `line_vals`.

    The fields from `xlabel` on describe a plot in Triton, and are not used.
    """

    x_names: Sequence[str]
    x_vals: Sequence[Any]
    line_arg: str
    line_vals: Sequence[Any]
    line_names: Sequence[str]
    plot_name: str
    args: dict[str, Any]
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: Any = None


class _Report:
    def __init__(self, fn: Callable[..., Any], benchmarks: Sequence[Benchmark]) -> None:
        self.fn = fn
        self.benchmarks = benchmarks

    def _rows(self, benchmark: Benchmark, extra: dict[str, Any]) -> Iterable[list[Any]]:
        yield [*benchmark.x_names, *benchmark.line_names]
        for x in benchmark.x_vals:
            row = list(x) if isinstance(x, list | tuple) else [x] * len(benchmark.x_names)
            given = {**dict(zip(benchmark.x_names, row, strict=True)), **benchmark.args, **extra}
            for line in benchmark.line_vals:
                result = self.fn(**given, **{benchmark.line_arg: line})
                row.append(result[0] if isinstance(result, list | tuple) else result)
            yield row

    def run(
        self, show_plots: bool = False, print_data: bool = False, save_path: str = "", **extra: Any
    ) -> None:
        """Runs the benchmarks. Prints each table, or saves it as CSV in the folder `save_path`."""
        import csv

        for benchmark in self.benchmarks:
            rows = list(self._rows(benchmark, extra))
            if print_data:
                cells = [[f"{x:.6g}" if isinstance(x, float) else str(x) for x in r] for r in rows]
                width = max(map(len, itertools.chain(*cells)))
                print(f"{benchmark.plot_name}:")
                print("\n".join("  ".join(cell.rjust(width) for cell in row) for row in cells))
            if save_path:
                os.makedirs(save_path, exist_ok=True)
                path = os.path.join(save_path, f"{benchmark.plot_name}.csv")
                with open(path, "w", newline="", encoding="utf-8") as file:
                    csv.writer(file).writerows(rows)


def perf_report(benchmarks: Benchmark | Sequence[Benchmark]) -> Callable[[Any], _Report]:
    """Decorates a function that returns one measurement. `.run()` then makes the tables."""
    tables = [benchmarks] if isinstance(benchmarks, Benchmark) else benchmarks
    return lambda fn: _Report(fn, tables)
