"""Puts the tapes of a host function on a stack."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from xdsl.ir import Block, Operation

from adlir.dialects import ad, rt
from adlir.passes.support.builder import Builder
from adlir.passes.support.regions import erase
from adlir.passes.support.tapes import expose, saves_of
from adlir.passes.support.values import ancestors, is_within, number, size_of

Side = tuple[int, int]
"""The number of a loop or branch, and which of its regions."""


def push_and_pop(tapes: Sequence[ad.TapeOp]) -> None:
    """A forward block ends by pushing one frame, which its mirror image begins by popping.

    The mirror images run as often as their blocks and in the opposite order, so nothing has to
    know a trip count beforehand. What only one arm of a branch saves goes in that arm's own frame.
    """
    frames: dict[tuple[Block, Block], list[ad.TapeOp]] = defaultdict(list)
    for tape in tapes:
        frames[_frame_of(tape)].append(tape)
    for serial, ((forward, mirror), members) in enumerate(frames.items()):
        saves = {tape: saves_of(tape.result)[0] for tape in members}
        members.sort(key=lambda tape: -size_of(saves[tape].operands[1].type))
        holder, values = forward.parent_op(), []
        assert holder is not None
        for value in (saves[tape].operands[1] for tape in members):
            values.append(expose(value, {forward}) if is_within(value, holder) else value)
        Builder.at_end(forward).emit(rt.PushOp, values, frame=serial)
        kinds = [value.type for value in values]
        pop = Builder.at_start(mirror).emit(rt.PopOp, (), kinds, frame=serial)
        for tape, value in zip(members, pop.results, strict=True):
            for op in [use.operation for use in tape.result.uses]:
                erase(op, value)
            erase(tape)


def _frame_of(tape: ad.TapeOp) -> tuple[Block, Block]:
    """The innermost block around the save whose mirror image holds all the restores."""
    (save,) = saves_of(tape.result)
    restores = [use.operation for use in tape.result.uses if use.operation.results]
    mirrors = [dict(_sides(restore, ad.REVERSE)) for restore in restores]
    return next(
        (block, mirrors[0][side])
        for side, block in _sides(save, ad.FORWARD)
        if side in mirrors[0] and all(found.get(side) is mirrors[0][side] for found in mirrors)
    )


def _sides(op: Operation, sweep: str) -> Iterator[tuple[Side, Block]]:
    """The numbered blocks of a sweep that are around `op`, innermost first."""
    for inner, holder in zip((op, *ancestors(op)), ancestors(op), strict=False):
        if sweep in holder.attributes and inner.parent is not None:
            is_second = inner.parent is not holder.regions[0].block
            yield (number(holder, sweep), int(is_second)), inner.parent
