"""What the client programs share. They name no backend but Gloo, as their users' programs would."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch

RANK = int(os.environ["RANK"])
RESULTS = Path(os.environ["TEST_RESULTS"])


def report(result):
    """Writes this rank's result and what carried its traffic. The groups must still exist."""
    status = subprocess.check_output([sys.executable, "-m", "eccl", "status", "--json"])
    ranks = [rank for found in json.loads(status)["communicators"] for rank in found["ranks"]]
    own = [rank for rank in ranks if rank["pid"] == os.getpid()]
    threads = "".join(path.read_text() for path in Path("/proc/self/task").glob("*/comm"))
    facts = {
        "result": result,
        "eccl_collectives": sum(rank["finished_collective"] for rank in own),
        "has_gloo_threads": "gloo" in threads,
    }
    torch.save(facts, RESULTS / f"rank{RANK}.pt")


def make_llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"vocab_size": 128, "hidden_size": 64, "intermediate_size": 128}
    return LlamaForCausalLM(LlamaConfig(num_hidden_layers=2, num_attention_heads=4, **sizes))


def make_samples():
    tokens = torch.randint(128, (32, 16), generator=torch.Generator().manual_seed(1))
    return [{"input_ids": row, "labels": row} for row in tokens]


def weights_of(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


def generate(model):
    prompt = make_samples()[0]["input_ids"][None]
    options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    output = model.generate(prompt, min_new_tokens=16, max_new_tokens=16, **options)
    return {"tokens": output.sequences, "logits": torch.stack(output.logits)}


def values(rank, *shape):
    return torch.arange(float(torch.Size(shape).numel())).reshape(shape) % 251 + 1000 * rank


def call_coordinator(group):
    """Makes the calls that vLLM's and SGLang's GroupCoordinator both have."""
    result = {}
    for rows in (2, 2000):
        result[f"all_reduce {rows}"] = group.all_reduce(values(RANK, rows, 768))
        result[f"bfloat16 {rows}"] = group.all_reduce(values(RANK, rows, 768).bfloat16())
        result[f"all_gather {rows}"] = group.all_gather(values(RANK, rows, 768))
        result[f"broadcast {rows}"] = group.broadcast(values(RANK, rows, 768), src=1)
    result["object"] = group.broadcast_object({"from": RANK})
    result["objects"] = group.broadcast_object_list([RANK, 2.5 * RANK], src=1)
    tensors = {"hidden": values(RANK, 3, 5), "empty": torch.empty(0), "step": 7}
    result["dictionary"] = group.broadcast_tensor_dict(tensors if RANK == 0 else None)
    if RANK == 0:
        group.send(values(0, 9), 1)
        group.send_object([1, 2], 1)
        group.send_tensor_dict(tensors, 1)
    else:
        result["received"] = group.recv(torch.Size([9]), torch.float32, 0)
        result["received object"] = group.recv_object(0)
        result["received dictionary"] = group.recv_tensor_dict(0)
    group.barrier()
    return result
