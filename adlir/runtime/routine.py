"""Carries out a plan: once to begin with, and again for any call that differs only in its words."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from adlir.dialects.signature import GEOMETRY, VECTOR_BYTES
from adlir.errors import AdlirError
from adlir.runtime.arrays import Allocator, Library
from adlir.runtime.dtypes import DType
from adlir.runtime.program import Plan, Program
from adlir.runtime.runner import WORD, KernelFault, Runner, Step, on_device
from adlir.runtime.work import Fresh, Placed, Work

_SMALLEST_SHARE = 1 / 64
_SMALL = 2**20
"""Temporaries up to this many bytes share an allocation."""
_ALIGNMENT = 256
_TINY, _TINY_ALIGNMENT = 2**17, 32
"""Results share an allocation and a fill up to this many bytes, where the host sets the pace."""


class _Tiny(NamedTuple):
    allocate: Allocator
    make: Callable[..., Any]
    parts: list[tuple[str, int, tuple[int, ...], DType, int]]
    """Each result's name, position, shape, type and offset."""


class Routine:
    """The allocations and steps of a plan. It holds no array, and threads may share it.

    Its words are those of the call, then the program's registers, then its own temporaries.
    """

    def __init__(self, runner: Runner, program: Program, plan: Plan, work: Work) -> None:
        self.runner = runner
        self.program = program
        self._given = {name: k for k, name in enumerate(work.named_words())}
        self._first = len(self._given)
        self._tail = [*work.geometry, *(n % WORD for n in plan.registers[len(GEOMETRY) :])]
        self._results = dict.fromkeys(work.results)
        self._outputs: list[tuple[str, int, Allocator]] = []
        self._tiny: _Tiny | None = None
        self._exports: list[tuple[str, Library]] = []
        self._temporaries: dict[int, int] = {}
        self._zeroed: list[tuple[int, int]] = []
        self._steps: list[Step] = []
        self._undo: list[Step] = []
        self._commit: list[Step] = []
        """The additions to the caller's arrays, which wait until the run is known to be good."""
        self._at = [self._first + register for register in range(len(self._tail))]
        """The position of each register among the words."""
        self._take_inputs(work)
        if plan.reports or runner.finds_faults:
            self._back_up(work)
        self._make_buffers(plan, work)
        self._make_echoes(plan, work)
        self._steps[:0] = runner.fill(self._zeroed)
        for launch in plan.launches:
            positions = [self._at[register] for register in launch.arguments]
            self._steps.append(runner.launch(program, launch, positions))
        self._reports = [(register, self._at[register]) for register in plan.reports]
        self._scratch = list(self._allocations())
        self.scratch_bytes = sum(n + -n % _ALIGNMENT for n in self._temporaries.values())

    def _temporary(self, nbytes: int) -> int:
        self._tail.append(0)
        self._temporaries[position := self._first + len(self._tail) - 1] = nbytes
        return position

    def _take_inputs(self, work: Work) -> None:
        for register, name in list(enumerate(self.program.inputs))[len(GEOMETRY) :]:
            self._tail[register] = 0
            if name in self._given:
                self._at[register] = self._given[name]
            if name in work.sums and (nbytes := work.number(name)):
                total = self._at[register] = self._temporary(nbytes)
                self._zeroed.append((total, nbytes))
                terms, layout = work.sums[name]
                for term in terms:
                    self._steps += self.runner.add(total, self._given[term], nbytes, layout)

    def _back_up(self, work: Work) -> None:
        """For a run that may stop short, or have to be repeated."""
        inputs = self.program.inputs
        added = [inputs[register] for register in self.program.outputs if register < len(inputs)]
        for name in (*work.written, *added):
            if nbytes := work.number(name):
                copy, array = self._temporary(nbytes), self._given[name]
                self._steps.append(self.runner.copy(copy, array, nbytes))
                self._undo.append(self.runner.copy(array, copy, nbytes))

    def _make_buffers(self, plan: Plan, work: Work) -> None:
        runner, tiny = self.runner, self._share_tiny_results(plan, work)
        words = work.words()
        for kind, register, nbytes, source in plan.buffers:
            if nbytes >= 2**62:
                raise MemoryError
            name, position = self.program.outputs.get(register, ""), self._at[register]
            if name in tiny:
                continue
            result = work.results.get(name)
            if isinstance(result, Fresh):
                self._allocate(name, position, result)
            elif isinstance(result, Placed) and not words[self._given[result.name]] % VECTOR_BYTES:
                position = self._at[register] = self._given[result.name]
            elif nbytes:
                self._temporaries[position] = nbytes
                if isinstance(result, Placed):
                    self._commit.append(runner.copy(self._given[result.name], position, nbytes))
                elif result:
                    target = self._given[result.names[0]]
                    self._commit += runner.add(target, position, nbytes, result.layout)
            elif kind == "clone":  # so that a null pointer stays null, and no other becomes so
                self._at[register] = self._at[source]
            if kind == "zeros" and nbytes:
                self._zeroed.append((position, nbytes))
            elif kind == "clone" and nbytes:
                self._steps.append(runner.copy(position, self._at[source], nbytes))

    def _allocate(self, name: str, position: int, result: Fresh) -> None:
        library, shape, dtype = result
        self._outputs.append((name, position, library.allocator(shape, dtype, self.runner.device)))
        self._exports += [(name, library)] if library.is_foreign else []

    def _make_echoes(self, plan: Plan, work: Work) -> None:
        made = {self.program.outputs.get(buffer.register): buffer for buffer in plan.buffers}
        for name, source in work.echoes.items():
            result, (_, register, nbytes, _) = work.results[name], made[source]
            if isinstance(result, Placed):
                position = self._given[result.name]
            else:
                assert isinstance(result, Fresh)
                self._tail.append(0)
                self._allocate(name, position := self._first + len(self._tail) - 1, result)
            self._commit.append(self.runner.copy(position, self._at[register], nbytes))

    def _share_tiny_results(self, plan: Plan, work: Work) -> set[str]:
        """Gives their names. Those that start from zero come first, and the smallest of them."""
        library, parts, end, zeroed = self.runner.library, [], 0, 0
        for kind, register, nbytes, _ in sorted(
            plan.buffers, key=lambda b: (b[0] != "zeros", b[2])
        ):
            result = work.results.get(name := self.program.outputs.get(register, ""))
            is_ours = isinstance(result, Fresh) and result.library is library
            if is_ours and kind != "clone" and 0 < nbytes <= _TINY - end:
                assert isinstance(result, Fresh)
                parts.append((name, self._at[register], result.shape, result.dtype, end))
                end += nbytes + -nbytes % _TINY_ALIGNMENT
                zeroed = end if kind == "zeros" else zeroed
        if len(parts) < 2 or not (make := library.part_maker()):
            return set()
        self._tiny = _Tiny(library.scratch(end, self.runner.device), make, parts)
        self._zeroed += [(parts[0][1], zeroed)] if zeroed else []
        return {name for name, *_ in parts}

    def _allocations(self) -> Iterator[tuple[Allocator, list[tuple[int, int]]]]:
        """Each with the positions of the temporaries that it holds, and their offsets."""
        library, device = self.runner.library, self.runner.device
        shared, end = [], 0
        for position, nbytes in self._temporaries.items():
            if nbytes > _SMALL:
                yield library.scratch(nbytes, device), [(position, 0)]
            else:
                shared.append((position, end))
                end += nbytes + -nbytes % _ALIGNMENT
        if shared:
            yield library.scratch(end, device), shared

    def run(self, words: list[int]) -> dict[str, Any] | None:
        """The new arrays by name, or None if a tape was too short. Extends `words`.

        After None or MemoryError, the caller's arrays are as they were.
        """
        runner = self.runner
        previous = runner.device
        try:
            previous = runner.enter()
            stream, results, memory = runner.stream(), self._results.copy(), []
            is_captured = bool(self._scratch) and runner.is_capturing(stream)
            if is_captured and self._reports:
                cause = (
                    "a CUDA graph cannot capture this gradient: its tape's length depends on data"
                )
                raise AdlirError(cause, runner.place, "back.explain shows which loop that is")
            words += self._tail
            for name, position, allocate in self._outputs:
                results[name], words[position] = allocate()
            if self._tiny:
                allocate, make, pieces = self._tiny
                owner, address = allocate()
                for name, position, shape, dtype, offset in pieces:
                    results[name] = make(shape, dtype, owner, offset)
                    words[position] = address + offset
            for allocate, parts in self._scratch:
                owner, address = allocate()
                memory.append(owner)
                for position, offset in parts:
                    words[position] = address + offset
            if is_captured and not runner.library.serves_graphs:
                self.program.captured += memory
            if not self._attempt(words, stream):
                return None
            for name, library in self._exports:
                results[name] = library.export(results[name])
            return results
        except runner.errors as problem:
            raise runner.failure(problem) from None
        finally:
            if previous != runner.device:
                runner.leave(previous)

    def _attempt(self, words: list[int], stream: int) -> bool:
        try:
            for step in self._steps:
                step(words, stream)
        except KernelFault:
            for step in self._undo:
                step(words, stream)
            raise
        is_complete = True
        for register, position in self._reports:
            if needed := self.runner.read(words[position], stream):
                self.program.grow(register, needed)
                is_complete = False
        for step in self._commit if is_complete else self._undo:
            step(words, stream)
        return is_complete


