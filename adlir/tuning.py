"""Finds by timing the passes, the registers and the number of blocks that suit a gradient."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import replace
from math import inf, prod
from statistics import median
from typing import NamedTuple

from adlir import cache
from adlir.errors import AdlirError
from adlir.job import Job
from adlir.pipeline import TUNABLE_PASSES
from adlir.runtime.arrays import Array
from adlir.runtime.cuda import CudaRunner
from adlir.runtime.program import Program
from adlir.runtime.runner import Runner, on_device
from adlir.runtime.work import Operands, Work
from adlir.variants import Entry

GAIN = 0.03
"""A smaller share of the time may be noise."""
GRID_SCALES = (0.5, 2.0, 0.25, 4.0)
REGISTER_LIMITS = (128, 96, 64)
_MIN_RUNS, _MAX_RUNS, _SECONDS = 3, 20, 0.05


class Choice(NamedTuple):
    left_out: tuple[str, ...] = ()
    grid_scale: float = 1.0
    """See `Runner.grid_scale`."""
    registers: int = 0

    def __str__(self) -> str:
        passes = f"without {' and '.join(self.left_out)}" if self.left_out else "with every pass"
        blocks = f", on {self.grid_scale:g} times the usual number of blocks"
        limit = f", in at most {self.registers} registers" if self.registers else ""
        return passes + (blocks if self.grid_scale != 1 else "") + limit

    def apply(self, job: Job, runner: Runner) -> tuple[Job, Runner]:
        assert job.derivative is not None
        disabled = tuple(sorted({*job.derivative.disabled, *self.left_out}))
        runner = copy(runner)
        runner.grid_scale = self.grid_scale
        derivative = job.derivative._replace(disabled=disabled)
        return job._replace(derivative=derivative, registers=self.registers), runner


def search(identify: Callable[[Choice], Hashable], time: Callable[[Choice], float]) -> Choice:
    """Tries one change at a time, and keeps it if it gains. What is identical is timed once."""
    winner, best = Choice(), inf
    seen = {identify(winner)}
    for change in (*TUNABLE_PASSES, *REGISTER_LIMITS, *GRID_SCALES):
        if isinstance(change, str):
            rival = winner._replace(left_out=(*winner.left_out, change))
        elif isinstance(change, int):
            rival = winner._replace(registers=change)
        else:
            rival = winner._replace(grid_scale=change)
        try:
            if (identity := identify(rival)) in seen:
                continue
            seen.add(identity)
            # The winner runs again after its rival, or a GPU that warms up would favour the rival.
            if (seconds := time(rival)) < best * (1 - GAIN):
                best = min(best, time(winner))
        except AdlirError:
            continue
        if seconds < best * (1 - GAIN):
            winner, best = rival, seconds
    return winner


class Tuner:
    """Keeps a winner for each variant of a gradient, class of size and model of GPU."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self._winners: dict[str, Choice] = {}

    def known(self, job: Job, work: Work, runner: CudaRunner) -> Choice | None:
        key = self._key(job, work, runner)
        if key not in self._winners and (stored := cache.get(key)):
            self._winners[key] = Choice(tuple(stored[0]), *stored[1:])
        return self._winners.get(key)

    def winner(self, job: Job, work: Work, runner: CudaRunner) -> Choice:
        if (found := self.known(job, work, runner)) is not None:
            return found
        key = self._key(job, work, runner)
        with on_device(runner):
            if runner.is_capturing(runner.stream()):
                cause = "tune=True cannot time a gradient while a CUDA graph captures it"
                raise AdlirError(cause, runner.place, "call it once before the capture")
            try:
                rehearsal = _Rehearsal(self.entry, job, work, runner)
                found = search(rehearsal.identify, rehearsal.time)
            except MemoryError:  # for the copies; the call itself may well fit
                return self._winners.setdefault(key, Choice())
        cache.put(key, found)
        return self._winners.setdefault(key, found)

    def _key(self, job: Job, work: Work, runner: CudaRunner) -> str:
        """Sizes count by powers of 16, so that a small trial does not decide for a large run."""
        variant = self.entry.program(job, work, runner).digest
        arrays = (value for value in work.values.values() if isinstance(value, Array))
        size = prod(work.geometry[:6]) + sum(array.nbytes for array in arrays)
        facts = [self.entry.identity, job, variant, size.bit_length() // 4, runner.model]
        return cache.digest(["tuned", *facts])


class _Rehearsal:
    """A call on copies of the arrays that it would change."""

    def __init__(self, entry: Entry, job: Job, work: Work, runner: CudaRunner) -> None:
        self.entry = entry
        self.job = job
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
            if isinstance(value, Array) and value.nbytes:
                values[name] = self.copies.get(value.address, value)
        self.work = replace(work, values=values)

    def identify(self, choice: Choice) -> Hashable:
        runner, program = self._build(choice)
        plan = runner.plan(program, self.work.numbers(program))
        assert plan is not None
        return program.digest, *(launch.geometry for launch in plan.launches)

    def time(self, choice: Choice) -> float:
        self._reset()
        job, runner = choice.apply(self.job, self.runner)
        routine = self.entry.perform(job, self.work, runner)[1]
        times: list[float] = []
        while len(times) < (_MAX_RUNS if sum(times) < _SECONDS else _MIN_RUNS):
            self._reset()
            times.append(self.runner.time(lambda: routine.run(self.work.words())))
        return median(times)

    def _build(self, choice: Choice) -> tuple[Runner, Program]:
        job, runner = choice.apply(self.job, self.runner)
        return runner, self.entry.program(job, self.work, runner)

    def _reset(self) -> None:
        for source, array in self.copies.items():
            self.runner.copy(0, 1, array.nbytes)([array.address, source], self.runner.stream())
