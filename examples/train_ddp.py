"""Trains the transformer with DistributedDataParallel, and compares it with one process.

torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2 examples/train_ddp.py
"""

import os

import torch
import torch.distributed as dist
from transformer import OURS, Transformer, batches, train

gpus, local_rank = torch.cuda.device_count(), int(os.environ["LOCAL_RANK"])
device = torch.device(f"cuda:{local_rank % gpus}" if gpus else "cpu")
if gpus:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if gpus >= int(os.environ["LOCAL_WORLD_SIZE"]) else "gloo")
rank, count = dist.get_rank(), dist.get_world_size()

data = list(batches(10, size=4 * count))
model = torch.nn.parallel.DistributedDataParallel(Transformer(OURS).to(device))
losses = torch.stack([*train(model, (tokens.chunk(count)[rank] for tokens in data))]) / count
dist.all_reduce(losses)

alone = torch.stack([*train(Transformer(OURS).to(device), data)])
torch.testing.assert_close(losses, alone, rtol=1e-4, atol=0)
if rank == 0:
    print(f"{count} processes match one: the loss fell from {losses[0]:.2f} to {losses[-1]:.2f}")
dist.destroy_process_group()
