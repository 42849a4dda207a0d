"""Where code depends on how its pointer arguments lie to each other."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import mem
from adlir.passes.analysis.memory import Memory
from adlir.passes.support.values import is_pure, predicate, producer, walk

Ranges = Collection[tuple[int, int]]
"""Positions of a kernel's pointers: an `end` that is never accessed, and one compared with it."""


def comparisons(body: Block, pointers: Memory) -> Iterator[tuple[Operation, set[SSAValue]]]:
    """What may compare or subtract the addresses of several arguments, each with those."""

    def sources(value: SSAValue, depth: int = 4) -> set[SSAValue]:
        op = value.owner
        if isinstance(op, mem.AddressOp):
            return {root for root in pointers.targets(op.pointer) if root.owner is body}
        operands = op.operands if depth and isinstance(op, Operation) and is_pure(op) else ()
        return {root for operand in operands for root in sources(operand, depth - 1)}

    for op in (op for op in walk(body) if type(op) in (arith.CmpiOp, arith.SubiOp)):
        first, second = map(sources, op.operands)
        if first and second and len(first | second) > 1:
            yield op, first | second


def _tests_identity(op: Operation, body: Block) -> bool:
    addresses = (producer(operand, mem.AddressOp) for operand in op.operands)
    is_bare = all(address and address.operands[0].owner is body for address in addresses)
    return is_bare and isinstance(op, arith.CmpiOp) and predicate(op) in ("eq", "ne")


def ranges_of(body: Block, memory: Memory) -> dict[tuple[int, int], Operation]:
    """Its `Ranges`, each with an operation that compares the two."""
    return {
        (body.args.index(end), body.args.index(other)): op
        for op, found in comparisons(body, memory)
        if not _tests_identity(op, body)
        for end in found
        for other in found - {end}
        if not memory.by_root.get(end)
    }
