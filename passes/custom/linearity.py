"""Proves a rule linear in the derivatives that it is given."""

from __future__ import annotations

from xdsl.dialects import arith, math, scf
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.passes.support.builder import Builder
from adlir.passes.support.calls import own, rule_around
from adlir.passes.support.regions import erase, passed_on, yielded
from adlir.passes.support.values import LOOPS, base_of, constant, is_float, producer, text, walk

_TERMS: dict[type[Operation], tuple[tuple[int, ...], ...]] = {
    **dict.fromkeys((arith.AddfOp, arith.SubfOp), ((0,), (1,))),
    **dict.fromkeys((arith.NegfOp, arith.ExtFOp, arith.TruncFOp, arith.DivfOp), ((0,),)),
    **dict.fromkeys((ad.AttachOp, ad.OpaqueOp), ((0,),)),
    arith.MulfOp: ((0, 1),),
    math.FmaOp: ((0, 1), (2,)),
    arith.SelectOp: ((1,), (2,)),
    simt.ShuffleOp: ((1,),),
    ad.GiveOp: ((1,),),
    mem.StoreOp: ((1,),),
}
"""The terms of each operation, as the operands that each is linear in."""


def _terms(op: Operation) -> tuple[tuple[int, ...], ...]:
    if type(op) is simt.MathOp and text(op, "function") in ("fast_fdivide", "ldexp"):
        return ((0,),)
    return _TERMS.get(type(op), ())


def linear_in_derivatives(rule: Operation) -> set[SSAValue] | None:
    """The values that depend on them, or None if one may not be linear."""
    ops = [op for op in walk(rule) if rule_around(op) is rule]
    found, held = set[SSAValue](), set[SSAValue]()
    pending: list[SSAValue] = [op.results[0] for op in own(rule, ad.DerivativeOp)]
    accesses = [op for op in ops if isinstance(op, mem.Access)]
    while pending:
        if (value := pending.pop()) in found:
            continue
        found.add(value)
        for use in value.uses:
            user = use.operation
            is_carrier = type(user) is ad.AttachOp and use.index == 1
            if is_carrier or "once" in user.properties or rule_around(user) is not rule:
                continue  # these bear only on the derivative of a call in the rule
            if type(user) in (*LOOPS, scf.YieldOp, scf.ConditionOp):
                pending += passed_on(use)
            elif not any(use.index in term for term in _terms(user)):
                return None
            elif type(user) is mem.StoreOp:
                held.add(root := base_of(user.pointer))
                if not _is_plain(root):
                    return None
                pending += [
                    r for op in accesses if base_of(op.operands[0]) is root for r in op.results
                ]
            else:
                pending += user.results

    def holds(op: Operation, term: tuple[int, ...]) -> bool:
        factors = [op.operands[k] for k in term]
        return sum(v in found for v in factors) == 1 or any(map(_is_zero, factors))

    terms: tuple[tuple[int, ...], ...]
    for op in ops:
        if type(op) in (*LOOPS, scf.YieldOp, scf.ConditionOp):
            uses = (use for value in op.operands for use in value.uses if use.operation is op)
            terms = tuple((use.index,) for use in uses if not found.isdisjoint(passed_on(use)))
        elif type(op) is mem.StoreOp:
            terms = _terms(op) if base_of(op.pointer) in held else ()
        else:
            terms = _terms(op) if type(op) is ad.GiveOp or not found.isdisjoint(op.results) else ()
        if not all(holds(op, term) for term in terms):
            return None
    return found if all(is_float(value.type) for value in found) else None


def crosses_lanes(linear: set[SSAValue]) -> bool:
    """Whether what a thread's rule gives depends on the derivatives of other threads."""
    return any(type(value.owner) is simt.ShuffleOp for value in linear)


def _is_zero(value: SSAValue, depth: int = 8) -> bool:
    if constant(value) is not None or not isinstance(op := value.owner, Operation):
        return bool(constant(value) == 0)
    terms = _terms(op) if depth else ()
    return bool(terms) and all(any(_is_zero(op.operands[k], depth // 2) for k in t) for t in terms)


def _is_plain(pointer: SSAValue, is_root: bool = True) -> bool:
    """Whether it is a local array that is reached by offsets alone."""
    return bool(not is_root or producer(pointer, mem.AllocaOp)) and all(
        (type(use.operation) in (mem.LoadOp, mem.StoreOp) and use.index == 0)
        or (type(use.operation) is mem.OffsetOp and _is_plain(use.operation.results[0], False))
        for use in pointer.uses
    )


def fold_zeros(block: Block) -> None:
    """In a copy of a rule, the zero that stands for an absent derivative wins over an infinity."""
    for op in walk(block):
        b = Builder.before(op)
        if type(op) is scf.IfOp:
            for result in op.results:
                if is_float(result.type) and all(constant(v) == 0 for v in yielded(result)):
                    result.replace_all_uses_with(b.zero(result.type))
        elif type(op) is ad.AttachOp:
            continue
        elif op.results and is_float(op.results[0].type) and (terms := _terms(op)):
            left = [term for term in terms if 0 not in (constant(op.operands[k]) for k in term)]
            if not left:
                erase(op, b.zero(op.results[0].type))
            elif left == [(0, 1)] and type(op) is math.FmaOp:
                erase(op, b.mul(op.operands[0], op.operands[1]))
            elif len(left) == 1 and (type(op) in (arith.AddfOp, math.FmaOp)):
                erase(op, op.operands[left[0][0]])
