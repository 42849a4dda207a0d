"""Keeps host memory that is freed last until the reverse sweep is over, so that it can be read."""

from __future__ import annotations

from xdsl.ir import SSAValue

from adlir.dialects import ad, rt
from adlir.passes.analysis.memory import Memory
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import add_branch_result, branches_around, erase
from adlir.passes.support.values import loops_around, walk


def postpone_releases(launch: Launch) -> None:
    """For those outside loops that nothing but other such releases follows in their region.

    No use after free is hidden that way, and each keeps at most one allocation alive.
    """
    ops, memory = walk(launch.body), Memory(launch.body)
    if not any(type(op) is ad.TapeOp for op in ops):
        return
    is_used_later, last = set[SSAValue](), list[rt.ReleaseOp]()
    accesses = set(memory.accesses)
    for op in reversed(ops):
        if op in accesses:
            is_used_later |= memory.targets(op.operands[0]).keys()
        elif (
            isinstance(op, rt.ReleaseOp)
            and op.space.data in ("host", "stack")
            and op.region not in is_used_later
            and not loops_around(op)
        ):
            last += [op] if op.region in memory.by_root else []
        elif isinstance(op, rt.Request):
            is_used_later.update(op.touched)
    for op in reversed(last):
        address = op.address
        for branch, is_first in branches_around(op):
            zero = Builder.before(branch).zero(address.type)
            address = add_branch_result(branch, *((address, zero) if is_first else (zero, address)))
        Builder.at_end(launch.body).at(op).emit(rt.ReleaseOp, [op.region, address], space=op.space)
        erase(op)
