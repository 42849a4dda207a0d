"""Turns a loop's integer divisions by one number into products with its reciprocal."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Operation, SSAValue

from adlir.passes.simplify import simplify
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.regions import erase
from adlir.passes.support.remarks import remark
from adlir.passes.support.values import DIVISIONS, constant, is_within, loops_around, walk

NAME = "hoist-divisions"


@dataclass(frozen=True)
class HoistDivisionsPass(KernelPass):
    """Divide once, before a loop, by a 32-bit number that the loop does not change.

    Before:  for %i { %q = divui %i, %d }
    After:   %m = 2^(32 + p) / %d + 1;  for %i { %q = %m * %i >> (32 + p) }

    With 2^p at least d, the product exceeds i / d by less than 1 / d (Granlund and Montgomery). A
    GPU has no integer division, and its stand-in takes some twenty instructions. No analysis sees
    through the products, so this comes after the passes that prove things of addresses.
    """

    name = NAME

    def run(self, launch: Launch) -> None:
        found = [(op, loop) for op in walk(launch.body) if (loop := _steady_in(op))]
        for op, loop in found:
            remark(op, NAME, "this division becomes a product with a reciprocal")
            erase(op, _result(op, loop))
        if found:
            simplify(launch)


def _steady_in(op: Operation) -> Operation | None:
    """For a division that is worth it, the outermost loop that leaves its divisor as it is."""
    if type(op) not in DIVISIONS or op.results[0].type != i32:
        return None
    dividend, divisor = op.operands
    loops = [loop for loop in loops_around(op) if not is_within(divisor, loop)]
    if constant(divisor) is not None or not any(is_within(dividend, loop) for loop in loops):
        return None
    return next(loop for loop in loops if all(loop.is_ancestor(other) for other in loops))


def _result(op: Operation, loop: Operation) -> SSAValue:
    b, early, (x, d) = Builder.before(op), Builder.before(loop).at(op), op.operands
    is_signed = type(op) in (arith.DivSIOp, arith.RemSIOp)
    quotient = (_signed if is_signed else _unsigned)(early, b, x, d)
    return quotient if type(op) in (arith.DivSIOp, arith.DivUIOp) else b.sub(x, b.mul(quotient, d))


def _reciprocal(b: Builder, size: SSAValue, bits: int) -> tuple[SSAValue, SSAValue]:
    """The low word of 2^(bits + p) / size + 1, and p: the least for which 2^p is enough."""
    size = b.resize(b.op(arith.MaxUIOp, size, 1), i64, signed=False)
    p = b.op(arith.MaxUIOp, b.sub(64, b.op(math.CountLeadingZerosOp, b.sub(size, 1))), 32 - bits)
    power = b.op(arith.ShLIOp, 1, p)
    # 2^64 would not fit, and a multiple of 2^32 * size changes only the high word.
    whole = b.op(arith.ShLIOp, b.sub(power, size) if bits == 32 else power, bits)
    return b.resize(b.add(b.div(whole, size), 1), i32), b.resize(p, i32)


def _high_word(b: Builder, x: SSAValue, y: SSAValue, is_signed: bool) -> SSAValue:
    product = b.mul(b.resize(x, i64, is_signed), b.resize(y, i64, is_signed))
    return b.resize(b.op(arith.ShRUIOp, product, 32), i32)


def _unsigned(early: Builder, b: Builder, x: SSAValue, d: SSAValue) -> SSAValue:
    m, p = _reciprocal(early, d, 32)
    first, high = early.op(arith.MinUIOp, p, 1), _high_word(b, m, x, False)
    total = b.add(high, b.op(arith.ShRUIOp, b.sub(x, high), first))
    return b.op(arith.ShRUIOp, total, early.sub(p, first))


def _signed(early: Builder, b: Builder, x: SSAValue, d: SSAValue) -> SSAValue:
    m, p = _reciprocal(early, early.op(math.AbsIOp, d), 31)
    floor = b.op(arith.ShRSIOp, b.add(x, _high_word(b, m, x, True)), early.sub(p, 1))
    sign = early.or_(early.op(arith.ShRSIOp, d, 31), 1)
    return b.mul(b.add(floor, b.op(arith.ShRUIOp, x, 31)), sign)
