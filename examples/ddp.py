"""Data-parallel training: every rank has the whole model and a share of each batch.

torchrun --standalone --nproc-per-node 2 examples/ddp.py --backend eccl
"""

import sys

import eccl
import torch.distributed as dist
from language_model import make_batch, make_model
from torch.nn.parallel import DistributedDataParallel
from training import make_parser, train


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument(
        "--quantize", action="store_true", help="send ECCL's gradients between hosts in 8 bits"
    )
    options = parser.parse_args()
    dist.init_process_group(
        options.backend, pg_options=eccl.Options(quantize_bits=8) if options.quantize else None
    )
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
