"""Times five Thrust programs and their gradients: adlir, real Thrust under nvcc, and PyTorch."""

import argparse
import ctypes
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import torch

import adlir

SOURCES = Path(__file__).parent / "thrust"
WIDTH = 16
"""The features in a row of the logistic regression."""
TOLERANCE = 2e-3


class Program(NamedTuple):
    arguments: dict[str, int | float]
    """The length of each vector, or a number."""
    wrt: tuple[str, ...]
    of: tuple[str, ...]
    in_torch: Callable[..., Any]
    workspace: tuple[int, ...] = ()
    scale: float = 1.0
    """Of the random elements."""


def _logistic(w: Any, bias: Any, features: Any, labels: Any) -> Any:
    logits = features.view(-1, WIDTH) @ w + bias
    return torch.nn.functional.binary_cross_entropy_with_logits(logits, labels)


def _dense(weights: Any, bias: Any, x: Any, _: Any) -> Any:
    return torch.tanh(weights.view(len(bias), -1) @ x + bias)


def _sort(keys: Any, values: Any) -> Any:
    ordered, order = torch.sort(keys, stable=True)
    return ordered, values.gather(0, order)


def programs(n: int) -> dict[str, Program]:
    rows, side = n // WIDTH, 1 << n.bit_length() // 2
    regression = {"w": WIDTH, "bias": 0.25, "features": n, "labels": rows}
    layer = {"weights": n, "bias": side, "x": n // side, "y": side}
    pair = ("keys", "values")
    return {
        "l2_norm": Program({"x": n}, ("x",), ("return",), torch.linalg.vector_norm),
        "logistic": Program(regression, ("w", "bias"), ("return",), _logistic, (rows,)),
        "dense": Program(layer, ("weights", "bias", "x"), ("y",), _dense, scale=0.1),
        "scan": Program({"x": n, "y": n}, ("x",), ("y",), lambda x, _: x.cumsum(0)),
        "sort_by_key": Program(dict.fromkeys(pair, n), pair, pair, _sort, (n,)),
    }


def build(folder: Path) -> Path:
    library = folder / "by_hand.so"
    options = ["-O3", "-arch=sm_90", "-shared", "-Xcompiler", "-fPIC"]
    subprocess.run(["nvcc", *options, SOURCES / "by_hand.cu", "-o", library], check=True)
    return library


class Vector:
    """A `thrust::device_vector<float>`, whose memory CuPy and PyTorch see too."""

    def __init__(self, library: Any, n: int, scale: float) -> None:
        library.new_vector.restype = library.data_of.restype = ctypes.c_void_p
        self._library = library
        self._as_parameter_ = ctypes.c_void_p(library.new_vector(ctypes.c_size_t(n)))
        memory = cupy.cuda.UnownedMemory(library.data_of(self), 4 * n, None)
        self.array = cupy.ndarray(n, "f4", cupy.cuda.MemoryPointer(memory, 0))
        self.array[:] = cupy.random.uniform(-scale, scale, n, "f4")

    def __del__(self) -> None:
        self._library.delete_vector(self)


def milliseconds(call: Callable[[], Any], before: Callable[[], Any], repeats: int) -> float:
    """The median, by the host's clock, from an idle device until it is idle again."""
    times, wait = [], cupy.cuda.runtime.deviceSynchronize
    for _ in range(3 + repeats):
        before()
        wait()
        start = time.perf_counter()
        call()
        wait()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[3:])


def require_close(what: str, found: Any, wanted: Any) -> None:
    found, wanted = (cupy.asarray(value, "f4").ravel() for value in (found, wanted))
    error = float(cupy.linalg.norm(found - wanted) / cupy.linalg.norm(wanted))
    if not error < TOLERANCE:
        raise SystemExit(f"{what} differs from real Thrust's by {error:.2g}")


