"""The forward sweep: one walk that puts the tangents of each operation right after it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, mem, rt, simt
from adlir.passes.analysis.activity import Activity
from adlir.passes.analysis.memory import writes
from adlir.passes.forward_diff.buffers import Direction
from adlir.passes.forward_diff.requests import push_forward
from adlir.passes.forward_diff.terms import (
    Tangents,
    dependences,
    guarded,
    steep_values,
    through_rule,
)
from adlir.passes.support.builder import Builder
from adlir.passes.support.halves import derivative_type, no_derivative
from adlir.passes.support.regions import Loop, add_branch_result, arms, body_ops, yielded
from adlir.passes.support.values import LOOPS, accessed_type, is_float, text


class Sweep:
    def __init__(
        self, activity: Activity, directions: Sequence[Direction], structural: bool
    ) -> None:
        self.activity, self.structural = activity, structural
        self.directions = directions
        self.accesses = set(activity.active_accesses())
        self.steep = steep_values(activity)
        self.tangents: dict[SSAValue, Tangents] = {
            argument: [direction.scalars[argument] for direction in directions]
            for argument in directions[0].scalars
        }
        """A value that is absent has the tangent zero, which is never emitted."""

    def is_active(self, value: SSAValue) -> bool:
        return is_float(value.type) and self.activity.is_active(value)

    def spelled(self, b: Builder, value: SSAValue) -> Tangents:
        return self.tangents.get(value) or [no_derivative(b, value)] * len(self.directions)

    def run(self, block: Block) -> None:
        for op in body_ops(block):
            if type(op) is scf.IfOp:
                self.branch(op)
            elif type(op) in LOOPS:
                self.loop(Loop(op))
            elif op.regions:
                self.run(op.regions[0].block)
            elif op in self.accesses:
                self.access(op)
            elif isinstance(op, rt.Request):
                push_forward(self, op)
            elif type(op) is mem.ClearOp and op.operands[0] in self.directions[0].roots:
                for direction in self.directions:
                    twin = direction.of(op.operands[0])
                    Builder.after(op).emit(mem.ClearOp, [twin, op.operands[1]])
            elif type(op) is ad.SaveOp and self.activity.is_active(op.operands[0]):
                self.save(op)
            elif op.results and self.is_active(op.results[0]) and (found := self.value(op)):
                self.tangents[op.results[0]] = found

    def branch(self, op: Operation) -> None:
        for arm in arms(op):
            self.run(arm)
        b = Builder.before(op)
        for result in list(filter(self.is_active, op.results)):
            ends = (self.spelled(b, value) for value in yielded(result))
            pairs = zip(*ends, strict=True)
            self.tangents[result] = [add_branch_result(op, *pair) for pair in pairs]

    def loop(self, loop: Loop) -> None:
        b, places = Builder.before(loop.op), {}
        for k in [k for k, value in enumerate(loop.carried) if self.is_active(value)]:
            places[k] = [loop.carry(init) for init in self.spelled(b, loop.inits[k])]
            self.tangents[loop.carried[k]] = [loop.carried[j] for j in places[k]]
            self.tangents[loop.op.results[k]] = [loop.op.results[j] for j in places[k]]
        self.run(loop.body)
        for k, twins in places.items():
            for j, following in zip(twins, self.spelled(b, loop.nexts[k]), strict=True):
                loop.set_next(j, following)

    def access(self, op: Operation) -> None:
        pointers = [direction.of(op.operands[0]) for direction in self.directions]
        b, kind, twins = Builder.after(op), derivative_type(accessed_type(op)), self.directions[0]
        flags: dict[str, Any] = {"align": twins.alignment(op)}
        flags["volatile"] = op.properties.get("volatile")
        if type(op) is ad.TakeOp or not writes(op):
            assert isinstance(op, mem.Access)
            reads = (b.emit(type(op), [pointer], [kind], **flags) for pointer in pointers)
            self.tangents[op.results[0]] = [read.results[0] for read in reads]
        elif type(op) is ad.AccumulateOp or text(op, "kind") == "add":
            for pointer, tangent in zip(
                pointers, self.tangents.get(op.operands[1], ()), strict=False
            ):
                b.emit(ad.AccumulateOp, [pointer, tangent], align=flags["align"])
        else:
            for pointer, tangent in zip(pointers, self.spelled(b, op.operands[1]), strict=True):
                if type(op) is mem.AtomicOp:
                    b.emit(mem.AtomicOp, [pointer, tangent], [kind], kind="xchg", **flags)
                else:
                    b.store(tangent, pointer, **flags)
                    twins.clear_gap(b, op, pointer)

    def save(self, op: Operation) -> None:
        b, (record, value, *iterations) = Builder.after(op), op.operands
        for direction, tangent in zip(self.directions, self.spelled(b, value), strict=True):
            b.emit(ad.SaveOp, [direction.tape(record), tangent, *iterations])

    def value(self, op: Operation) -> Tangents | None:
        b, kind, operands = Builder.after(op), type(op), list(op.operands)
        if kind is ad.RestoreOp:
            tapes = (direction.tape(operands[0]) for direction in self.directions)
            to = derivative_type(op.results[0].type)
            return [b.op(kind, tape, *operands[1:], to=to) for tape in tapes]
        if self.tangents.keys().isdisjoint(operands):
            return None
        if kind is simt.ShuffleOp:
            mask, value, lane, width = operands
            return [b.shuffle(text(op, "mode"), mask, t, lane, width) for t in self.tangents[value]]
        if self.structural:
            return dependences(b, op, self.tangents)
        if kind is arith.SelectOp:
            pairs = zip(*(self.spelled(b, choice) for choice in operands[1:]), strict=True)
            return [b.select(operands[0], *pair) for pair in pairs]
        if kind is ad.UnlessZeroOp:
            return guarded(b, operands[0], *map(self.tangents.get, operands))
        return through_rule(b, op, self.tangents, self.steep)
