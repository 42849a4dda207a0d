"""Refuses what would otherwise get a wrong derivative."""

from __future__ import annotations

from collections import defaultdict

from xdsl.dialects import arith, scf
from xdsl.ir import Operation, SSAValue

from adlir.dialects import mem, simt
from adlir.dialects.signature import SCALAR_BYTES, is_real
from adlir.passes.analysis.activity import TO_INTEGER, Activity
from adlir.passes.analysis.memory import Memory, Offsets, reads, space_of, writes
from adlir.passes.support.launch import Launch
from adlir.passes.support.values import (
    accessed_type,
    ancestors,
    is_float,
    is_integer,
    refusal,
    size_of,
    text,
    walk,
)


def check_differentiable(launch: Launch, activity: Activity) -> None:
    ops = walk(launch.body)
    for op in ops:
        if op.results and not op.regions and activity.is_active(op.results[0]):
            _check_result(op)
    accesses: dict[SSAValue, list[Operation]] = defaultdict(list)
    for op in activity.active_accesses():
        if type(op) is not mem.StoreOp and writes(op):
            _check_atomic(op)
        for root in activity.memory.targets(op.operands[0]):
            accesses[root].append(op)
    for root, found in accesses.items():
        _check_types(launch, activity, root, found)
        if space_of(root) == "global":
            _check_blocks_are_independent(launch, ops, root, found)


def _check_result(op: Operation) -> None:
    is_atomic = isinstance(op, mem.Access) and writes(op)
    if is_integer(op.results[0].type) and (
        type(op) in (arith.BitcastOp, *TO_INTEGER) or isinstance(op, mem.Access)
    ):
        hint = "use atomicAdd" if is_atomic else "keep it a floating-point value"
        raise refusal(
            op, "cannot differentiate a value that passes through an integer's bits", hint
        )
    if is_atomic:
        cause = "cannot differentiate the value that an atomic returns: it depends on thread order"
        raise refusal(op, cause)


def _check_atomic(op: Operation) -> None:
    is_real_update = is_float(accessed_type(op))
    if is_real_update and text(op, "kind") not in ("add", "xchg"):
        raise refusal(
            op, "cannot differentiate this atomic: only addition and exchange have a rule"
        )
    if not is_real_update and (type(op) is mem.CompareSwapOp or text(op, "kind") != "add"):
        # Integer counters may share a buffer with floats, but these may well be working on floats.
        cause = "cannot differentiate an integer atomic on memory that holds floating-point values"
        raise refusal(op, cause, "use atomicAdd")


def _check_types(
    launch: Launch, activity: Activity, root: SSAValue, accesses: list[Operation]
) -> None:
    """No access may be to a part of a float, or to floats of another width.

    Kernels carve shared memory up and reuse it, so there a value is trusted to have the type that
    it is computed with or leaves as.
    """
    floats = {activity.memory.footprint(op, root) for op in accesses if is_float(accessed_type(op))}
    for slot in launch.slots if space_of(root) == "global" else ():
        if slot.name == launch.label(root) and slot.pointee:
            floats |= {
                (Offsets(offset, slot.pointee.size, (length - 1) * size, size), size)
                for scalar, offset, length in slot.pointee.fields
                if is_real(scalar) and (size := SCALAR_BYTES[scalar])
            }
    if len({size for _, size in floats} | {size_of(accessed_type(op)) for op in accesses}) == 1:
        return
    for op in accesses:
        if space_of(root) == "shared" and not _only_moves_within_shared(op, activity.memory):
            continue
        offsets, size = activity.memory.footprint(op, root)
        for other, other_size in floats:
            is_misfit = size != other_size if is_float(accessed_type(op)) else size < other_size
            if is_misfit and offsets.meets(size, other, other_size):
                name = launch.label(root)
                raise refusal(op, f"cannot differentiate '{name}': it is accessed as two types")


def _only_moves_within_shared(op: Operation, memory: Memory) -> bool:
    users = [use.operation for result in op.results for use in result.uses]
    return bool(users) and all(
        type(user) is mem.StoreOp
        and all(space_of(r) == "shared" for r in memory.targets(user.pointer))
        for user in users
    )


def _check_blocks_are_independent(
    launch: Launch, ops: list[Operation], root: SSAValue, accesses: list[Operation]
) -> None:
    """A block starts its reverse sweep at once, so no other block may read what it wrote."""
    has_reader = any(reads(op) and op.results[0].first_use for op in accesses)
    if not (has_reader and any(map(writes, accesses))):
        return
    for op in ops:
        is_fence = type(op) is simt.FenceOp and text(op, "scope") != "block"
        if is_fence or (op in accesses and "volatile" in op.properties) or _is_lock(op):
            name = launch.label(root)
            cause = f"cannot differentiate blocks that pass values to each other through '{name}'"
            raise refusal(op, cause, "split the kernel in two at this point")


def _is_lock(op: Operation) -> bool:
    swaps = type(op) is mem.CompareSwapOp or (
        type(op) is mem.AtomicOp and text(op, "kind") == "xchg"
    )
    return (
        swaps
        and bool(op.results[0].first_use)
        and any(type(p) is scf.WhileOp for p in ancestors(op))
    )
