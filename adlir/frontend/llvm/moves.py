"""Gives floats that only travel as integers, as in an `int4` copy, their own type back."""

from __future__ import annotations

from typing import Any

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue

from adlir.dialects import mem, simt
from adlir.dialects.signature import Layout
from adlir.frontend.llvm.layouts import Layouts, piece_alignment, pieces_of
from adlir.passes.support.builder import Builder
from adlir.passes.support.regions import Loop, add_branch_result, erase, yielded
from adlir.passes.support.values import (
    LOOPS,
    accessed_type,
    bits,
    home,
    is_float,
    is_integer,
    is_pointer,
    number,
    producer,
    size_of,
    walk,
)


def retype_moves(body: Block, declared: dict[SSAValue, Layout]) -> None:
    """The bits stay the same, so this is right even where they were an integer after all."""
    layouts, retyper = Layouts(body, declared), _Retyper()
    for op in walk(body):
        if type(op) is arith.BitcastOp and is_float(op.result.type) and _sources(op.input):
            erase(op, retyper.piece(op.input, 0, op.result.type))
        elif type(op) is mem.StoreOp and is_integer(op.value.type):
            _retype_store(op, layouts, retyper)


def _retype_store(store: mem.StoreOp, layouts: Layouts, retyper: _Retyper) -> None:
    value, sources = store.value, _sources(store.value)
    loads = (source.operands[0] for source in sources if type(source) is mem.LoadOp)
    pieces = pieces_of(layouts.at(store.pointer, *loads), size_of(value.type))
    # Only a load can give a pointer.
    is_possible = producer(value, mem.LoadOp) or not any(is_pointer(kind) for _, kind in pieces)
    if sources and is_possible and not all(is_integer(kind) for _, kind in pieces):
        b = Builder.before(store)
        for k, kind in pieces:
            b.store(
                retyper.piece(value, k, kind), b.offset(store.pointer, k), **_flags(store, k, kind)
            )
        erase(store)


def _holder(value: SSAValue) -> Operation | None:
    return value.op if isinstance(value, OpResult) else home(value).parent_op()


def _carried_index(value: SSAValue) -> int | None:
    if (op := _holder(value)) is None or type(op) not in LOOPS:
        return None
    return value.index if isinstance(value, OpResult) else Loop(op).carried.index(value)


def _sources(value: SSAValue) -> list[Operation]:
    """The loads, and the casts of floats, whose bits `value` may be, unchanged."""
    found, seen, pending = [], set(), [value]
    while pending:
        if (value := pending.pop()) in seen or (op := _holder(value)) is None:
            continue
        seen.add(value)
        if type(op) in (mem.LoadOp, arith.BitcastOp):
            found.append(op)
        elif type(op) in (arith.SelectOp, simt.ShuffleOp):
            pending += op.operands[1 : 3 if type(op) is arith.SelectOp else 2]
        elif isinstance(value, OpResult) and type(op) is scf.IfOp:
            pending += yielded(value)
        elif (k := _carried_index(value)) is not None:
            pending += [Loop(op).inits[k], Loop(op).nexts[k]]
    return found


def _flags(op: Operation, offset: int, kind: Attribute) -> dict[str, Any]:
    align = piece_alignment(number(op, "align", size_of(accessed_type(op))), offset, kind)
    return {"align": align, "volatile": op.properties.get("volatile")}


class _Retyper:
    def __init__(self) -> None:
        self.known: dict[tuple[SSAValue, int, Attribute], SSAValue] = {}

    def piece(self, value: SSAValue, offset: int, kind: Attribute) -> SSAValue:
        """The bytes of an integer from `offset` on, as a `kind` that took the same way."""
        if (value, offset, kind) not in self.known:
            self.known[value, offset, kind] = self.derive(value, offset, kind)
        return self.known[value, offset, kind]

    def derive(self, value: SSAValue, offset: int, kind: Attribute) -> SSAValue:
        op = _holder(value)
        assert op is not None
        b = Builder.after(op) if isinstance(value, OpResult) else Builder.at_start(home(value))
        if type(op) is mem.LoadOp:
            return b.load(b.offset(op.pointer, offset), kind, **_flags(op, offset, kind))
        if type(op) is arith.BitcastOp and op.operands[0].type == kind:
            return op.operands[0]
        if type(op) is arith.SelectOp:
            return b.select(op.operands[0], *(self.piece(v, offset, kind) for v in op.operands[1:]))
        if type(op) is simt.ShuffleOp and bits(kind) >= 32:
            return b.shuffle(
                op.mode.data, op.mask, self.piece(op.value, offset, kind), op.lane, op.width
            )
        if isinstance(value, OpResult) and type(op) is scf.IfOp:
            return add_branch_result(op, *(self.piece(v, offset, kind) for v in yielded(value)))
        if (k := _carried_index(value)) is not None:
            loop = Loop(op)
            twin = loop.carry(self.piece(loop.inits[k], offset, kind))
            self.known[loop.carried[k], offset, kind] = loop.carried[twin]
            self.known[op.results[k], offset, kind] = op.results[twin]
            loop.set_next(twin, self.piece(loop.nexts[k], offset, kind))
            return self.known[value, offset, kind]
        word = b.resize(b.op(arith.ShRUIOp, value, 8 * offset), IntegerType(bits(kind)))
        return b.op(arith.BitcastOp, word, to=kind) if is_float(kind) else word
