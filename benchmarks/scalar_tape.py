"""The time and memory of a gradient on the CPU, as its scalar tape grows from 10^6 to 10^8 entries.

Each size runs in a process of its own, whose growth in resident memory checks `stats` from outside.
The first call pays for fresh pages; later ones find some of the slabs in the pool.
"""

import argparse
import math
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import adlir

# Each step saves one double, unless `fuse-sweeps` takes the tape away.
SOURCE = """
double drift(double x, double shift, long steps) {
    for (long k = 0; k < steps; ++k) x += shift / (1.0 + x * x);
    return x;
}
"""
START, TOTAL_SHIFT = 0.25, 3.0
MIB = 2**20


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def resident() -> int:
    """The most bytes so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def measure(steps: int, budget: adlir.Budget) -> str:
    f = adlir.compile(SOURCE)["drift"]
    both = adlir.value_and_grad(f, "x", memory=budget, disable="fuse-sweeps")
    args = START, TOTAL_SHIFT / steps, steps
    f(START, 0.0, 10), both(START, 0.0, 10)
    before = resident()
    first, (end, grads) = timed(lambda: both(*args))
    grown, stats = resident() - before, both.stats
    forward, later = (min(timed(lambda: g(*args))[0] for _ in range(3)) for g in (f, both))
    # The loop integrates x' = 1 / (1 + x^2), whose flow has this derivative.
    if not math.isclose(grads["x"], (1 + START**2) / (1 + end**2), rel_tol=10 / steps + 1e-7):
        raise SystemExit(f"the gradient is wrong at {steps} entries")
    held = stats.peak_device_bytes + stats.peak_host_bytes
    cells = (
        f"10^{round(math.log10(steps))}",
        *(f"{1000 * seconds:.1f}" for seconds in (forward, first, later)),
        f"{1e9 * later / steps:.1f}",
        *(f"{nbytes / MIB:.0f}" for nbytes in (held, grown, stats.peak_disk_bytes)),
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--largest", type=int, default=8, help="the power of ten to stop at")
    parser.add_argument("--memory", type=float, metavar="MIB", help="beyond this, use the disk")
    options = parser.parse_args()
    budget = adlir.Budget()
    if options.memory is not None:
        budget = adlir.Budget(
            device=0, host=options.memory * MIB, disk=16 * 10**options.largest + 2**28
        )
    print("| Entries | Forward, ms | First gradient, ms | Later, ms | ns an entry ", end="")
    print("| Tape, MiB | Process, MiB | Disk, MiB |\n|" + " --- |" * 8)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        pool.submit(measure, 1000, budget).result()  # so that no other has to compile
        for power in range(6, options.largest + 1):
            print(pool.submit(measure, 10**power, budget).result(), flush=True)


if __name__ == "__main__":
    main()
