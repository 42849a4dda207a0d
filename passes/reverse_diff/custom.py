"""Runs a user's reverse rule in the reverse sweep."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING

from xdsl.dialects import arith
from xdsl.dialects.builtin import UnitAttr, i64
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem
from adlir.passes.custom.linearity import crosses_lanes, linear_in_derivatives
from adlir.passes.custom.stand_ins import Sums, converted, copy_rule
from adlir.passes.rules.scalar_rules import rule_name
from adlir.passes.rules.steepness import STEEP
from adlir.passes.support.builder import Builder, Renaming
from adlir.passes.support.calls import call_of, own
from adlir.passes.support.halves import widened
from adlir.passes.support.regions import erase
from adlir.passes.support.values import bits, captured, constant, is_within, refusal, walk

if TYPE_CHECKING:
    from adlir.passes.reverse_diff.sweep import Adjoints, Sweep


def reverse_rule(sweep: Sweep, b: Builder, rule: Operation, adjoints: Adjoints) -> None:
    ports = call_of(rule).ports
    seeds = {port: adjoints.pop(port) for port in ports if port in adjoints}
    if not seeds:
        return
    guard = _guard(b, rule, list(seeds.values()), sweep.order)
    singular = UnitAttr() if any(rule_name(op) in STEEP for op in walk(rule)) else None
    for give in own(rule, ad.GiveOp):
        _route(sweep, rule, give)
    gives = own(rule, ad.GiveOp)
    targets = [give.operands[0] for give in gives]
    for k, give in enumerate(gives):  # the copy of an input may be that of another too
        give.operands[0] = Builder.before(give).const(k, i64)
    renaming: Renaming = {v: sweep.primal(b, v) for v in captured(rule) if v not in ports}
    given = {p: converted(b, seeds.get(p) or b.zero(p.type), p.type) for p in ports}
    sums = Sums(sweep.launch, b)
    for op in copy_rule(b, rule, renaming, given):
        if type(op) not in (ad.GiveOp, ad.AccumulateOp):
            continue
        at, (target, amount) = Builder.before(op), op.operands
        if constant(amount) != 0:
            amount = widened(at, amount)
            if guard:
                amount = at.op(ad.UnlessZeroOp, guard, amount, to=amount.type, singular=singular)
            if type(op) is ad.AccumulateOp:
                at.emit(ad.AccumulateOp, [target, amount], align=op.properties.get("align"))
            elif op.parent is b.block:
                sweep.add(at, adjoints, targets[constant(target)], amount)
            else:
                sums.add(at, targets[constant(target)], amount)
        erase(op)
    for target, total in sums.totals(b).items():
        sweep.add(b, adjoints, target, total)


def _guard(b: Builder, rule: Operation, seeds: list[SSAValue], order: int) -> SSAValue | None:
    """What is zero only if a linear rule must give zero. Its tangent must tell the same."""
    linear = linear_in_derivatives(rule)
    if linear is None or crosses_lanes(linear) or (order == 2 and len(seeds) > 1):
        return None
    widest = max((seed.type for seed in seeds), key=bits)
    values = (b.resize(seed, widest) for seed in seeds)
    return reduce(lambda x, y: b.select(b.compare("oeq", x, 0), y, x), values)


def _route(sweep: Sweep, rule: Operation, give: Operation) -> None:
    """What is given to an element that the rule itself loads goes to shadow memory."""
    b, (value, amount) = Builder.before(give), give.operands
    if value in sweep.selection.values and constant(amount) != 0:
        if not is_within(value, rule):
            return
        if isinstance(op := value.owner, mem.LoadOp):
            shadow, align = sweep.shadows.of(op.pointer), sweep.shadows.alignment(op)
            b.emit(ad.AccumulateOp, [shadow, amount], align=align)
        elif isinstance(op, arith.SelectOp):
            _route(sweep, rule, b.emit(ad.GiveOp, [op.lhs, b.select(op.cond, amount, 0)]))
            _route(sweep, rule, b.emit(ad.GiveOp, [op.rhs, b.select(op.cond, 0, amount)]))
        else:
            cause = f"cannot tell which array the rule of '{call_of(rule).name}' adds to here"
            raise refusal(give, cause)
    erase(give)
