"""Check that deterministic gradients repeat bit for bit, and time them beside the default ones.

"Results" counts the different results in 20 runs. MiB is the memory taken beyond the gradients.
"""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import cupy as cp
import hand
import in_adlir
import nvcc
from check import Wrong, verify
from isolate import chosen_cases, run_cases
from result import Result
from table import Cell, markdown, mean, report
from timing import device_name, event_ms, extra_bytes, release
from workloads import Gradients, Workload, make

import adlir

RUNS = 20
Job = Callable[[], Gradients]


@dataclass
class Repeated(Result):
    results: int = 0


@dataclass
class Pair(Result):
    modes: list[Repeated] = field(default_factory=list)
    """The default, and then the deterministic one."""


def gradient(w: Workload, deterministic: bool) -> Job:
    kernel = adlir.load(str(w.source), device="cuda")[w.name]
    back = adlir.vjp(kernel, w.wrt, w.of, deterministic=deterministic)
    cp.cuda.Module().load(back.ptx(w.grid, w.block, w.arguments).encode())
    return in_adlir.bind(back, w)


def count_results(job: Job) -> int:
    """A second stream keeps part of the GPU busy in every other run, to upset the schedule."""
    seen: list[list[cp.ndarray]] = []
    rival, noise = cp.cuda.Stream(non_blocking=True), cp.ones(2**24, cp.float32)
    for run in range(RUNS):
        with rival:
            for _ in range(run % 2 * run):
                cp.sin(noise, out=noise)
        words = [array.reshape(-1).view(cp.uint32) for array in job().values()]
        if not any(all(map(cp.array_equal, words, earlier)) for earlier in seen):
            seen.append(words)
    rival.synchronize()
    return len(seen)


def measure(w: Workload, jobs: list[Job]) -> Result:
    expected, modes = hand.job(w)(), []
    for job in jobs:
        error = verify(job, w, expected, small=False)
        found = Repeated(error=error, results=count_results(job))
        release()
        found.ms, found.extra_bytes = event_ms(job), extra_bytes(job)
        modes.append(found)
    release()
    if modes[-1].results > 1:
        raise Wrong(f"{modes[-1].results} different results in {RUNS} runs")
    return Pair(modes=modes)


def prepare(name: str) -> Callable[[], Result]:
    w = make(name, cp)
    with ThreadPoolExecutor() as threads:
        threads.submit(nvcc.build, hand.SOURCES / f"{name}.cu")
        jobs = [gradient(w, deterministic) for deterministic in (False, True)]
    release()
    return partial(measure, w, jobs)


def cost_table(found: dict[str, Result]) -> str:
    titles = ["kernel", "default ms", "results", "MiB", "deterministic ms", "results", "MiB"]
    rows: list[list[Cell]] = []
    for name, pair in found.items():
        if not isinstance(pair, Pair):
            rows.append([name, *[""] * len(titles), pair.status])
            continue
        row: list[Cell] = [name]
        for mode in pair.modes:
            row += [mode.ms or "", str(mode.results), str((mode.extra_bytes or 0) >> 20)]
        usual, fixed = pair.modes
        rows.append([*row, f"{fixed.error:.0e}", (fixed.ms or 0) / (usual.ms or 1)])
    last = ["geomean", *[""] * len(titles), mean([row[-1] for row in rows])]
    return markdown([[*titles, "error", "ratio"], *rows, last])


def main() -> int:
    names, limit = chosen_cases(__doc__)
    found = run_cases(prepare, names, limit)
    title = f"{device_name()}; the error is against the hand-written gradient"
    return report([title, cost_table(found)], {"deterministic": found})


if __name__ == "__main__":
    sys.exit(main())
