"""Saving a value in the forward sweep and restoring it in the reverse one."""

from __future__ import annotations

from xdsl.dialects import arith
from xdsl.dialects.builtin import i64
from xdsl.ir import Block, Operation, OpResult, SSAValue

from adlir.dialects import ad
from adlir.passes.support.builder import Builder, Values
from adlir.passes.support.regions import Loop
from adlir.passes.support.values import LOOPS, ancestors, constant, home, number, producer


def counter_index(loop: Loop) -> int:
    """The carried value that counts the iterations from zero. Added if there is none."""
    for k, init in enumerate(loop.inits):
        if init.type == i64 and constant(init) == 0:
            update = producer(loop.nexts[k], arith.AddiOp)
            if (
                update
                and update.operands[0] is loop.carried[k]
                and constant(update.operands[1]) == 1
            ):
                return k
    k = loop.carry(Builder.before(loop.op).const(0, i64))
    loop.set_next(k, Builder.at_end(loop.body).add(loop.carried[k], 1))
    return k


def count_iterations(loop: Loop) -> SSAValue:
    index = counter_index(loop)
    return loop.op.results[index]


def enclosing_loops(block: Block) -> list[Operation]:
    """Outermost first."""
    parent = block.parent_op()
    assert parent is not None
    return [op for op in (parent, *ancestors(parent)) if type(op) in LOOPS][::-1]


def saves_of(record: SSAValue) -> list[Operation]:
    return [use.operation for use in record.uses if type(use.operation) is ad.SaveOp]


class Recorder:
    def __init__(self, body: Block) -> None:
        self.body = body
        self._tapes: dict[SSAValue, SSAValue] = {}
        self._counters: dict[Operation, SSAValue] = {}

    def counter(self, op: Operation) -> SSAValue:
        if op not in self._counters:
            index = counter_index(Loop(op))
            self._counters[op] = Loop(op).carried[index]
        return self._counters[op]

    def record(self, value: SSAValue, b: Builder, iterations: Values) -> SSAValue:
        """Restores `value` at `b`, as it was in these iterations of the loops around it."""
        saver = (
            Builder.after(value.op)
            if isinstance(value, OpResult)
            else Builder.at_start(home(value))
        )
        if value not in self._tapes:
            loops = enclosing_loops(home(value))
            declarer = Builder(self.body, self.body.first_op, saver.location)
            numbers = [number(op, ad.FORWARD) for op in loops]
            self._tapes[value] = declarer.emit(ad.TapeOp, (), [ad.tape], loops=numbers).results[0]
            saver.emit(ad.SaveOp, [self._tapes[value], value, *map(self.counter, loops)])
        b = Builder(b.block, b.anchor, saver.location)
        return b.emit(ad.RestoreOp, [self._tapes[value], *iterations], [value.type]).results[0]
