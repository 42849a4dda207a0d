"""Puts the atomics of a block in order: barriers between them, and turns by rank at each."""

from __future__ import annotations

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.passes.analysis.memory import Memory
from adlir.passes.converge import gather_barriers
from adlir.passes.support.builder import Builder, Values
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import body_ops, erase
from adlir.passes.support.values import BARRIERS, accessed_type, size_of

SEATS = 1031
"""A prime past the largest block, so that elements at any even spacing get a seat each."""
_LARGEST_BLOCK = 1024


def take_turns(launch: Launch, groups: list[dict[Operation, bool]]) -> None:
    """In a group, each atomic comes with whether two threads may meet in it."""
    if not groups:
        return
    crowded = dict.fromkeys(op for group in groups for op, meets in group.items() if meets)
    memory = Memory(launch.body)
    rivals: dict[Operation, set[Operation]] = {op: set() for group in groups for op in group}
    for group in groups:
        for op in group:
            rivals[op] |= {
                other for other in group if other is not op and memory.may_meet(op, other)
            }
    separator = _Separator({op: rivals[op] for op in rivals if op not in crowded}, set(crowded))
    separator.visit(launch.body, set())
    if crowded:
        b = Builder.at_start(launch.body)
        seats = b.alloca("shared", 4 * SEATS, "turns")
        b.emit(mem.ClearOp, [seats, b.const(4 * SEATS, i64)])
        b.barrier()
        for op in crowded:
            _queue(op, seats)
    if crowded or separator.has_added:
        gather_barriers(launch, launch.body)


class _Separator:
    """Puts a barrier before each atomic that one of its `rivals` may precede without one."""

    def __init__(self, rivals: dict[Operation, set[Operation]], queued: set[Operation]) -> None:
        self.rivals = rivals
        self.queued = queued
        self.has_added = False

    def visit(self, block: Block, recent: set[Operation]) -> set[Operation]:
        """Takes and gives the atomics that may have run since the last barrier."""
        for op in body_ops(block):
            if type(op) in BARRIERS or op in self.queued:
                recent = set()
            elif op in self.rivals:
                if not recent.isdisjoint(self.rivals[op]):
                    Builder.before(op).barrier()
                    recent, self.has_added = set(), True
                recent = recent | {op}
            # Threads may be in both arms of a branch at once, and in two iterations of a loop.
            for region in op.regions if type(op) is scf.IfOp else [*op.regions[:1]] * 2:
                recent = recent | self.visit(region.block, recent)
        return recent


def _queue(op: Operation, seats: SSAValue) -> None:
    """Each round, of the threads whose addresses share a seat, the one with the most right goes.

    That is the first by rank, but the last for a take, as if the stores had come in order too.
    """
    b = Builder.before(op)
    element = b.div(b.op(mem.AddressOp, op.operands[0], to=i64), size_of(accessed_type(op)))
    seat = b.offset(seats, b.rem(b.resize(element, i32), SEATS), 4)
    rank = b.thread_rank()
    right = b.add(rank, 1) if type(op) is ad.TakeOp else b.sub(_LARGEST_BLOCK, rank)
    inits = [b.const(True, i1), *map(b.zero, op.result_types)]
    body = b.nested(init.type for init in inits)
    waits, *results = body.block.args

    def apply(b: Builder) -> None:
        b.emit(mem.AtomicOp, [seat, right], [i32], kind="max")

    def try_seat(b: Builder) -> Values:
        holder = b.emit(mem.CompareSwapOp, [seat, b.const(0, i32), right], [i32]).results[0]
        return b.branch(
            b.compare("eq", holder, right),
            lambda b: [b.const(False, i1), *b.duplicate(op)],
            lambda _: [waits, *results],
        )

    body.branch(waits, apply)
    body.barrier()
    nexts = body.branch(waits, try_seat, lambda _: [waits, *results])
    waiting = body.emit(simt.BarrierCountOp, [nexts[0]], [i32]).results[0]
    erase(op, *b.repeat_of(inits, body, body.compare("ne", waiting, 0), nexts).results[1:])
