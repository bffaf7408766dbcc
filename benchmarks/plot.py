"""Plots the times of a block or of TriMul against the length, from a run's bench.json."""

import argparse
import json
import re
from collections import defaultdict
from pathlib import Path

# The figure's title, a pattern that gives a case's length and panel, and a panel's title.
GROUPS = {
    "block": ("A pair block, bf16, c = 128", r"block/(?P<panel>\w+)-(?P<length>\d+)", "{}"),
    "trimul": (
        "TriMul forward, bf16, outgoing",
        r"trimul/forward-(?P<length>\d+)x(?P<panel>\d+)",
        "c = {}",
    ),
}


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("json", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="an image file, such as an SVG")
    parser.add_argument("--group", choices=GROUPS, default="trimul")
    parser.add_argument("--eager", action="store_true", help="show eager PyTorch too")
    arguments = parser.parse_args()
    import matplotlib
    from matplotlib.figure import Figure

    title, pattern, panel_title = GROUPS[arguments.group]
    data = json.loads(arguments.json.read_text(encoding="utf-8"))
    panels: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for name, case in data["cases"].items():
        if found := re.fullmatch(pattern, name):
            for column, us in case["summary"].items():
                if column.endswith(" µs") and (arguments.eager or column != "PyTorch µs"):
                    curve = panels[found["panel"]][column.removesuffix(" µs")]
                    curve[int(found["length"])] = us / 1e3
    if not panels:
        parser.error(f"{arguments.json} has no times of the group {arguments.group}")

    matplotlib.rcParams["svg.fonttype"] = "none"  # Keeps the file small.
    figure = Figure(figsize=(2.4 + 3.6 * len(panels), 3.8), layout="constrained")
    figure.suptitle(f"{title}, on an {data['title'].split(':')[0]}")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for name, points in panels[panel].items():
            axes.plot([*points], [*points.values()], marker="o", markersize=4, label=name)
        axes.set(title=panel_title.format(panel), xlabel="L", ylabel="ms", ylim=(0, None))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(arguments.out, metadata={"Date": None, "Creator": None})
