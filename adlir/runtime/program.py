"""A compiled host function: what it assumes, what it allocates and what it launches."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from adlir import cache
from adlir.dialects import formula
from adlir.errors import Place

_PLANS = 256
_FIRST_GUESS, _FIRST_OF_SEVERAL = 16, 4
"""The lengths of nested loops multiply, and a guess never shrinks."""


class Buffer(NamedTuple):
    kind: str
    """One of "alloc", "zeros" and "clone"."""
    register: int
    nbytes: int
    source: int = -1


class KernelLaunch(NamedTuple):
    kernel: str
    geometry: tuple[int, ...]
    arguments: list[int]
    """The register of each."""


@dataclass
class Plan:
    """A program with all its integers worked out. Only the addresses are left open."""

    registers: list[int]
    buffers: list[Buffer] = field(default_factory=list)
    launches: list[KernelLaunch] = field(default_factory=list)
    reports: list[int] = field(default_factory=list)
    """The registers of the buffers in which kernels ask for more capacity."""
    fault: tuple[str, Place] | None = None
    """Why it must not run."""
    tape_bytes: int = 0
    """Among those of the buffers."""


class Program:
    """`data` is what the compiler wrote, and the cache keeps.

    Its steps are `[name, register, operands, detail]`, after the operations of the `host` dialect.
    The first registers hold the inputs.
    """

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self.inputs: list[str] = data["inputs"]
        self.outputs: dict[int, str] = {register: name for name, register in data["outputs"]}
        self.capacities: dict[int, int] = {}
        self.loaded: dict[int, Any] = {}
        """For each device, the code as its runner has loaded it."""
        self.captured: list[Any] = []
        """Temporaries whose addresses are in a CUDA graph, and which no pool may hand out again."""
        self._plans: dict[Hashable, Plan | None] = {}
        used = {
            register
            for name, _, operands, _ in data["steps"]
            for register in (operands[:7] if name == "launch" else operands)
        }
        self._relevant = sorted(r for r in used if r < len(self.inputs))
        self.relevant_inputs = {self.inputs[register] for register in self._relevant}
        """The names of those that a plan depends on."""

    @cached_property
    def digest(self) -> str:
        """The same for programs that do the same."""
        return cache.digest([self.data["code"], self.data["steps"]])

    @property
    def copied_inputs(self) -> set[str]:
        """The names of those that a kernel gets a copy of."""
        sources = (operands[0] for name, _, operands, _ in self.data["steps"] if name == "clone")
        return {self.inputs[register] for register in sources if register < len(self.inputs)}

    def plan(
        self, numbers: Sequence[int], device: Hashable, ask: Callable[[str], int]
    ) -> Plan | None:
        """None if the call breaks an assumption. For a buffer, `numbers` has its size.

        `device` stands for the answers of `ask`.
        """
        key = (device, *(numbers[register] for register in self._relevant))
        try:
            return self._plans[key]
        except KeyError:
            if len(self._plans) >= _PLANS:
                self.forget_plans()
            plan = self._plans[key] = self._work_out(numbers, ask)
            return plan

    def forget_plans(self) -> None:
        self._plans = {}

    def grow(self, report: int, needed: int) -> None:
        """With a margin, since the next run may need a little more again."""
        self.capacities[report] = max(needed + needed // 4, self.capacities.get(report, 0))
        self.forget_plans()

    def _work_out(self, numbers: Sequence[int], ask: Callable[[str], int]) -> Plan | None:
        registers = [*numbers, *[0] * (self.data["registers"] - len(numbers))]
        plan = Plan(registers)
        is_single = sum(step[0] == "capacity" for step in self.data["steps"]) == 1
        first = _FIRST_GUESS if is_single else _FIRST_OF_SEVERAL
        for name, register, operands, detail in self.data["steps"]:
            values = [registers[operand] for operand in operands]
            if name == "constant":
                registers[register] = detail
            elif name == "formula":
                variables = dict(zip(formula.variables(detail), values, strict=True))
                registers[register] = formula.evaluate(detail, variables)
            elif name == "size":
                registers[register] = values[0]
            elif name == "device":
                registers[register] = ask(detail)
            elif name == "assume":
                if not values[0]:
                    return None
            elif name == "require":
                plan.fault = plan.fault or (None if values[0] else (detail[0], Place(*detail[1])))
            elif name == "capacity":
                registers[register] = self.capacities.get(register + 1, first)
                plan.buffers.append(Buffer("zeros", register + 1, 8))
                plan.reports.append(register + 1)
            elif name == "launch":
                plan.launches.append(KernelLaunch(detail, tuple(values[:7]), operands[7:]))
            else:
                plan.buffers.append(Buffer(name, register, values[0], operands[0]))
                plan.tape_bytes += values[0] if (name, detail) == ("alloc", "tape") else 0
        return plan
