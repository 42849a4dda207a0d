"""The `Form` of each integer and address in a kernel."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from xdsl.dialects import arith, gpu, scf
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from adlir.dialects import ad
from adlir.passes.analysis.indices.algebra import Digit, Form, Poly, Test
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop, yielded
from adlir.passes.support.values import (
    DIVISIONS,
    ancestors,
    axis,
    bits,
    constant,
    is_computable,
    offsets_of,
    predicate,
    producer,
)

_MAX_PARTS, _MAX_WEIGHT, _MAX_TERMS, _MAX_DEGREE, _MAX_BITS = 64, 64, 1024, 16, 128
"""A larger form is treated as data, since each step of a chain of indices may double its size."""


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
        is_given = value.owner is self.launch.body and width > 1  # the host's true is 1, not -1
        if constant(value) is not None or (signed and is_given):
            return form
        return (
            form.within(-(2 ** (width - 1)), 2 ** (width - 1) - 1)
            if signed
            else form.within(0, 2**width - 1)
        )

    def of(self, value: SSAValue) -> Form:
        if value not in self._forms:
            form = self._derive(value)
            self._forms[value] = (
                form if form and _is_small(form) else Form.of(Digit("data", "data"))
            )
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
            sign = 1 if kind is arith.AddiOp else -1
            return self._with_remainders(self.of(operands[0]) + self.of(operands[1]) * sign)
        if kind is arith.MuliOp:
            first, second = sorted(map(self.of, operands), key=lambda form: len(form.digits))
            return None if first.digits else (second * first.base).needing(first.fits)
        if kind in (arith.TruncIOp, arith.IndexCastOp) and bits(value.type) <= bits(
            operands[0].type
        ):
            return self.of(operands[0])
        if kind in (arith.ExtSIOp, arith.ExtUIOp, arith.IndexCastOp):
            return self._widened(operands[0], kind is not arith.ExtUIOp)
        if kind in DIVISIONS:
            return self._division(op)
        if kind in (arith.MinSIOp, arith.MaxSIOp, arith.MinUIOp, arith.MaxUIOp):
            pair = [self.exact(v, kind in (arith.MinSIOp, arith.MaxSIOp)) for v in operands]
            return self._choice(op.name[6:9], *pair)
        if kind is arith.SelectOp and bits(value.type) > 1:
            return self._either(operands[0], *map(self.exact, operands[1:]))
        if kind is scf.IfOp and bits(value.type) > 1:
            return self._branch_result(value)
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
        if amount is None and kind in (arith.ShLIOp, arith.ShRUIOp, arith.ShRSIOp, arith.AndIOp):
            return self._by_the_launch(kind, *operands)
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

    def _by_the_launch(self, kind: type[Operation], value: SSAValue, by: SSAValue) -> Form | None:
        """A shift by an amount that the host knows, or a mask of as many low bits."""
        if bits(by.type) == 1 or not _is_known_to_host(by) or (known := self.exact(by)).digits:
            return None
        if kind is arith.AndIOp:
            is_mask = Form(self.symbol(f"is_power({known.base + 1})")).within(1, 1)
            if self.of(value).is_opaque or self.launch.fails(f"{is_mask.base} == 1"):
                return None
            return self._divide(value, (known + Form(1)).needing(is_mask.fits), False)[1]
        fits = known.within(0, bits(value.type) - 1).fits
        scale = self.symbol(f"power({known.base})")
        if kind is arith.ShLIOp:
            return (self.of(value) * scale).needing(fits)
        return self._divide(value, Form(scale, None, fits), kind is arith.ShRSIOp)[0]

    def _digit(self, key: Hashable, kind: str, *parts: Form, divisor: Poly | None = None) -> Digit:
        label = "a loop's counter" if kind == "counter" else "data"
        return self._digits.setdefault(key, Digit(kind, label, parts, divisor or Poly()))

    def _choice(self, kind: str, first: Form, second: Form) -> Form:
        fits = first.fits + second.fits
        if not first.digits and not second.digits:
            return Form(self.symbol(f"{kind}({first.base}, {second.base})"), None, fits)
        return Form.of(Digit(kind, "data", (first, second)), fits)

    def _either(self, condition: SSAValue, then: Form, otherwise: Form) -> Form:
        test, is_negated = self.test(condition) or (None, False)
        parts = (otherwise, then) if is_negated else (then, otherwise)
        return Form.of(Digit("either", "data", parts, test=test), then.fits + otherwise.fits)

    def _branch_result(self, value: SSAValue) -> Form | None:
        """What has been hoisted out of a loop is zero unless the loop runs, so it had better."""
        assert isinstance(value, OpResult)
        (then, otherwise), found = yielded(value), self.test(value.op.operands[0])
        if found is None or found[0].is_equation or found[0].gap.digits or constant(otherwise) != 0:
            return None
        (slack,), _ = found[0].outcomes[found[1]]
        return self.of(then).needing(slack.within(0, 2**64).fits)

    def test(self, condition: SSAValue) -> tuple[Test, bool] | None:
        """A comparison of integers as a test, and whether the two have opposite results."""
        op = producer(condition, arith.CmpiOp)
        if op is None or bits(op.operands[0].type) == 1:
            return None
        name = predicate(op)
        left, right = (self.exact(v, signed=name[0] != "u") for v in op.operands)
        gap = right - left if name[-2:] in ("le", "gt") else left - right
        return Test(gap, name in ("eq", "ne")), name[-2:] in ("ne", "lt", "gt")

    def _division(self, op: Operation) -> Form | None:
        value, is_signed = op.operands[0], type(op) in (arith.DivSIOp, arith.RemSIOp)
        by = self.exact(op.operands[1], is_signed)
        if type(op) is arith.RemSIOp and (inner := _made_positive(op)):
            # `(a % n + n) % n` is `(a + n) % n`, unless that is negative.
            whole = (self.exact(inner) + by).within(0, 2**63)
            by = by.within(1, 2 ** (bits(value.type) - 2))
            return None if by.digits else self.split(whole.needing(by.fits), by.base)[1]
        return self._divide(value, by, is_signed)[type(op) in (arith.RemSIOp, arith.RemUIOp)]

    def _divide(self, value: SSAValue, by: Form, signed: bool) -> tuple[Form | None, Form | None]:
        """The quotient and remainder of a value that is not negative.

        A division by `a * b` is one by `a` and one by `b`, if the kernel also divides by `a`.
        """
        if by.digits or (by.base.number is not None and by.base.number <= 0):
            return None, None
        width, stages = bits(value.type), [by.base]
        whole = self.of(value).within(0, 2 ** (width - signed) - 1)
        whole = whole.needing(by.within(1, 2**width).fits)
        for other in self._divisors(value) if whole.digits else ():
            if (factor := stages[-1].exact_quotient(other)) and 1 not in (factor, other):
                stages += [other] if (factor.number or 1) > 0 else []
        remainder, scale = Form(), Poly(1)
        for stage in reversed(stages):
            divisor = stage.exact_quotient(scale) or Poly()
            is_positive = Form(divisor).within(1, 2**width).fits
            whole, digit = self.split(whole.needing(is_positive), divisor)
            remainder, scale = remainder + digit * scale, stage
        return whole, remainder

    def _divisors(self, value: SSAValue) -> list[Poly]:
        """What the kernel divides `value` by, the likely largest first."""
        users = (use.operation for use in value.uses if use.index == 0)
        operands = (op.operands[1] for op in users if type(op) in DIVISIONS)
        found = {self.of(v).base for v in operands if _is_known_to_host(v)}
        return sorted(found, key=lambda p: (len(p.leading[0]), p.leading[1], str(p)), reverse=True)

    def split(self, whole: Form, divisor: Poly) -> tuple[Form, Form]:
        """The quotient, rounded down, and the remainder."""
        fits = whole.fits
        if not whole.digits:
            quotient = self.symbol(f"floor({whole.base}, {divisor})")
            return Form(quotient, None, fits), Form(whole.base - quotient * divisor, None, fits)
        multiples = Form()
        for digit, k in whole.digits.items():  # `(a * n + b % n) / n` is `a`
            is_last = (digit.kind, digit.divisor, k) == ("remainder", divisor, 1)
            if is_last and (exact := (whole - Form.of(digit)).exact_quotient(divisor)):
                return exact, Form.of(digit, fits)
        if divisor.number:
            scales = {d: k.exact_quotient(divisor.number) for d, k in whole.digits.items()}
            multiples = Form(0, {digit: k for digit, k in scales.items() if k})
        rest = whole - multiples * divisor
        quotient_digit, remainder = (
            Form.of(self._digit((kind, rest, divisor), kind, rest, divisor=divisor), fits)
            for kind in ("quotient", "remainder")
        )
        return multiples + quotient_digit, remainder

    def _with_remainders(self, form: Form) -> Form:
        """`a - a / n * n` is `a % n`."""
        for digit in [digit for digit in form.digits if digit.kind == "quotient"]:
            dividend = digit.parts[0]
            times = form.multiple_of(dividend)
            rest = form - (dividend - Form.of(digit) * digit.divisor) * times
            if times and rest.digits.keys().isdisjoint([digit, *dividend.digits]):
                form = rest + Form.of(self.partner(digit)) * times
        return form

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


def _is_small(form: Form) -> bool:
    polynomials = [form.base, *form.digits.values()]
    terms = [term for polynomial in polynomials for term in polynomial.terms.items()]
    return (
        len(form.digits) + len(form.base.terms) + len(form.fits) <= _MAX_PARTS
        and all(digit.weight <= _MAX_WEIGHT for digit in form.digits)
        and len(terms) <= _MAX_TERMS
        and all(len(symbols) <= _MAX_DEGREE and k.bit_length() <= _MAX_BITS for symbols, k in terms)
    )


def _made_positive(remainder: Operation) -> SSAValue | None:
    """The `a` of `(a % n + n) % n`."""
    total, divisor = producer(remainder.operands[0], arith.AddiOp), remainder.operands[1]
    if total is None or divisor not in total.operands:
        return None
    inner = producer(total.operands[total.operands[0] is divisor], arith.RemSIOp)
    return inner.operands[0] if inner and inner.operands[1] is divisor else None


def _is_known_to_host(value: SSAValue) -> bool:
    """Whether the host knows `value`, so that asking for its form cannot go round in circles."""
    factors = [value]
    for factor in factors:  # which grows meanwhile
        if op := producer(factor, *DIVISIONS, arith.MuliOp):
            factors += [operand for operand in dict.fromkeys(op.operands) if operand not in factors]
        elif not is_computable(factor, gpu.ThreadIdOp, gpu.BlockIdOp, *DIVISIONS):
            return False
    return True
