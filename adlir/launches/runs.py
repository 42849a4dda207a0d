"""Runs a compiled host function on memory that is all the caller's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import NamedTuple, Protocol

from adlir.dialects.signature import VECTOR_BYTES, Layout
from adlir.job import Job
from adlir.launches.plans import Inputs, Plans, Target
from adlir.runtime.program import Buffer, Plan, Program
from adlir.runtime.runner import WORD, KernelFault, Step, picker

Scratch = Callable[[int], int]
"""Gives the address of so many bytes, aligned to 256, which are free again once the run returns."""
_ALIGNMENT = 256
_NOWHERE = 256
"""For a pointer that is not null, and through which nothing is reached."""


class Queue(Protocol):
    """The device's work, in order."""

    def run(self, steps: Sequence[Step], words: list[int], addresses: Collection[int]) -> None: ...
    def read(self, address: int) -> int: ...


class Output(NamedTuple):
    """Where a buffer that the host function returns belongs."""

    position: int
    added_as: Layout | None = None
    """Without it, the buffer takes the place of what is there."""
    is_zero: bool = False
    """Whether that is zeros already."""


@dataclass
class Binding:
    """How the inputs and outputs of a host function, by name, are found among a run's words."""

    positions: dict[str, int]
    """A number that has none is zero."""
    sizes: dict[str, int | None]
    count: int
    """Of the words."""
    outputs: dict[str, Output] = field(default_factory=dict)
    unread: Collection[str] = ()
    """The inputs of which a copy need not have the contents."""
    expendable: Collection[str] = ()
    """Those that may be changed in place of a copy."""
    absent: Collection[str] = ()
    """Those whose words mean nothing."""

    def add(self, size: int | None, *names: str) -> int:
        """One more word, for a buffer of that size or else a number."""
        self.positions |= dict.fromkeys(names, self.count)
        self.sizes |= dict.fromkeys(names if size is not None else (), size)
        self.count += 1
        return self.count - 1


class Run:
    def __init__(
        self,
        target: Target,
        job: Job,
        geometry: tuple[int, ...],
        integers: Mapping[str, int],
        binding: Binding,
    ) -> None:
        def prepare(program: Program, plan: Plan) -> tuple[_Steps, Sequence[int]]:
            if plan.fault:
                raise KernelFault(*plan.fault, "check the sizes that are passed, and the grid")
            steps = _Steps(target, program, plan, binding)
            steps.signed += [k for k in integers.values() if k in steps.passed]
            return steps, steps.registers

        self._plans = Plans(target, job, Inputs(geometry, binding.sizes, integers), prepare)

    def scratch(self, words: Sequence[int]) -> int:
        """Compiles it, if need be. Only the integers among the words count."""
        return self._plans(words)[0].scratch

    def __call__(self, given: Sequence[int], queue: Queue, scratch: Scratch | None) -> None:
        made, values = self._plans(given)
        words = [*given, *values, *made.tail]
        for position in made.signed:
            words[position] %= WORD
        if made.scratch:
            assert scratch is not None
            start = scratch(made.scratch)
            for position, offset in made.temporaries:
                words[position] = start + offset
        queue.run(made.steps, words, made.addresses)
        is_complete = True
        for register, position in made.reports:
            if needed := queue.read(words[position]):
                made.program.grow(register, needed)
                is_complete = False
        if last := made.commit if is_complete else made.undo:
            queue.run(last, words, made.addresses)
        if not is_complete:
            self._plans.forget()
            self(given, queue, scratch)


