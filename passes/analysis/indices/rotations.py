"""A periodic border that is written with tests, as the remainder that it is."""

from __future__ import annotations

from collections.abc import Hashable

from xdsl.ir import Operation

from adlir.passes.analysis.indices.algebra import Digit, Form, Poly
from adlir.passes.analysis.indices.cases import Piece, agreement, cases, main_case
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.ranges import Ranges, Unbounded, path_to


class Rotations:
    """Reads `x == 0 ? n - 1 : x - 1`, or `j < 0 ? j + n : j`, as a rotation of all `n` values."""

    def __init__(self, forms: Forms) -> None:
        self.forms = forms
        self._known: dict[Hashable, Form | None] = {}

    def offset(self, op: Operation) -> Form:
        """That of an access. Has the launch assume what it takes."""
        offset = self.forms.address(op.operands[0])[1]
        choices = [digit for digit in offset.digits if digit.test]
        ranges = path_to(op, self.forms).ranges if choices else Ranges(self.forms)
        for digit in choices:
            if (key := (digit, *ranges.facts)) not in self._known:
                self._known[key] = self._rotation(digit, ranges)
            if rotation := self._known[key]:
                whole = offset.replacing(digit, rotation)
                fits = (
                    fit._replace(form=fit.form.replacing(digit, rotation)) for fit in offset.fits
                )
                offset = Form(whole.base, whole.digits, tuple(fits))
        return offset

    def _rotation(self, digit: Digit, path: Ranges) -> Form | None:
        forms = (Form.of(digit), digit.test.gap if digit.test else Form())
        kept = {d for form in forms for d in form.all_digits if d.kind == "remainder"}
        main, found = main_case(digit, path, kept), cases(digit, kept)
        ranges = Ranges(self.forms, path.facts)
        if main is None or (q := main.value) is None or not q.digits or q.is_opaque:
            return None
        try:
            low, high = ranges.of(q.varying)
            ranges.require_fits(
                {fit: None for case in found for s in case.slacks for fit in s.fits}
            )
        except Unbounded:
            return None
        one, length, first, last = Poly(1), high - low + 1, low + q.base, high + q.base
        pieces = [
            Piece(one, length, (first,), (last, low - 1)),
            Piece(one, Poly(), (first, low), (last, high)),
            Piece(one, length * -1, (first, high + 1), (last,)),
        ]
        agreements = [agreement(case, q, piece) for case in found for piece in pieces]
        if None in agreements:
            return None
        conditions = [f"1 <= {length}", f"{length * -1} <= {q.base} <= {length}"]
        conditions += [*filter(None, agreements), *ranges.conditions, *path.conditions]
        if self.forms.launch.decide(conditions) is not None:
            return None
        whole = Form(q.base + length - low, q.digits)
        return self.forms.split(whole, length)[1] + Form(low)
