"""Whether a load from a tile reads what some thread of the block has just stored."""

from __future__ import annotations

from xdsl.ir import Operation

from adlir.passes.analysis.indices.algebra import Digit, Form, Poly
from adlir.passes.analysis.indices.cases import cases, is_piecewise
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.ranges import Fact, Ranges, path_to
from adlir.passes.support.values import accessed_type


def freshness_conditions(forms: Forms, store: Operation, load: Operation) -> list[str] | None:
    """Under which a thread makes `store` at the address of `load`, whenever one makes that.

    Both are to one buffer. The loops around `store` hold `load` too, and it is about one iteration.
    """
    written, read = (forms.address(op.operands[0])[1] for op in (store, load))
    writer = _writer(forms, written, read)
    source, path = path_to(store, forms), path_to(load, forms)
    if writer is None or not source.is_exact or accessed_type(store) != accessed_type(load):
        return None
    for slack in map(_slack, source.ranges.facts):
        is_plain = all(d.kind == "index" or d in source.counters for d in slack.digits)
        terms = (writer.get(digit, Form.of(digit)) * k for digit, k in slack.digits.items())
        if not (is_plain and _follows(sum(terms, Form(slack.base)), path.ranges)):
            return None
    for digit, index in writer.items():
        last = Form(digit.parts[0].base - 1)
        for slack in (index, last - index):
            if not (
                _follows(slack, path.ranges) or path.ranges.admits(slack.within(0, 2**64).fits)
            ):
                return None
    if not (source.ranges.admits(written.fits) and path.ranges.admits(read.fits)):
        return None
    premises = [condition for condition in source.uniform if condition not in path.uniform]
    return [*premises, *source.ranges.conditions, *path.ranges.conditions]


def _writer(forms: Forms, written: Form, read: Form) -> dict[Digit, Form] | None:
    """Thread indices at which `written` equals `read`."""
    scales = {digit: scale.number or 0 for digit, scale in written.digits.items()}
    if not all(digit in forms.threads and scale > 0 for digit, scale in scales.items()):
        return None
    rest, writer = Form(read.base - written.base, read.digits), {}
    for digit, scale in sorted(scales.items(), key=lambda pair: -pair[1]):
        parts = {d: k.exact_quotient(scale) or Poly() for d, k in rest.digits.items()}
        writer[digit] = Form((rest.base.number or 0) // scale, parts)
        rest -= writer[digit] * scale
    return None if rest.digits or rest.base else writer


def _slack(fact: Fact) -> Form:
    return (fact.form - Form(fact.bound)) * (1 if fact.is_lower else -1)


def _follows(slack: Form, ranges: Ranges) -> bool:
    """Whether `slack` is at least that of some fact, in each case of a `min` that it may hold."""

    def is_sure(gap: Form, givens: tuple[Form, ...] = ()) -> bool:
        rests = (gap - given for given in (Form(), *givens))
        return any(not r.digits and r.base.number is not None and r.base.number >= 0 for r in rests)

    for gap in (slack - _slack(fact) for fact in ranges.facts):
        if is_sure(gap):
            return True
        for choice in filter(is_piecewise, gap.digits):
            found = cases(choice)
            if all(c.value and is_sure(gap.replacing(choice, c.value), c.slacks) for c in found):
                return ranges.admits([fit for c in found for s in c.slacks for fit in s.fits])
    return False
