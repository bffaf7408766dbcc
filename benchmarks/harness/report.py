"""Tables and JSON. A ratio is the other's time over tegula's, so more is better."""

import json
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .case import describe
from .measure import Result, Trial
from .workers import TEGULA

Row = dict[str, float]


def with_ratios(times: Mapping[str, float], compile_s: Mapping[str, float]) -> Row:
    """Both arguments are by contender."""

    def ratios(values: Mapping[str, float], prefix: str) -> Row:
        ours = values.get(TEGULA.name)
        others = {name: value for name, value in values.items() if name != TEGULA.name}
        return {f"{prefix} {name}": value / ours for name, value in others.items()} if ours else {}

    row = {f"{name} µs": us for name, us in times.items()} | ratios(times, "vs")
    if TEGULA.name in compile_s:
        row["compile s"] = compile_s[TEGULA.name]
    return row | ratios(compile_s, "compile vs")


def summarize(result: Result) -> Row:
    """Run times are of each contender's best config. Compile times are over those all accept."""
    trials: dict[str, list[Trial]] = {}
    for trial in result.trials:
        trials.setdefault(trial.contender.name, []).append(trial)
    refused = [t.config for t in result.trials if not t.compile_s and not t.contender.adapter]
    times, compile_s = {}, {}
    for name, each in trials.items():
        if timed := [trial.us for trial in each if trial.us]:
            times[name] = min(timed)
        if seconds := [t.compile_s for t in each if t.compile_s and t.config not in refused]:
            compile_s[name] = statistics.geometric_mean(seconds)
    row = with_ratios(times | result.references, compile_s)
    if result.case.source is None:  # Other kernels than the same source take other memory.
        row |= {f"{n} MiB": t.peak_bytes / 2**20 for n, [t] in trials.items() if t.peak_bytes}
    return row


def columns_of(rows: Iterable[Row]) -> list[str]:
    def rank(column: str) -> int:
        return 0 if column.endswith("µs") else 1 if column.startswith("vs ") else 2

    return sorted(dict.fromkeys(column for row in rows for column in row), key=rank)


def markdown(heading: str, rows: Mapping[str, Row]) -> str:
    """Returns a table that ends with the geometric mean and the worst of each ratio."""
    columns = columns_of(rows.values())
    ratios = {c: [row[c] for row in rows.values() if c in row] for c in columns if "vs " in c}
    if ratios and len(rows) > 1:
        mean = {column: statistics.geometric_mean(values) for column, values in ratios.items()}
        worst = {column: min(values) for column, values in ratios.items()}
        rows = {**rows, "geometric mean": mean, "worst": worst}

    def cell(row: Row, column: str) -> str:
        if column not in row:
            return ""
        return f"{row[column]:.{3 if column.startswith('vs ') else 2 if row[column] < 100 else 1}f}"

    table = [[heading, *columns]]
    table += [[name, *(cell(row, column) for column in columns)] for name, row in rows.items()]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join(
        "|".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), ""])
        for name, *cells in table
    )


def tables(results: Sequence[Result]) -> Iterator[str]:
    groups: dict[str, dict[str, Row]] = {}
    for result in results:
        group, name = result.case.name.split("/")
        groups.setdefault(group, {})[name] = summarize(result)
    return (markdown(group, rows) for group, rows in groups.items())


def details(result: Result) -> Iterator[str]:
    for config in result.case.configs:
        timed = (t for t in result.trials if t.config == config and t.us)
        cells = (f"{t.contender.name} {t.us:.2f} µs (error {t.error:.0e})" for t in timed)
        yield f"{result.case.name} [{describe(config)}]: {', '.join(cells)}"


def failures(result: Result) -> Iterator[str]:
    for trial in result.trials:
        if trial.failure:
            where = f"{result.case.name} [{describe(trial.config)}] under {trial.contender.name}"
            yield f"{where}: {trial.failure[:200]}"
    yield from (f"{result.case.name}: {note[:200]}" for note in result.notes)


def as_json(results: Sequence[Result]) -> dict[str, Any]:
    def of_trial(trial: Trial) -> dict[str, Any]:
        fields = {name: value for name, value in vars(trial).items() if name != "cache"}
        return fields | {"contender": trial.contender.name}

    return {
        result.case.name: {"summary": summarize(result), "trials": [*map(of_trial, result.trials)]}
        for result in results
    }


def write(stem: Path, title: str, tables: Iterable[str], figures: Mapping[str, Any]) -> None:
    stem.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps({"title": title, "cases": figures}, indent=1, ensure_ascii=False)
    stem.with_suffix(".json").write_text(text + "\n", encoding="utf-8")
    stem.with_suffix(".md").write_text("\n\n".join([title, *tables]) + "\n", encoding="utf-8")
