"""Finds the cheapest values to save, and recomputes the others from them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, OpResult, SSAValue

from adlir.dialects import ad
from adlir.passes.analysis.min_cut import min_cut
from adlir.passes.support.builder import Builder, Renaming, Values
from adlir.passes.support.regions import Loop, yielded
from adlir.passes.support.tapes import Recorder, enclosing_loops, expose, saves_of
from adlir.passes.support.values import (
    LOOPS,
    ancestors,
    constant,
    home,
    is_float,
    is_pointer,
    is_pure,
    is_within,
    number,
    offsets_of,
    size_of,
)
from adlir.passes.to_be_recorded.rereading import Rereading

_TRIPS = 32
"""What a loop is guessed to multiply the size of a tape by."""


def saved_value(restore: Operation) -> SSAValue:
    return saves_of(restore.operands[0])[0].operands[1]


class Planner:
    def __init__(
        self, restores: Sequence[Operation], recorder: Recorder, rereading: Rereading
    ) -> None:
        self.recorder = recorder
        self.rereading = rereading
        self.open = {op.parent for restore in restores for op in (restore, *ancestors(restore))}
        """The blocks that hold both sweeps, whose values are still at hand."""
        self.fetched: dict[tuple[SSAValue, Block | None], SSAValue] = {}
        needed = [saved_value(restore) for restore in restores]
        self.inputs: dict[SSAValue, list[SSAValue] | None] = {}
        pending = list(needed)
        while pending:
            if (value := pending.pop()) not in self.inputs:
                self.inputs[value] = self.inputs_of(value)
                pending += self.inputs[value] or ()
        self.cut = min_cut(self.inputs, needed, _cost)

    def is_at_hand(self, value: SSAValue) -> bool:
        return home(value) in self.open

    def is_repeatable(self, op: Operation) -> bool:
        return is_pure(op) or self.rereading.is_repeatable(op)

    def inputs_of(self, value: SSAValue) -> list[SSAValue] | None:
        """What it takes to recompute `value`, or None if that cannot or should not be done."""
        if self.is_at_hand(value) or constant(value) is not None:
            return []
        if not isinstance(value, OpResult):
            progression = _progression(value)
            return None if progression is None else list(progression[:2])
        if not enclosing_loops(home(value)) and (is_float(value.type) or not is_pure(value.op)):
            return None
        if type(value.op) is scf.IfOp:
            return self.slice_inputs(value)
        return self.operands_of(value.op) if self.is_repeatable(value.op) else None

    def operands_of(self, op: Operation) -> list[SSAValue]:
        """A load from a tile that is filled again needs only its offsets, since it reads a copy."""
        return offsets_of(op.operands[0])[1] if op in self.rereading.refilled else list(op.operands)

    def slice_inputs(self, result: OpResult) -> list[SSAValue] | None:
        """The values from outside a branch that one of its results is computed from."""
        outside, seen, pending = [], set[SSAValue](), list[SSAValue]([result])
        while pending:
            value = pending.pop()
            if value in seen:
                continue
            seen.add(value)
            if value is not result and not is_within(value, result.op):
                outside.append(value)
            elif isinstance(value, OpResult) and type(value.op) is scf.IfOp:
                pending += [value.op.operands[0], *yielded(value)]
            elif isinstance(value, OpResult) and self.is_repeatable(value.op):
                pending += self.operands_of(value.op)
            else:
                return None
        return outside

    def fetch(self, value: SSAValue, restore: Operation) -> SSAValue:
        """`value`, as it was in the iterations that `restore` looks back at."""
        if self.is_at_hand(value):
            return value
        anchor = _mirrored_position(value, restore)
        key = (value, anchor.parent)
        if key not in self.fetched:
            iterations = tuple(restore.operands)[1 : 1 + len(enclosing_loops(home(value)))]
            inputs = None if value in self.cut else self.inputs[value]
            renaming = {source: self.fetch(source, restore) for source in inputs or ()}
            b = Builder.before(anchor)
            if inputs is not None:
                found = self.recompute(b, value, renaming, iterations)
            elif iterations:
                found = self.recorder.record(value, b, iterations)
            else:
                found = expose(value, self.open)
            self.fetched[key] = found
        return self.fetched[key]

    def recompute(
        self, b: Builder, value: SSAValue, renaming: Renaming, iterations: Values
    ) -> SSAValue:
        if isinstance(value, OpResult):
            return self.copy_slice(b, value, renaming)
        progression = _progression(value)
        assert progression is not None
        start, step = (renaming[part] for part in progression[:2])
        distance = b.mul(b.mul(b.resize(iterations[-1], step.type), step), progression[2])
        return b.offset(start, distance) if is_pointer(start.type) else b.add(start, distance)

    def copy_slice(self, b: Builder, value: SSAValue, renaming: Renaming) -> SSAValue:
        if value not in renaming:
            assert isinstance(value, OpResult)
            if type(value.op) is scf.IfOp:
                then, otherwise = yielded(value)
                (renaming[value],) = b.at(value.op).branch(
                    self.copy_slice(b, value.op.operands[0], renaming),
                    lambda b: [self.copy_slice(b, then, dict(renaming))],
                    lambda b: [self.copy_slice(b, otherwise, dict(renaming))],
                )
            elif tile := self.rereading.refilled.get(value.op):
                offsets = [self.copy_slice(b, v, renaming) for v in self.operands_of(value.op)]
                align = value.op.properties.get("align")
                renaming[value] = b.at(value.op).load(
                    reduce(b.offset, offsets, tile), value.type, align=align
                )
            else:
                for operand in value.op.operands:
                    self.copy_slice(b, operand, renaming)
                b.copy(value.op, renaming)
        return renaming[value]


def _cost(value: SSAValue) -> int:
    """A pointer is dear because it hides its index from later passes."""
    size = 8 * size_of(value.type) if is_pointer(value.type) else size_of(value.type)
    return size * int(_TRIPS ** len(enclosing_loops(home(value))))


def _progression(argument: SSAValue) -> tuple[SSAValue, SSAValue, int] | None:
    """The start, step and sign of a loop's argument that moves by equal steps."""
    op = home(argument).parent_op()
    assert op is not None and type(op) in LOOPS
    loop = Loop(op)
    if argument not in loop.carried:
        return loop.bounds[0], loop.bounds[2], 1
    index = list(loop.carried).index(argument)
    step = loop.step_of(index)
    return (loop.inits[index], *step) if step and not is_within(step[0], op) else None


def _mirrored_position(value: SSAValue, restore: Operation) -> Operation:
    """The operation around `restore`, or itself, in the mirror image of the home of `value`."""
    holder = home(value).parent_op()
    assert holder is not None
    path = [restore, *ancestors(restore)]
    for inner, outer in pairwise(path):
        if number(outer, ad.REVERSE, -1) == number(holder, ad.FORWARD):
            return inner
    return restore
