"""The gradient of a nonlinear wave solver over thousands of steps, within budgets. Needs a GPU.

The forward run is the same file under nvcc. Memory is sampled from another process, through NVML.
"""

import argparse
import ctypes
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import cupy as cp
import nvcc
from table import Cell, markdown
from timing import device_name, release

import adlir

SOURCE = Path(__file__).parent / "kernels" / "wave.cu"
GB, BETA, STEPS = 10**9, 0.2, 2000
FITTING, LARGE = 2900, 5000
"""The sides of grids whose histories have 67 GB and 200 GB."""


def seconds(job: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        cp.cuda.Device().synchronize()
        start = time.perf_counter()
        job()
        cp.cuda.Device().synchronize()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def _sample(pipe: Any) -> None:
    import pynvml

    pynvml.nvmlInit()
    gpu = pynvml.nvmlDeviceGetHandleByIndex(0)
    first = most = pynvml.nvmlDeviceGetMemoryInfo(gpu).used
    pipe.send(None)
    while not pipe.poll(0.002):
        most = max(most, pynvml.nvmlDeviceGetMemoryInfo(gpu).used)
    pipe.send(most - first)


@contextmanager
def growth() -> Iterator[list[int]]:
    """Afterwards the list holds how far the device's used memory rose."""
    context, found = get_context("spawn"), []
    here, there = context.Pipe()
    sampler = context.Process(target=_sample, args=(there,), daemon=True)
    sampler.start()
    there.close()
    here.recv()
    yield found
    here.send(None)
    found.append(here.recv())
    sampler.join()


class Problem:
    """Ripples on a plane of uneven speed. The loss is a weighted sum of the traces."""

    def __init__(self, n: int, steps: int, dtype: type = cp.float32) -> None:
        self.n, self.steps = n, steps
        y, x = (axis.astype(dtype) for axis in cp.ogrid[:n, :n])
        window = cp.sin(cp.pi * x / (n - 1)) * cp.sin(cp.pi * y / (n - 1))
        self.start = 0.2 * window * cp.sin(x / 23) * cp.cos(y / 31)
        self.speed = 0.45 + 0.05 * cp.sin(x / 170 + y / 110)
        self.traces = cp.zeros((steps, n), dtype)
        self.seed = cp.sin(x / 23) * cp.cos(cp.arange(steps, dtype=dtype)[:, None] / 41)
        self.option = f"-DREAL={'float' if dtype is cp.float32 else 'double'}"
        self.real = ctypes.c_float if dtype is cp.float32 else ctypes.c_double
        self.f = adlir.load(SOURCE, options=(self.option,))["wave"]
        self.native = nvcc.library(SOURCE, self.option).wave

    @property
    def args(self) -> tuple[Any, ...]:
        return self.start, self.speed, self.traces, BETA, self.n, self.steps

    def forward(self, start: Any = None, speed: Any = None) -> None:
        given = (self.start, self.speed) if start is None else (start, speed)
        pointers = [ctypes.c_void_p(array.data.ptr) for array in (*given, self.traces)]
        self.native(*pointers, self.real(BETA), self.n, self.steps)

    def gradient(self, device: int) -> tuple[Any, Callable[[], dict[str, Any]]]:
        budget = adlir.Budget(device=device, host=0)
        back = adlir.vjp(self.f, ("start", "speed"), "traces", memory=budget)
        return back, lambda: back(*self.args, seeds={"traces": self.seed})

    def error(self, gradients: dict[str, Any]) -> float:
        """Against central differences of nvcc's forward run, along the gradient itself."""
        norm = sum(float(cp.vdot(g, g)) for g in gradients.values()) ** 0.5
        along = {name: 1e-4 * g / norm for name, g in gradients.items()}

        def loss(sign: int) -> float:
            self.forward(self.start + sign * along["start"], self.speed + sign * along["speed"])
            return float(cp.vdot(self.seed, self.traces))

        return abs((loss(1) - loss(-1)) / 2e-4 / norm - 1)


def difference(first: dict[str, Any], second: dict[str, Any]) -> float:
    return max(float(abs(first[k] - second[k]).max() / abs(second[k]).max()) for k in first)


def row(problem: Problem, device: int, repeats: int) -> tuple[list[Cell], dict[str, Any]]:
    back, gradient = problem.gradient(device)
    gradient()
    release()
    with growth() as grown:
        found = gradient()
    results = sum(g.nbytes for g in found.values())
    forward = seconds(problem.forward, repeats)
    own = seconds(lambda: problem.f(*problem.args), repeats + 1)
    taken = seconds(gradient, repeats)
    cells: list[Cell] = [
        f"{problem.n}², {problem.steps} steps",
        f"{problem.start.nbytes * problem.steps / GB:.0f}",
        f"{device / GB:.0f}",
        *(1000 * t for t in (forward, own, taken)),
        taken / forward,
        str(back.stats.recomputed_steps),
        *(nbytes / GB for nbytes in (back.stats.peak_device_bytes, grown[0] - results)),
    ]
    return cells, found


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows: list[list[Cell]] = [
        [
            *("Grid", "History, GB", "Budget, GB", "nvcc, ms", "adlir forward, ms"),
            *("Gradient, ms", "Gradient / nvcc", "Recomputed", "stats, GB", "NVML, GB"),
        ]
    ]
    notes = []
    for n, budgets in ((FITTING, (72, 8)), (LARGE, (8, 72))):
        problem = Problem(n, STEPS)
        (first, one), (second, other) = (row(problem, GB * b, 3) for b in budgets)
        rows += [first, second]
        notes.append(f"{n}²: the two budgets' gradients differ by {difference(one, other):.1e}")
    rows.append(row(Problem(LARGE, 10 * STEPS), 8 * GB, 1)[0])
    exact = Problem(LARGE, STEPS, cp.float64)
    found = exact.gradient(8 * GB)[1]()
    notes.append(f"In float64 it differs from central differences by {exact.error(found):.1e}")
    notes.append(f"The float32 gradient differs from that one by {difference(one, found):.1e}")
    print(device_name(), markdown(rows), "\n".join(notes), sep="\n\n")


if __name__ == "__main__":
    main()
