"""Coordinates for the work of a kernel: one point for each thread, or for each of its strides."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import Operation

from adlir.passes.analysis.indices.algebra import Digit, Form, Poly
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.support.remarks import remark, withdraw
from adlir.passes.support.values import walk

NAME = "scatter-to-gather"


def announce(op: Operation, buffer: str, outcome: str) -> None:
    withdraw(op, "atomic-to-plain", (f"{buffer} stays atomic",))
    remark(op, NAME, f"{buffer} is {outcome}")


class Split(NamedTuple):
    """Coordinate `whole`, plus `base`, is `quotient * divisor + remainder`."""

    whole: int
    base: Poly
    divisor: Poly
    remainder: int
    quotient: int


class Linear(NamedTuple):
    """`rest + sum(step * coordinate)`, over the axes. The digits of `rest` are counters."""

    steps: tuple[Poly, ...]
    rest: Form


def is_window(digit: Digit) -> bool:
    """Whether `digit` counts a loop that is equally long in all threads."""
    return digit.kind == "counter" and not digit.parts[0].digits


def quotients(forms: Forms) -> list[Digit]:
    """Those that the kernel computes."""
    ops = (op for op in walk(forms.launch.body) if type(op) in (arith.DivSIOp, arith.DivUIOp))
    found = [digit for op in ops for digit in forms.of(op.results[0]).digits]
    for digit in found:
        found += [d for d in digit.parts[0].digits if d not in found] if digit.divisor else []
    return [digit for digit in dict.fromkeys(found) if digit.kind == "quotient"]


class Positions:
    """A *chain* joins digits into one number, as `blockIdx.x * blockDim.x + threadIdx.x` does.

    Each chain is a coordinate, and so are the quotient and remainder of one that is split. The
    coordinates that are not split are the axes. A loop whose counter is in a chain is *opened*:
    each of its iterations is a position of its own.
    """

    def __init__(self, forms: Forms, indices: Iterable[Digit]) -> None:
        self.forms = forms
        self.indices = [digit for digit in indices if extent(digit) != 1]
        self.chains: dict[int, list[Digit]] = {}
        self.coordinates: list[Form] = []
        self.splits: list[Split] = []
        self.axes: list[int] = []

    @property
    def opened(self) -> set[Digit]:
        return {chain[-1] for chain in self.chains.values() if chain[-1].kind == "counter"}

    def link(self, address: Form, counters: Sequence[Digit]) -> None:
        """Makes the chains that `address` suggests."""
        sums = [address]
        for form in sums:
            sums += [d.parts[0] for d in form.digits if d.kind in ("quotient", "remainder")]
        free, forms = [*self.indices, *counters], self.forms
        partners = dict(zip(forms.threads, forms.blocks, strict=True))
        while free and free[0].kind == "index":
            chain = [free.pop(0)]
            while chain[-1].kind == "index":
                last = chain[-1]
                scales = [(s, s.digits[last] * extent(last)) for s in sums if last in s.digits]
                nexts = [d for d in free if any(s.digits.get(d) == scale for s, scale in scales)]
                if not nexts:
                    break
                chain.append(partners[last] if partners.get(last) in nexts else nexts[0])
                free.remove(chain[-1])
            self.add_chain(chain)

    def add_chain(self, chain: list[Digit]) -> None:
        form = Form.of(chain[-1])
        for digit in reversed(chain[:-1]):
            form = form * extent(digit) + Form.of(digit)
        self.chains[len(self.coordinates)] = chain
        self.axes.append(len(self.coordinates))
        self.coordinates.append(form)

    def split(self, digits: Sequence[Digit]) -> None:
        """Splits the coordinates of which these are quotients."""
        for k, form in enumerate(self.coordinates):  # which grows meanwhile
            if quotient := next((d for d in digits if d.parts[0].varying == form), None):
                new = len(self.coordinates)
                self.coordinates += [Form.of(self.forms.partner(quotient)), Form.of(quotient)]
                self.splits.append(Split(k, quotient.parts[0].base, quotient.divisor, new, new + 1))
                place = self.axes.index(k)
                self.axes[place : place + 1] = [new, new + 1]

    def decompose(self, form: Form) -> Linear:
        """Whatever is no multiple of an axis stays in `rest`."""
        for split in self.splits:
            whole, low, high = (self.coordinates[k] for k in (split.whole, *split[3:]))
            same = high * split.divisor + low - Form(split.base)
            form += (same - whole) * form.multiple_of(whole)
        steps = tuple(form.multiple_of(self.coordinates[k]) for k in self.axes)
        for k, step in zip(self.axes, steps, strict=True):
            form -= self.coordinates[k] * step
        return Linear(steps, form)

    def linear(self, form: Form, windows: Iterable[Digit]) -> Linear | None:
        found = self.decompose(form)
        return found if found.rest.digits.keys() <= set(windows) else None

    def match(self, form: Form, windows: Iterable[Digit]) -> tuple[int, int, Form] | None:
        """`(k, sign, rest)` if `form` is `sign * coordinate k + rest`. The sign may be zero."""
        for k, coordinate in enumerate(self.coordinates):
            sign = form.multiple_of(coordinate).number
            rest = form - coordinate * (sign or 0)
            if sign in (0, 1, -1) and rest.digits.keys() <= set(windows):
                return k, sign or 0, rest
        return None

    def counter_of(self, loop: Operation) -> Digit | None:
        counting = self.forms.counting(loop)
        return counting.counter if counting else None


def extent(index: Digit) -> Poly:
    return index.parts[0].base
