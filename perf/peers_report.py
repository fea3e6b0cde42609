"""Usage: peers_report.py RESULTS CHART

Prints the results of peers.sh as a Markdown table, and draws its all-reduce results.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

PEERS = {
    "openmpi4": "Open MPI 4",
    "openmpi5": "Open MPI 5, UCC",
    "mpich": "MPICH",
    "intel": "Intel MPI",
}
WORKLOADS = {
    "all_reduce": "all-reduce",
    "zero_copy": "all-reduce, `ecclMemAlloc`",
    "all_gather": "all-gather",
    "reduce_scatter": "reduce-scatter",
    "broadcast": "broadcast",
    "all_to_all": "all-to-all",
    "sendrecv": "send and receive",
    "6_ranks": "all-reduce, 6 ranks",
    "8_ranks": "all-reduce, 8 ranks",
}

Ratios = dict[int, float]
"""A peer's time over ECCL's, by size in bytes."""


def read_workload(folder: Path, workload: str) -> dict[str, Ratios]:
    """Returns the out-of-place ratios, keyed by the peer's name."""
    peers: dict[str, Ratios] = defaultdict(dict)
    for peer, name in PEERS.items():
        for path in folder.glob(f"{workload}.{peer}.*.json"):
            for result in json.loads(path.read_text())["results"]:
                peers[name][result["size"]] = result["out_of_place"]["mpi"]["ratio"]
    return peers


def against_fastest(peers: dict[str, Ratios]) -> Ratios:
    sizes = sorted({size for ratios in peers.values() for size in ratios})
    return {
        size: min(ratios[size] for ratios in peers.values() if size in ratios) for size in sizes
    }


def size_text(size: float) -> str:
    for unit, name in ((2**20, "MiB"), (2**10, "KiB")):
        if size >= unit:
            return f"{size / unit:g} {name}"
    return f"{size:g} B"


def summary(ratios: Ratios | None) -> str:
    if not ratios:
        return ""
    worst = min(ratios, key=ratios.__getitem__)
    return f"{geometric_mean(ratios.values()):.2f} ({ratios[worst]:.2f} at {size_text(worst)})"


def print_table(rows: list[list[str]]) -> None:
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print(f"| {' | '.join(row)} |")
    print()


def print_summaries(folder: Path) -> None:
    rows = [["Operation", *PEERS.values(), "Fastest at each size"]]
    for workload, title in WORKLOADS.items():
        if peers := read_workload(folder, workload):
            cells = [summary(peers.get(name)) for name in PEERS.values()]
            rows.append([title, *cells, f"**{summary(against_fastest(peers))}**"])
    print_table(rows)


def draw(peers: dict[str, Ratios], path: Path) -> None:
    from matplotlib import pyplot, ticker

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "eccl"})
    figure, axes = pyplot.subplots(figsize=(8, 3.2), layout="constrained")
    for name, ratios in peers.items():
        sizes = sorted(ratios)
        axes.loglog(sizes, [ratios[size] for size in sizes], marker=".", label=name, base=2)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(title="All-reduce, float32, 2 ranks on one host", ylabel="MPI's time over ECCL's")
    axes.set_xticks([8 * 8**power for power in range(9)])
    axes.xaxis.set_major_formatter(ticker.FuncFormatter(lambda size, _: size_text(size)))
    axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main(folder: Path, chart: Path) -> None:
    print_summaries(folder)
    if peers := read_workload(folder, "all_reduce"):
        draw(peers, chart)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
