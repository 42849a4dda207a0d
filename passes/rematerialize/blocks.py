"""From a block to an `Order`, and back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable
from functools import reduce

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerType, i32, i64
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, host, mem
from adlir.passes.analysis.cost import cost_of
from adlir.passes.analysis.memory import Memory, writes
from adlir.passes.rematerialize.orders import Item, Order
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import Launch
from adlir.passes.support.values import (
    base_of,
    bits,
    captured,
    constant,
    home,
    is_float,
    is_pure,
    offsets_of,
    size_of,
    walk,
)

_UNORDERED = (mem.LoadOp, mem.StoreOp, ad.AccumulateOp, scf.IfOp, scf.YieldOp)
"""None of these lets a thread see what another has written."""


class Hider:
    """Gives the same value, though no compiler can tell. Each `turn` has a zero of its own."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.zeros: dict[int, SSAValue] = {}

    def __call__(self, b: Builder, value: SSAValue, turn: int) -> SSAValue:
        if turn not in self.zeros:
            given = self.launch.host.emit(host.FormulaOp, (), [i32], text="0").results[0]
            self.zeros[turn] = self.launch.add_argument(given, "zero")
        kind = IntegerType(bits(value.type))
        zero = b.resize(self.zeros[turn], kind, signed=False)
        if not is_float(value.type):
            return b.op(arith.XOrIOp, value, zero)
        word = b.op(arith.XOrIOp, b.op(arith.BitcastOp, value, to=kind), zero)
        return b.op(arith.BitcastOp, word, to=value.type)


class Model:
    """Only floating-point values count. Constants and the kernel's arguments take no room."""

    def __init__(self, launch: Launch, block: Block, memory: Memory) -> None:
        self.launch, self.block, self.ops = launch, block, list(block.ops)
        self.numbers: dict[SSAValue, int] = {}
        self.reads = [
            list(filter(self._counts, dict.fromkeys([*op.operands, *captured(op)])))
            for op in self.ops
        ]
        self.end = max((k + 1 for k, reads in enumerate(self.reads[:-1]) if reads), default=0)
        """From here on, only the terminator uses a value. No copy comes later."""
        items, changed = [], self._changed(memory)
        for k, (op, reads) in enumerate(zip(self.ops, self.reads, strict=True)):
            outs = tuple(map(self._number, filter(self._counts, op.results)))
            if self._is_lone_access(op):
                is_cheap = memory.is_constant(op) or (
                    type(op) is mem.LoadOp
                    and "volatile" not in op.properties
                    and base_of(op.operands[0]) not in changed
                )
            else:
                is_cheap = bool(reads) and is_pure(op) and cost_of(op) <= 1
            is_cheap &= bool(outs) and k < self.end
            items.append(Item(k, tuple(map(self._number, reads)), outs, is_cheap))
        self.order = Order(items, [max(size_of(value.type) // 4, 1) for value in self.numbers])

    def _changed(self, memory: Memory) -> Collection[SSAValue]:
        """The buffers that may change before the block has used its last value."""
        ops = [inner for op in self.ops[: self.end] for inner in (op, *walk(op))]
        if not all(is_pure(op) or type(op) in _UNORDERED for op in ops):
            return self.launch.body.args
        writers = (op for op in ops if isinstance(op, mem.Access) and writes(op))
        return {root for op in writers for root in memory.targets(op.operands[0])}

    def _is_lone_access(self, op: Operation) -> bool:
        """To one of the kernel's buffers, and no part of a vector."""
        is_lone = isinstance(op, mem.Access) and "align" not in op.properties
        return is_lone and base_of(op.operands[0]).owner is self.launch.body

    def _counts(self, value: SSAValue) -> bool:
        is_given = value.owner is self.launch.body
        return is_float(value.type) and constant(value) is None and not is_given

    def _number(self, value: SSAValue) -> int:
        return self.numbers.setdefault(value, len(self.numbers))

    def follow(self, order: Order, hide: Hider) -> None:
        """Makes the copies. What they leave unused is still to be removed."""
        following, anchors = self.end, []
        for item in reversed(order.items):
            following = min(following, self.end) if item.is_copy else item.op
            anchors.append(self.ops[following])
        names, operands = dict(enumerate(self.numbers)), [tuple(op.operands) for op in self.ops]
        made, hidden = Counter[Hashable](), Counter[int]()
        for item, anchor in zip(order.items, reversed(anchors), strict=True):
            op, given = self.ops[item.op], operands[item.op]
            b, twins = Builder.before(anchor).at(op), made[item.op, *map(names.get, item.ins)]
            if twins and item.ins:
                k = max(item.ins, key=lambda k: home(names[k]) is self.block)
                names[k] = hide(b, names[k], hidden[k])
                hidden[k] += 1
            made[item.op, *map(names.get, item.ins)] += 1
            renaming = dict(zip(self.reads[item.op], map(names.__getitem__, item.ins), strict=True))
            if self._is_lone_access(op):
                root, amounts = offsets_of(given[0])  # or the address would be kept for as long
                amount, turn = reduce(b.add, amounts or [b.const(0, i64)]), made[given[0]]
                renaming[given[0]] = b.offset(root, hide(b, amount, turn - 1) if turn else amount)
                made[given[0]] += 1
            if item.is_copy:
                op = b.insert(op.clone_without_regions())
                op.operands, names[item.outs[0]] = given, op.results[0]
            for user in (op, *walk(op)):
                user.operands = [renaming.get(value, value) for value in user.operands]
