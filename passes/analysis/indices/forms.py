"""The `Form` of each integer and address in a kernel."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from xdsl.dialects import arith, gpu, scf
from xdsl.ir import BlockArgument, Operation, SSAValue

from adlir.dialects import ad
from adlir.passes.analysis.indices.algebra import Digit, Form, Poly
from adlir.passes.support.folding import INVERSE, MIRRORED
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop
from adlir.passes.support.values import (
    ancestors,
    axis,
    bits,
    constant,
    offsets_of,
    predicate,
    producer,
)

_LARGEST = 64
"""The most terms in a form. A longer sum is treated as data."""


class Counting(NamedTuple):
    """A counted loop: its iterations are those with `counter * step < span`."""

    counter: Digit
    start: Form
    span: Form
    step: Poly
    is_reversed: bool


class Forms:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self._forms: dict[SSAValue, Form] = {}
        self._digits: dict[Hashable, Digit] = {}
        self._countings: dict[Operation, Counting | None] = {}
        self.threads = [self._index("threadIdx", k, launch.op.operands[3 + k]) for k in range(3)]
        self.blocks = [self._index("blockIdx", k, launch.grid(k)) for k in range(3)]

    def _index(self, name: str, k: int, extent: SSAValue) -> Digit:
        return Digit("index", f"{name}.{'xyz'[k]}", (Form(Poly(self.launch.name(extent))),))

    def symbol(self, expression: str) -> Poly:
        """A name for a host expression that is no polynomial."""
        return Poly(self.launch.name(self.launch.formula(expression)))

    def address(self, pointer: SSAValue) -> tuple[SSAValue, Form]:
        """The pointer that `pointer` is an offset from, and that offset."""
        base, amounts = offsets_of(pointer)
        total = sum(map(self.of, reversed(amounts)), Form())
        return base, total.within(-(2**63), 2**63 - 1)

    def exact(self, value: SSAValue, signed: bool = True) -> Form:
        """A form that equals `value` outright."""
        width = bits(value.type)
        if constant(value) is not None and not signed:
            return Form(constant(value) % 2**width)
        form = self.of(value)
        if constant(value) is not None or (signed and value.owner is self.launch.body):
            return form
        return (
            form.within(-(2 ** (width - 1)), 2 ** (width - 1) - 1)
            if signed
            else form.within(0, 2**width - 1)
        )

    def of(self, value: SSAValue) -> Form:
        if value not in self._forms:
            form = self._derive(value)
            is_small = form and len(form.digits) + len(form.base.terms) + len(form.fits) <= _LARGEST
            self._forms[value] = form if form and is_small else Form.of(Digit("data", "data"))
        return self._forms[value]

    def _derive(self, value: SSAValue) -> Form | None:
        if constant(value) is not None:
            return Form(constant(value))
        if isinstance(value, BlockArgument):
            return self._argument(value)
        op = value.owner
        assert isinstance(op, Operation)
        kind, operands = type(op), tuple(op.operands)
        if kind in (gpu.ThreadIdOp, gpu.BlockIdOp):
            return Form.of((self.threads if kind is gpu.ThreadIdOp else self.blocks)[axis(op)])
        if kind in (gpu.BlockDimOp, gpu.GridDimOp):
            return (self.threads if kind is gpu.BlockDimOp else self.blocks)[axis(op)].parts[0]
        if kind in (arith.AddiOp, arith.SubiOp):
            return self.of(operands[0]) + self.of(operands[1]) * (1 if kind is arith.AddiOp else -1)
        if kind is arith.MuliOp:
            first, second = sorted(map(self.of, operands), key=lambda form: len(form.digits))
            return None if first.digits else (second * first.base).needing(first.fits)
        if kind in (arith.TruncIOp, arith.IndexCastOp) and bits(value.type) <= bits(
            operands[0].type
        ):
            return self.of(operands[0])
        if kind in (arith.ExtSIOp, arith.ExtUIOp, arith.IndexCastOp):
            return self._widened(operands[0], kind is not arith.ExtUIOp)
        if kind in (arith.DivSIOp, arith.DivUIOp, arith.RemSIOp, arith.RemUIOp):
            is_signed = kind in (arith.DivSIOp, arith.RemSIOp)
            divisor = self.exact(operands[1], is_signed)
            return self._divide(operands[0], divisor, is_signed)[
                kind in (arith.RemSIOp, arith.RemUIOp)
            ]
        if kind in (arith.MinSIOp, arith.MaxSIOp, arith.MinUIOp, arith.MaxUIOp):
            pair = [self.exact(v, kind in (arith.MinSIOp, arith.MaxSIOp)) for v in operands]
            return self._choice(op.name[6:9], *pair)
        if kind is arith.SelectOp and bits(value.type) > 1:
            pair = [self.exact(operand) for operand in operands[1:]]
            return self._rotation(operands[0], *pair) or self._choice("either", *pair)
        if kind is ad.RecordedOp:
            return self.of(operands[0])
        return self._bitwise(kind, operands) if len(operands) == 2 else None

    def _argument(self, value: BlockArgument) -> Form | None:
        if value.block is self.launch.body:
            return Form(Poly(self.launch.name(self.launch.passed_as(value))))
        op = value.block.parent_op()
        if type(op) is not scf.ForOp or value.index or not (counting := self.counting(op)):
            return None
        counter = Form.of(counting.counter, counting.span.fits)
        if counting.is_reversed:
            return self.of(op.ub) - Form(1) - counter
        return counting.start + counter * counting.step

    def _widened(self, narrow: SSAValue, signed: bool) -> Form:
        if not any(digit.kind == "data" and not digit.parts for digit in self.of(narrow).digits):
            return self.exact(narrow, signed)
        if bits(narrow.type) > 16 or signed:
            return Form.of(self._digit(("wide", narrow, signed), "data"))
        return Form.of(
            self._digit(("wide", narrow), "data", Form(0), Form(2 ** bits(narrow.type) - 1))
        )

    def _bitwise(self, kind: type[Operation], operands: tuple[SSAValue, ...]) -> Form | None:
        amount = constant(operands[1])
        if not isinstance(amount, int) or amount < 0:
            return None
        if kind is arith.ShLIOp and amount < 64:
            return self.of(operands[0]) * 2**amount
        if kind in (arith.ShRUIOp, arith.ShRSIOp) and amount < 64:
            return self._divide(operands[0], Form(2**amount), kind is arith.ShRSIOp)[0]
        if kind is not arith.AndIOp:
            return None
        if amount & (amount + 1) or self.of(operands[0]).is_opaque:
            return Form.of(self._digit(("mask", *operands), "data", Form(0), Form(amount)))
        return self._divide(operands[0], Form(amount + 1), False)[1]

    def _digit(self, key: Hashable, kind: str, *parts: Form, divisor: Poly | None = None) -> Digit:
        label = "a loop's counter" if kind == "counter" else "data"
        return self._digits.setdefault(key, Digit(kind, label, parts, divisor or Poly()))

    def _choice(self, kind: str, first: Form, second: Form) -> Form:
        fits = first.fits + second.fits
        if kind != "either" and not first.digits and not second.digits:
            return Form(self.symbol(f"{kind}({first.base}, {second.base})"), None, fits)
        return Form.of(Digit(kind, "data", (first, second)), fits)

    def _rotation(self, condition: SSAValue, then: Form, otherwise: Form) -> Form | None:
        """A periodic border: `x == 0 ? n - 1 : x - 1` or `x + 1 < n ? x + 1 : x + 1 - n`."""
        if (test := producer(condition, arith.CmpiOp)) is None:
            return None
        name, main, rare = predicate(test), otherwise, then
        if not (main.digits and main.base.number):
            name, main, rare = INVERSE[name], then, otherwise
        left, right = (self.exact(v, signed=name[0] != "u") for v in test.operands)
        gap, relation = left - right, name[-2:]
        if gap.varying != main.varying:
            gap, relation = gap * -1, MIRRORED[relation]
        is_shift = main.digits and main.base.number and not main.is_opaque
        if not is_shift or gap.varying != main.varying or rare.digits not in ({}, main.digits):
            return None
        is_up = (main.base.number or 0) < 0
        if relation not in (("eq", "lt", "le") if is_up else ("eq", "gt", "ge")):
            return None
        end = main.base - gap.base + {"lt": -1, "gt": 1}.get(relation, 0)
        other = rare.base + (end - main.base if rare.digits else 0)
        if (other - end).number in (-1, 0, 1):  # a clamp
            return None
        parts = (Form(main.base, main.digits), Form(end), Form(other))
        return Form.of(
            self._digit(parts, "up" if is_up else "down", *parts), main.fits + rare.fits + gap.fits
        )

    def _divide(self, value: SSAValue, by: Form, signed: bool) -> tuple[Form | None, Form | None]:
        """The quotient and remainder of a value that is not negative."""
        if by.digits or (by.base.number is not None and by.base.number <= 0):
            return None, None
        width = bits(value.type)
        whole = self.of(value).within(0, 2 ** (width - signed) - 1)
        fits, divisor = whole.fits + by.within(1, 2**width).fits, by.base
        if not whole.digits:
            quotient = self.symbol(f"floor({whole.base}, {divisor})")
            return Form(quotient, None, fits), Form(whole.base - quotient * divisor, None, fits)
        multiples = Form()
        if divisor.number:
            exact = {d: k.exact_quotient(divisor.number) for d, k in whole.digits.items()}
            multiples = Form(0, {digit: k for digit, k in exact.items() if k})
        rest = whole - multiples * divisor
        quotient_digit, remainder = (
            Form.of(self._digit((kind, rest, divisor), kind, rest, divisor=divisor), fits)
            for kind in ("quotient", "remainder")
        )
        return multiples + quotient_digit, remainder

    def partner(self, digit: Digit) -> Digit:
        """The remainder that goes with a quotient, or the other way round."""
        kind = "quotient" if digit.kind == "remainder" else "remainder"
        return self._digits[kind, digit.parts[0], digit.divisor]

    def counting(self, op: Operation) -> Counting | None:
        """Loops side by side with equal bounds share a counter, so that their addresses compare."""
        if op not in self._countings:
            self._countings[op] = self._count(op) if type(op) is scf.ForOp else None
        return self._countings[op]

    def _count(self, op: Operation) -> Counting | None:
        bounds = Loop(op).bounds
        is_reversed = ad.REVERSE in op.attributes and [*map(constant, bounds[::2])] == [0, 1]
        if is_reversed:
            recorded = producer(bounds[1], ad.RecordedOp)
            trips = recorded.operands[0] if recorded else bounds[1]
            original = producer(trips, ad.TripsOp)
            bounds = tuple(original.operands) if original else (bounds[0], trips, bounds[2])
        start, end, step = map(self.exact, bounds)
        if step.digits:
            return None
        span = (end - start).needing(step.within(1, 2**63).fits)
        outer = (self.counting(parent) for parent in ancestors(op))
        depth = sum(1 for c in outer if c and (c.span, c.step) == (span, step.base))
        counter = self._digit((span, step.base, depth), "counter", span, divisor=step.base)
        return Counting(counter, start, span, step.base, is_reversed)
