"""What adlir costs besides the gradient's own time: forward kernels, calls and compilation.

A start runs from `import adlir` to the return of the first call at full size, in a new process
that has imported CuPy and made its arrays. The first starts have empty caches and run side by
side; those from the disk cache run one at a time. Host time is that of a call at the small size.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import cupy as cp
import hand
import in_adlir
import nvcc
from check import compare
from columns import reference
from isolate import chosen_cases, empty_caches, run_cases
from result import Result
from table import Cell, markdown, mean, report
from timing import device_name, event_ms, host_us, release
from workloads import KERNELS, Gradients, Workload, make


@dataclass
class Costs(Result):
    nvcc_ms: float = 0
    forward_ms: float = 0
    hand_us: float = 0
    call_us: float = 0
    start_s: float = 0


def start(w: Workload) -> float:
    assert "adlir" not in sys.modules
    release()
    began = time.perf_counter()
    gradients = in_adlir.job(w, "cuda")()
    seconds = time.perf_counter() - began
    compare(gradients, hand.job(w)(), small=False)
    return seconds


def forwards(w: Workload) -> list[Callable[[], object]]:
    """The forward job by nvcc and by adlir, once they are seen to agree."""
    import adlir

    def outputs(job: Callable[[], object]) -> Gradients:
        for name in w.of:
            w.args[name].fill(0)
        job()
        return {name: w.args[name].copy() for name in w.of}

    kernels = nvcc.load(w.source).get_function(w.name), adlir.load(w.source)[w.name]
    jobs = [lambda f=f: f(w.grid, w.block, w.arguments) for f in kernels]
    compare(outputs(jobs[1]), outputs(jobs[0]), small=False)
    return jobs


def small_job(w: Workload) -> Callable[[], Gradients]:
    job = in_adlir.job(w, "cuda")
    compare(job(), reference(w.name, "gradient"), small=True)
    return job


def prepare_first(name: str) -> Callable[[], Result]:
    """Also leaves in the cache all that `prepare_cached` needs."""
    w = make(name, cp)
    costs = Costs(start_s=start(w))
    forwards(w)
    small_job(make(name, cp, small=True))
    return lambda: costs


def prepare_cached(name: str) -> Callable[[], Result]:
    w, small = make(name, cp), make(name, cp, small=True)
    release()

    def measure() -> Result:
        costs = Costs(start_s=start(w))
        costs.nvcc_ms, costs.forward_ms = map(event_ms, forwards(w))
        costs.hand_us, costs.call_us = map(host_us, (hand.job(small), small_job(small)))
        return costs

    return measure


def warm_python() -> None:
    """Has Python write the compiler's bytecode, as an installation would have."""
    import numpy as np

    w = make("gelu", np, small=True)
    in_adlir.gradient(w, "cpu").ptx(w.grid, w.block, w.arguments)


def cost_table(first: dict[str, Result], cached: dict[str, Result]) -> str:
    rows: list[list[Cell]] = []
    for name, c in cached.items():
        if isinstance(c, Costs) and isinstance(cold := first[name], Costs):
            forward = c.nvcc_ms, c.forward_ms, c.forward_ms / c.nvcc_ms
            rows.append([name, *forward, c.hand_us, c.call_us, cold.start_s, c.start_s])
    if not rows:
        return ""
    columns = list(zip(*rows, strict=True))[1:]
    titles = ["kernel", "nvcc forward ms", "adlir forward ms", "adlir/nvcc", "hand call us"]
    titles += ["adlir call us", "first start s", "cached start s"]
    summary = [["geomean", *map(mean, columns)], ["median", *map(median, columns)]]
    return markdown([titles, *rows, *summary])


def main() -> int:
    names, limit = chosen_cases(__doc__)
    nvcc.build_all(folder / f"{name}.cu" for name in names for folder in (KERNELS, hand.SOURCES))
    with empty_caches():
        warm_python()
    with empty_caches():
        first = run_cases(prepare_first, names, limit)
        cached = run_cases(prepare_cached, names, limit)
    return report([device_name(), cost_table(first, cached)], {"first": first, "cached": cached})


if __name__ == "__main__":
    sys.exit(main())
