"""Gives floats that only travel as integers, or packed in a word, their own type back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerType, f64
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue

from adlir.dialects import mem, simt
from adlir.dialects.signature import Layout
from adlir.frontend.llvm.layouts import Layouts, Pieces, piece_alignment, pieces_of
from adlir.frontend.llvm.packing import Part, origin
from adlir.passes.analysis.memory import Memory, space_of
from adlir.passes.support.builder import Builder
from adlir.passes.support.halves import is_half
from adlir.passes.support.regions import Loop, add_branch_result, erase, yielded
from adlir.passes.support.values import (
    LOOPS,
    accessed_type,
    bits,
    constant,
    home,
    is_float,
    is_integer,
    is_pointer,
    is_pure,
    number,
    producer,
    size_of,
    type_of,
    walk,
)

_BYTES = ("i8", "u8")


def retype_moves(
    body: Block, declared: dict[SSAValue, Layout], analyse: Callable[[], Layouts]
) -> None:
    """The bits stay the same, so this is right even where they were an integer after all."""
    retyper = _Retyper()
    for op in walk(body):
        is_float_cast = type(op) is arith.BitcastOp and is_float(op.result.type)
        if is_float_cast and _sources(op.operands[0], 0, size_of(op.results[0].type)):
            erase(op, retyper.piece(op.operands[0], 0, op.results[0].type))
        elif is_float_cast and op.results[0].type == f64:
            halves = ((op.operands[0], 0), (op.operands[0], 4))
            if joined := _join(*halves, retyper):
                erase(op, joined)
    layouts = analyse()
    if _retype_halves(body, layouts.memory, declared, retyper):
        layouts = analyse()
    for op in walk(body):
        if type(op) is mem.StoreOp and is_integer(op.value.type):
            _retype_store(op, layouts, retyper)


def _join(low: Part, high: Part, retyper: _Retyper) -> SSAValue | None:
    """The double whose two words these are, if both went through like shuffles."""
    first, second = origin(*low, 4), origin(*high, 4)
    if not (first and second):
        return None
    if first[0] is second[0] and (first[1], second[1]) == (0, 4):
        return retyper.piece(first[0], 0, f64)
    one, other = first[0].owner, second[0].owner
    if not (isinstance(one, simt.ShuffleOp) and isinstance(other, simt.ShuffleOp)):
        return None
    if one.parent is not other.parent or one.mode != other.mode:
        return None
    if not all(_is_equal(one.operands[k], other.operands[k]) for k in (0, 2, 3)):
        return None
    b = Builder.after(other if one.is_before_in_block(other) else one)
    whole = _join((one.value, first[1]), (other.value, second[1]), retyper)
    return whole and b.shuffle(one.mode.data, one.mask, whole, one.lane, one.width)


def _is_equal(x: SSAValue, y: SSAValue, depth: int = 6) -> bool:
    one, other = x.owner, y.owner
    if x is y or not (depth and isinstance(one, Operation) and isinstance(other, Operation)):
        return x is y
    is_alike = (type(one), one.properties, x.type) == (type(other), other.properties, y.type)
    pairs = zip(one.operands, other.operands, strict=True)
    return is_alike and is_pure(one) and all(_is_equal(*pair, depth - 1) for pair in pairs)


def _retype_store(store: mem.StoreOp, layouts: Layouts, retyper: _Retyper) -> None:
    value, size = store.value, size_of(store.value.type)
    sources = _sources(value, 0, size)
    loads = (load.operands[0] for v, at in sources if not at and (load := producer(v, mem.LoadOp)))
    pieces = pieces_of(layouts.at(store.pointer, *loads), size)
    # Only a load can give a pointer.
    is_possible = producer(value, mem.LoadOp) or not any(is_pointer(kind) for _, kind in pieces)
    is_moved = any(_sources(value, k, size_of(kind)) for k, kind in pieces if not is_integer(kind))
    if is_moved and is_possible:
        _split(store, pieces, retyper)


def _split(store: mem.StoreOp, pieces: Pieces, retyper: _Retyper) -> None:
    b = Builder.before(store)
    for k, kind in pieces:
        value = retyper.piece(store.value, k, kind)
        b.store(value, b.offset(store.pointer, k), **_flags(store, k, kind))
    erase(store)


def _retype_halves(
    body: Block, memory: Memory, declared: dict[SSAValue, Layout], retyper: _Retyper
) -> bool:
    """Splits the stores of 16-bit numbers, which travel as floats too. Tells if there were any.

    An array of the caller's holds what it is declared to, and any other what is stored in it.
    """
    held = defaultdict[SSAValue, set[Attribute]](set)
    typed = (
        root
        for root, layout in declared.items()
        if layout.only_scalar not in _BYTES and layout.fields
    )
    given = {root for root in typed if space_of(root) in ("global", "table")}
    held |= {root: {type_of(field.scalar) for field in declared[root].fields} for root in given}
    stores = [op for op in memory.accesses if type(op) is mem.StoreOp]

    def kinds_at(pointer: SSAValue) -> set[Attribute]:
        return {kind for root in memory.targets(pointer) for kind in held[root]}

    def kinds_in(value: SSAValue) -> set[Attribute]:
        parts = [v for k in range(0, size_of(value.type), 2) for v, _ in _sources(value, k, 2)]
        if is_half(value.type) or is_pointer(value.type) or not parts:
            return {value.type} if constant(value) is None else set()
        loads = {part: producer(part, mem.LoadOp) for part in parts}
        return set[Attribute]().union(
            *(kinds_at(op.operands[0]) if op else {part.type} for part, op in loads.items())
        )

    computed = (op.result_types for op in walk(body))
    if not any(map(is_half, chain(*held.values(), *computed, body.arg_types))):
        return False
    count = -1
    while count < (count := sum(map(len, held.values()))):
        for op in stores:
            for root in memory.targets(op.pointer).keys() - given:
                held[root] |= kinds_in(op.value)
    splits = {}
    for op in stores:
        is_given = not given.isdisjoint(memory.targets(op.pointer))
        found, kind = kinds_at(op.pointer) if is_given else kinds_in(op.value), op.value.type
        is_word = size_of(kind) > 1 and not is_half(kind) and not is_pointer(kind)
        if is_word and len(found) == 1 and is_half(half := found.pop()):
            splits[op] = [(k, half) for k in range(0, size_of(kind), 2)]
    for op, pieces in splits.items():
        _split(op, pieces, retyper)
    return bool(splits)


def _holder(value: SSAValue) -> Operation | None:
    return value.op if isinstance(value, OpResult) else home(value).parent_op()


def _carried_index(value: SSAValue) -> int | None:
    if (op := _holder(value)) is None or type(op) not in LOOPS:
        return None
    return value.index if isinstance(value, OpResult) else Loop(op).carried.index(value)


def _sources(value: SSAValue, offset: int, size: int) -> list[Part]:
    """The loaded values, and the computed floats, that these bytes of `value` may be a part of."""
    found, seen, pending = [], set(), [(value, offset)]
    while pending:
        if (part := origin(*pending.pop(), size)) is None or part in seen:
            continue
        seen.add(part)
        (value, offset), op = part, _holder(part[0])
        earlier: Sequence[SSAValue] = ()
        if op and type(op) in (arith.SelectOp, simt.ShuffleOp):
            earlier = op.operands[1 : 3 if type(op) is arith.SelectOp else 2]
        elif isinstance(value, OpResult) and type(op) is scf.IfOp:
            earlier = yielded(value)
        elif op and (k := _carried_index(value)) is not None:
            earlier = [Loop(op).inits[k], Loop(op).nexts[k]]
        elif type(op) is mem.LoadOp or (is_float(value.type) and constant(value) is None):
            found.append(part)
        pending += [(v, offset) for v in earlier]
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
        if value.type == kind and not producer(value, arith.BitcastOp):
            return value
        op = _holder(value)
        assert op is not None
        b = Builder.after(op) if isinstance(value, OpResult) else Builder.at_start(home(value))
        if (part := origin(value, offset, size_of(kind))) != (value, offset):
            return self.piece(*part, kind) if part else b.zero(kind)
        if type(op) is mem.LoadOp:
            return b.load(b.offset(op.pointer, offset), kind, **_flags(op, offset, kind))
        if type(op) is arith.SelectOp:
            return b.select(op.operands[0], *(self.piece(v, offset, kind) for v in op.operands[1:]))
        if type(op) is simt.ShuffleOp and (bits(kind) >= 32 or is_half(kind)):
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
        if is_float(value.type):
            value = b.op(arith.BitcastOp, value, to=IntegerType(bits(value.type)))
        word = b.resize(b.op(arith.ShRUIOp, value, 8 * offset), IntegerType(bits(kind)))
        return b.op(arith.BitcastOp, word, to=kind) if is_float(kind) else word
