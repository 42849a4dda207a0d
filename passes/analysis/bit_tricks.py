"""A float's bits, read as a number, are roughly its logarithm. Kernels go both ways.

They also keep true integers among floats, with the same casts. What gives a trick away is its
constants: the number of steps in a fraction, or the bits of 1.0.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from math import isclose, log, log10

from xdsl.dialects import arith, math, scf
from xdsl.ir import Operation, OpResult, SSAValue

from adlir.dialects import mem
from adlir.passes.support.regions import yielded
from adlir.passes.support.values import constant, is_float, is_pure, producer

_SUMS = (arith.AddiOp, arith.SubiOp)
_KEEPING = (
    *(*_SUMS, arith.ExtSIOp, arith.ExtUIOp),
    *(arith.MinSIOp, arith.MaxSIOp, arith.MinUIOp, arith.MaxUIOp),
)
_SHIFTS = (arith.ShLIOp, arith.ShRSIOp, arith.ShRUIOp)
_ROUNDINGS = (math.RoundEvenOp, math.RoundOp, math.FloorOp, math.CeilOp, math.TruncOp)
_MASKS = {2**bits - 1 for bits in (20, 23, 31, 52, 63)}
"""Those of a fraction, or of all but the sign."""
_FORMATS = ((23, 127), (20, 1023), (52, 1023))
"""The fraction's bits and the exponent's bias: of a float, a double's high word, and a double."""
_TELLING = [2**n * k for n, bias in _FORMATS for k in (1, 1 / log(2), 1 / log10(2), bias)]


def logarithms(conversion: Operation, holds_reals: Callable[[SSAValue], bool]) -> list[SSAValue]:
    """The bits of floats that a conversion from an integer takes for a number."""
    value = conversion.operands[0]
    casts = _made_by(_reach(value, _summands, 4), arith.BitcastOp)
    way = _reach(value, _sources, 8)
    later = _reach(conversion.results[0], _real_uses, 3) - {conversion.results[0]}
    if _is_biased(way) or _is_telling(v for real in later for v in _real_operands(real)):
        casts = _made_by(way, arith.BitcastOp)
        casts += [op for op in _made_by(way, mem.LoadOp) if holds_reals(op.operands[0])]
    return [op.results[0] for op in casts]


def exponentials(cast: Operation, *conversions: type[Operation]) -> list[tuple[SSAValue, SSAValue]]:
    """The floats that become the bits which `cast` reads, each with its integer."""
    value = cast.operands[0]
    plain = _made_by(_reach(value, _summands, 4), *conversions)
    found: list[tuple[SSAValue, SSAValue]] = [(op.operands[0], op.results[0]) for op in plain]
    for op in _made_by(way := _reach(value, _sources, 8), *conversions):
        if _is_biased(way) or _is_telling(_reach(op.operands[0], _real_operands, 5)):
            rounding = producer(op.operands[0], *_ROUNDINGS) or op
            found.append((rounding.operands[0], op.results[0]))
    return found


def _reach(
    value: SSAValue, step: Callable[[SSAValue], Iterable[SSAValue]], depth: int
) -> set[SSAValue]:
    seen, level = {value}, {value}
    for _ in range(depth):
        level = {other for v in level for other in step(v)} - seen
        seen |= level
    return seen


def _made_by(values: Iterable[SSAValue], *kinds: type[Operation]) -> list[Operation]:
    return [op for value in values if (op := producer(value, *kinds))]


def _is_telling(values: Iterable[SSAValue]) -> bool:
    sizes = (abs(number) for number in map(constant, values) if number)
    return any(isclose(max(x, 1 / x), known, rel_tol=0.003) for x in sizes for known in _TELLING)


def _is_biased(way: Iterable[SSAValue]) -> bool:
    return _is_telling(summand for value in way for summand in _summands(value))


def _summands(value: SSAValue) -> Sequence[SSAValue]:
    return total.operands if (total := producer(value, *_SUMS)) else ()


def _real_operands(value: SSAValue) -> Sequence[SSAValue]:
    op = value.owner
    return op.operands if isinstance(op, Operation) and is_pure(op) and is_float(value.type) else ()


def _real_uses(value: SSAValue) -> list[SSAValue]:
    users = (use.operation for use in value.uses if is_pure(use.operation))
    return [op.results[0] for op in users if is_float(op.results[0].type)]


def _sources(value: SSAValue) -> Sequence[SSAValue]:
    """What `value` moves with, in steps as fine as a fraction's.

    What becomes an exponent, or is read from one, is constant in pieces and so has no derivative.
    """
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
