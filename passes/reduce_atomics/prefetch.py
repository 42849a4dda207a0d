"""A loop that begins by filling tiles loads the next iteration's values while it works on these."""

from __future__ import annotations

from itertools import takewhile

from xdsl.dialects import gpu
from xdsl.ir import Operation, SSAValue

from adlir.dialects import mem
from adlir.passes.analysis.memory import Memory
from adlir.passes.support.builder import Builder, Renaming, Values
from adlir.passes.support.regions import Loop, body_ops
from adlir.passes.support.slices import slice_of
from adlir.passes.support.values import BARRIERS, contains, is_pure, is_within

MAX_VALUES = 4
"""Each takes a register for the whole loop."""


def prefetch(loop: Loop, memory: Memory) -> None:
    """Legal for values that follow from the counter and from memory that never changes."""
    counter, (start, end, step) = loop.body.args[0], loop.bounds

    def is_allowed(op: Operation) -> bool:
        return is_pure(op) or memory.is_constant(op)

    def parts(values: Values) -> list[Operation] | None:
        return slice_of(values, lambda v: v is counter or not is_within(v, loop.op), is_allowed)

    head = list(takewhile(lambda op: not contains(op, *BARRIERS), body_ops(loop.body)))
    stores = [
        op
        for op in head
        if type(op) is mem.StoreOp
        and any(contains(o, mem.LoadOp) for o in parts(op.operands[1:]) or ())
    ][:MAX_VALUES]
    if not stores or type(barrier := head[-1].next_op) is not gpu.BarrierOp:
        return
    values = [store.operands[1] for store in stores]
    ops = parts(values) or []

    def fetch(b: Builder, iteration: SSAValue) -> Values:
        def load(b: Builder) -> Values:
            renaming: Renaming = {counter: iteration}
            for op in ops:
                b.copy(op, renaming)
            return [renaming[value] for value in values]

        return b.branch(b.compare("slt", iteration, end), load)

    firsts, b = fetch(Builder.before(loop.op), start), Builder.after(barrier)
    for store, first, following in zip(stores, firsts, fetch(b, b.add(counter, step)), strict=True):
        index = loop.carry(first)
        loop.set_next(index, following)
        store.operands[1] = loop.carried[index]