class Problem:
    """A program and its data. Each method named for a column gives the call to time."""

    def __init__(self, library: Any, module: Any, name: str, program: Program) -> None:
        def vector(n: int) -> Vector:
            return Vector(library, n, program.scale)

        self.library, self.module, self.name, self.program = library, module, name, program
        sizes = {k: n for k, n in program.arguments.items() if isinstance(n, int)}
        self.vectors = {k: vector(n) for k, n in sizes.items()}
        self.seeds = {k: vector(sizes[k]) for k in program.of if k in sizes}
        self.gradients = {k: vector(sizes.get(k, 1)) for k in program.wrt}
        self.workspace = list(map(vector, program.workspace))
        self.initial = {k: self.vectors[k].array.copy() for k in self.seeds if k in program.wrt}
        self.arrays = program.arguments | {k: v.array for k, v in self.vectors.items()}
        self.native = [self.vectors.get(k) or ctypes.c_float(v) for k, v in self.arrays.items()]

    def reset(self) -> None:
        for name, array in self.initial.items():
            self.vectors[name].array[:] = array

    def thrust(self) -> Callable[[], Any]:
        function = getattr(self.library, self.name)
        function.restype = ctypes.c_float
        return lambda: function(*self.native)

    def adlir(self) -> Callable[[], Any]:
        f = self.module[self.name]
        return lambda: f(*self.arrays.values())

    def by_hand(self) -> Callable[[], Any]:
        function = getattr(self.library, f"{self.name}_gradient")
        rest = [*self.seeds.values(), *self.gradients.values(), *self.workspace]
        return lambda: function(*self.native, *rest)

    def vjp(self) -> Callable[[], Any]:
        back = adlir.vjp(self.module[self.name], self.program.wrt, self.program.of)
        seeds = {k: v.array for k, v in self.seeds.items()} or {"return": 1.0}
        return lambda: back(*self.arrays.values(), seeds=seeds)

    def pytorch(self) -> Callable[[], Any]:
        tensors = {k: torch.as_tensor(v, device="cuda") for k, v in self.arrays.items()}
        inputs = [tensors[k].requires_grad_() for k in self.program.wrt]
        seeds = [torch.as_tensor(v.array, device="cuda") for v in self.seeds.values()] or None
        return lambda: torch.autograd.grad(self.program.in_torch(*tensors.values()), inputs, seeds)

    def check(self) -> None:
        results = []
        for call in (self.adlir(), self.thrust()):
            self.reset()
            value = call()
            results.append([self.vectors[k].array.copy() for k in self.seeds] or [value])
        for name, *pair in zip(self.program.of, *results, strict=True):
            require_close(f"{self.name}: '{name}'", *pair)
        self.reset()
        self.by_hand()()
        for name, found in self.vjp()().items():
            require_close(f"{self.name}: the gradient of {name}", found, self.gradients[name].array)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--powers", type=int, nargs="+", default=[24, 28], help="of 2: the sizes")
    parser.add_argument("--only", nargs="+", choices=list(programs(1)))
    parser.add_argument("--repeats", type=int, default=21)
    parser.add_argument("--library", type=Path, help="by_hand.cu, if it is compiled already")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        library = ctypes.CDLL(str((options.library or build(Path(folder))).resolve()))
    module = adlir.load(SOURCES / "programs.cu", device="cuda")
    print("| Program | Size | Thrust | adlir | Ratio | By hand | PyTorch | `vjp` | Ratio |")
    print("| --- |" + " ---: |" * 8)
    for power in options.powers:
        for name, program in programs(2**power).items():
            if name not in (options.only or [name]):
                continue
            p = Problem(library, module, name, program)
            p.check()
            calls = (p.thrust(), p.adlir(), p.by_hand(), p.pytorch(), p.vjp())
            real, ours, hand, eager, back = (
                milliseconds(c, p.reset, options.repeats) for c in calls
            )
            cells = (real, ours, ours / real, hand, eager, back, back / hand)
            print(f"| {name} | 2^{power} |", *(f"{cell:.3f} |" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
