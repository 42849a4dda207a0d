"""Turns local arrays into values, by unrolling the loops that index them."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.passes.analysis.memory import Memory, space_of
from adlir.passes.simplify import simplify
from adlir.passes.support.builder import Builder, Renaming
from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.promotion import promote_locals
from adlir.passes.support.regions import (
    Loop,
    body_ops,
    erase,
    move_before,
)
from adlir.passes.support.values import (
    LOOPS,
    constant,
    walk,
)

MAX_TRIPS = 64
SMALL_TRIPS = 8
SMALL_LOOP = 400
"""The most operations that a short loop may unroll to."""
ARRAY_LOOP = 3000
"""The most operations that a loop over a local array may unroll to."""
MAX_GROWTH = 12000
"""The most operations that unrolling may add to a kernel."""


@dataclass(frozen=True)
class ScalarizePass(KernelPass):
    """Unroll short loops and those over local arrays, and keep the arrays' elements in values.

    Before:  %a = mem.alloca;  for %k in 0..2 { store f(%k), %a[%k] };  %s = load %a[1]
    After:   %s = f(1)

    An array stays in memory if its address escapes or any access to it is at a variable offset.
    """

    name = "scalarize"

    def run(self, launch: Launch) -> None:
        limit = len(walk(launch.body)) + MAX_GROWTH
        changed = True
        while changed:
            simplify(launch)
            room = limit - len(walk(launch.body))
            changed = _Unroller(Memory(launch.body), room).visit(launch.body)
            changed |= promote_locals(launch.body)


class _Unroller:
    def __init__(self, memory: Memory, room: int) -> None:
        self.memory = memory
        self.room = room

    def visit(self, block: Block) -> bool:
        """Outer loops first: their counters may be the bounds of inner ones."""
        changed = False
        for op in body_ops(block):
            if type(op) in LOOPS and ad.FORWARD not in op.attributes and self.unroll(Loop(op)):
                changed = True
            else:
                changed |= any([self.visit(region.block) for region in op.regions])
        return changed

    def indexes_local_array(self, loop: Loop) -> bool:
        return any(
            space_of(root) in ("local", "table") and (offsets.period or offsets.spread)
            for op in walk(loop.op)
            if isinstance(op, mem.Access)
            for root, offsets in self.memory.targets(op.operands[0]).items()
        )

    def unroll(self, loop: Loop) -> bool:
        counters: range | None = None
        if loop.is_counted:
            bounds = [constant(bound) for bound in loop.bounds]
            if None in bounds or bounds[2] <= 0 or (bounds[1] - bounds[0]) > MAX_TRIPS * bounds[2]:
                return False
            counters = range(*bounds)
        inner = walk(loop.op)
        if self.indexes_local_array(loop):
            budget = ARRAY_LOOP
        elif counters is None or len(counters) <= SMALL_TRIPS or _has_shuffle(inner):
            budget = SMALL_LOOP
        else:
            return False
        budget = min(budget, self.room)
        if counters is not None and len(counters) > 1 and len(counters) * _cost(loop.body) > budget:
            return False

        b = Builder.before(loop.op).nested()
        values = self.iterate(b, loop, counters, budget // len(inner))
        if values is None:
            b.block.drop_all_references()
            return False
        self.room -= len(walk(b.block))
        for op in list(b.block.ops):
            move_before(op, loop.op)
        erase(loop.op, *values)
        return True

    @staticmethod
    def iterate(b: Builder, loop: Loop, counters: range | None, most: int) -> list[SSAValue] | None:
        """Copies the body for each iteration. None if constants do not end the loop in time."""
        values = list(loop.inits)
        for counter in range(min(most, MAX_TRIPS)) if counters is None else counters:
            renaming: Renaming = dict(zip(loop.carried, values, strict=True))
            if loop.is_counted:
                renaming[loop.body.args[0]] = b.const(counter, loop.body.args[0].type)
            values = b.copy_body(loop.body, renaming)
            if not loop.is_counted and not (again := constant(values.pop(0))):
                return None if again is None else values
        return values if loop.is_counted else None


def _has_shuffle(ops: list[Operation]) -> bool:
    return any(type(op) is simt.ShuffleOp for op in ops)


def _cost(block: Block) -> int:
    """The operations in `block` once its loops of constant length are unrolled."""
    total = 0
    for op in block.ops:
        repeats = 1
        if type(op) is scf.ForOp and None not in (bounds := [constant(v) for v in Loop(op).bounds]):
            repeats = min(MAX_TRIPS, max(1, (bounds[1] - bounds[0]) // max(1, bounds[2])))
        total += 1 + repeats * sum(_cost(region.block) for region in op.regions)
    return total
