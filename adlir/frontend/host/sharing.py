"""What a call cannot have in common with another call, nor one argument with another."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import mem
from adlir.dialects.signature import GEOMETRY
from adlir.frontend.host.pointers import Pointers
from adlir.frontend.host.requests import kind_of
from adlir.frontend.llvm.copies import CopyOp
from adlir.passes.analysis.distances import Ranges, comparisons
from adlir.passes.analysis.memory import writes
from adlir.passes.support.values import text, walk


def compared(body: Block, pointers: Pointers, ranges: Sequence[Ranges]) -> set[SSAValue]:
    """The arguments whose addresses are compared: here, or as one of the `ranges` of a kernel."""
    found = {root for _, roots in comparisons(body, pointers) for root in roots}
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
