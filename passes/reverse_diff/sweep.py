"""The reverse sweep: one backward walk that emits the mirror image of each operation."""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import UnitAttr, i64
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, mem, ptx, rt, simt
from adlir.passes.analysis.uniformity import Level, Uniformity
from adlir.passes.reverse_diff.custom import reverse_rule
from adlir.passes.reverse_diff.requests import reverse_request
from adlir.passes.reverse_diff.selection import Selection
from adlir.passes.reverse_diff.shadows import Shadows
from adlir.passes.rules.scalar import Scalar
from adlir.passes.rules.scalar_rules import FINITE, rule, rule_name
from adlir.passes.rules.shuffle_rule import shuffle_adjoint
from adlir.passes.rules.steepness import STEEP, is_finite, may_overflow
from adlir.passes.support.builder import Builder, Values
from adlir.passes.support.calls import rule_test
from adlir.passes.support.halves import derivative_type, no_derivative, widened
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop, add_branch_result, arms, body_ops, terminator
from adlir.passes.support.tapes import Recorder, count_iterations
from adlir.passes.support.values import (
    BARRIERS,
    LOOPS,
    accessed_type,
    captured,
    constant,
    home,
    is_float,
    is_within,
    text,
    to_attribute,
)

Adjoints = dict[SSAValue, SSAValue]
"""A value that is absent has the adjoint zero, which is never emitted."""


@dataclass
class _Mirror:
    """The block of the reverse sweep that belongs to a block of the forward sweep."""

    builder: Builder
    iterations: Values
    restored: dict[SSAValue, SSAValue] = field(default_factory=dict)


