"""The host's time for a warm call on a GPU, with the arrays of each library.

python call_time.py [kernel ...]
"""

import sys
from collections.abc import Callable
from importlib.util import find_spec
from statistics import median
from time import perf_counter
from typing import Any

import cupy
from workloads import NAMES, make

import adlir

BATCH = 20
"""Few enough calls that the driver's queue never fills."""


def microseconds(call: Callable[[], Any]) -> float:
    times = []
    for _ in range(30):
        cupy.cuda.runtime.deviceSynchronize()
        start = perf_counter()
        for _ in range(BATCH):
            call()
        times.append((perf_counter() - start) / BATCH)
    return 1e6 * median(times)


def warm_calls(name: str, convert: Callable[[Any], Any]) -> list[float]:
    w = make(name, cupy, small=True)
    f = adlir.load(w.source)[name]
    back = adlir.vjp(f, w.wrt, w.of)
    args = tuple(convert(a) if isinstance(a, cupy.ndarray) else a for a in w.arguments)
    seeds = {name: convert(seed) for name, seed in w.seeds.items()}
    grads = back(w.grid, w.block, args, seeds=seeds)
    return [
        microseconds(lambda: back(w.grid, w.block, args, seeds=seeds)),
        microseconds(lambda: back(w.grid, w.block, args, seeds=seeds, into=grads)),
        microseconds(lambda: f(w.grid, w.block, args)),
    ]


def main() -> None:
    libraries: dict[str, Callable[[Any], Any]] = {"CuPy": lambda array: array}
    if find_spec("torch"):
        import torch

        libraries["torch"] = torch.from_dlpack
    columns = [f"{lib} {call}" for lib in libraries for call in ("back", "into", "forward")]
    print(f"{'microseconds':<14}" + "".join(f"{c:>14}" for c in columns))
    for name in sys.argv[1:] or NAMES:
        times = [time for convert in libraries.values() for time in warm_calls(name, convert)]
        print(f"{name:<14}" + "".join(f"{time:14.1f}" for time in times))


if __name__ == "__main__":
    main()
