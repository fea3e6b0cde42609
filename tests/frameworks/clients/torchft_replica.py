"""One replica. Replica 1 is killed within a step, the others go on, and it is started again.

All replicas get the same batches, so the weights do not depend on who took part in which step.
"""

import os
import signal
import socket
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist
import torchft
from common import RANK, RESULTS, report, weights_of

KILLED_IN_STEP, REJOINS_FROM_STEP, STEPS = 5, 10, 15
TIMEOUT = timedelta(seconds=20)

if sys.argv[1] == "eccl":
    from eccl.torchft import ProcessGroupECCL as ProcessGroup
else:
    from torchft import ProcessGroupGloo as ProcessGroup

torch.manual_seed(0)
model = torch.nn.Linear(300, 300)
sgd = torch.optim.SGD(model.parameters(), lr=0.1)
store = dist.TCPStore("localhost", 0, is_master=True, wait_for_workers=False)
killed, alone = RESULTS / "killed", RESULTS / "alone"
is_restarted = killed.exists()
while is_restarted and not alone.exists():
    time.sleep(0.01)

manager = torchft.Manager(
    ProcessGroup(TIMEOUT),
    model.load_state_dict,
    model.state_dict,
    min_replica_size=1,
    use_async_quorum=False,
    timeout=TIMEOUT,
    rank=0,
    world_size=1,
    store_addr=socket.gethostname(),
    store_port=store.port,
    replica_id=f"replica{RANK}",
)
optimizer = torchft.Optimizer(manager, sgd)
participants = {}
while manager.current_step() < STEPS:
    optimizer.zero_grad()  # finds the step's quorum
    step, count = manager.current_step(), manager.num_participants()
    if (RANK, step, is_restarted) == (1, KILLED_IN_STEP, False):
        killed.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    if step == REJOINS_FROM_STEP:
        alone.touch()
    if count == 1 and not KILLED_IN_STEP <= step < REJOINS_FROM_STEP:
        time.sleep(0.05)  # waits for the other replica
        continue
    batch = torch.randn(8, 300, generator=torch.Generator().manual_seed(step))
    model(batch).square().mean().backward()
    # torchft's own DistributedDataParallel raises when a call fails, on Gloo too.
    for parameter in model.parameters():
        manager.allreduce(parameter.grad).wait()
    optimizer.step()
    participants[step] = count

report({"weights": weights_of(model), "participants": participants})
manager.shutdown()