class Sweep:
    def __init__(self, launch: Launch, selection: Selection, order: int, structural: bool) -> None:
        self.launch = launch
        self.order, self.structural = order, structural
        self.selection = selection
        self.uniformity = Uniformity(launch)
        self.recorder = Recorder(launch.body)
        self.mirrors: dict[Block, _Mirror] = {}
        self.numbered = 0

    def run(self, shadows: Shadows) -> None:
        self.shadows = shadows
        for op in self.selection.accesses:
            shadows.of(op.operands[0])
        adjoints: Adjoints = {}
        self.turn(self.launch.body, adjoints)
        b = Builder.at_end(self.launch.body)
        for argument, (buffer, offset) in shadows.scalars.items():
            if argument in adjoints:
                b.emit(ad.AccumulateOp, [b.offset(buffer, offset), adjoints[argument]])

    def primal(self, b: Builder, value: SSAValue) -> SSAValue:
        """A value of the forward sweep, at the matching point of the reverse sweep."""
        if constant(value) is not None:
            return b.const(constant(value), value.type)
        mirror = self.mirrors.get(home(value))
        if mirror is None:
            return value
        if value not in mirror.restored:
            mirror.restored[value] = self.recorder.record(value, mirror.builder, mirror.iterations)
        return mirror.restored[value]

    def add(self, b: Builder, adjoints: Adjoints, value: SSAValue, amount: SSAValue) -> None:
        if value in self.selection.values:
            adjoints[value] = b.add(adjoints[value], amount) if value in adjoints else amount

    def turn(self, block: Block, adjoints: Adjoints) -> None:
        """Reverses a block that the forward sweep ends with, inside that block.

        This way the usual `if (i < n)` around a kernel's body holds both sweeps, with no tape.
        """
        ops = body_ops(block)
        if ops and type(last := ops[-1]) is scf.IfOp and last in self.selection.ops:
            assert not rule_test(last), "a rule that is needed has a result after it"
            ends = [dict(adjoints), dict(adjoints)]
            for arm, end in zip(arms(last), ends, strict=True):
                self.turn(arm, end)
            b = Builder.before(last)
            for value in self.escaping(last, ends, adjoints):
                pair = (end.get(value) or no_derivative(b, value) for end in ends)
                adjoints[value] = add_branch_result(last, *pair)
            ops.pop()
        self.reverse_ops(Builder.at_end(block), ops, adjoints, ())

    @staticmethod
    def escaping(op: Operation, ends: list[Adjoints], before: Adjoints) -> list[SSAValue]:
        """The values from outside `op` whose adjoints its arms have changed."""
        changed = (v for end in ends for v, d in end.items() if d is not before.get(v))
        return [value for value in dict.fromkeys(changed) if not is_within(value, op)]

    def reverse_ops(
        self, at: Builder, ops: list[Operation], adjoints: Adjoints, iterations: Values
    ) -> None:
        for op in reversed(ops):
            if op not in self.selection.ops and not rule_test(op):
                continue
            b = at.at(op)
            if rule_test(op):
                reverse_rule(self, b, op, adjoints)
            elif type(op) is scf.IfOp:
                self.reverse_branch(b, op, adjoints, iterations)
            elif type(op) in LOOPS:
                self.reverse_loop(b, Loop(op), adjoints, iterations)
            elif isinstance(op, mem.Access):
                self.reverse_access(b, op, adjoints)
            elif isinstance(op, rt.Request):
                reverse_request(self, b, op, adjoints)
            elif type(op) in BARRIERS:
                b.barrier()
            elif type(op) is simt.WarpBarrierOp:
                b.emit(simt.WarpBarrierOp, [self.primal(b, op.operands[0])])
            elif d := adjoints.pop(op.results[0], None):
                self.reverse_value(b, op, d, adjoints)

    def reverse_block(
        self,
        b: Builder,
        block: Block,
        ends: Values,
        seeds: list[SSAValue | None],
        adjoints: Adjoints,
        iterations: Values,
    ) -> None:
        """Reverses a region, given the adjoints `seeds` of the values `ends` that it yields."""
        self.mirrors[block] = _Mirror(b, iterations)
        for value, seed in zip(ends, seeds, strict=False):
            if seed:
                self.add(b, adjoints, value, seed)
        self.reverse_ops(b, body_ops(block), adjoints, iterations)

    def number(self, op: Operation) -> int:
        self.numbered += 1
        op.attributes[ad.FORWARD] = to_attribute(self.numbered)
        return self.numbered

    def reverse_branch(
        self, b: Builder, op: Operation, adjoints: Adjoints, iterations: Values
    ) -> None:
        seeds = [adjoints.pop(result, None) for result in op.results]
        builders, ends = [b.nested(), b.nested()], [dict(adjoints), dict(adjoints)]
        for arm, inner, end in zip(arms(op), builders, ends, strict=True):
            self.reverse_block(inner, arm, terminator(arm).operands, seeds, end, iterations)
        changed = self.escaping(op, ends, adjoints)
        yields = [[end.get(value) or no_derivative(b, value) for value in changed] for end in ends]
        mirror = b.branch_of(self.primal(b, op.operands[0]), *zip(builders, yields, strict=True))
        mirror.attributes[ad.REVERSE] = to_attribute(self.number(op))
        adjoints.update(zip(changed, mirror.results, strict=True))

    def reverse_loop(self, b: Builder, loop: Loop, adjoints: Adjoints, iterations: Values) -> None:
        """Carries the adjoints of the loop's own values, and of those that it uses from outside."""
        selected = self.selection.values
        own = [k for k, carried in enumerate(loop.carried) if carried in selected]
        outer = [value for value in captured(loop.op) if value in selected]
        ends = [*(loop.op.results[k] for k in own), *outer]
        inits = [adjoints.pop(v) if v in adjoints else no_derivative(b, v) for v in ends]
        number = self.number(loop.op)
        if loop.is_counted:
            counted = b.op(ad.TripsOp, *(self.primal(b, bound) for bound in loop.bounds), to=i64)
        else:
            counted = self.primal(b, count_iterations(loop))
        trips = b.emit(ad.RecordedOp, [counted], [i64], loop=number).results[0]

        def body(b: Builder, step: SSAValue, carried: Values) -> Values:
            inner: Adjoints = dict(zip(outer, carried[len(own) :], strict=True))
            iteration = b.sub(b.sub(trips, 1), step)
            nexts = [loop.nexts[k] for k in own]
            self.reverse_block(b, loop.body, nexts, [*carried], inner, [*iterations, iteration])
            starts = [*(loop.carried[k] for k in own), *outer]
            return [inner.get(value) or no_derivative(b, value) for value in starts]

        mirror = b.loop((0, trips, 1), inits, body)
        mirror.attributes[ad.REVERSE] = to_attribute(number)
        adjoints.update(zip(outer, mirror.results[len(own) :], strict=True))
        for k, result in zip(own, mirror.results, strict=False):
            self.add(b, adjoints, loop.inits[k], result)

    def reverse_access(self, b: Builder, op: Operation, adjoints: Adjoints) -> None:
        kind, align = derivative_type(accessed_type(op)), self.shadows.alignment(op)
        is_sum = text(op, "kind") == "add"
        if (type(op) is mem.LoadOp and op.results[0] not in adjoints) or (
            is_sum and not is_float(kind)
        ):
            return
        shadow = self.primal(b, self.shadows.of(op.operands[0]))
        if type(op) is mem.LoadOp:
            b.emit(ad.AccumulateOp, [shadow, adjoints.pop(op.results[0])], align=align)
        elif not is_float(kind):
            b.store(b.zero(kind), shadow, align=align)
        else:
            # An addition leaves the old contents their adjoint; a store takes it from them.
            is_kept = is_sum or self.shadows.is_result(op)
            read = b.emit(mem.LoadOp if is_kept else ad.TakeOp, [shadow], [kind], align=align)
            self.add(b, adjoints, op.operands[1], read.results[0])
        self.shadows.clear_gap(b, op, shadow)

    def reverse_value(self, b: Builder, op: Operation, d: SSAValue, adjoints: Adjoints) -> None:
        if type(op) is simt.ShuffleOp:
            mask, value, lane, width = op.operands
            operands = [self.primal(b, operand) for operand in (mask, lane, width)]
            is_uniform = self.uniformity[lane] <= Level.WARP
            self.add(
                b, adjoints, value, shuffle_adjoint(b, text(op, "mode"), operands, d, is_uniform)
            )
        elif type(op) is arith.SelectOp:
            condition = self.primal(b, op.operands[0])
            self.add(b, adjoints, op.operands[1], b.select(condition, d, 0))
            self.add(b, adjoints, op.operands[2], b.select(condition, 0, d))
        elif type(op) not in (arith.BitcastOp, ptx.AsmOp):  # which are inactive, or were refused
            self.apply_rule(b, op, d, adjoints)

    def apply_rule(self, b: Builder, op: Operation, d: SSAValue, adjoints: Adjoints) -> None:
        name = rule_name(op)
        for operand, partial in zip(op.operands, rule(op), strict=True):
            if not partial or operand not in self.selection.values:
                continue
            if self.structural:
                self.add(b, adjoints, operand, b.resize(d, derivative_type(operand.type)))
                continue
            used: list[SSAValue] = []

            def scalar(value: SSAValue) -> Scalar:
                def fetch() -> SSAValue:
                    used.append(value)
                    return widened(b, self.primal(b, value))

                return Scalar(b, fetch, constant(value))

            term = partial(Scalar(b, d), *map(scalar, (op.results[0], *op.operands)))
            if term is None:
                continue
            amount = term.value
            is_scaled = name in ("mulf", "fma") and all(map(is_finite, used))
            is_divided = name == "divf" and all(constant(value) for value in used)
            is_steep = name in STEEP or any(map(may_overflow, used))
            if not (name in FINITE or is_scaled or is_divided):
                singular = UnitAttr() if is_steep else None
                amount = b.op(ad.UnlessZeroOp, d, amount, singular=singular)
            self.add(b, adjoints, operand, b.resize(amount, derivative_type(operand.type)))
