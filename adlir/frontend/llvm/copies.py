"""Splits `memcpy` and `memset` into accesses of the data's own types."""

from __future__ import annotations

from collections.abc import Callable
from math import gcd

from xdsl.dialects import arith
from xdsl.dialects.builtin import ArrayAttr, IntegerType, StringAttr, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, var_operand_def

from adlir.dialects.signature import Layout
from adlir.frontend.llvm.layouts import Layouts, Pieces, piece_alignment, pieces_of
from adlir.passes.analysis.memory import Memory, congruence
from adlir.passes.support.builder import Builder
from adlir.passes.support.regions import erase
from adlir.passes.support.values import (
    bits,
    constant,
    from_attribute,
    is_float,
    is_pointer,
    refusal,
    size_of,
    text,
    walk,
)

STRAIGHT = 256
"""The most bytes that are copied without a loop."""


@irdl_op_definition
class CopyOp(IRDLOperation):
    """Stands for a call of `kind` until all pointers are known."""

    name = "frontend.copy"
    arguments = var_operand_def()
    kind = prop_def(StringAttr)
    aligns = prop_def(ArrayAttr)


def split_copies(
    body: Block, declared: dict[SSAValue, Layout], resolve: Callable[[], None]
) -> None:
    """`resolve` makes known where the pointers that are read so far point."""
    pending: list[Operation] = [op for op in walk(body) if type(op) is CopyOp]
    while pending:  # a copy may move the pointer that another one goes through
        resolve()
        layouts = Layouts(Memory(body), declared)
        known = layouts.memory.targets
        ready = [op for op in pending if all(known(v) for v in op.operands if is_pointer(v.type))]
        for op in ready or pending[:1]:
            split_copy(op, layouts.at(*op.operands[:2]))
            pending.remove(op)


def split_copy(op: Operation, layout: Layout) -> None:
    b, (target, source, size) = Builder.before(op), op.operands
    aligns, size = from_attribute(op.properties["aligns"]), b.resize(size, i64, signed=False)

    def move(b: Builder, start: SSAValue | int, pieces: Pieces, step: int = 0) -> None:
        def at(pointer: SSAValue, offset: int) -> SSAValue:
            return b.offset(b.offset(pointer, start), offset)

        values = [
            b.load(at(source, k), kind, align=piece_alignment(gcd(aligns[1], step), k, kind))
            if is_pointer(source.type)
            else _filled(b, source, kind)
            for k, kind in pieces
        ]
        for value, (k, kind) in zip(values, pieces, strict=True):
            b.store(value, at(target, k), align=piece_alignment(gcd(aligns[0], step), k, kind))

    if constant(size) is not None and constant(size) <= STRAIGHT:
        move(b, 0, pieces_of(layout, constant(size)))
    elif text(op, "kind") == "memmove":
        raise refusal(op, f"memmove needs a constant size of at most {STRAIGHT} bytes")
    else:
        step, whole = layout.size, b.div(size, layout.size)
        b.loop(
            (0, whole, 1),
            (),
            lambda b, k, _: move(b, b.mul(k, step), pieces_of(layout, step), step),
        )
        start, period, *_ = congruence(size)
        if period % step:
            tail = (b.mul(whole, step), size, 1)
            b.loop(tail, (), lambda b, k, _: move(b, k, pieces_of(layout, 1), 1))
        else:
            move(b, b.mul(whole, step), pieces_of(layout, start % step), step)
    erase(op)


def _filled(b: Builder, byte: SSAValue, kind: Attribute) -> SSAValue:
    if constant(byte) == 0 or is_pointer(kind):
        return b.zero(kind)
    word = b.mul(b.resize(byte, IntegerType(bits(kind)), signed=False), 256 ** size_of(kind) // 255)
    return b.op(arith.BitcastOp, word, to=kind) if is_float(kind) else word
