"""Finds the atomic additions that one vector instruction can make."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from xdsl.dialects.builtin import f32
from xdsl.ir import Operation, SSAValue

from adlir.dialects import host
from adlir.dialects.signature import INTO
from adlir.passes.analysis.memory import Memory, only_accumulated
from adlir.passes.support.launch import Launch
from adlir.passes.support.values import accessed_type, number, split_constant

OLDEST = 90
"""The first compute capability that has them."""


def vector_additions(launch: Launch, memory: Memory) -> dict[Operation, list[Operation | None]]:
    """The last addition of each vector has its elements, with None for a gap. The others have none.

    Only a type's own alignment counts, so a gap is a field of the same object.
    """
    groups: dict[tuple[Hashable, int], dict[int, Operation]] = defaultdict(dict)
    for root, accesses in only_accumulated(memory).items():
        fewest = 3 if _holds_only_singles(launch, root, memory.by_root[root]) else 4
        for op in (op for op in accesses if accessed_type(op) == f32):
            start, offset = split_constant(op.operands[0])
            groups[(op.parent, start), fewest].setdefault(offset, op)
    found: dict[Operation, list[Operation | None]] = {}
    for (_, of_four), group in groups.items():
        for offset, first in sorted(group.items()):
            for size, fewest in ((16, of_four), (8, 2)):
                elements = [group.get(offset + k) for k in range(0, size, 4)]
                members = [op for op in group.values() if op in elements]
                if number(first, "align") >= size and len(members) >= fewest and first not in found:
                    found |= {op: [] for op in members} | {members[-1]: elements}
    return found


def _holds_only_singles(launch: Launch, root: SSAValue, accesses: list[Operation]) -> bool:
    """Adding zero to a gap flushes a denormal, and small integers and halves look like those."""
    if any(accessed_type(op) != f32 for op in accesses):
        return False
    return isinstance(launch.passed_as(root).owner, host.ZerosOp) or any(
        slot.pointee and slot.pointee.only_scalar == "f32"
        for slot in launch.slots
        if launch.label(root) == INTO + slot.name
    )
