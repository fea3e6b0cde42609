"""Runs each framework on 2 ranks, on Gloo and then with the switch, and compares the results.

scripts/test-frameworks runs this on the switch of perf/hosts.sh.
"""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
from torchft.coordination import LighthouseServer

ROOT = Path(__file__).resolve().parents[2]
CLIENTS = Path(__file__).with_name("clients")
SECONDS = 300
# vLLM and SGLang take ranks that share /dev/shm to be on one host.
OWN_SHM = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs shm /dev/shm && exec "$@"', "sh"]
SETTINGS = {
    "WORLD_SIZE": "2",
    "MASTER_ADDR": "host0",
    "MASTER_PORT": "29500",
    "OMP_NUM_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "DS_ACCELERATOR": "cpu",
    "VLLM_TARGET_DEVICE": "cpu",
    "VLLM_NO_USAGE_STATS": "1",
    "SGLANG_USE_CPU_ENGINE": "1",
    "HF_HUB_OFFLINE": "1",
}


@contextlib.contextmanager
def started(environment, command, folder, rank, hosts, settings):
    host = rank % hosts
    address = f"10.77.0.{host + 1}"
    place = {
        "RANK": rank,
        "LOCAL_RANK": rank // hosts,
        "LOCAL_WORLD_SIZE": 2 // hosts,
        "GROUP_RANK": host,
        "TORCHELASTIC_RUN_ID": "test",
        "VLLM_HOST_IP": address,
        "SGLANG_HOST_IP": address,
        "TEST_RESULTS": folder,
    }
    variables = os.environ | SETTINGS | settings | {name: str(v) for name, v in place.items()}
    python = ROOT / "build" / "frameworks" / environment / "bin" / "python"
    launcher = [ROOT / "perf/hosts.sh", "on", f"host{host}", *(OWN_SHM if hosts > 1 else [])]
    words = [*launcher, python, *command.split()]
    with subprocess.Popen(words, cwd=CLIENTS, env=variables, start_new_session=True) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run(environment, command, folder, hosts=1, killed=None, **settings):
    """Returns the ranks' reports. The rank `killed` must die once, and is then started again."""
    folder.mkdir()
    with contextlib.ExitStack() as stack:

        def start(rank):
            return stack.enter_context(started(environment, command, folder, rank, hosts, settings))

        ranks = [start(rank) for rank in range(2)]
        if killed is not None:
            assert ranks[killed].wait(SECONDS) == -signal.SIGKILL
            ranks[killed] = start(killed)
        deadline = time.monotonic() + SECONDS
        while (statuses := {process.poll() for process in ranks}) != {0}:
            assert statuses <= {0, None}
            assert time.monotonic() < deadline
            time.sleep(0.1)
    return [torch.load(folder / f"rank{rank}.pt") for rank in range(2)]


def compare(on_gloo, on_eccl, collectives):
    for expected, got in zip(on_gloo, on_eccl, strict=True):
        assert (expected["has_gloo_threads"], expected["eccl_collectives"]) == (True, 0)
        assert not got["has_gloo_threads"]
        assert got["eccl_collectives"] >= collectives
        # A sum of two ranks has only one order, so the bits are the same.
        torch.testing.assert_close(got["result"], expected["result"], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("environment", "command", "hosts", "collectives"),
    [
        ("training", "transformers_trainer.py", 1, 24),
        ("training", "transformers_tp_plan.py", 1, 64),
        ("training", "accelerate_loop.py", 1, 16),
        ("training", "lightning_trainer.py", 1, 16),
        ("training", "deepspeed_jobs.py zero3", 1, 100),
        ("training", "deepspeed_jobs.py inference", 1, 64),
        ("vllm", "vllm_coordinator.py", 1, 12),
        ("vllm", "vllm_coordinator.py", 2, 12),
        ("sglang", "sglang_coordinator.py", 1, 12),
        ("sglang", "sglang_coordinator.py", 2, 12),
    ],
)
def test_the_switch(environment, command, hosts, collectives, tmp_path):
    on_gloo = run(environment, command, tmp_path / "gloo", hosts, ECCL_REPLACE_GLOO="0")
    on_eccl = run(environment, command, tmp_path / "eccl", hosts, ECCL_REPLACE_GLOO="1")
    compare(on_gloo, on_eccl, collectives)


def test_a_torchft_replica_is_killed_and_rejoins(tmp_path):
    def run_replicas(group, switch):
        lighthouse = LighthouseServer("10.77.0.254:29510", 1, 100, heartbeat_timeout_ms=2000)
        settings = {"TORCHFT_LIGHTHOUSE": "http://10.77.0.254:29510", "ECCL_REPLACE_GLOO": switch}
        try:
            folder = tmp_path / f"{group}{switch}"
            return run("training", f"torchft_replica.py {group}", folder, 2, 1, **settings)
        finally:
            lighthouse.shutdown()

    on_gloo = run_replicas("gloo", "0")
    for on_eccl in (run_replicas("gloo", "1"), run_replicas("eccl", "0")):
        compare(on_gloo, on_eccl, 5)
        survivor, restarted = (replica["result"] for replica in on_eccl)
        assert list(survivor["participants"].values()) == [*5 * [2], *5 * [1], *5 * [2]]
        assert torch.equal(survivor["weights"], restarted["weights"])