def require_bounds(plan: Plan | None) -> None:
    if plan and plan.fault:
        raise KernelFault(*plan.fault, "check the sizes that are passed, and the grid")


def perform(
    runner: Runner, choose: Callable[[], Program], work: Work, budget: int | None = None
) -> tuple[dict[str, Any], Routine]:
    """Runs until the tapes are long enough, and fit. Gives the results, and what made them.

    Other tapes may call for another program, so it asks again. `budget` bounds all temporaries.
    """
    least = WORD
    while True:
        program = choose()
        plan = runner.plan(program, work.numbers(program))
        if plan is None:
            cause = "the code that was compiled for this call does not suit it"
            raise AdlirError(cause, runner.place, "this is a fault in adlir; please report it")
        require_bounds(plan)
        try:
            with on_device(runner):
                routine = Routine(runner, program, plan, work)
            if budget is not None and routine.scratch_bytes > budget:
                least = min(least, routine.scratch_bytes)
                if not runner.tape_limit:
                    cause = f"the budget of {budget} bytes on the device is too small"
                    hint = "smaller blocks need less; back.explain shows what is on tape"
                    raise AdlirError(f"{cause}: the call needs {least} bytes", runner.place, hint)
                room = max(budget - (routine.scratch_bytes - plan.tape_bytes), 0)
                runner.memory = room if room < runner.tape_limit else 0
            elif (results := routine.run(work.words())) is not None:
                return results, routine
            else:
                least = WORD
        except MemoryError:
            if runner.share <= _SMALLEST_SHARE:
                needed = sum(buffer.nbytes for buffer in plan.buffers) >> 20
                cause = f"out of memory: the call needs {needed} MiB"
                raise AdlirError(cause, runner.place) from None
            runner.share /= 2
            program.forget_plans()
