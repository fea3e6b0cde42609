import os

import torch.distributed as dist
from common import RANK, call_coordinator, report, values
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.distributed import parallel_state, utils

local_rank = int(os.environ["LOCAL_RANK"])
with set_current_vllm_config(VllmConfig()):
    parallel_state.init_distributed_environment(2, RANK, local_rank=local_rank, backend="gloo")
    group = parallel_state.init_model_parallel_group(
        [[0, 1]], local_rank, "gloo", use_message_queue_broadcaster=True, group_name="tp"
    )
result = call_coordinator(group)
result["gather"] = group.gather(values(RANK, 4, 6), dst=1)
result["reduce_scatter"] = group.reduce_scatter(values(RANK, 4, 6))
result["same host"] = parallel_state.in_the_same_node_as(group.cpu_group)

# A stateless group constructs ProcessGroupGloo itself.
address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]) + 1
stateless = utils.stateless_init_torch_distributed_process_group(*address, RANK, 2, "gloo")
result["stateless"] = values(RANK, 5)
dist.all_reduce(result["stateless"], group=stateless)

report(result)
utils.stateless_destroy_torch_distributed_process_group(stateless)
group.destroy()
parallel_state.destroy_distributed_environment()
