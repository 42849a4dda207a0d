"""Splits `memcpy`, `memset` and moves through integers into accesses of the data's own types."""

from __future__ import annotations

from math import gcd

from xdsl.dialects import arith
from xdsl.dialects.builtin import ArrayAttr, IntegerType, StringAttr, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, var_operand_def

from adlir.dialects import mem
from adlir.dialects.signature import SCALAR_BYTES, Layout
from adlir.passes.analysis.memory import Memory, congruence
from adlir.passes.support.builder import Builder
from adlir.passes.support.regions import erase
from adlir.passes.support.values import (
    bits,
    constant,
    from_attribute,
    is_float,
    is_integer,
    is_pointer,
    number,
    refusal,
    size_of,
    text,
    type_of,
    walk,
)

_STRAIGHT = 256
"""The most bytes that are copied without a loop."""
Pieces = list[tuple[int, Attribute]]
"""Offsets and types that cover some bytes."""


@irdl_op_definition
class CopyOp(IRDLOperation):
    """Stands for a call of `kind` until all pointers are known."""

    name = "frontend.copy"
    arguments = var_operand_def()
    kind = prop_def(StringAttr)
    aligns = prop_def(ArrayAttr)


def split_copies(body: Block, layouts: dict[SSAValue, Layout]) -> None:
    pending: list[Operation] = [op for op in walk(body) if type(op) is CopyOp]
    while pending:  # a copy may move the pointer that another one goes through
        memory = Memory(body)
        ready = [
            op
            for op in pending
            if all(memory.targets(v) for v in op.operands if is_pointer(v.type))
        ]
        for op in ready or pending[:1]:
            _split(op, _layout_at(memory, layouts, *op.operands[:2]))
            pending.remove(op)
    memory = Memory(body)
    for op in memory.accesses:
        if type(op) is mem.LoadOp and is_integer(op.results[0].type):
            _retype_move(op, memory, layouts)


def _layout_at(memory: Memory, layouts: dict[SSAValue, Layout], *pointers: SSAValue) -> Layout:
    """What repeats from these addresses on. One that knows of floats or pointers is believed."""
    found = [Layout.of("u8")]
    for pointer in pointers:
        for root, offsets in memory.targets(pointer).items():
            if (layout := layouts.get(root)) is None:
                continue
            scalar = layout.only_scalar
            if scalar and layout.fields[0].length * SCALAR_BYTES[scalar] == layout.size:
                layout = Layout.of(scalar)
            if offsets.period % layout.size == 0:
                turned = (((at - offsets.start) % layout.size, s) for at, s in layout.scalars())
                found.append(Layout.from_scalars(layout.size, sorted(turned)))
    return max(found, key=lambda k: (k.has_reals, any(f.scalar == "ptr" for f in k.fields), k.size))


def _pieces(layout: Layout, size: int) -> Pieces:
    """Integers fill the gaps, which may be data to the other side of a copy."""
    known = dict(layout.scalars())
    pieces: Pieces = []
    offset = 0
    while offset < size:
        scalar = known.get(offset % layout.size, "u8")
        if scalar == "bool" or offset + SCALAR_BYTES[scalar] > size:
            scalar = "u8"
        pieces.append((offset, type_of(scalar)))
        offset += SCALAR_BYTES[scalar]
    return pieces


def _aligned(align: int, offset: int, kind: Attribute) -> int | None:
    """A float that a layout knows of is aligned, whatever the pointer's type promised."""
    align = gcd(align, offset)
    return align if align > size_of(kind) or (align < size_of(kind) and is_integer(kind)) else None


def _split(op: Operation, layout: Layout) -> None:
    b, (target, source, size) = Builder.before(op), op.operands
    aligns, size = from_attribute(op.properties["aligns"]), b.resize(size, i64, signed=False)

    def move(b: Builder, start: SSAValue | int, pieces: Pieces, step: int = 0) -> None:
        def at(pointer: SSAValue, offset: int) -> SSAValue:
            return b.offset(b.offset(pointer, start), offset)

        values = [
            b.load(at(source, k), kind, align=_aligned(gcd(aligns[1], step), k, kind))
            if is_pointer(source.type)
            else _filled(b, source, kind)
            for k, kind in pieces
        ]
        for value, (k, kind) in zip(values, pieces, strict=True):
            b.store(value, at(target, k), align=_aligned(gcd(aligns[0], step), k, kind))

    if constant(size) is not None and constant(size) <= _STRAIGHT:
        move(b, 0, _pieces(layout, constant(size)))
    elif text(op, "kind") == "memmove":
        raise refusal(
            op, f"memmove is supported only for a constant size of up to {_STRAIGHT} bytes"
        )
    else:
        step, whole = layout.size, b.div(size, layout.size)
        b.loop(
            (0, whole, 1), (), lambda b, k, _: move(b, b.mul(k, step), _pieces(layout, step), step)
        )
        start, period, *_ = congruence(size)
        if period % step:
            tail = (b.mul(whole, step), size, 1)
            b.loop(tail, (), lambda b, k, _: move(b, k, _pieces(layout, 1), 1))
        else:
            move(b, b.mul(whole, step), _pieces(layout, start % step), step)
    erase(op)


def _filled(b: Builder, byte: SSAValue, kind: Attribute) -> SSAValue:
    if constant(byte) == 0 or is_pointer(kind):
        return b.zero(kind)
    word = b.mul(b.resize(byte, IntegerType(bits(kind)), signed=False), 256 ** size_of(kind) // 255)
    return b.op(arith.BitcastOp, word, to=kind) if is_float(kind) else word


def _retype_move(load: Operation, memory: Memory, layouts: dict[SSAValue, Layout]) -> None:
    """An integer that is loaded only to be stored moves whatever the memory holds."""
    uses = list(load.results[0].uses)
    stores = [use.operation for use in uses]
    if not all(type(use.operation) is mem.StoreOp and use.index == 1 for use in uses):
        return
    size = size_of(load.results[0].type)
    pieces = _pieces(_layout_at(memory, layouts, *(op.operands[0] for op in (load, *stores))), size)
    if all(is_integer(kind) for _, kind in pieces):
        return

    def flags(op: Operation, offset: int, kind: Attribute) -> dict[str, object]:
        align = _aligned(number(op, "align", size), offset, kind)
        return {"align": align, "volatile": op.properties.get("volatile")}

    b = Builder.before(load)
    values = [
        b.load(b.offset(load.operands[0], k), kind, **flags(load, k, kind)) for k, kind in pieces
    ]
    for store in stores:
        b = Builder.before(store)
        for value, (k, kind) in zip(values, pieces, strict=True):
            b.store(value, b.offset(store.operands[0], k), **flags(store, k, kind))
        erase(store)
    erase(load)
