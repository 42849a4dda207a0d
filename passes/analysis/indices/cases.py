"""Indices that are linear piece by piece, as they are at a clamped or periodic border."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from adlir.passes.analysis.indices.algebra import Digit, Form, Poly, Test
from adlir.passes.analysis.indices.ranges import Ranges, Unbounded

MAX_CASES = 48
NEAR = 16
"""A threshold that is a constant up to this lies at the low end of an axis, whatever its length."""


class Case(NamedTuple):
    """Where no slack is negative, the index is `value`; or unknown, if that is None."""

    slacks: tuple[Form, ...]
    value: Form | None


def is_piecewise(digit: Digit, kept: Container[Digit] = ()) -> bool:
    return digit not in kept and (digit.kind in ("min", "max", "remainder") or bool(digit.test))


def cases(digit: Digit, kept: Container[Digit] = ()) -> list[Case]:
    """They leave out no value of the other digits. Those that are `kept` are not taken apart."""
    found, pending = [], [Case((), Form.of(digit))]
    while pending:
        slacks, value = case = pending.pop()
        forms = [*slacks, value or Form()]
        digits = [d for form in forms for d in form.digits if is_piecewise(d, kept)]
        if not digits:
            found.append(case)
            continue
        if len(found) + len(pending) > MAX_CASES:
            return [Case((), None)]
        outermost = max(digits, key=lambda d: d.serial)
        for more, part in _choices(outermost):
            if part is None:
                pending.append(Case(more, None))
            else:
                known = tuple(slack.replacing(outermost, part) for slack in slacks)
                pending.append(Case(known + more, value and value.replacing(outermost, part)))
    return found


def _choices(digit: Digit) -> list[Case]:
    if digit.kind != "remainder":
        first, second = digit.parts
        test = digit.test or Test(first - second if digit.kind == "max" else second - first)
        return [Case(slacks, first if holds else second) for slacks, holds in test.outcomes]
    monomial, factor = digit.divisor.leading
    turns = round(digit.parts[0].base.terms.get(monomial, 0) / factor)
    rests = [digit.parts[0] - Form(digit.divisor * (turns + k)) for k in (-1, 0, 1)]
    last = Form(digit.divisor - 1)
    return [
        Case((rests[0] * -1 - Form(1),), None),
        *(Case((rest, last - rest), rest) for rest in rests),
        Case((rests[2] - last - Form(1),), None),
    ]


def holds_midway(slack: Form, ranges: Ranges) -> bool:
    """A guess at whether `slack` is not negative far from all borders. Nothing rests on it."""
    launch = ranges.forms.launch
    windows = [d for d in slack.digits if d.kind == "counter" and not d.parts[0].digits]
    position = Form(0, {d: k for d, k in slack.digits.items() if d not in windows})
    if not position.digits:
        position, windows = slack.varying, []
    if not position.digits:
        return not launch.fails(f"0 <= {slack.base}")
    sign = 1 if next(iter(position.digits.values())).leading[1] > 0 else -1
    try:
        low, high = Ranges(ranges.forms, ranges.facts).of(position * sign)
    except Unbounded:
        return False
    threshold = slack.base * -sign
    radii = {symbol for digit in windows for symbol in digit.parts[0].base.symbols}
    if threshold.symbols <= radii:
        threshold = Poly(threshold.terms.get((), 0))
    if threshold.number is not None and abs(threshold.number) <= NEAR and high.symbols:
        return sign > 0
    is_low = launch.fails(f"{low + high} <= {threshold * 2 + NEAR * bool(threshold.symbols)}")
    return is_low == (sign > 0)


def main_case(digit: Digit, ranges: Ranges, kept: Container[Digit] = ()) -> Case | None:
    """The case that holds far from all borders, by the look of it."""
    found = (case for case in cases(digit, kept) if case.value)
    return next((c for c in found if all(holds_midway(s, ranges) for s in c.slacks)), None)


class Piece(NamedTuple):
    """`slope * q + offset`, for `q` from all the `lows` to all the `highs`."""

    slope: Poly
    offset: Poly
    lows: tuple[Poly, ...] = ()
    highs: tuple[Poly, ...] = ()

    def at(self, q: Poly) -> Poly:
        return self.slope * q + self.offset


def agreement(case: Case, q: Form, piece: Piece) -> str | None:
    """The condition under which the two are equal wherever both apply.

    None if `case` depends on more than `q`.
    """
    lows, highs, ways = list(piece.lows), list(piece.highs), []
    for slack in case.slacks:
        if not slack.digits:
            ways.append(f"{slack.base} < 0")
        elif slack.varying == q.varying:
            lows.append(q.base - slack.base)
        elif slack.varying == q.varying * -1:
            highs.append(q.base + slack.base)
        else:
            return None
    if any(((high - low).number or 0) < 0 for low in lows for high in highs):
        return "1"
    first, last = _extreme("max", lows), _extreme("min", highs)
    ways.append(f"{last} < {first}")
    if case.value:
        slope = case.value.multiple_of(q)
        if (rest := case.value - q * slope).digits:
            return None
        slope, offset = slope - piece.slope, rest.base - piece.offset
        if not slope and not offset:
            return "1"
        ways.append(" == ".join(["0", *(f"({slope}) * {end} + {offset}" for end in (first, last))]))
    return f"({' or '.join(ways)})"


def _extreme(kind: str, choices: list[Poly]) -> str:
    return f"({choices[0]})" if len(choices) == 1 else f"{kind}({', '.join(map(str, choices))})"
