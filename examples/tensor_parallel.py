"""Tensor-parallel training: every rank has the whole batch and a share of each large layer.

torchrun --standalone --nproc-per-node 2 examples/tensor_parallel.py --backend eccl
"""

import sys

import torch.distributed as dist
from language_model import HEAD_WIDTH, Block, make_batch, make_model
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from training import make_parser, train

PLAN = {
    "query": ColwiseParallel(),
    "key": ColwiseParallel(),
    "value": ColwiseParallel(),
    "output": RowwiseParallel(),
    "up": ColwiseParallel(),
    "down": RowwiseParallel(),
}


def main() -> None:
    options = make_parser(__doc__).parse_args()
    dist.init_process_group(options.backend)
    size = dist.get_world_size()
    if options.width % (size * HEAD_WIDTH):
        sys.exit(f"With {size} ranks, --width must be a multiple of {size * HEAD_WIDTH}.")

    mesh = init_device_mesh("cpu", (size,))
    model = make_model(options.width, options.layers)
    for module in model:
        if isinstance(module, Block):
            parallelize_module(module, mesh, PLAN)
    train(model, (make_batch(step, options.batch) for step in range(options.steps)))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
