"""The examples under torchrun, against one process that trains their model."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from ranks import run_ranks

ROOT = Path(__file__).resolve().parents[3]
EXAMPLES = ROOT / "examples"
HOSTS = ROOT / "perf" / "hosts.sh"
NO_NAMESPACES = 77
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
STEPS, BATCH, WIDTH, LAYERS = 8, 4, 64, 2
OPTIONS = (
    f"--backend eccl --steps {STEPS} --batch {BATCH} --width {WIDTH} --layers {LAYERS}".split()
)
BYTES_OF_A_LAYER = 12 * WIDTH**2 * torch.float32.itemsize

pytestmark = pytest.mark.costly

ON_BOTH_HOSTS = """
"$0" on host1 "$@" & second=$!
"$0" on host0 "$@" && wait $second && cat /proc/net/dev
"""


@pytest.fixture(scope="module")
def reference_losses():
    def train_alone(rank, size):
        sys.path.insert(0, str(EXAMPLES))
        from language_model import make_batch, make_model, next_token_loss

        model = make_model(WIDTH, LAYERS)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        losses = []
        for step in range(STEPS):
            optimizer.zero_grad()
            loss = next_token_loss(model, make_batch(step, BATCH))
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return losses

    return run_ranks(train_alone, 1, backend=None)[0]


def launch(command, environment=None):
    """On a timeout the launcher gets SIGTERM first, since its ranks would outlive a SIGKILL."""
    return subprocess.run(
        ["timeout", "--kill-after=40", "120", *command],
        env=environment,
        capture_output=True,
        text=True,
    )


def assert_trained(job, reference_losses, **tolerance):
    assert job.returncode == 0, job.stdout + job.stderr
    losses = [float(loss) for loss in re.findall(r"^step \d+: loss (\S+)$", job.stdout, re.M)]
    assert losses == pytest.approx(reference_losses, **tolerance or {"abs": 2e-5})
    assert losses[-1] < losses[0]
    assert re.search(r"^eccl: median step [\d.]+ ms$", job.stdout, re.M)


@pytest.mark.parametrize("script", ["ddp.py", "tensor_parallel.py"])
def test_on_one_host(script, reference_losses):
    placement = ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    assert_trained(launch([*TORCHRUN, *placement, EXAMPLES / script, *OPTIONS]), reference_losses)


def train_on_two_hosts(ranks_per_host, *flags):
    """Returns the job, and the bytes that one host has sent."""
    meeting = ["--nnodes=2", "--rdzv-backend=c10d", "--rdzv-endpoint=host0"]
    torchrun = [*TORCHRUN, *meeting, f"--nproc-per-node={ranks_per_host}"]
    command = [*torchrun, EXAMPLES / "ddp.py", *OPTIONS, *flags]
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("ECCL_", "GLOO_"))}
    job = launch([HOSTS, "2", "bash", "-c", ON_BOTH_HOSTS, HOSTS, *command], environment)
    if job.returncode == NO_NAMESPACES:
        pytest.skip(job.stderr.strip())
    assert job.returncode == 0, job.stdout + job.stderr
    return job, int(re.search(r"port0: *(\d+)", job.stdout)[1])


def test_ddp_on_two_hosts_without_settings(reference_losses):
    job, sent = train_on_two_hosts(2)
    assert_trained(job, reference_losses)
    # The hosts share a kernel, so make sure that the gradients took the network.
    assert sent > STEPS * LAYERS * BYTES_OF_A_LAYER


def test_ddp_in_8_bits_reaches_the_same_loss(reference_losses):
    job, sent = train_on_two_hosts(1, "--quantize")
    assert_trained(job, reference_losses, rel=0.01)
    assert sent < STEPS * LAYERS * BYTES_OF_A_LAYER / 2
