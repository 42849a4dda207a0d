"""What a host function computes and assumes before a launch."""

from __future__ import annotations

import keyword
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from xdsl.dialects import func, gpu
from xdsl.dialects.builtin import (
    i64,
)
from xdsl.ir import Block, SSAValue

from adlir.dialects import formula, host
from adlir.dialects.signature import GEOMETRY
from adlir.passes.support.builder import Builder
from adlir.passes.support.values import (
    constant,
    from_attribute,
    text,
    to_attribute,
)

EXAMPLE = "adlir.example"
"""On a host function: the integer inputs, and sizes, of a call that it is to serve well."""
EXCLUSIVE = "adlir.exclusive"
"""On a host function that serves only calls for which the passes would have made the same code."""
GENERAL = "adlir.general"
"""On a host function that is to assume no more: every condition on the call counts as false."""

TYPICAL = dict(zip(GEOMETRY, (1024, 1, 1, 256, 1, 1, 0), strict=True))


class Formulas(ABC):
    """Names host values so that formulas can mention them, and decides on conditions."""

    def __init__(self, function: func.FuncOp, op: gpu.LaunchFuncOp) -> None:
        self.function = function
        self.op = op
        self._values: dict[str, SSAValue] = {}
        self._names: dict[SSAValue, str] = {}
        self._formulas: dict[str, SSAValue] = {}
        self._examples: dict[SSAValue, int | None] = {}

    @property
    def host(self) -> Builder:
        return Builder.before(self.op)

    def read(self, name: str) -> Any:
        return from_attribute(self.function.attributes.get(name))

    def write(self, name: str, data: Any) -> None:
        self.function.attributes[name] = to_attribute(data)

    @abstractmethod
    def label(self, value: SSAValue) -> str: ...

    def name(self, value: SSAValue) -> str:
        """What a formula calls this host integer."""
        if constant(value) is not None:
            return str(constant(value))
        if value not in self._names:
            stem = name = value.name_hint or "t"
            while name in self._values or name in formula.FUNCTIONS or keyword.iskeyword(name):
                name = f"{stem}{len(self._values)}" if name == stem else f"{name}x"
            self._values[name], self._names[value] = value, name
        return self._names[value]

    def device(self, key: str) -> str:
        value = self.host.op(host.DeviceOp, to=i64, key=key)
        value.name_hint = f"device_{key}"
        return self.name(value)

    def formula(self, expression: str, kind: Any = i64) -> SSAValue:
        if not formula.variables(expression):
            return self.host.const(formula.evaluate(expression, {}), kind)
        if kind != i64 or expression not in self._formulas:
            operands = [self._values[name] for name in formula.variables(expression)]
            value = self.host.emit(host.FormulaOp, operands, [kind], text=expression).results[0]
            if kind != i64:
                return value
            self._formulas[expression] = value
        return self._formulas[expression]

    def forget_erased(self) -> None:
        self._formulas = {e: v for e, v in self._formulas.items() if v.owner.parent is not None}

    def _example(self, value: SSAValue) -> int | None:
        if value not in self._examples:
            owner, found = value.owner, constant(value)
            example = TYPICAL | (self.read(EXAMPLE) or {})
            if isinstance(owner, host.FormulaOp):
                found = self._evaluate(owner.text.data, owner.values)
            elif isinstance(owner, host.DeviceOp):
                found = example.get(f"device {text(owner, 'key')}")
            elif isinstance(owner, Block | host.SizeOp):
                found = example.get(self.label(value if isinstance(owner, Block) else owner.buffer))
            self._examples[value] = found
        return self._examples[value]

    def _evaluate(self, expression: str, operands: Iterable[SSAValue]) -> int | None:
        numbers: list[Any] = [self._example(operand) for operand in operands]
        names = formula.variables(expression)
        return (
            None
            if None in numbers
            else formula.evaluate(expression, dict(zip(names, numbers, strict=True)))
        )

    def fails(self, condition: str) -> bool:
        """Whether the example is known to break `condition`."""
        if GENERAL in self.function.attributes and formula.variables(condition):
            return False
        if EXCLUSIVE in self.function.attributes and self._outcome(condition) is not None:
            self.decide([condition])
        return self._outcome(condition) == 0

    def _outcome(self, condition: str) -> int | None:
        return self._evaluate(
            condition, map(self._values.__getitem__, formula.variables(condition))
        )

    def decide(self, conditions: Iterable[str]) -> str | None:
        """Specialises the launch on whether all `conditions` hold, as they do in its example.

        Returns the first that fails there, or None. Either outcome becomes an assumption, so that a
        call with the other outcome gets code of its own. What the example leaves open is assumed.
        """
        conditions = list(dict.fromkeys(conditions))
        failed = [condition for condition in conditions if self._outcome(condition) == 0]
        if never := [condition for condition in failed if not formula.variables(condition)]:
            return never[0]
        conditions = [condition for condition in conditions if formula.variables(condition)]
        if GENERAL in self.function.attributes:
            return next(iter(conditions), None)
        if failed:
            conditions = [f"not ({' and '.join(conditions)})"]
        for condition in conditions:
            if not (value := self.formula(condition)).first_use:
                self.host.emit(host.AssumeOp, [value])
        return failed[0] if failed else None
