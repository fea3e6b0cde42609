import os

import torch
from common import RANK, call_coordinator, report, values
from sglang.srt.distributed import parallel_state

local_rank = int(os.environ["LOCAL_RANK"])
parallel_state.init_distributed_environment(2, RANK, local_rank=local_rank, backend="gloo")
group = parallel_state.init_model_parallel_group(
    [[0, 1]],
    local_rank,
    "gloo",
    use_pynccl=False,
    use_custom_allreduce=False,
    use_message_queue_broadcaster=True,
    group_name="tp",
)
result = call_coordinator(group)
result["gathered objects"] = group.all_gather_object([RANK])
for name, rows in {"all_gather_into_tensor": 8, "reduce_scatter_tensor": 2}.items():
    result[name] = torch.empty(rows, 6)
    getattr(group, name)(result[name], values(RANK, 4, 6))

report(result)
group.destroy()
parallel_state.destroy_distributed_environment()
