"""Savings on the tapes of loops that end on data, which no later pass unrolls or fuses."""

from __future__ import annotations

from xdsl.dialects import scf
from xdsl.ir import Block, Operation

from adlir.dialects import ad
from adlir.passes.support.builder import Builder
from adlir.passes.support.regions import Loop, arms, erase, move_before
from adlir.passes.support.tapes import saves_of
from adlir.passes.support.values import loops_around, number, producer, walk


def trim_tapes(body: Block, is_host: bool) -> bool:
    """Returns whether a tape has become useless. Host code has its counted loops trimmed too."""
    is_useless = False
    for tape in [op.result for op in body.ops if isinstance(op, ad.TapeOp)]:
        restores = [use.operation for use in tape.uses if use.operation.results]
        if len(restores) != 1 or len(saves := saves_of(tape)) != 1:
            continue
        (save,), (restore,) = saves, restores
        loops = [loops_around(op)[:1] for op in (save, restore)]
        if not all(loops) or not (is_host or type(loops[0][0]) is scf.WhileOp):
            continue
        forward, mirror = (Loop(found[0]) for found in loops)
        if number(forward.op, ad.FORWARD) != number(mirror.op, ad.REVERSE, -1):
            continue
        if not forward.is_counted and save.operands[1] is forward.condition:
            _count_instead(restore, mirror)
            is_useless = True
        else:
            while _sink(save, restore):
                pass
    return is_useless


def _count_instead(restore: Operation, mirror: Loop) -> None:
    """A loop's condition holds in every iteration but the last."""
    recorded, b = producer(mirror.bounds[1], ad.RecordedOp), Builder.before(restore)
    trips = recorded.operands[0] if recorded else mirror.bounds[1]
    erase(restore, b.compare("slt", restore.operands[-1], b.sub(trips, 1)))


def _sink(save: Operation, restore: Operation) -> bool:
    """What only one arm of a branch needs is saved only where that arm is taken."""
    assert save.parent is not None and restore.parent is not None
    users = {use.operation for use in restore.results[0].uses}
    twins = {number(op, ad.FORWARD): op for op in save.parent.ops if type(op) is scf.IfOp}
    for op in restore.parent.ops:
        twin = twins.get(number(op, ad.REVERSE, -1))
        if twin is None or not save.is_before_in_block(twin):
            continue
        for forward, backward in zip(arms(twin), arms(op), strict=True):
            if users.issubset(walk(backward)) and forward.first_op and backward.first_op:
                move_before(save, forward.first_op)
                move_before(restore, backward.first_op)
                return True
    return False
