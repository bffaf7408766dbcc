"""Timing kernels. Times are in milliseconds."""

from __future__ import annotations

import dataclasses
import itertools
import math
import numbers
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from .compiler import _diagnostics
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

    The fields from `xlabel` on describe its plot, whose x axis is the first of `x_names`. `styles`
    has a color and a line style, in matplotlib's notation, for each line.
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


class _Row(NamedTuple):
    x: list[Any]  # A value for each of `x_names`.
    lines: list[Sequence[Any]]  # For each line: a value, and perhaps the two ends of its range.


def _plot(benchmark: Benchmark, rows: list[_Row], figure: Any) -> None:
    axes = figure.subplots()
    x = [row.x[0] for row in rows]
    if not all(isinstance(value, numbers.Real) for value in x):
        x = list(map(str, x))
    for index, name in enumerate(benchmark.line_names):
        results = [row.lines[index] for row in rows]
        color, linestyle = benchmark.styles[index] if benchmark.styles else (None, None)
        y = [result[0] for result in results]
        (line,) = axes.plot(x, y, label=name, color=color, linestyle=linestyle, marker=".")
        ends = [result[1:3] if len(result) >= 3 else (None, None) for result in results]
        if any(end is not None for pair in ends for end in pair):
            low, high = (
                [math.nan if y is None else y for y in side] for side in zip(*ends, strict=True)
            )
            axes.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.set_title(benchmark.plot_name)
    axes.set_xlabel(benchmark.xlabel or benchmark.x_names[0])
    axes.set_ylabel(benchmark.ylabel)
    if benchmark.x_log:
        axes.set_xscale("log")
    if benchmark.y_log:
        axes.set_yscale("log")
    axes.legend()


def _draw(benchmark: Benchmark, rows: list[_Row], shows: bool, path: str) -> None:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        if shows:
            _diagnostics.warn("perf_report needs matplotlib to show plots")
        return
    if shows:
        from matplotlib import pyplot  # Only a window needs its global state.
    figure = pyplot.figure() if shows else Figure()
    _plot(benchmark, rows, figure)
    if path:
        figure.savefig(path)
    if shows:
        pyplot.show()


class _Report:
    def __init__(self, fn: Callable[..., Any], benchmarks: Sequence[Benchmark]) -> None:
        self.fn = fn
        self.benchmarks = benchmarks

    def _rows(self, benchmark: Benchmark, extra: dict[str, Any]) -> Iterable[_Row]:
        for x in benchmark.x_vals:
            row = _Row(list(x) if isinstance(x, list | tuple) else [x] * len(benchmark.x_names), [])
            given = {**dict(zip(benchmark.x_names, row.x, strict=True)), **benchmark.args, **extra}
            for line in benchmark.line_vals:
                result = self.fn(**given, **{benchmark.line_arg: line})
                row.lines.append(result if isinstance(result, list | tuple) else [result])
            yield row

    def run(
        self, show_plots: bool = False, print_data: bool = False, save_path: str = "", **extra: Any
    ) -> None:
        """Runs the benchmarks. Prints each table, or saves it as CSV in the folder `save_path`.

        If matplotlib is installed, a plot is saved beside it as PNG, and `show_plots` shows that.
        """
        import csv

        for benchmark in self.benchmarks:
            rows = list(self._rows(benchmark, extra))
            table = [[*benchmark.x_names, *benchmark.line_names]]
            table += ([*row.x, *(result[0] for result in row.lines)] for row in rows)
            if print_data:
                cells = [[f"{x:.6g}" if isinstance(x, float) else str(x) for x in r] for r in table]
                width = max(map(len, itertools.chain(*cells)))
                print(f"{benchmark.plot_name}:")
                print("\n".join("  ".join(cell.rjust(width) for cell in row) for row in cells))
            stem = os.path.join(save_path, benchmark.plot_name) if save_path else ""
            if save_path:
                os.makedirs(save_path, exist_ok=True)
                with open(f"{stem}.csv", "w", newline="", encoding="utf-8") as file:
                    csv.writer(file).writerows(table)
            if save_path or show_plots:
                _draw(benchmark, rows, show_plots, stem and f"{stem}.png")


def perf_report(benchmarks: Benchmark | Sequence[Benchmark]) -> Callable[[Any], _Report]:
    """Decorates a function that returns one measurement. `.run()` then makes tables and plots.

    It may return `(value, low, high)` instead, and the plot then shades that range.
    """
    tables = [benchmarks] if isinstance(benchmarks, Benchmark) else benchmarks
    return lambda fn: _Report(fn, tables)
