"""How each column's cell is prepared, checked and timed on the GPU.

Each function compiles what it needs and returns the measurement, to be run on an idle GPU.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec

import cupy as cp
import hand
import in_adlir
import nvcc
from check import compare, stored, verify
from result import Absent, Result
from timing import event_ms, extra_bytes, release, wall_ms
from workloads import Gradients, Workload, make

Measurement = Callable[[], Result]


def reference(name: str, kind: str) -> Gradients:
    return {key: cp.asarray(array) for key, array in stored(name, kind).items()}


def expected(w: Workload, small: bool) -> Gradients:
    return reference(w.name, "gradient") if small else hand.job(w)()


def forward_column(w: Workload, small: bool) -> Measurement:
    kernel = nvcc.load(w.source).get_function(w.name)

    def measure() -> Result:
        trial = make(w.name, cp, small=True)
        kernel(trial.grid, trial.block, trial.arguments)
        outputs = {name: trial.args[name] for name in trial.of}
        error = compare(outputs, reference(w.name, "output"), small=True)
        return Result(ms=event_ms(lambda: kernel(w.grid, w.block, w.arguments)), error=error)

    return measure


def hand_column(w: Workload, small: bool) -> Measurement:
    def measure() -> Result:
        trial = make(w.name, cp, small=True)
        error = verify(hand.job(trial), trial, expected(trial, small=True), small=True)
        job = hand.job(w)
        verify(job, w, job(), small)
        return Result(ms=event_ms(job), error=error, extra_bytes=extra_bytes(job))

    return measure


def adlir_column(w: Workload, small: bool) -> Measurement:
    job = in_adlir.job(w, "cuda")
    with suppress(MemoryError):  # other cases are warming up too
        job()

    def measure() -> Result:
        error = verify(job, w, expected(w, small), small)
        ms = event_ms(job)
        cp.get_default_memory_pool().free_all_blocks()
        return Result(ms=ms, error=error, extra_bytes=extra_bytes(job))

    return measure


def torch_column(w: Workload, small: bool) -> Measurement:
    if not find_spec("torch"):
        raise Absent("No module named 'torch'")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    import in_torch
    import torch

    job = in_torch.job(w)
    with suppress(torch.OutOfMemoryError):  # other cases are warming up too
        job()
    torch.cuda.empty_cache()

    def measure() -> Result:
        torch.cuda.reset_peak_memory_stats()
        gradients = {name: cp.from_dlpack(g) for name, g in job().items()}
        extra = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
        error = compare(gradients, expected(w, small), small)
        return Result(ms=event_ms(job), error=error, extra_bytes=extra)

    return measure


def jax_column(w: Workload, small: bool) -> Measurement:
    if not find_spec("jax"):
        raise Absent("No module named 'jax'")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import in_jax
    import jax

    job = in_jax.job(w)

    def measure() -> Result:
        gradients = {name: cp.from_dlpack(g) for name, g in jax.block_until_ready(job()).items()}
        error = compare(gradients, expected(w, small), small)
        return Result(ms=wall_ms(job, jax.block_until_ready), error=error)

    return measure


def prepare(column: str, name: str, small: bool) -> Measurement:
    w = make(name, cp, small)
    release()
    measure = globals()[f"{column}_column"](w, small)
    release()
    return measure
