"""Polynomials in what the host knows, and sums of digits with such coefficients."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import NamedTuple

Monomial = tuple[str, ...]


class Poly:
    """Prints as a `host.formula`, whose variables are its symbols."""

    def __init__(self, terms: Mapping[Monomial, int] | int | str = 0) -> None:
        if isinstance(terms, str):
            terms = int(terms) if terms.lstrip("-").isdecimal() else {(terms,): 1}
        if isinstance(terms, int):
            terms = {(): terms}
        self.terms = {monomial: k for monomial, k in sorted(terms.items(), reverse=True) if k}

    @property
    def number(self) -> int | None:
        """Its value, if it has no symbols."""
        return self.terms.get((), 0) if all(not monomial for monomial in self.terms) else None

    def __add__(self, other: Poly | int) -> Poly:
        terms = dict(self.terms)
        for monomial, k in _poly(other).terms.items():
            terms[monomial] = terms.get(monomial, 0) + k
        return Poly(terms)

    def __sub__(self, other: Poly | int) -> Poly:
        return self + _poly(other) * -1

    def __mul__(self, other: Poly | int) -> Poly:
        terms: dict[Monomial, int] = {}
        for mine, a in self.terms.items():
            for theirs, b in _poly(other).terms.items():
                monomial = tuple(sorted(mine + theirs))
                terms[monomial] = terms.get(monomial, 0) + a * b
        return Poly(terms)

    @property
    def symbols(self) -> set[str]:
        return {symbol for monomial in self.terms for symbol in monomial}

    @property
    def leading(self) -> tuple[Monomial, int]:
        """A term of the highest degree."""
        return max(self.terms.items(), key=lambda term: (len(term[0]), term[0]), default=((), 0))

    def exact_quotient(self, divisor: Poly | int) -> Poly | None:
        rest, quotient = self, Poly()
        monomial, factor = _poly(divisor).leading
        while rest:
            extra = without(rest.leading[0], monomial)
            if extra is None or not factor or rest.leading[1] % factor:
                return None
            term = Poly({extra: rest.leading[1] // factor})
            rest, quotient = rest - term * divisor, quotient + term
        return quotient

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly | int) and self.terms == _poly(other).terms

    def __hash__(self) -> int:
        return hash(tuple(self.terms.items()))

    def __str__(self) -> str:
        text = ""
        for monomial, k in self.terms.items():
            factors = [*([str(abs(k))] if abs(k) != 1 or not monomial else []), *monomial]
            text += (" - " if k < 0 else " + ") + " * ".join(factors)
        return text[3:] if text[1:2] == "+" else f"-{text[3:]}" if text else "0"


def without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    """None unless all the `factors` are in `monomial`."""
    rest = list(monomial)
    for symbol in factors:
        if symbol not in rest:
            return None
        rest.remove(symbol)
    return tuple(rest)


def _poly(value: Poly | int) -> Poly:
    return value if isinstance(value, Poly) else Poly(value)


_serials = count()


@dataclass(eq=False)
class Digit:
    """An integer that differs between threads or iterations. Its `kind` says what bounds it.

    "index": from 0 to `parts[0] - 1`. "counter": while `digit * divisor < parts[0]`.
    "quotient", "remainder": of `parts[0]` by `divisor`. "min", "max": of the `parts`.
    "either": one of the `parts`; the first where the `test` passes, if that is known.
    "data": between the two `parts`, or anything if there are none.
    """

    kind: str
    label: str
    parts: tuple[Form, ...] = ()
    divisor: Poly = field(default_factory=Poly)
    serial: int = field(default_factory=_serials.__next__)
    test: Test | None = None

    @property
    def is_opaque(self) -> bool:
        """Whether it depends on more than indices and counters."""
        is_tracked = self.kind in ("index", "counter", "quotient", "remainder")
        return not is_tracked or (self.kind != "counter" and self.parts[0].is_opaque)

    @cached_property
    def weight(self) -> int:
        """The digits in it, each counted as often as it comes up."""
        return 1 + sum(digit.weight for part in self.parts for digit in part.digits)


class Test(NamedTuple):
    """Whether `gap` is not negative, or with `is_equation` whether it is zero."""

    gap: Form
    is_equation: bool = False

    @property
    def outcomes(self) -> list[tuple[tuple[Form, ...], bool]]:
        """For each side of the threshold, forms that are not negative there, and the result."""
        below = ((self.gap * -1 - Form(1),), False)
        if self.is_equation:
            return [((self.gap - Form(1),), False), below, ((self.gap, self.gap * -1), True)]
        return [((self.gap,), True), below]


class Fit(NamedTuple):
    """A form that must lie within these bounds for machine arithmetic not to wrap."""

    form: Form
    least: int
    most: int


class Form:
    """`base + sum(coefficient * digit)`: a value, modulo its width, provided that all `fits` do."""

    def __init__(
        self,
        base: Poly | int = 0,
        digits: Mapping[Digit, Poly] | None = None,
        fits: tuple[Fit, ...] = (),
    ) -> None:
        self.base = _poly(base)
        ordered = sorted((digits or {}).items(), key=lambda term: term[0].serial)
        self.digits = {digit: coefficient for digit, coefficient in ordered if coefficient}
        self.fits = tuple(dict.fromkeys(fits))
        self._hash = hash((self.base, tuple(self.digits.items())))

    @staticmethod
    def of(digit: Digit, fits: tuple[Fit, ...] = ()) -> Form:
        return Form(0, {digit: Poly(1)}, fits)

    @property
    def varying(self) -> Form:
        return Form(0, self.digits)

    @property
    def is_opaque(self) -> bool:
        return any(digit.is_opaque for digit in self.digits)

    @property
    def all_digits(self) -> list[Digit]:
        """Its own, and those that they are computed from."""
        parts = (part for d in self.digits if d.kind != "counter" for part in d.parts)
        return list(dict.fromkeys([*self.digits, *(d for part in parts for d in part.all_digits)]))

    def replacing(self, digit: Digit, by: Form) -> Form:
        if digit not in self.digits:
            return self
        return self + (by - Form.of(digit)) * self.digits[digit]

    def multiple_of(self, other: Form) -> Poly:
        """How many times `other` is in this, to judge by its first digit of coefficient 1 or -1."""
        unit = next((d for d, k in other.digits.items() if k.number in (1, -1)), None)
        return self.digits[unit] * other.digits[unit] if unit in self.digits else Poly()

    def exact_quotient(self, divisor: Poly) -> Form | None:
        base = self.base.exact_quotient(divisor)
        digits = {digit: q for digit, k in self.digits.items() if (q := k.exact_quotient(divisor))}
        is_exact = base is not None and len(digits) == len(self.digits)
        return Form(base or 0, digits, self.fits) if is_exact else None

    def within(self, least: int, most: int) -> Form:
        return self.needing((Fit(Form(self.base, self.digits), least, most),))

    def needing(self, fits: tuple[Fit, ...]) -> Form:
        return Form(self.base, self.digits, self.fits + fits)

    def __add__(self, other: Form) -> Form:
        digits = dict(self.digits)
        for digit, coefficient in other.digits.items():
            digits[digit] = digits.get(digit, Poly()) + coefficient
        return Form(self.base + other.base, digits, self.fits + other.fits)

    def __sub__(self, other: Form) -> Form:
        return self + other * -1

    def __mul__(self, factor: Poly | int) -> Form:
        digits = {digit: coefficient * factor for digit, coefficient in self.digits.items()}
        return Form(self.base * factor, digits, self.fits)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Form) and (self.base, self.digits) == (other.base, other.digits)

    def __hash__(self) -> int:
        return self._hash
