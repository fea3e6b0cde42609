"""Long blocking calls run on PyTorch's intra-op threads, on a machine with made-up cores."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import torch
from ranks import run_python

SUPPORT = Path(__file__).parents[1] / "support"
CORES = 6

PROGRAM = """
import contextlib, os, pathlib, sys
import torch, torch.distributed as dist

def read_threads(file):
    texts = {}
    for task in pathlib.Path("/proc/self/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            texts[int(task.name)] = (task / file).read_text()
    return texts

def count_wake_ups(threads):
    status, field = read_threads("status"), "\\nvoluntary_ctxt_switches:"
    return [int(status[each].split(field)[1].split()[0]) for each in threads]

def reduce_often(tensor, pool, async_op):
    before = count_wake_ups(pool)
    for _ in range(40):
        work = dist.all_reduce(tensor, async_op=async_op)
        if work:
            work.wait()
    return sum(count_wake_ups(pool)) - sum(before)

rank = 0 if (child := os.fork()) else 1
torch.set_num_threads(int(sys.argv[2 + rank]))
earlier = set(read_threads("comm"))
tensor = torch.arange(1 << 19, dtype=torch.float32) + rank
pool = set(read_threads("comm")) - earlier
dist.init_process_group("eccl", store=dist.FileStore(sys.argv[1], 2), rank=rank, world_size=2)
blocking = reduce_often(tensor, pool, False)
asynchronous = reduce_often(tensor, pool, True)
assert torch.equal(tensor, (2 * torch.arange(1 << 19) + 1) * 2.0**79)
assert "eccl-stripe\\n" not in read_threads("comm").values()
dist.destroy_process_group()
if child:
    assert os.wait()[1] == 0
    print(blocking, asynchronous)
"""


@pytest.fixture(scope="module")
def many_cores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many_cores")
    (folder / "start.c").write_text(
        '#include "support/many_cores.c"\n'
        f"__attribute__((constructor)) static void start(void) {{ make_up_cores(0, {CORES}); }}\n"
    )
    compiler = ["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{SUPPORT.parent}"]
    subprocess.run(
        [*compiler, "start.c", "-o", "many_cores.so"], cwd=folder, check=True, timeout=60
    )
    return folder / "many_cores.so"


@pytest.mark.parametrize(
    ("setting", "threads", "stripes"),
    [("", (8, 8), CORES // 2), (" ", (4, 2), 2), ("1", (4, 4), 1)],
    ids=["share of the cores", "ranks differ", "setting"],
)
def test_only_blocking_calls_use_the_pool(many_cores, tmp_path, setting, threads, stripes):
    stripes = stripes if torch.__version__ >= "2.8" else 1
    environment = {
        **os.environ,
        "LD_PRELOAD": str(many_cores),
        "ECCL_THREADS": setting,
        "ECCL_DEBUG": "info",
        "OMP_WAIT_POLICY": "passive",
        "MKL_DYNAMIC": "false",
    }
    run = run_python("-c", PROGRAM, tmp_path / "store", *threads, env=environment)
    assert set(re.findall(r"at most (\d+) stripes", run.stderr)) == {str(stripes)} - {"1"}
    blocking, asynchronous = map(int, run.stdout.split())
    # A thread of the pool may still be on its way to sleep when a count begins.
    assert (blocking >= 20, asynchronous >= 20) == (stripes > 1, False)
