"""A float's bits, read as a number, are roughly its logarithm. Kernels go both ways."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import arith, math, scf
from xdsl.ir import Operation, OpResult, SSAValue

from adlir.passes.support.regions import yielded
from adlir.passes.support.values import constant, producer

_KEEPING = (
    *(arith.AddiOp, arith.SubiOp, arith.ExtSIOp, arith.ExtUIOp),
    *(arith.MinSIOp, arith.MaxSIOp, arith.MinUIOp, arith.MaxUIOp),
)
_SHIFTS = (arith.ShLIOp, arith.ShRSIOp, arith.ShRUIOp)
_MASKS = {2**bits - 1 for bits in (20, 23, 31, 52, 63)}
"""Those of a fraction, or of all but the sign."""
_DEPTH = 8


def terms(value: SSAValue, *kinds: type[Operation]) -> list[Operation]:
    """The operations of these kinds that `value` moves with, in steps as fine as a fraction's.

    What becomes an exponent, or is read from one, is constant in pieces and so has no derivative.
    """
    seen, level = {value}, {value}
    for _ in range(_DEPTH):
        level = {source for v in level for source in _sources(v)} - seen
        seen |= level
    return [op for v in seen if (op := producer(v, *kinds))]


def unrounded(value: SSAValue) -> SSAValue:
    """What a conversion to the nearest integer starts from."""
    rounding = producer(value, math.RoundEvenOp, math.RoundOp)
    return rounding.operands[0] if rounding else value


def _sources(value: SSAValue) -> Sequence[SSAValue]:
    if not isinstance(value, OpResult):
        return ()
    op = value.op
    if type(op) is scf.IfOp:
        return yielded(value)
    if type(op) is arith.SelectOp:
        return op.operands[1:]
    if type(op) in (arith.OrIOp, arith.TruncIOp):
        return list(filter(_moves_high_word, op.operands))
    is_masked = type(op) is arith.AndIOp and constant(op.operands[1]) in _MASKS
    return op.operands if type(op) in _KEEPING or is_masked or _moves_high_word(value) else ()


def _moves_high_word(value: SSAValue) -> bool:
    """That of a double holds the first 20 bits of its fraction."""
    shift = producer(value, *_SHIFTS)
    return shift is not None and constant(shift.operands[1]) == 32
