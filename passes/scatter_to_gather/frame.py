"""Positions, and what the host knows, as values in the kernel that gathers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, reduce
from typing import NamedTuple

from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from adlir.dialects import host
from adlir.passes.analysis.indices.algebra import Digit, Form, Poly
from adlir.passes.analysis.indices.ranges import Range
from adlir.passes.scatter_to_gather.positions import Linear, extent
from adlir.passes.scatter_to_gather.stencil import Shift, Stencil
from adlir.passes.support.builder import Builder, Renaming, Values
from adlir.passes.support.launch import Launch


class Point(NamedTuple):
    """The position `shift` from `base`, whose `coordinates` are i32 values, as are the counters."""

    base: tuple[SSAValue, ...]
    shift: Shift
    counters: Mapping[Digit, SSAValue]
    coordinates: Mapping[int, SSAValue]


class Frame:
    """`top` comes before all the code that gathers, which is in the kernel of `target`."""

    def __init__(self, stencil: Stencil, target: Launch, top: Builder) -> None:
        self.stencil = stencil
        self.target = target
        self.top = top
        self.argument = cache(self._argument)
        self.buffer = cache(self._buffer)
        self.number = cache(self._number)
        self.origin = cache(self._origin)
        self._copies: Renaming = {}

    def _argument(self, value: SSAValue) -> SSAValue:
        """An argument of the original kernel."""
        launch = self.stencil.launch
        if self.target is launch:
            return value
        return self.target.add_argument(launch.passed_as(value), value.name_hint or "given")

    def _buffer(self, buffer: SSAValue) -> SSAValue:
        """One that the kernel declares, or else the host."""
        if isinstance(buffer.owner, host.Buffer):
            return self.target.add_argument(buffer, "stage")
        return buffer

    def invariant(self, value: SSAValue) -> SSAValue:
        """A value that the original kernel computes from its arguments alone."""
        if not isinstance(value.owner, Operation):
            return self.argument(value)
        if value not in self._copies:
            self._copies |= {operand: self.invariant(operand) for operand in value.owner.operands}
            self.top.copy(value.owner, self._copies)
        return self._copies[value]

    def _number(self, value: Poly, kind: Attribute) -> SSAValue:
        """A host integer, modulo the width of `kind`."""
        if value.number is not None:
            return self.top.const(value.number, kind)
        if kind != i64:
            return self.top.resize(self.number(value, i64), kind)
        return self.target.add_argument(self.stencil.launch.formula(str(value)), "bound")

    def plus(
        self, b: Builder, value: SSAValue, form: Form, counters: Mapping[Digit, SSAValue]
    ) -> SSAValue:
        """`value + form`. The constant comes last, where an instruction can take it in."""
        kind, fixed = value.type, form.base.terms.get((), 0)
        value = b.add(value, self.number(form.base - fixed, kind))
        for digit, scale in form.digits.items():
            value = b.add(value, b.mul(b.resize(counters[digit], kind), self.number(scale, kind)))
        return b.add(value, fixed)

    def point(
        self, b: Builder, base: Values, shift: Shift, counters: Mapping[Digit, SSAValue]
    ) -> Point:
        positions = self.stencil.positions
        moved = zip(positions.axes, base, shift, strict=True)
        values = {k: self.plus(b, value, amount, counters) for k, value, amount in moved}
        for whole, start, divisor, remainder, quotient in reversed(positions.splits):
            total = b.add(b.mul(values[quotient], self.number(divisor, i32)), values[remainder])
            values[whole] = b.sub(total, self.number(start, i32))
        return Point(tuple(base), shift, counters, values)

    def digit(self, b: Builder, point: Point, digit: Digit) -> SSAValue:
        """The thread index or loop counter that `point` has."""
        for k, chain in self.stencil.positions.chains.items():
            if digit in chain:
                value = point.coordinates[k]
                for lower in chain[: chain.index(digit)]:
                    value = b.div(value, self.number(extent(lower), i32))
                return (
                    value if digit is chain[-1] else b.rem(value, self.number(extent(digit), i32))
                )
        return b.const(0, i32) if digit.kind == "index" else point.counters[digit]

    def dot(self, b: Builder, values: Values, steps: Sequence[Poly]) -> SSAValue:
        pairs = zip(values, steps, strict=True)
        return reduce(b.add, (b.mul(b.resize(v, i64), self.number(s, i64)) for v, s in pairs))

    def _origin(self, base: tuple[SSAValue, ...], steps: tuple[Poly, ...]) -> SSAValue:
        """For a `base` that is defined at the top."""
        return self.dot(self.top, base, steps)

    def evaluate(self, b: Builder, point: Point, linear: Linear) -> SSAValue:
        axes = [point.coordinates[k] for k in self.stencil.positions.axes]
        return self.plus(b, self.dot(b, axes, linear.steps), linear.rest, point.counters)

    def is_within(self, b: Builder, value: SSAValue, span: Range) -> SSAValue:
        low, high = (self.number(end, value.type) for end in span)
        return b.and_(b.compare("sge", value, low), b.compare("sle", value, high))

    def are_within(self, b: Builder, values: Values, box: Sequence[Range]) -> SSAValue:
        tests = (self.is_within(b, v, span) for v, span in zip(values, box, strict=True))
        return reduce(b.and_, tests, b.const(True, i1))
