"""Decides which of host code's `memcpy`s and `memset`s become typed accesses."""

from __future__ import annotations

from collections.abc import Collection

from xdsl.dialects.builtin import i64
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects.signature import Layout
from adlir.frontend.host.pointers import Pointers
from adlir.frontend.host.requests import RequestOp
from adlir.frontend.llvm.copies import STRAIGHT, CopyOp, split_copy
from adlir.frontend.llvm.layouts import Layouts, is_raw
from adlir.passes.analysis.memory import congruence
from adlir.passes.support.builder import Builder
from adlir.passes.support.regions import erase
from adlir.passes.support.values import constant, is_pointer, text, walk


def settle_copies(
    body: Block, declared: dict[SSAValue, Layout], large: Collection[SSAValue]
) -> None:
    """The heap declares no types. So a copy there is left to the run time, which knows them."""
    layouts = Layouts(Pointers(body), declared, guesses=False)
    plans = {op: _layout(op, layouts, large) for op in walk(body) if type(op) is CopyOp}
    for op, layout in plans.items():
        if layout:
            split_copy(op, layout)
            continue
        b, (target, source, size) = Builder.before(op), op.operands
        kind = "copy" if is_pointer(source.type) else "fill"
        b.emit(RequestOp, [target, source, b.resize(size, i64, signed=False)], kind=kind, detail="")
        erase(op)


def _layout(op: Operation, layouts: Layouts, large: Collection[SSAValue]) -> Layout | None:
    pointers = [value for value in op.operands[:2] if is_pointer(value.type)]
    size = constant(op.operands[2])
    is_short = size is not None and 0 <= size <= STRAIGHT
    known = [layouts.at(pointer) for pointer in pointers if layouts.is_known(pointer)]
    typed = [layout for layout in known if not is_raw(layout)]
    is_alike = len(known) == len(pointers) and len(set(known)) == 1
    if is_short:
        return (typed or known)[0] if typed or is_alike else None
    roots = [root for pointer in pointers for root in layouts.memory.targets(pointer)]
    is_loop = text(op, "kind") != "memmove" and not any(root in large for root in roots)
    if not (is_alike and is_loop):
        return None
    start, period, *_ = congruence(op.operands[2])
    return None if start % known[0].size or period % known[0].size else known[0]
