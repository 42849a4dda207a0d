"""Build each kernel's `--emit cuda` gradient with nvcc, check it, and time it beside adlir's."""

import ctypes
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cupy as cp
import hand
import in_adlir
import numpy as np
import nvcc
from check import Wrong, verify
from isolate import chosen_cases, run_cases
from result import Result
from table import Cell, markdown, mean, report
from timing import device_name, event_ms, release
from workloads import Gradients, Workload, make

from adlir import cli

Job = Callable[[], Gradients]


class Dim3(ctypes.Structure):
    _fields_ = tuple((axis, ctypes.c_uint) for axis in "xyz")


@dataclass
class Pair(Result):
    own_ms: float = 0.0


def export(w: Workload, path: Path) -> None:
    sizes = {name: a.nbytes for name, a in w.args.items() if a.shape}
    sizes |= {name: a for name, a in w.args.items() if not a.shape and a.dtype.kind == "i"}
    lists = {"wrt": w.wrt, "of": w.of, "grid": w.grid, "block": w.block}
    lists["example"] = tuple(f"{name}={size}" for name, size in sizes.items())
    options = [f"--{key}={','.join(map(str, items))}" for key, items in lists.items()]
    if cli.main(
        ["grad", str(w.source), "--entry", w.name, *options, "--emit=cuda", "-o", str(path)]
    ):
        raise Wrong("there is no export")


def exported(w: Workload) -> Job:
    with tempfile.TemporaryDirectory() as folder:
        export(w, path := Path(folder, "grad.cu"))
        launcher = nvcc.library(path)[f"{w.name}_grad"]
    word, why = ctypes.c_void_p, ctypes.c_char_p()
    words = [Dim3(*(*w.grid, 1, 1)[:3]), Dim3(*(*w.block, 1, 1)[:3]), word(0), None]
    for a in w.arguments:
        kind = np.ctypeslib.as_ctypes_type(a.dtype)
        words += [word(a.data.ptr), word(a.nbytes)] if a.shape else [kind(a.item())]
    words += [word(seed.data.ptr) for seed in w.seeds.values()]

    def run() -> Gradients:
        grads = {name: cp.empty(w.args[name].shape, w.args[name].dtype) for name in w.wrt}
        if launcher(*words, *(word(g.data.ptr) for g in grads.values()), ctypes.byref(why)):
            raise Wrong(str(why.value))
        return grads

    return run


def measure(w: Workload, job: Job, own: Job) -> Result:
    error = verify(job, w, hand.job(w)(), small=False)
    found = Pair(error=error, ms=event_ms(job), own_ms=event_ms(own))
    release()
    return found


def prepare(name: str) -> Callable[[], Result]:
    w = make(name, cp)
    nvcc.build(hand.SOURCES / f"{name}.cu")
    back = in_adlir.gradient(w, "cuda")
    back.ptx(w.grid, w.block, w.arguments)
    job = exported(w)
    release()
    return partial(measure, w, job, in_adlir.bind(back, w))


def main() -> int:
    found = run_cases(prepare, *chosen_cases(__doc__))
    rows: list[list[Cell]] = [
        [name, pair.own_ms, pair.ms, f"{pair.error:.0e}", pair.ms / pair.own_ms]
        if isinstance(pair, Pair) and pair.ms
        else [name, "", "", "", pair.status]
        for name, pair in found.items()
    ]
    titles: list[Cell] = ["kernel", "adlir ms", "exported ms", "error", "ratio"]
    table = markdown([titles, *rows, ["geomean", "", "", "", mean([row[-1] for row in rows])]])
    return report([device_name(), table], {"exported": found})


if __name__ == "__main__":
    sys.exit(main())
