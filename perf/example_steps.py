"""Compares the step time of a PyTorch example on ECCL and on Gloo, with all ranks on this host.

Options that this script does not know go to the example.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys

BACKENDS = ["eccl", "gloo"]
LOOPBACK = {"ECCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}


def median_step_ms(example: list[str], backend: str, ranks: int) -> float:
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    placement = ["--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    job = subprocess.run(
        [*torchrun, *placement, *example, f"--backend={backend}"],
        env=os.environ | LOOPBACK,
        capture_output=True,
        text=True,
    )
    found = re.search(rf"^{backend}: median step (\S+) ms$", job.stdout, re.MULTILINE)
    if job.returncode != 0 or not found:
        sys.exit(f"The run on {backend} failed:\n{job.stdout}{job.stderr}")
    return float(found[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("example", help="such as examples/ddp.py")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="runs on each backend")
    options, example_options = parser.parse_known_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    example = [options.example, *example_options]
    runs: dict[str, list[float]] = {backend: [] for backend in BACKENDS}
    for index in range(options.rounds):
        # Taking turns at going first keeps a drifting machine from favouring either.
        for backend in BACKENDS[::-1] if index % 2 else BACKENDS:
            runs[backend].append(median_step_ms(example, backend, options.ranks))

    medians = {backend: statistics.median(times) for backend, times in runs.items()}
    for backend, times in runs.items():
        print(f"{backend}: {medians[backend]:.1f} ms a step ({min(times):.1f} to {max(times):.1f})")
    print(f"Gloo takes {medians['gloo'] / medians['eccl']:.2f} times as long.")


if __name__ == "__main__":
    main()
