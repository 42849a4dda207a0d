"""Whether the iterations of a loop hand anything to each other through a buffer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, mem
from adlir.passes.analysis.memory import writes
from adlir.passes.support.regions import Loop
from adlir.passes.support.values import ancestors, is_pure, is_within, walk


def is_scratch(loop: Loop, accesses: Sequence[Operation]) -> bool:
    """Whether leaving out some iterations changes nothing that these accesses read.

    So it is if each iteration stores to the same addresses before it loads, or if it takes from the
    same addresses after it adds. `accesses` are all those to a shared or local buffer, in order.
    """
    places = {op: k for k, top in enumerate(loop.body.ops) for op in (top, *walk(top))}
    inside = [op for op in accesses if op in places]
    if not any(map(writes, inside)):
        return True
    if accesses[-1] is not inside[-1]:
        return False
    firsts = [op for op in inside if type(op) is type(inside[0])]
    lasts = inside[len(firsts) :]
    if not lasts or places[firsts[-1]] >= places[lasts[0]]:
        return False

    @cache
    def is_fixed(value: SSAValue) -> bool:
        if not is_within(value, loop.op):
            return True
        if not isinstance(owner := value.owner, Block):
            return is_pure(owner) and all(map(is_fixed, owner.operands))
        inner = owner.parent_op()
        return inner in places and value is owner.args[0] and is_run_alike(inner)

    def is_run_alike(op: Operation) -> bool:
        controls = {scf.IfOp: 1, scf.ForOp: 3}.get(type(op))
        return controls is not None and all(map(is_fixed, op.operands[:controls]))

    def is_alike(op: Operation) -> bool:
        around = (outer for outer in ancestors(op) if outer in places)
        return is_fixed(op.operands[0]) and all(map(is_run_alike, around))

    kinds = type(firsts[0]), *{type(op) for op in lasts}
    if kinds == (mem.StoreOp, mem.LoadOp):
        return all(map(is_alike, firsts))
    is_untouched = len(inside) == len(accesses)
    return kinds == (ad.AccumulateOp, ad.TakeOp) and is_untouched and all(map(is_alike, lasts))
