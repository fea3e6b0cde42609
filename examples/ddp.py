"""Data-parallel training: every rank has the whole model and a share of each batch.

torchrun --standalone --nproc-per-node 2 examples/ddp.py --backend eccl
"""

import sys

import torch.distributed as dist
from language_model import make_batch, make_model
from torch.nn.parallel import DistributedDataParallel
from training import parse_options, train


def main() -> None:
    options = parse_options(__doc__)
    dist.init_process_group(options.backend)
    rank, size = dist.get_rank(), dist.get_world_size()
    if options.batch % size:
        sys.exit(f"With {size} ranks, --batch must be a multiple of {size}.")

    model = DistributedDataParallel(
        make_model(options.width, options.layers), gradient_as_bucket_view=True
    )
    train(model, (make_batch(step, options.batch)[rank::size] for step in range(options.steps)))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
