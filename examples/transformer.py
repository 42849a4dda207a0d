"""Trains a small transformer whose layernorm, GELU and softmax are the kernels of layers.cu.

Its twin has PyTorch's own, and their losses stay together.
"""

from functools import partial
from pathlib import Path
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from torch import nn

import adlir

kernels = adlir.load(Path(__file__).with_name("layers.cu"))
by_rows = {
    "outputs": {"out": "x"},
    "grid": lambda x: -(-x.shape[:-1].numel() // 8),
    "block": 256,
    "args": {"rows": lambda x: x.shape[:-1].numel(), "cols": lambda x: x.shape[-1]},
}
OURS = SimpleNamespace(
    layernorm=adlir.torch.op(kernels["layernorm"], **by_rows),
    softmax=adlir.torch.op(kernels["softmax"], **by_rows),
    gelu=adlir.torch.op(
        kernels["gelu"],
        outputs={"out": "x"},
        grid=lambda x: -(-x.numel() // 256),
        block=256,
        args={"n": lambda x: x.numel()},
    ),
)
PYTORCHS = SimpleNamespace(
    layernorm=lambda x, weight, bias, eps: F.layer_norm(x, weight.shape, weight, bias, eps),
    softmax=partial(F.softmax, dim=-1),
    gelu=partial(F.gelu, approximate="tanh"),
)


class Norm(nn.LayerNorm):
    def forward(self, ops, x):
        return ops.layernorm(x, self.weight, self.bias, self.eps)


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.first, self.second = heads, Norm(width), Norm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, ops, x, mask):
        parts = self.qkv(self.first(ops, x)).unflatten(2, (3, self.heads, -1))
        q, k, v = parts.permute(2, 0, 3, 1, 4).flatten(1, 2)
        weights = ops.softmax(torch.baddbmm(mask, q, k.mT, alpha=q.shape[-1] ** -0.5))
        x = x + self.mix((weights @ v).unflatten(0, (len(x), -1)).transpose(1, 2).flatten(2))
        return x + self.down(ops.gelu(self.up(self.second(ops, x))))


class Transformer(nn.Module):
    """Gives its loss in predicting each token from those before it."""

    def __init__(self, ops, width=32, heads=2, depth=2, length=16, symbols=16):
        super().__init__()
        torch.manual_seed(0)
        self.ops, self.norm, self.head = ops, Norm(width), nn.Linear(width, symbols)
        self.symbols, self.places = nn.Embedding(symbols, width), nn.Embedding(length, width)
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(depth))
        self.register_buffer("mask", torch.full((length, length), -torch.inf).triu(1))

    def forward(self, tokens):
        x = self.symbols(tokens[:, :-1]) + self.places.weight
        for block in self.blocks:
            x = block(self.ops, x, self.mask)
        logits = self.head(self.norm(self.ops, x))
        return F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def batches(count, size=8, length=16, symbols=16):
    """Sequences that count in steps of their own."""
    generator = torch.Generator().manual_seed(1)
    for _ in range(count):
        start, step = torch.randint(symbols, (2, size, 1), generator=generator)
        yield (start + step % 4 * torch.arange(length + 1)) % symbols


def train(model, data, rate=1e-2):
    """Yields the loss of each step."""
    optimiser, device = torch.optim.Adam(model.parameters(), rate), next(model.parameters()).device
    for tokens in data:
        optimiser.zero_grad()
        loss = model(tokens.to(device))
        loss.backward()
        optimiser.step()
        yield loss.detach()


if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    ours, twin = (
        torch.stack([*train(Transformer(ops).to(device), batches(40))]) for ops in (OURS, PYTORCHS)
    )
    for step in range(0, 40, 5):
        print(f"step {step:2}: adlir {ours[step]:.5f}, PyTorch {twin[step]:.5f}")
    torch.testing.assert_close(ours, twin, rtol=1e-3, atol=0)
    print(f"the losses agree, and fell from {ours[0]:.2f} to {ours[-1]:.2f}")
