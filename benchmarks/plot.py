"""Plots TriMul's forward times against the length, from the bench.json of `run trimul --out`."""

import argparse
import json
import re
from collections import defaultdict
from pathlib import Path


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("json", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="an image file, such as an SVG")
    parser.add_argument("--eager", action="store_true", help="show eager PyTorch too")
    arguments = parser.parse_args()
    import matplotlib
    from matplotlib.figure import Figure

    data = json.loads(arguments.json.read_text(encoding="utf-8"))
    curves: dict[int, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for name, case in data["cases"].items():
        if shape := re.fullmatch(r"trimul/forward-(\d+)x(\d+)", name):
            for column, us in case["summary"].items():
                if column.endswith(" µs") and (arguments.eager or column != "PyTorch µs"):
                    curves[int(shape[2])][column.removesuffix(" µs")][int(shape[1])] = us / 1e3
    if not curves:
        parser.error(f"{arguments.json} has no times of trimul/forward-*")

    matplotlib.rcParams["svg.fonttype"] = "none"  # Keeps the file small.
    figure = Figure(figsize=(4.2 * len(curves), 3.8), layout="constrained")
    figure.suptitle(f"TriMul forward, bf16, outgoing, on an {data['title'].split(':')[0]}")
    for axes, c in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves, strict=True):
        for name, points in curves[c].items():
            axes.plot([*points], [*points.values()], marker="o", markersize=4, label=name)
        axes.set(title=f"c = {c}", xlabel="L", ylabel="ms", ylim=(0, None))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(arguments.out, metadata={"Date": None, "Creator": None})