class _Steps:
    """After the run's own words come the values of its `registers`, and then its `tail`."""

    def __init__(self, target: Target, program: Program, plan: Plan, binding: Binding) -> None:
        self.target, self.runner = target, target.runner
        self.program, self.binding = program, binding
        arguments = [register for launch in plan.launches for register in launch.arguments]
        buffers = {buffer.register for buffer in plan.buffers}
        first = len(program.inputs)
        self.registers = sorted({r for r in arguments if r >= first} - buffers)
        self._at = {register: binding.count + k for k, register in enumerate(self.registers)}
        self.signed = list(self._at.values())
        self.tail: list[int] = []
        self.temporaries: list[tuple[int, int]] = []
        self.scratch = 0
        self.steps: list[Step] = []
        self.commit: list[Step] = []
        self.undo: list[Step] = []
        self._zeroed: list[tuple[int, int]] = []
        sources = [buffer.source for buffer in plan.buffers if buffer.kind == "clone"]
        self._uses = Counter([*set(arguments), *sources])
        for register, name in enumerate(program.inputs):
            self._at[register] = self._take(name, plan.registers[register])
        for register in set(arguments) - buffers:
            self._require_present(register)
        if plan.reports:
            self._back_up(plan)
        for buffer in plan.buffers:
            self._make(buffer, may_repeat=bool(plan.reports))
        self.steps[:0] = self._fills()
        for launch in plan.launches:
            positions = [self._at[register] for register in launch.arguments]
            self.steps.append(self.runner.launch(program, launch, positions))
        self.passed = {self._at[register] for register in arguments}
        self.reports = [(register, self._at[register]) for register in plan.reports]
        self.addresses = {
            k for name, k in binding.positions.items() if binding.sizes.get(name) is not None
        }
        self.addresses |= {output.position for output in binding.outputs.values()}
        self.addresses |= {position for position, _ in self.temporaries}

    def _constant(self, value: int) -> int:
        self.tail.append(value)
        return self.binding.count + len(self.registers) + len(self.tail) - 1

    def _take(self, name: str, planned: int) -> int:
        if name in self.binding.positions:
            return self.binding.positions[name]
        return self._constant(planned if self.binding.sizes.get(name) is None else _NOWHERE)

    def _require_present(self, register: int) -> None:
        inputs = self.program.inputs
        if register < len(inputs) and inputs[register] in self.binding.absent:
            raise self.target.fault(f"the gradient reads '{inputs[register]}', which was not kept")

    def _temporary(self, nbytes: int) -> int:
        position = self._constant(_NOWHERE)
        if nbytes:
            self.temporaries.append((position, self.scratch))
            self.scratch += nbytes + -nbytes % _ALIGNMENT
        return position

    def _back_up(self, plan: Plan) -> None:
        """For a run that may have to be repeated with longer tapes."""
        for register in self.program.outputs:
            if register < len(self.program.inputs) and (nbytes := plan.registers[register]):
                copy, given = self._temporary(nbytes), self._at[register]
                self.steps.append(self.runner.copy(copy, given, nbytes))
                self.undo.append(self.runner.copy(given, copy, nbytes))

    def _make(self, buffer: Buffer, may_repeat: bool) -> None:
        (kind, register, nbytes, source), binding = buffer, self.binding
        output = binding.outputs.get(self.program.outputs.get(register, ""))
        origin = self.program.inputs[source] if kind == "clone" else ""
        if origin and not nbytes:
            self._at[register] = self._at[source]
            return
        if origin in binding.expendable and self._uses[source] == 1 and not (may_repeat or output):
            self._at[register] = self._at[source]
            return
        busy = {self._at[r] for r in self._uses if r < len(self.program.inputs)}
        if output and not output.added_as and output.position not in busy:
            position, is_zero = output.position, output.is_zero
        else:
            position, is_zero = self._temporary(nbytes), False
            if output and nbytes:
                self.commit += self._delivery(output, position, nbytes)
        self._at[register] = position
        if kind == "zeros" and nbytes and not is_zero:
            self._zeroed.append((position, nbytes))
        elif origin and origin not in binding.unread:
            self._require_present(source)
            self.steps.append(self.runner.copy(position, self._at[source], nbytes))

    def _delivery(self, output: Output, position: int, nbytes: int) -> list[Step]:
        if output.added_as:
            return self.runner.add(output.position, position, nbytes, output.added_as)
        return [self.runner.copy(output.position, position, nbytes)]

    def _fills(self) -> list[Step]:
        """Those that share a launch must be aligned, and a window need not be."""
        together = self.runner.fill(self._zeroed) if self._zeroed else []
        if len(self._zeroed) < 2:
            return together
        singly = [step for buffer in self._zeroed for step in self.runner.fill([buffer])]
        pick = picker([position for position, _ in self._zeroed])

        def fill(words: list[int], stream: int) -> None:
            for step in singly if reduce(or_, pick(words)) % VECTOR_BYTES else together:
                step(words, stream)

        return [fill]
