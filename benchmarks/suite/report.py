"""The suite's table, plot and JSON."""

import dataclasses
import json
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from .compilers import NAMES
from .measure import Result, Trial

# A ratio is the other's time over tegula's, so more is better.
TIMES = ("tegula ms", "Triton ms", "PyTorch ms", "copy ms")
RATIOS = ("vs Triton", "vs PyTorch", "vs copy")
COLUMNS = (*TIMES, *RATIOS, "tegula compile s", "Triton compile s", "compile ratio")

Row = dict[str, float | None]


def ratio(other: float | None, ours: float | None) -> float | None:
    return other / ours if other and ours else None


def mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value]
    return statistics.geometric_mean(known) if known else None


def summarize(result: Result) -> Row:
    """Run times are of each compiler's best config. Compile times are over those both accept."""
    refused = [trial.config for trial in result.trials if trial.compile_s is None]
    best, compiling = [], []
    for compiler in NAMES:
        trials = [trial for trial in result.trials if trial.compiler == compiler]
        best.append(min((trial.ms for trial in trials if trial.ms), default=None))
        compiling.append(mean([trial.compile_s for trial in trials if trial.config not in refused]))
    times = [*best, result.torch_ms, result.copy_ms]
    ratios = [ratio(other, times[0]) for other in times[1:]]
    return dict(zip(COLUMNS, [*times, *ratios, *compiling, ratio(*compiling[::-1])], strict=True))


def tabulate(results: Sequence[Result]) -> dict[str, Row]:
    rows = {result.name: summarize(result) for result in results}
    rows["geometric mean"] = {
        column: None if column in TIMES else mean([row[column] for row in rows.values()])
        for column in COLUMNS
    }
    return rows


def markdown(rows: dict[str, Row]) -> str:
    def cell(column: str, value: float | None) -> str:
        return "" if value is None else f"{value:.{4 if column in TIMES else 2}f}"

    table = [["kernel", *COLUMNS]]
    table += [[name, *(cell(*item) for item in row.items())] for name, row in rows.items()]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join(
        "|".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), ""])
        for name, *cells in table
    )


def details(results: Sequence[Result]) -> Iterator[str]:
    """Each config's milliseconds and, for a case of several kernels, each kernel's."""

    def show(config: dict[str, int]) -> str:
        return ",".join(str(int(value)) for value in config.values())

    def pair(times: Sequence[float | None]) -> str:
        return "/".join(f"{ms:.4f}" if ms else "-" for ms in times)

    for result in results:
        groups: dict[str, list[Trial]] = {}
        for trial in result.trials:
            groups.setdefault(show(trial.config), []).append(trial)
        cells = (f"[{key}] {pair([t.ms for t in each])}" for key, each in groups.items())
        yield f"{result.name} [{','.join(result.trials[0].config)}]: {'  '.join(cells)}"
        for trials in groups.values():
            for name in dict.fromkeys(name for trial in trials for name in trial.kernel_ms):
                yield f"  {name}: {pair([trial.kernel_ms.get(name) for trial in trials])}"


def failures(results: Sequence[Result]) -> Iterator[str]:
    for result in results:
        for trial in result.trials:
            if trial.failure:
                config = list(trial.config.values())
                yield f"{result.name} {config} under {trial.compiler}: {trial.failure[:180]}"


def plot(rows: dict[str, Row], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 1.2 + 0.3 * len(rows)), layout="constrained")
    figure.suptitle(title)
    panels = {"vs Triton": "Run time", "compile ratio": "Compile time"}
    for axes, (column, what) in zip(
        figure.subplots(1, 2, sharey=True), panels.items(), strict=True
    ):
        values = [row[column] or 0 for row in reversed(rows.values())]
        bars = axes.barh(list(reversed(rows)), values)
        axes.bar_label(bars, [f"{value:.2f}" if value else "" for value in values], padding=2)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.margins(x=0.1, y=0.01)
        axes.set_xlabel(f"{what}: Triton's over tegula's")
    figure.savefig(path)


def write(results: Sequence[Result], title: str, folder: Path) -> None:
    rows = tabulate(results)
    folder.mkdir(parents=True, exist_ok=True)
    data = {"title": title, "summary": rows, "cases": list(map(dataclasses.asdict, results))}
    (folder / "bench.json").write_text(json.dumps(data, indent=1) + "\n")
    (folder / "bench.md").write_text(f"{title}\n\n{markdown(rows)}\n")
    plot(rows, title, folder / "bench.svg")
