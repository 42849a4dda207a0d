"""Simplifications that look at one operation and the definitions of its operands.

None of them changes a floating-point result.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, f64, i1
from xdsl.ir import Attribute, Operation, SSAValue

from adlir.dialects import ad, mem
from adlir.passes.support.regions import negated
from adlir.passes.support.values import bits, constant, from_attribute, predicate, producer

if TYPE_CHECKING:
    from adlir.passes.support.builder import Builder

Kind = type[Operation]
COMMUTATIVE = (arith.AddiOp, arith.MuliOp, arith.AndIOp, arith.OrIOp, arith.XOrIOp)
EXTENSIONS = (arith.ExtSIOp, arith.ExtUIOp)
MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
INVERSE = {"eq": "ne", "slt": "sge", "sle": "sgt", "ult": "uge", "ule": "ugt"}
INVERSE |= {after: before for before, after in INVERSE.items()}


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_SIGNED: dict[Kind, Callable[..., int]] = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
    arith.AndIOp: operator.and_,
    arith.OrIOp: operator.or_,
    arith.XOrIOp: operator.xor,
    arith.MinSIOp: min,
    arith.MaxSIOp: max,
    arith.DivSIOp: _quotient,
    arith.RemSIOp: lambda a, b: a - b * _quotient(a, b),
    arith.ShLIOp: lambda a, b: a << min(b % 2**32, 64),
    arith.ShRSIOp: lambda a, b: a >> min(b % 2**32, 64),
    ad.TripsOp: lambda start, end, step: max(0, -((start - end) // max(step, 1))),
    arith.ExtSIOp: int,
    arith.TruncIOp: int,
    arith.IndexCastOp: int,
}
_UNSIGNED: dict[Kind, Callable[..., int]] = {
    arith.MinUIOp: min,
    arith.MaxUIOp: max,
    arith.DivUIOp: operator.floordiv,
    arith.RemUIOp: operator.mod,
    arith.ShRUIOp: lambda a, b: a >> min(b % 2**32, 64),
    arith.ExtUIOp: int,
}
_REAL: dict[Kind, Callable[..., Any]] = {
    arith.AddfOp: operator.add,
    arith.SubfOp: operator.sub,
    arith.MulfOp: operator.mul,
    arith.DivfOp: operator.truediv,
    arith.NegfOp: operator.neg,
    arith.ExtFOp: operator.pos,
    arith.TruncFOp: operator.pos,
    arith.SIToFPOp: operator.pos,
}
# The second operand that leaves the first as it is, and the one that is the result.
_NEUTRAL: dict[Kind, int] = {
    **dict.fromkeys((arith.AddiOp, arith.SubiOp, arith.OrIOp, arith.XOrIOp, mem.OffsetOp), 0),
    **dict.fromkeys((arith.ShLIOp, arith.ShRSIOp, arith.ShRUIOp), 0),
    **dict.fromkeys((arith.MuliOp, arith.DivSIOp, arith.DivUIOp, arith.MulfOp, arith.DivfOp), 1),
    arith.AndIOp: -1,
}
_ABSORBING: dict[Kind, int] = {arith.MuliOp: 0, arith.AndIOp: 0, arith.OrIOp: -1}


def _evaluate(kind: Kind, numbers: list[Any], source: Attribute, result: Attribute) -> Any:
    try:
        if kind in _SIGNED:
            return _SIGNED[kind](*numbers)
        if kind in _UNSIGNED:
            return _UNSIGNED[kind](*(n % (1 << bits(source)) for n in numbers))
    except ZeroDivisionError:
        return None
    if kind in _REAL and result in (f32, f64):
        real = np.float32 if result == f32 else np.float64
        with np.errstate(all="ignore"):
            return float(_REAL[kind](*map(real, numbers)))
    return None


def _compare(name: str, a: int, b: int, width: int) -> bool:
    if name[0] == "u":
        a, b = a % (1 << width), b % (1 << width)
    return bool(getattr(operator, name[-2:])(a, b))


def _fold_comparison(b: Builder, name: str, x: SSAValue, y: SSAValue) -> SSAValue | None:
    if x is y or (constant(x) is not None and constant(y) is not None):
        return b.const(_compare(name, constant(x) or 0, constant(y) or 0, bits(x.type)), i1)
    if name in ("eq", "ne") and constant(y) == 0:
        widening = producer(x, *EXTENSIONS)
        flag = widening.operands[0] if widening else x
        if flag.type == i1:
            return flag if name == "ne" else b.not_(flag)
    return None


def _fold_select(b: Builder, c: SSAValue, x: SSAValue, y: SSAValue) -> SSAValue | None:
    if constant(c) is not None:
        return x if constant(c) else y
    if x is y or (constant(x) is not None and repr(constant(x)) == repr(constant(y))):
        return x
    if inverse := negated(c):
        return b.select(inverse, y, x)
    if x.type == i1:
        if x is c or constant(x) is not None:
            return b.or_(c, y) if x is c or constant(x) else b.and_(b.not_(c), y)
        if y is c or constant(y) is not None:
            return b.or_(b.not_(c), x) if constant(y) else b.and_(c, x)
    return None


def _fold_binary(b: Builder, kind: Kind, x: SSAValue, y: SSAValue) -> SSAValue | None:
    number = constant(y)
    if number is None:
        if constant(x) is not None and (kind in COMMUTATIVE or kind is arith.MulfOp):
            return _fold_binary(b, kind, y, x) or (
                b.op(kind, y, x) if kind in COMMUTATIVE else None
            )
        if x is y and kind in (arith.AndIOp, arith.OrIOp):
            return x
        return b.zero(x.type) if x is y and kind in (arith.SubiOp, arith.XOrIOp) else None
    if number == _NEUTRAL.get(kind):
        return x
    if number == _ABSORBING.get(kind):
        return y
    if kind in COMMUTATIVE and (inner := producer(x, kind)):
        first, second = inner.operands
        if constant(second) is not None:
            return b.op(kind, first, b.op(kind, second, y))
    if kind is arith.XOrIOp and (comparison := producer(x, arith.CmpiOp)):
        return b.compare(INVERSE[predicate(comparison)], *comparison.operands)
    return None


def _fold_unary(b: Builder, kind: Kind, x: SSAValue, result: Attribute) -> SSAValue | None:
    if kind in (arith.NegfOp, arith.BitcastOp) and (inner := producer(x, kind)):
        return inner.operands[0] if inner.operands[0].type == result else None
    if kind is arith.TruncIOp and (inner := producer(x, *EXTENSIONS)):
        return b.resize(inner.operands[0], result, type(inner) is arith.ExtSIOp)
    if kind is arith.IndexCastOp and (inner := producer(x, kind)):
        return inner.operands[0] if inner.operands[0].type == result else None
    return None


def fold(
    b: Builder,
    kind: Kind,
    operands: Sequence[SSAValue],
    result: Attribute,
    properties: Mapping[str, Any],
) -> SSAValue | None:
    """A simpler value equal to the result of such an operation, built by `b` if need be."""
    if not operands:
        return None
    if kind is arith.SelectOp:
        return _fold_select(b, *operands)
    if kind is arith.CmpiOp:
        name = arith.CMPI_COMPARISON_OPERATIONS[from_attribute(properties["predicate"])]
        return _fold_comparison(b, name, *operands)
    if kind is ad.UnlessZeroOp:
        adjoint = constant(operands[0])
        if adjoint is None:
            return operands[1] if operands[0] is operands[1] else None
        return operands[1] if adjoint else b.zero(result)
    numbers = [constant(operand) for operand in operands]
    if None not in numbers:
        number = _evaluate(kind, numbers, operands[0].type, result)
        return None if number is None else b.const(number, result)
    if len(operands) == 2:
        return _fold_binary(b, kind, *operands)
    return _fold_unary(b, kind, operands[0], result) if len(operands) == 1 else None
