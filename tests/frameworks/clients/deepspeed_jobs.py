import sys

import deepspeed
import torch
from common import generate, make_llama, make_samples, report


def zero3():
    model = make_llama()
    engine, _, batches, _ = deepspeed.initialize(
        model=model,
        optimizer=torch.optim.AdamW(model.parameters(), lr=0.01),
        training_data=make_samples(),
        config={
            "train_micro_batch_size_per_gpu": 2,
            "zero_optimization": {"stage": 3, "stage3_param_persistence_threshold": 0},
        },
    )
    losses = []
    for batch in batches:
        loss = engine(**batch).loss
        engine.backward(loss)
        engine.step()
        losses.append(loss.item())
    return losses


def inference():
    options = {"tensor_parallel": {"tp_size": 2}, "dtype": torch.float32}
    return generate(deepspeed.init_inference(make_llama(), **options).module)


# Where DeepSpeed can compile its shared-memory operator, inference bypasses torch.distributed.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
deepspeed.init_distributed()
report({"zero3": zero3, "inference": inference}[sys.argv[1]]())
