"""Finds the atomic additions that one vector instruction can make."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from xdsl.dialects.builtin import f32
from xdsl.ir import Operation

from adlir.passes.analysis.memory import Memory, only_accumulated
from adlir.passes.support.values import accessed_type, number, split_constant

OLDEST = 90
"""The first compute capability that has them."""


def vector_additions(memory: Memory) -> dict[Operation, list[Operation | None]]:
    """The last addition of each vector has its elements, with None for a gap. The others have none.

    Only a type's own alignment counts, so a gap is a field of the same object.
    """
    groups: dict[Hashable, dict[int, Operation]] = defaultdict(dict)
    for accesses in only_accumulated(memory).values():
        for op in (op for op in accesses if accessed_type(op) == f32):
            start, offset = split_constant(op.operands[0])
            groups[op.parent, start].setdefault(offset, op)
    found: dict[Operation, list[Operation | None]] = {}
    for group in groups.values():
        for offset, first in sorted(group.items()):
            for size, fewest in ((16, 3), (8, 2)):
                elements = [group.get(offset + k) for k in range(0, size, 4)]
                members = [op for op in group.values() if op in elements]
                if number(first, "align") >= size and len(members) >= fewest and first not in found:
                    found |= {op: [] for op in members} | {members[-1]: elements}
    return found
