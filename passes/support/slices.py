"""The operations that a value is computed from."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from adlir.passes.support.regions import move_before
from adlir.passes.support.values import captured, is_speculatable, is_within, walk


def is_made_of(op: Operation, is_allowed: Callable[[Operation], bool]) -> bool:
    """Whether `op` is allowed, or is a branch that holds only what is."""
    return all(type(o) in (scf.IfOp, scf.YieldOp) or is_allowed(o) for o in (op, *walk(op)))


def slice_of(
    values: Iterable[SSAValue],
    is_given: Callable[[SSAValue], bool],
    is_allowed: Callable[[Operation], bool],
) -> list[Operation] | None:
    """Back to the given values, each operation after those that it uses. A branch counts whole.

    None if that takes an operation that is not allowed, or a block's argument.
    """
    ops: dict[Operation, None] = {}

    def visit(value: SSAValue) -> bool:
        op = value.owner
        if op in ops or is_given(value):
            return True
        if not isinstance(op, Operation):
            return False
        if not (is_made_of(op, is_allowed) and all(map(visit, (*op.operands, *captured(op))))):
            return False
        ops[op] = None
        return True

    return list(ops) if all(map(visit, values)) else None


def move_up(op: Operation, anchor: Operation) -> bool:
    """Moves `op` before `anchor` along with the arithmetic that it needs, if it needs no more.

    `anchor` is an earlier operation of its block, or the one that holds that block.
    """

    def is_ready(value: SSAValue) -> bool:
        owner = value.owner
        if isinstance(owner, Operation) and owner.parent is anchor.parent:
            return owner.is_before_in_block(anchor)
        return not is_within(value, anchor)

    needed = slice_of([*op.operands, *captured(op)], is_ready, is_speculatable)
    if needed is None or anchor in needed:
        return False
    for early in (*needed, op):
        move_before(early, anchor)
    return True
