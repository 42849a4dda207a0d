"""Puts the atomics of a block in order: barriers between them, and turns by rank at each."""

from __future__ import annotations

from collections.abc import Container, Iterator
from functools import reduce

from xdsl.dialects import scf
from xdsl.dialects.builtin import UnitAttr, i1, i32, i64
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.passes.analysis.memory import Memory
from adlir.passes.analysis.uniformity import Level, Uniformity
from adlir.passes.converge import gather_barriers
from adlir.passes.fix_order.hazards import is_sum
from adlir.passes.support.builder import Builder, Values
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import body_ops, erase
from adlir.passes.support.tapes import expose
from adlir.passes.support.values import (
    BARRIERS,
    LOOPS,
    accessed_type,
    ancestors,
    size_of,
    text,
    walk,
)

SEATS = 1031
"""A prime past the largest block, so that elements at any even spacing get a seat each."""
BATCH = 8
"""The most additions that wait for their turns together."""
_LARGEST_BLOCK = 1024
_DIVIDERS = (*LOOPS, *BARRIERS, simt.WarpBarrierOp, simt.FenceOp, simt.BlocksOp)


def take_turns(launch: Launch, groups: list[dict[Operation, bool]]) -> None:
    """In a group, each atomic comes with whether two threads may meet in it."""
    if not groups:
        return
    memory = Memory(launch.body)
    crowded = {op for group in groups for op, meets in group.items() if meets}
    rivals: dict[Operation, set[Operation]] = {}
    for group in groups:
        lone = group.keys() - crowded
        for op in lone:
            rivals.setdefault(op, set()).update(o for o in lone - {op} if memory.may_meet(op, o))
    if crowded:
        uniformity, b = Uniformity(launch), Builder.at_start(launch.body)
        seats = b.alloca("shared", 4 * SEATS, "turns")
        b.emit(mem.ClearOp, [seats, b.const(4 * SEATS, i64)])
        b.barrier()
        for end, batch in list(_batches(launch.body, crowded, memory)):
            is_counter = text(end, "kind") == "add" and accessed_type(end) == i32
            if is_counter and uniformity[end.operands[0]] <= Level.BLOCK:
                _count_off(end, seats)
            else:
                _queue(Builder.after(end), batch, seats)
    separator = _Separator(rivals)
    separator.visit(launch.body, set())
    if crowded or separator.has_added:
        gather_barriers(launch, launch.body)


def _batches(
    block: Block, crowded: Container[Operation], memory: Memory
) -> Iterator[tuple[Operation, list[Operation]]]:
    """Each follows an operation, until which its additions can wait because nothing reads them."""
    batch: list[Operation] = []
    end = block.first_op
    for op in body_ops(block):
        parts = [op, *walk(op)]
        found = [part for part in parts if part in crowded]
        if not (batch or found):
            continue
        assert end is not None
        if batch and not _can_wait(batch + found, parts, memory):
            yield end, batch
            batch = []
        if found and _can_wait(batch + found, parts, memory):
            end, batch = op, batch + found
        elif op in crowded:
            yield op, [op]
        elif found:
            for region in op.regions:
                yield from _batches(region.block, crowded, memory)
    if batch and end:
        yield end, batch


def _can_wait(batch: list[Operation], ops: list[Operation], memory: Memory) -> bool:
    """Whether all of `batch` can be done together, once `ops` are over."""
    others = [op for op in ops if isinstance(op, mem.Access) and not is_sum(op)]
    return (
        len(batch) <= BATCH
        and all(is_sum(op) and accessed_type(op) == accessed_type(batch[0]) for op in batch)
        and not any(isinstance(op, _DIVIDERS) for op in ops)
        and not any(memory.may_meet(op, other) for op in batch for other in others)
    )


def _queue(b: Builder, batch: list[Operation], seats: SSAValue) -> None:
    """Each round, of the atomics whose addresses share a seat, the one with the most right is done.

    That is the first by rank, but the last for a take, as if the stores had come in order too.
    """
    b, rank = b.at(batch[0]), b.thread_rank()
    blocks = {b.block, *(outer.parent for outer in ancestors(next(iter(b.block.ops))))}
    are_due, places, rights = [], [], []
    for k, op in enumerate(batch):
        are_due.append(expose(Builder.before(op).const(True, i1), blocks))
        op.operands = [expose(operand, blocks) for operand in op.operands]
        element = b.div(b.op(mem.AddressOp, op.operands[0], to=i64), size_of(accessed_type(op)))
        places.append(b.offset(seats, b.rem(b.resize(element, i32), SEATS), 4))
        standing = b.add(rank, 1) if type(op) is ad.TakeOp else b.sub(_LARGEST_BLOCK, rank)
        rights.append(b.sub(b.mul(standing, BATCH), k))
    inits = [*are_due, *(b.zero(kind) for op in batch for kind in op.result_types)]
    body = b.nested(init.type for init in inits)
    waits, found = body.block.args[: len(batch)], iter(body.block.args[len(batch) :])

    def apply(b: Builder, seat: SSAValue, right: SSAValue) -> None:
        b.emit(mem.AtomicOp, [seat, right], [i32], kind="max")

    def vacate(b: Builder, seat: SSAValue, right: SSAValue) -> Values:
        return b.emit(mem.CompareSwapOp, [seat, b.const(0, i32), right], [i32]).results

    claims = list(zip(waits, places, rights, strict=True))
    for is_waiting, seat, right in claims:
        body.branch(is_waiting, lambda b: apply(b, seat, right))
    body.barrier()
    turns = [
        body.compare("eq", body.branch(is_waiting, lambda b: vacate(b, seat, right))[0], right)
        for is_waiting, seat, right in claims
    ]
    results: list[SSAValue] = []
    for op, has_turn in zip(batch, turns, strict=True):
        earlier = [next(found) for _ in op.results]
        results += body.branch(has_turn, lambda b: b.duplicate(op), lambda _: earlier)
    left = [body.and_(wait, body.not_(turn)) for wait, turn in zip(waits, turns, strict=True)]
    count = body.emit(simt.BarrierCountOp, [reduce(body.or_, left)], [i32]).results[0]
    loop = b.repeat_of(inits, body, body.compare("ne", count, 0), [*left, *results])
    finals = iter(loop.results[len(batch) :])
    for op in batch:
        erase(op, *(next(finals) for _ in op.results))


def _count_off(op: Operation, seats: SSAValue) -> None:
    """A counter that the whole block shares gives each thread the sum of those before it."""
    b, (counter, amount) = Builder.before(op), op.operands
    rank = b.thread_rank()
    b.store(amount, mine := b.offset(seats, rank, 4))
    b.barrier()

    def add(b: Builder, k: SSAValue, sums: Values) -> Values:
        return [b.add(sums[0], b.load(b.offset(seats, k, 4), i32))]

    ticket = b.loop((0, rank, 1), [b.load(counter, i32, volatile=UnitAttr())], add).results[0]
    b.barrier()
    b.store(b.zero(i32), mine)
    b.duplicate(op)
    b.barrier()
    erase(op, ticket)


class _Separator:
    """Puts a barrier before each atomic that one of its `rivals` may precede without one."""

    def __init__(self, rivals: dict[Operation, set[Operation]]) -> None:
        self.rivals = rivals
        self.has_added = False

    def visit(self, block: Block, recent: set[Operation]) -> set[Operation]:
        """Takes and gives the atomics that may have run since the last barrier."""
        for op in body_ops(block):
            if type(op) in BARRIERS:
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
