"""Which accesses of a block's threads may happen with no barrier between them."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from xdsl.dialects import scf
from xdsl.ir import Block, Operation

from adlir.passes.support.values import BARRIERS

Pair = tuple[Operation, Operation]


def meetings(body: Block, ops: Collection[Operation]) -> set[Pair]:
    """The pairs of `ops` that may come in that order with no barrier between, but those in `ops`.

    That holds across threads too, once `converge` has all of them pass the same barriers.
    """
    pairs: set[Pair] = set()
    around: dict[Operation, frozenset[Operation]] = {}

    def visit(block: Block, recent: frozenset[Operation]) -> frozenset[Operation]:
        for op in block.ops:
            if type(op) in BARRIERS and op not in ops:
                recent = frozenset()
            elif op in ops:
                pairs.update((earlier, op) for earlier in recent)
                recent |= {op}
            elif type(op) is scf.IfOp:
                then, otherwise = (visit(region.block, recent) for region in op.regions)
                # Unless a barrier is inside, other threads may be in the other arm meanwhile.
                pairs.update((a, b) for a in then - recent for b in otherwise - recent)
                recent = then | otherwise
            elif op.regions:
                while True:
                    recent |= around.get(op, frozenset())
                    around[op] = visit(op.regions[0].block, recent)
                    if around[op] <= recent:
                        break
        return recent

    visit(body, frozenset())
    return pairs


def phases(body: Block, ops: Sequence[Operation]) -> list[list[Operation]]:
    """`ops` in groups, in order, such that a barrier lies between any two of different groups."""
    group = {op: {op} for op in ops}
    for first, second in meetings(body, set(ops)):
        if group[first] is not group[second]:
            group |= dict.fromkeys(merged := group[first] | group[second], merged)
    distinct = {id(members): members for members in group.values()}
    return [[op for op in ops if op in members] for members in distinct.values()]
