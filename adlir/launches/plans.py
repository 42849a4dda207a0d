"""Plans for a job whose integers move from launch to launch, as a step's number does."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from adlir.dialects import formula
from adlir.errors import AdlirError
from adlir.job import Derivative, Job
from adlir.runtime.program import Plan, Program
from adlir.runtime.runner import Runner, picker
from adlir.runtime.work import Work
from adlir.variants import Entry

T = TypeVar("T")
MAX_KEPT = 2**16
"""The most entries in a cache whose keys may move without end."""
_MAX_FOLLOWERS = 8


def keep(cache: dict[Any, T], key: Any, value: T, most: int = MAX_KEPT) -> T:
    if len(cache) >= most:
        cache.clear()
    cache[key] = value
    return value


class Target(NamedTuple):
    """A kernel, where it runs, and how its derivatives are compiled."""

    entry: Entry
    runner: Runner
    like: Derivative
    """Has the options of them all."""

    def fault(self, cause: str) -> AdlirError:
        return AdlirError(cause, self.entry.place, "this is a fault in adlir; please report it")


class Inputs(NamedTuple):
    """What a host function's plan is made from."""

    geometry: tuple[int, ...]
    sizes: Mapping[str, int | None]
    """Of the buffers, and None for null."""
    integers: Mapping[str, int]
    """The position of each among the words."""

    def work(self, words: Sequence[int]) -> Work:
        numbers = {name: words[position] for name, position in self.integers.items()}
        return Work(self.geometry, {**self.sizes, **numbers})


Prepare = Callable[[Program, Plan], tuple[T, Sequence[int]]]
"""Makes something of a plan's buffers and grids, and names the other registers that it needs."""


class Plans(Generic[T]):
    """Gives what `prepare` has made for some words, and the values of its registers."""

    def __init__(self, target: Target, job: Job, inputs: Inputs, prepare: Prepare[T]) -> None:
        self.target = target
        self.job = job
        self.inputs = inputs
        self.prepare = prepare
        self.relevant: frozenset[int] = frozenset()
        """The positions of the words on which the answers so far depend."""
        self.forget()

    def forget(self) -> None:
        self._followers: list[tuple[T, _Follower]] = []
        self._known = picker(sorted(self.relevant)), dict[Any, tuple[T, Sequence[int]]]()

    def __call__(self, words: Sequence[int]) -> tuple[T, Sequence[int]]:
        pick, known = self._known
        if found := known.get(key := pick(words)):
            return found
        for made, follower in self._followers:
            if (values := follower(words)) is not None:
                return keep(known, key, (made, values))
        return self._plan(words)

    def _plan(self, words: Sequence[int]) -> tuple[T, Sequence[int]]:
        (entry, runner, *_), work = self.target, self.inputs.work(words)
        program = entry.program(self.job, work, runner)
        if (plan := runner.plan(program, work.numbers(program))) is None:
            raise self.target.fault("the code that was compiled for this launch does not suit it")
        made, wanted = self.prepare(program, plan)
        follower = _Follower(program, plan, self.inputs.integers, wanted)
        self.relevant |= set(follower.positions.values())
        self._known = picker(sorted(self.relevant)), {}
        self._followers = [(made, follower), *self._followers][:_MAX_FOLLOWERS]
        return made, [plan.registers[register] for register in wanted]


class _Follower:
    """Repeats only those steps of a plan that depend on the integers which have been seen to move.

    It gives None where an assumption breaks, or a buffer or a grid would change.
    """

    def __init__(
        self, program: Program, plan: Plan, integers: Mapping[str, int], wanted: Sequence[int]
    ) -> None:
        self.steps = program.data["steps"]
        self.registers = plan.registers
        self.wanted = wanted
        self.positions = {
            register: integers[name]
            for register, name in enumerate(program.inputs)
            if name in integers and name in program.relevant_inputs
        }
        self._moving: set[int] = set()
        self._state = self._compile()

    def __call__(self, words: Sequence[int]) -> Sequence[int] | None:
        pick, still, follow = self._state
        if pick(words) != still:
            self._moving |= {r for r, k in self.positions.items() if words[k] != self.registers[r]}
            *_, follow = self._state = self._compile()
        return follow(words)

    def _compile(self) -> tuple[Callable[[Any], Any], Any, Callable[[Any], Sequence[int] | None]]:
        moved = set(self._moving)
        still = {r: k for r, k in self.positions.items() if r not in moved}
        values = tuple(self.registers[register] for register in still)
        if not moved:
            found = [self.registers[register] for register in self.wanted]
            return picker([*still.values()]), values, lambda _: found

        def term(register: int) -> str:
            return f"r{register}" if register in moved else f"({self.registers[register]})"

        lines = [f"r{register} = words[{self.positions[register]}]" for register in moved]
        for name, register, operands, detail in self.steps:
            if name == "formula" and not moved.isdisjoint(operands):
                terms = dict(zip(formula.variables(detail), map(term, operands), strict=True))
                text = re.sub(r"\b[A-Za-z_]\w*\b(?!\()", lambda w: terms.get(w[0], w[0]), detail)
                lines.append(f"r{register} = int({text})")
                moved.add(register)
                continue
            for operand in moved.intersection(operands[:7]):
                is_test = name in ("assume", "require")
                differs = "== 0" if is_test else f"!= {self.registers[operand]}"
                lines.append(f"if r{operand} {differs}: return None")
        lines.append(f"return [{', '.join(map(term, self.wanted))}]")
        space: dict[str, Any] = {"__builtins__": {"int": int}, **formula.FUNCTIONS}
        exec("\n    ".join(["def follow(words):", *lines]), space)  # of formulas that were checked
        return picker([*still.values()]), values, space["follow"]
