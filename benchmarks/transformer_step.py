"""Times a training step of examples/transformer.py against its twin in plain PyTorch."""

import argparse
import statistics
import sys
import time
from itertools import pairwise
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from transformer import OURS, PYTORCHS, Transformer, batches, train

TOKENS, WIDTH, SYMBOLS = 16384, 768, 256


def run(ops: object, depth: int, length: int, steps: int) -> tuple[float, list[float]]:
    """The median milliseconds of a warm step, and all losses."""
    model = Transformer(ops, WIDTH, 12, depth, length, SYMBOLS).cuda()
    data = [tokens.cuda() for tokens in batches(steps, TOKENS // length, length, SYMBOLS)]
    times, losses = [time.perf_counter()], []
    for loss in train(model, data, 1e-4):
        losses.append(loss.item())
        times.append(time.perf_counter())
    return 1e3 * statistics.median(b - a for a, b in pairwise(times[3:])), losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depth", type=int, default=4)
    parser.add_argument("--lengths", type=int, nargs="+", default=[256, 1024])
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args()
    print("| Length | Products | PyTorch | adlir | Ratio | Losses differ by |")
    print("| ---: | --- |" + " ---: |" * 4)
    for length in options.lengths:
        for name, precision in (("float32", "highest"), ("TF32", "high")):
            torch.set_float32_matmul_precision(precision)
            (twin, wanted), (ours, found) = (
                run(ops, options.depth, length, options.steps) for ops in (PYTORCHS, OURS)
            )
            gap = max(abs(a / b - 1) for a, b in zip(found, wanted, strict=True))
            print(
                f"| {length} | {name} | {twin:.1f} | {ours:.1f} | {ours / twin:.3f} | {gap:.0e} |"
            )


if __name__ == "__main__":
    main()
