"""Makes of a linear rule ordinary code whose value is zero and whose derivative is the rule's.

An input `x` enters as `ad.attach 0, x`, and the coefficients are stopped. So both sweeps, and the
tracing of patterns, need know nothing of rules, and each mode can do with the other's.
"""

from __future__ import annotations

from xdsl.dialects import arith
from xdsl.dialects.builtin import UnitAttr, i64
from xdsl.ir import Attribute, Operation, SSAValue

from adlir.dialects import ad
from adlir.passes.custom.linearity import crosses_lanes, fold_zeros, linear_in_derivatives
from adlir.passes.support.builder import Builder, Renaming
from adlir.passes.support.calls import Call
from adlir.passes.support.halves import widened
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import arms, erase
from adlir.passes.support.values import constant, is_float, refusal, size_of, walk

StandIns = dict[SSAValue, SSAValue]


class Sums:
    """Sums of terms from anywhere in a rule, in variables that `promote_locals` is to remove."""

    def __init__(self, launch: Launch, b: Builder) -> None:
        """They start from zero where `b` now is."""
        self._top = launch.body
        self._start = Builder.before(b.emit(arith.ConstantOp, (), [i64], value=0))
        self._cells: dict[SSAValue, tuple[SSAValue, SSAValue]] = {}

    def add(self, b: Builder, key: SSAValue, amount: SSAValue) -> None:
        if key not in self._cells:
            cell = Builder.at_start(self._top).alloca("local", size_of(amount.type), "sum")
            self._start.store(zero := self._start.const(-0.0, amount.type), cell)
            self._cells[key] = cell, zero
        cell = self._cells[key][0]
        b.store(b.add(b.load(cell, amount.type), amount), cell)

    def totals(self, b: Builder) -> dict[SSAValue, SSAValue]:
        return {key: b.load(cell, zero.type) for key, (cell, zero) in self._cells.items()}


def copy_rule(b: Builder, rule: Operation, renaming: Renaming, given: Renaming) -> list[Operation]:
    """Returns the copy's operations. `given` has the ports' adjoints, if the rule takes any."""
    inner = b.nested()
    inner.copy_body(arms(rule)[0], renaming)
    for op in walk(inner.block):
        if type(op) is ad.UncoveredOp:
            erase(op)
        elif type(op) is ad.DerivativeOp and op.operands[0] in given:
            erase(op, given[op.operands[0]])
    if any(constant(value) == 0 for value in given.values()):
        fold_zeros(inner.block)
    ops = walk(inner.block)
    for op in list(inner.block.ops):
        op.detach()
        b.insert(op)
    return ops


def _stopped(b: Builder, value: SSAValue, is_first: bool) -> SSAValue:
    is_fixed = not is_first or constant(value) is not None
    return value if is_fixed else b.op(ad.StopOp, value, once=UnitAttr())


def _change(b: Builder, value: SSAValue) -> SSAValue:
    return b.op(ad.AttachOp, b.zero(value.type), value)


def from_forward(launch: Launch, call: Call, rule: Operation, is_first: bool) -> StandIns:
    """Unless `is_first`, the coefficients keep their own derivatives."""
    if (linear := linear_in_derivatives(rule)) is None:
        raise refusal(call.op, f"the forward rule of '{call.name}' is not linear in the tangents")
    for op in walk(rule):
        if type(op) in (ad.AttachOp, ad.OpaqueOp) and op.results[0] in linear:
            erase(op, op.operands[0])  # as in `return f(dx)`, whose value is what counts
    for op in walk(rule):
        for k, operand in enumerate(op.operands if not linear.isdisjoint(op.results) else ()):
            if is_float(operand.type) and operand not in linear and type(op) is not ad.DerivativeOp:
                op.operands[k] = _stopped(Builder.before(op), operand, is_first)
    b = Builder.before(rule)
    sums = Sums(launch, b)
    for op in copy_rule(b, rule, {}, {}):
        if type(op) is ad.DerivativeOp:
            erase(op, _change(Builder.before(op), op.operands[0]))
        elif type(op) is ad.GiveOp:
            sums.add(Builder.before(op), *op.operands)
            erase(op)
    return sums.totals(b)


def from_reverse(launch: Launch, call: Call, rule: Operation, is_first: bool) -> StandIns:
    """Runs the rule once for each port, for one row of the Jacobian."""
    linear = linear_in_derivatives(rule)
    if linear is None or crosses_lanes(linear):
        fault = (
            "is not linear in the adjoint" if linear is None else "passes adjoints between lanes"
        )
        cause = f"'{call.name}' has no forward rule, and its reverse rule {fault}"
        raise refusal(call.op, cause, "give it a forward rule, with ADLIR_JVP")
    b, ports = Builder.before(rule), call.ports
    sums = Sums(launch, b)
    for port in ports:
        units = {other: b.const(other is port, other.type) for other in ports}
        for op in copy_rule(b, rule, {}, units):
            if type(op) is ad.GiveOp:
                at, (value, slope) = Builder.before(op), op.operands
                if constant(slope) != 0:
                    term = at.mul(_stopped(at, slope, is_first), _change(at, value))
                    sums.add(at, port, converted(at, term, port.type))
                erase(op)
    return sums.totals(b)


def converted(b: Builder, value: SSAValue, kind: Attribute) -> SSAValue:
    """Two formats of 16 bits convert by way of float32."""
    return value if value.type == kind else b.resize(widened(b, value), kind)
