"""The host's time for a warm call on a GPU, and for a start from the disk cache.

python call_time.py [kernel ...]
"""

import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import cupy
from workloads import KERNELS, make

import adlir

BATCH = 20
"""Few enough calls that the driver's queue never fills."""

START = """
import sys, time, cupy, workloads
w = workloads.make(sys.argv[1], cupy, small=True)
cupy.cuda.runtime.deviceSynchronize()
start = time.perf_counter()
import adlir
adlir.vjp(adlir.load(w.source)[w.name], w.wrt, w.of)(w.grid, w.block, w.arguments, seeds=w.seeds)
cupy.cuda.runtime.deviceSynchronize()
print(time.perf_counter() - start)
"""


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
    print(f"{'microseconds':<14}" + "".join(f"{c:>14}" for c in (*columns, "start, s")))
    for name in sys.argv[1:] or sorted(path.stem for path in KERNELS.glob("*.cu")):
        times = [time for convert in libraries.values() for time in warm_calls(name, convert)]
        command = [sys.executable, "-c", START, name]
        start = float(subprocess.check_output(command, cwd=Path(__file__).parent))
        print(f"{name:<14}" + "".join(f"{time:14.1f}" for time in times) + f"{start:14.3f}")


if __name__ == "__main__":
    main()
