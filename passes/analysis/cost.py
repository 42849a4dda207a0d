"""Rough costs, in multiply-adds."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects import arith, math
from xdsl.ir import Operation

from adlir.dialects import ad, simt
from adlir.passes.support.values import is_float, is_pure, text

LIBRARY_CALL = 20
_FREE = (arith.ConstantOp, arith.NegfOp, math.AbsFOp, ad.UnlessZeroOp)
_SINGLE = (math.FmaOp, math.CopySignOp, math.FloorOp, math.CeilOp, math.TruncOp, math.RoundEvenOp)


def cost_of(op: Operation) -> int:
    """Of floating-point arithmetic. Anything else counts as free."""
    if not is_pure(op) or not is_float(op.results[0].type) or type(op) in _FREE:
        return 0
    if type(op) is simt.MathOp:
        return 4 if text(op, "function").startswith("fast_") else LIBRARY_CALL
    if type(op) in (arith.DivfOp, math.SqrtOp, math.RsqrtOp):
        return LIBRARY_CALL // 2
    return LIBRARY_CALL if op.name.startswith("math.") and type(op) not in _SINGLE else 1


def arithmetic_cost(ops: Iterable[Operation]) -> int:
    return sum(map(cost_of, ops))
