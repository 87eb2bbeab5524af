"""Trains a small tensor-parallel network with gloo. It runs unchanged under torchrun:

    torchrun --nproc-per-node 8 pytorch_train.py --tp 8 --checkpoints DIR

The hidden layer is split over the ranks of a TP group, which all-reduce their outputs. Each group takes its own batch,
and the ranks that hold the same shard all-reduce their gradients. A batch depends only on its step, and a checkpoint
holds all else, so a run that is restarted ends with the very same weights as one that is not.
"""

import argparse
import hashlib
import os
import sys
from pathlib import Path

try:
    import torch
    import torch.distributed as dist
except ImportError as error:
    sys.exit(f"{error}. This example needs PyTorch: {sys.executable} -m pip install torch")

INPUTS, HIDDEN_A_RANK, OUTPUTS, BATCH = 32, 32, 128, 1024


def join_groups(tp):
    """This rank's TP group and its DP group. Every rank must make every group, in the same order."""
    rank, world = dist.get_rank(), dist.get_world_size()
    tp_groups = [dist.new_group(range(first, first + tp)) for first in range(0, world, tp)]
    dp_groups = [dist.new_group(range(shard, world, tp)) for shard in range(tp)]
    return tp_groups[rank // tp], dp_groups[rank % tp]


def batch(step, replica):
    """The network is to learn a fixed linear map."""
    inputs = torch.randn(BATCH, INPUTS, generator=torch.Generator().manual_seed(step * 1000 + replica))
    truth = torch.randn(INPUTS, OUTPUTS, generator=torch.Generator().manual_seed(0)) / INPUTS**0.5
    return inputs, inputs @ truth


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--save-every", type=int, default=10)
    parser.add_argument("--tp", type=int, default=os.environ.get("HBDLAB_TP", "1"))
    parser.add_argument("--checkpoints", type=Path, default=os.environ.get("HBDLAB_SCRATCH", "."))
    options = parser.parse_args()

    dist.init_process_group("gloo")
    rank = dist.get_rank()
    replica, shard = divmod(rank, options.tp)
    tp_group, dp_group = join_groups(options.tp)
    torch.manual_seed(shard)
    model = torch.nn.Sequential(
        torch.nn.Linear(INPUTS, HIDDEN_A_RANK), torch.nn.Tanh(), torch.nn.Linear(HIDDEN_A_RANK, OUTPUTS, bias=False)
    )
    parameters = list(model.parameters())
    momentum = torch.zeros(sum(parameter.numel() for parameter in parameters))

    latest = options.checkpoints / "latest"
    saved = int(latest.read_text()) if latest.exists() else 0
    if saved:
        weights, momentum = torch.load(options.checkpoints / f"{saved}-{shard}.pt")
        model.load_state_dict(weights)
        print(f"rank {rank} goes on from checkpoint {saved}")

    for step in range(saved + 1, options.steps + 1):
        inputs, wanted = batch(step, replica)
        own_part = model(inputs)
        outputs = own_part.detach().clone()
        dist.all_reduce(outputs, group=tp_group)
        model.zero_grad()
        own_part.backward(2 * (outputs - wanted) / wanted.numel())
        gradient = torch.cat([parameter.grad.flatten() for parameter in parameters])
        dist.all_reduce(gradient, group=dp_group)
        momentum = 0.9 * momentum + gradient / dist.get_world_size(dp_group)
        with torch.no_grad():
            weights = torch.nn.utils.parameters_to_vector(parameters) - 0.5 * momentum
            torch.nn.utils.vector_to_parameters(weights, parameters)

        if step % options.save_every == 0:
            if replica == 0:
                torch.save((model.state_dict(), momentum), options.checkpoints / f"{step}-{shard}.pt")
            dist.barrier()  # a checkpoint counts only once every shard is in it
            if rank == 0:
                latest.with_suffix(".new").write_text(str(step))
                latest.with_suffix(".new").replace(latest)
        if rank == 0:
            print(f"step {step} loss {(outputs - wanted).square().mean():.5f}")

    own = torch.nn.utils.parameters_to_vector(parameters).detach()
    shards = [torch.empty_like(own) for _ in range(options.tp)]
    dist.all_gather(shards, own, group=tp_group)
    print("weights", hashlib.sha256(bytes(torch.cat(shards).view(torch.uint8).tolist())).hexdigest())
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
