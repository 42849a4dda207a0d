"""The tangents of arithmetic, from the rules that reverse mode uses too.

A zero wins over an infinity on either side of a product: a zero tangent at a pole gives zero, and
so does an infinite tangent where the partial derivative is zero, as in a saturated sigmoid.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from functools import reduce

from xdsl.dialects import arith
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad
from adlir.passes.analysis.activity import Activity
from adlir.passes.rules.scalar import Scalar
from adlir.passes.rules.scalar_rules import FINITE, Partial, rule, rule_name
from adlir.passes.rules.steepness import STEEP, is_finite, may_overflow
from adlir.passes.support.builder import Builder
from adlir.passes.support.halves import derivative_type, widened
from adlir.passes.support.values import constant, is_pure

Tangents = list[SSAValue]
"""One for each direction."""

_PRODUCTS = ("mulf", "fma")


def steep_values(activity: Activity) -> Container[object]:
    """Those whose tangents may be infinite although the kernel's inputs are finite."""
    return activity.downstream(
        op.results[0]
        for op in activity.ops
        if is_pure(op) and activity.is_active(op.results[0]) and _is_steep(op)
    )


def _is_steep(op: Operation) -> bool:
    name = rule_name(op)
    if name == "divf" and constant(op.operands[1]):
        return False
    return name in STEEP or (name in _PRODUCTS and any(map(may_overflow, op.operands[:2])))


def _unless_zero(b: Builder, factor: SSAValue, product: SSAValue) -> SSAValue:
    return b.op(ad.UnlessZeroOp, factor, product, to=product.type, singular=UnitAttr())


def through_rule(
    b: Builder, op: Operation, tangents: Mapping[SSAValue, Tangents], steep: Container[object]
) -> Tangents | None:
    total: Tangents | None = None
    for operand, partial in zip(op.operands, rule(op), strict=True):
        if partial and operand in tangents:
            kind = derivative_type(op.results[0].type)
            given = [b.resize(tangent, kind) for tangent in tangents[operand]]
            if terms := _terms(b, op, partial, given, operand in steep):
                total = list(map(b.add, total, terms)) if total else terms
    return total


def dependences(
    b: Builder, op: Operation, tangents: Mapping[SSAValue, Tangents]
) -> Tangents | None:
    """The tangents if every slope were one, and a choice took both ways."""
    if type(op) in (arith.SelectOp, ad.UnlessZeroOp):
        sources = list(op.operands[1:])
    else:
        sources = [value for value, partial in zip(op.operands, rule(op), strict=True) if partial]
    kind = derivative_type(op.results[0].type)
    terms = [[b.resize(t, kind) for t in tangents[value]] for value in sources if value in tangents]
    return [reduce(b.add, parts) for parts in zip(*terms, strict=True)] or None


def _terms(
    b: Builder, op: Operation, partial: Partial, given: Tangents, is_steep: bool
) -> Tangents | None:
    name, values = rule_name(op), [Scalar(b, widened(b, v)) for v in (op.results[0], *op.operands)]
    if name in FINITE:  # these choose, so that a NaN which loses leaves no trace
        found = [partial(Scalar(b, tangent), *values) for tangent in given]
        return [term.value for term in found if term]
    if (slope := partial(Scalar(b, b.const(1, given[0].type)), *values)) is None:
        return None
    factor, terms = slope.value, []
    is_bounded = is_finite(factor) or (name in _PRODUCTS and not may_overflow(factor))
    for tangent in given:
        term = b.mul(tangent, factor)
        if is_steep or name not in _PRODUCTS:
            term = _unless_zero(b, factor, term)
        terms.append(term if is_bounded else _unless_zero(b, tangent, term))
    return terms


def guarded(
    b: Builder, adjoint: SSAValue, of_adjoint: Tangents | None, of_value: Tangents | None
) -> Tangents | None:
    """For `ad.unless_zero`. Its value is discarded only if the adjoint is zero and stays zero."""
    if of_value is None:
        return None
    if of_adjoint is None:
        return [_unless_zero(b, adjoint, tangent) for tangent in of_value]
    is_zero = b.compare("oeq", adjoint, 0)
    return [
        _unless_zero(b, b.select(is_zero, change, adjoint), tangent)
        for change, tangent in zip(of_adjoint, of_value, strict=True)
    ]
