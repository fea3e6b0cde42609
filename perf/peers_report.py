"""Usage: peers_report.py RESULTS [CHART]

Prints the results of peers.sh as a Markdown table, and draws them as a chart of calls by sizes.
Every ratio is that of the fastest MPI at its size.
"""

import json
import math
import sys
from pathlib import Path
from statistics import geometric_mean

SETUPS = {
    "heap": "2 ranks",
    "function": "user's function",
    "zero_copy": "ecclMemAlloc",
    "zero_copy_read": "ecclMemAlloc, result read",
    "6_ranks": "6 ranks",
    "8_ranks": "8 ranks",
}

Ratios = dict[int, float]
"""The fastest MPI's time over ECCL's, by size in bytes."""
Results = dict[str, dict[str, Ratios]]
"""By setup, and then by call."""


def read_results(folder: Path) -> Results:
    results: Results = {setup: {} for setup in SETUPS}
    for setup, calls in results.items():
        for path in sorted(folder.glob(f"{setup}.*.json")):
            report = json.loads(path.read_text())
            ratios = calls.setdefault(report["collective"], {})
            for row in report["results"]:
                ratio = row["out_of_place"]["mpi"]["ratio"]
                ratios[row["size"]] = min(ratio, ratios.get(row["size"], ratio))
    return {setup: calls for setup, calls in results.items() if calls}


def size_text(size: float) -> str:
    for unit, name in ((2**20, "MiB"), (2**10, "KiB")):
        if size >= unit:
            return f"{size / unit:.3g} {name}"
    return f"{size:g} B"


def summary(ratios: Ratios | None) -> str:
    if not ratios:
        return ""
    worst = min(ratios, key=ratios.__getitem__)
    mean = f"{geometric_mean(ratios.values()):.2f}"
    return f"{mean} ({ratios[worst]:.2f} at {size_text(worst)})" if worst else mean


def print_table(results: Results) -> None:
    header = ["Call", *(SETUPS[setup] for setup in results)]
    rows = [
        [f"`{call}`", *(summary(calls.get(call)) for calls in results.values())]
        for call in sorted({call for calls in results.values() for call in calls})
    ]
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |")


def draw(results: Results, path: Path) -> None:
    from matplotlib import colors, pyplot, ticker

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "eccl", "font.size": 8})
    heights = [len(calls) for calls in results.values()]
    figure, panels = pyplot.subplots(
        len(results),
        figsize=(8, 1 + 0.16 * sum(heights) + 0.3 * len(results)),
        height_ratios=heights,
        sharex=True,
        squeeze=False,
        layout="constrained",
    )
    # The scale is logarithmic on each side of 1, and steeper for a loss.
    scale = colors.TwoSlopeNorm(0, -1, 2)
    for axes, (setup, calls) in zip(panels.flat, results.items(), strict=True):
        for row, ratios in enumerate(calls.values()):
            sizes = sorted(ratios)
            # A cell reaches to the next size. A barrier has no size, and fills its row.
            edges = [*sizes, 1.5 * sizes[-1]] if sizes[0] else [8, 2**27]
            values = [[math.log2(ratios[size]) for size in sizes]]
            cells = axes.pcolormesh(edges, [row, row + 1], values, cmap="RdBu", norm=scale)
            cells.set_rasterized(True)
        axes.set_xscale("log", base=2)
        axes.set_title(SETUPS[setup], loc="left")
        axes.set_yticks([row + 0.5 for row in range(len(calls))], list(calls))
        axes.invert_yaxis()
    axes.set_xticks([8 * 8**power for power in range(9)])
    axes.xaxis.set_major_formatter(ticker.FuncFormatter(lambda size, _: size_text(size)))
    legend = figure.colorbar(cells, ax=panels, location="top", shrink=0.6, aspect=40)
    marks = [0.5, 0.75, 1, 1.5, 2, 3, 4]
    legend.set_ticks([math.log2(mark) for mark in marks], labels=[f"{mark:g}" for mark in marks])
    legend.set_label("The fastest MPI's time over ECCL's (red: ECCL loses)")
    figure.savefig(path, metadata={"Date": None})


def main(folder: Path, chart: Path | None = None) -> None:
    results = read_results(folder)
    print_table(results)
    if chart:
        draw(results, chart)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
