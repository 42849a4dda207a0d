"""Tries adlir on random programs: python tests/fuzz/run.py --count 100 [--gpu].

The forward result is compared with the host compiler's, and `vjp` and `jvp` with central
differences of that. The gradient must also hold at a second size, and without random passes. The
exit status is 0 unless a program is wrong or crashes.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2]))

from generator import generate
from shrinking import shrink
from trial import CRASH, RIGHT, WRONG, full_source, judge


def attempt(seed, on_gpu):
    return judge(generate(seed), on_gpu)


def show_smallest(seed, on_gpu):
    first = attempt(seed, on_gpu)
    program = generate(seed)
    if first.kind != RIGHT:
        program = shrink(program, lambda smaller: judge(smaller, on_gpu)[:2] == first[:2])
    facts = f"block {program.block}, {program.sizes}, aliasing {program.aliasing!r}"
    print(f"// {judge(program, on_gpu)}\n// {facts}\n{full_source(program)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--gpu", action="store_true", help="and compare with the CPU's gradient")
    parser.add_argument(
        "--shrink", type=int, metavar="SEED", help="print its smallest failing form"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(ADLIR_CACHE_DIR=cache, ADLIR_CHECK="1")
        if options.shrink is not None:
            return show_smallest(options.shrink, options.gpu)
        seeds, counts = range(options.start, options.start + options.count), Counter()
        with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
            verdicts = pool.map(partial(attempt, on_gpu=options.gpu), seeds)
            for seed, verdict in zip(seeds, verdicts, strict=True):
                counts[verdict.kind] += 1
                if verdict.kind != RIGHT:
                    print(seed, *(part[:200] for part in verdict), sep=": ", flush=True)
    print(", ".join(f"{kind} {count}" for kind, count in counts.most_common()))
    return int(bool(counts[WRONG] or counts[CRASH]))


if __name__ == "__main__":
    sys.exit(main())
