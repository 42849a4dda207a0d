"""Drops `ad.unless_zero` where nothing can have discarded the value whose adjoint it tests."""

from __future__ import annotations

from xdsl.dialects import arith, math, scf
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.dialects.signature import SEED
from adlir.passes.analysis.memory import Memory
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop, erase, passed_on, yielded
from adlir.passes.support.values import LOOPS, is_float, walk

_LINEAR = (
    *(arith.AddfOp, arith.SubfOp, arith.MulfOp, arith.DivfOp, arith.NegfOp),
    *(arith.ExtFOp, arith.TruncFOp, math.FmaOp),
)


def drop_zero_guards(launch: Launch) -> None:
    """An adjoint is *seeded* if on every path it takes in a seed, read straight from the caller."""
    ops = walk(launch.body)
    guards = [op for op in ops if type(op) is ad.UnlessZeroOp and "singular" not in op.properties]
    if not guards:
        return
    memory = Memory(launch.body)
    seeds = {a for a in launch.body.args if launch.label(a).startswith(SEED)} - memory.written
    # The greatest fixed point, so that an adjoint stays seeded around a loop.
    seeded: set[SSAValue] = {r for op in ops for r in op.results if is_float(r.type)}
    seeded |= {c for op in ops if type(op) in LOOPS for c in Loop(op).carried if is_float(c.type)}

    def lapsed(op: Operation) -> list[SSAValue]:
        if type(op) is scf.IfOp:
            return [r for r in op.results if not seeded.issuperset(yielded(r))]
        if type(op) in LOOPS:
            loop = Loop(op)
            ends = zip(loop.inits, loop.nexts, loop.carried, op.results, strict=True)
            return [v for *sources, c, r in ends if not seeded.issuperset(sources) for v in (c, r)]
        if type(op) is mem.LoadOp:
            holds = ad.SEEDED in op.attributes or memory.only_root(op.operands[0]) in seeds
        elif type(op) in (arith.SelectOp, ad.UnlessZeroOp):
            holds = seeded.issuperset(op.operands[1:])
        else:
            holds = type(op) in (*_LINEAR, simt.ShuffleOp) and not seeded.isdisjoint(op.operands)
        return [] if holds else list(op.results)

    pending = [value for op in ops for value in lapsed(op)]
    while pending:
        if (value := pending.pop()) in seeded:
            seeded.remove(value)
            for use in value.uses:
                is_passed = use.operation.regions or not use.operation.next_op
                pending += passed_on(use) if is_passed else lapsed(use.operation)
    for guard in guards:
        if guard.operands[0] in seeded:
            erase(guard, guard.operands[1])
