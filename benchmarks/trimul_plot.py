"""Plots the forward times that `trimul.py --json` wrote, against the length."""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True, help="an image file, such as an SVG")
    parser.add_argument("--title", default="TriMul forward, bf16, outgoing")
    args = parser.parse_args()
    records = [record for path in args.json for record in json.loads(path.read_text())]
    records = [r for r in records if r["direction"] == "outgoing" and not r["train"]]
    widths = sorted({record["c"] for record in records})

    matplotlib.rcParams["svg.fonttype"] = "none"  # Keeps the file small.
    figure = Figure(figsize=(4.2 * len(widths), 3.8), layout="constrained")
    figure.suptitle(args.title)
    for axes, c in zip(figure.subplots(1, len(widths), squeeze=False)[0], widths, strict=True):
        rows = sorted((r for r in records if r["c"] == c), key=lambda r: r["length"])
        lengths = [row["length"] for row in rows]
        for name in rows[0]["results"]:
            times = [row["results"][name]["ms"] for row in rows]
            axes.plot(lengths, times, marker="o", markersize=4, label=name)
        floors = [row["forward_floor_ms"] for row in rows]
        axes.plot(lengths, floors, color="gray", linestyle=":", label="floor of three stages")
        axes.set(title=f"c = {c}", xlabel="L", ylabel="ms", ylim=(0, None))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(args.out, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
