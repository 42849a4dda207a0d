"""What a call cannot have in common with another call, nor one argument with another."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import mem
from adlir.dialects.signature import GEOMETRY
from adlir.frontend.host.pointers import Pointers
from adlir.frontend.host.requests import kind_of
from adlir.frontend.llvm.copies import CopyOp
from adlir.passes.analysis.memory import Memory, writes
from adlir.passes.support.values import is_pure, predicate, producer, text, walk

Ranges = Collection[tuple[int, int]]
"""Positions of a kernel's pointers: an `end` that is never accessed, and one compared with it."""


def _comparisons(body: Block, pointers: Memory) -> Iterator[tuple[Operation, set[SSAValue]]]:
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


def ranges_of(body: Block, memory: Memory) -> Ranges:
    return {
        (body.args.index(end), body.args.index(other))
        for op, found in _comparisons(body, memory)
        if not _tests_identity(op, body)
        for end in found
        for other in found - {end}
        if not memory.by_root.get(end)
    }


def compared(body: Block, pointers: Pointers, ranges: Sequence[Ranges]) -> set[SSAValue]:
    """The arguments whose addresses are compared: here, or as one of the `ranges` of a kernel."""
    found = {root for _, roots in _comparisons(body, pointers) for root in roots}
    for op in (op for op in walk(body) if kind_of(op) == "launch"):
        for pair in ranges[int(text(op, "detail"))]:
            end, other = (set(pointers.targets(op.operands[len(GEOMETRY) + k])) for k in pair)
            if end.isdisjoint(other) and all(root.owner is body for root in end | other):
                found |= end | other
    return found


def globals_of(
    body: Block, names: Mapping[SSAValue, str], initialisers: Collection[Operation]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The global variables that a function may set, and those that it only reads."""
    pointers, written = Pointers(body), set[SSAValue]()
    for op in (op for op in walk(body) if op not in initialisers):
        is_copy = type(op) is CopyOp or kind_of(op) in ("copy", "fill")
        if is_copy or (isinstance(op, mem.Access) and writes(op)):
            written.update(pointers.targets(op.operands[0]))
    return (
        tuple(name for root, name in names.items() if root in written),
        tuple(name for root, name in names.items() if root not in written),
    )
