"""What a call cannot have in common with another call, nor one argument with another."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import mem
from adlir.frontend.host.pointers import Pointers
from adlir.frontend.host.requests import kind_of
from adlir.frontend.llvm.copies import CopyOp
from adlir.passes.analysis.memory import writes
from adlir.passes.support.values import is_pure, walk


def compared(body: Block, pointers: Pointers) -> set[SSAValue]:
    """The arguments whose addresses may be compared with another's, or subtracted from it."""

    def sources(value: SSAValue, depth: int = 4) -> set[SSAValue]:
        op = value.owner
        if isinstance(op, mem.AddressOp):
            return {root for root in pointers.targets(op.pointer) if root.owner is body}
        operands = op.operands if depth and isinstance(op, Operation) and is_pure(op) else ()
        return {root for operand in operands for root in sources(operand, depth - 1)}

    found: set[SSAValue] = set()
    for op in (op for op in walk(body) if type(op) in (arith.CmpiOp, arith.SubiOp)):
        first, second = map(sources, op.operands)
        found |= first | second if first and second and len(first | second) > 1 else set()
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
