"""Finds by timing which passes a gradient is faster without."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from math import inf

import numpy as np

from adlir import cache
from adlir.errors import AdlirError
from adlir.job import Job
from adlir.pipeline import TUNABLE_PASSES
from adlir.runtime.arrays import Array
from adlir.runtime.cuda import CudaRunner
from adlir.runtime.program import Program
from adlir.runtime.routine import Operands, Work, on_device, perform
from adlir.variants import Entry

GAIN = 0.03
"""A smaller share of the time may be noise."""
_MIN_RUNS, _MAX_RUNS, _SECONDS = 3, 20, 0.05


def without(job: Job, passes: Iterable[str]) -> Job:
    assert job.derivative is not None
    disabled = tuple(sorted({*job.derivative.disabled, *passes}))
    return job._replace(derivative=job.derivative._replace(disabled=disabled))


def search(build: Callable[[list[str]], Program], time: Callable[[Program], float]) -> list[str]:
    """Leaves out each tunable pass in turn, and keeps it out if that gains time."""
    left_out: list[str] = []
    default = build([])
    seen, best = {default.digest}, inf
    for name in TUNABLE_PASSES:
        try:
            program = build([*left_out, name])
            if program.digest in seen:
                continue
            seen.add(program.digest)
            best = time(default) if best == inf else best
            seconds = time(program)
        except AdlirError:
            continue
        if seconds < best * (1 - GAIN):
            left_out, best = [*left_out, name], seconds
    return left_out


class Tuner:
    """Keeps a winner for each variant of a gradient and each model of GPU."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self._winners: dict[str, list[str]] = {}

    def known(self, job: Job, work: Work, runner: CudaRunner) -> list[str] | None:
        """The passes to leave out, if this variant has been tuned."""
        key = self._key(job, work, runner)
        if key not in self._winners and (stored := cache.get(key)) is not None:
            self._winners[key] = stored
        return self._winners.get(key)

    def winner(self, job: Job, work: Work, runner: CudaRunner) -> list[str]:
        if (found := self.known(job, work, runner)) is not None:
            return found
        with on_device(runner):
            if runner.is_capturing(runner.stream()):
                cause = "tune=True cannot time a gradient while a CUDA graph captures it"
                raise AdlirError(cause, runner.place, "call it once before the capture")
            try:
                found = search(
                    lambda passes: self.entry.program(without(job, passes), work, runner),
                    _Rehearsal(work, runner).time,
                )
            except MemoryError:  # for the copies; the call itself may well fit
                return self._winners.setdefault(self._key(job, work, runner), [])
        cache.put(key := self._key(job, work, runner), found)
        return self._winners.setdefault(key, found)

    def _key(self, job: Job, work: Work, runner: CudaRunner) -> str:
        variant = self.entry.program(job, work, runner).digest
        return cache.digest(["tuned", self.entry.identity, job, variant, runner.model])


class _Rehearsal:
    """A call on copies of the arrays that it would change."""

    def __init__(self, work: Work, runner: CudaRunner) -> None:
        self.runner = runner
        added = (r.names[0] for r in work.results.values() if isinstance(r, Operands))
        self.copies: dict[int, Array] = {}
        values = dict(work.values)
        for name in (*work.written, *added):
            if isinstance(array := values[name], Array) and array.nbytes:
                shift = array.address % 256  # the copy is aligned alike
                owner, start = runner.library.scratch(shift + array.nbytes, runner.device)()
                self.copies[array.address] = array._replace(owner=owner, address=start + shift)
        for name, value in work.values.items():
            if isinstance(value, Array):
                values[name] = self.copies.get(value.address, value)
        self.work = replace(work, values=values)

    def reset(self) -> None:
        for source, copy in self.copies.items():
            self.runner.copy(0, 1, copy.nbytes)([copy.address, source], self.runner.stream())

    def time(self, program: Program) -> float:
        self.reset()
        routine = perform(self.runner, program, self.work)[1]
        times: list[float] = []
        while len(times) < (_MAX_RUNS if sum(times) < _SECONDS else _MIN_RUNS):
            self.reset()
            times.append(self.runner.time(lambda: routine.run(self.work.words())))
        return float(np.median(times))
