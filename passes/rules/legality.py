"""Refuses what would otherwise get a wrong derivative."""

from __future__ import annotations

from collections import defaultdict

from xdsl.dialects import arith, scf
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem, ptx, simt
from adlir.dialects.signature import INTO, SCALAR_BYTES, is_real
from adlir.passes.analysis.activity import TO_INTEGER, Activity
from adlir.passes.analysis.memory import Memory, Offsets, may_wait, reads, space_of, writes
from adlir.passes.rules.exchanges import check_exchanges
from adlir.passes.rules.formats import check_formats
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import passed_on
from adlir.passes.support.values import (
    BARRIERS,
    LOOPS,
    accessed_type,
    ancestors,
    constant,
    contains,
    is_float,
    is_integer,
    refusal,
    size_of,
    text,
    walk,
)


def check_differentiable(launch: Launch, activity: Activity) -> None:
    ops = walk(launch.body)
    check_assembly(activity)
    for op in ops:
        if (
            op.results
            and not op.regions
            and type(op) is not ad.TakeOp
            and activity.is_active(op.results[0])
        ):
            _check_result(op)
    accesses: dict[SSAValue, list[Operation]] = defaultdict(list)
    for op in activity.active_accesses():
        if type(op) in (mem.AtomicOp, mem.CompareSwapOp):
            _check_atomic(op)
        for root in activity.memory.targets(op.operands[0]):
            accesses[root].append(op)
    # A fence between blocks is refused for what they hand over, before what only lies beside it.
    for root, found in sorted(accesses.items(), key=lambda item: space_of(item[0]) != "global"):
        if launch.label(root).startswith(INTO):  # a shadow is accessed as its buffer is
            continue
        if root not in activity.regions:  # whose types are checked as the program runs
            _check_types(launch, activity, root, found)
        if space_of(root) != "local" and not launch.is_host:
            _check_hand_overs(launch, ops, root, found)
            check_exchanges(launch, activity, root, found)


def check_assembly(activity: Activity) -> None:
    for op in activity.ops:
        if isinstance(op, ptx.AsmOp) and activity.is_active(op.result):
            hint = "give the function around it a custom derivative, with ADLIR_VJP from <adlir.h>"
            raise refusal(op, f"cannot differentiate {op.description}", hint)


def _check_result(op: Operation) -> None:
    if type(op) is ad.CallOp:
        return
    if type(op) is ad.OpaqueOp:
        cause = f"the custom derivative of '{op.function.data}' does not cover what it writes here"
        hint = "have the rule take that as 'T&' or 'T (&)[N]', and pass a local variable for it"
        raise refusal(op, cause, hint)
    is_atomic = isinstance(op, mem.Access) and writes(op)
    if type(op) is arith.BitcastOp and all(is_float(v.type) for v in (op.input, op.result)):
        raise refusal(op, "cannot differentiate a value whose bits are taken for another format's")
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
    check_formats(launch, activity.memory, root, accesses)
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
        if space_of(root) == "shared" and not _is_only_moved(op, activity.memory):
            continue
        offsets, size = activity.memory.footprint(op, root)
        for other, other_size in floats:
            is_misfit = size != other_size if is_float(accessed_type(op)) else size < other_size
            if is_misfit and offsets.meets(size, other, other_size):
                name = launch.label(root)
                raise refusal(op, f"cannot differentiate '{name}': it is accessed as two types")


def _is_only_moved(load: Operation, memory: Memory) -> bool:
    """Whether a value is neither computed with nor stored in one of the caller's arrays."""
    seen: set[SSAValue] = set()
    pending: list[SSAValue] = list(load.results)
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        for use in value.uses:
            user = use.operation
            if type(user) in (arith.SelectOp, simt.ShuffleOp):
                pending.append(user.results[0])
            elif type(user) in (*LOOPS, scf.YieldOp, scf.ConditionOp):
                pending += passed_on(use)
            elif type(user) is not mem.StoreOp or "global" in map(
                space_of, memory.targets(user.pointer)
            ):
                return False
    return bool(seen)


def _check_hand_overs(
    launch: Launch, ops: list[Operation], root: SSAValue, accesses: list[Operation]
) -> None:
    """Only barriers have a mirror image, so nothing else may order a write and its reader."""
    has_reader = any(reads(op) and op.results[0].first_use for op in accesses)
    if not (has_reader and any(map(writes, accesses))):
        return
    is_global = space_of(root) == "global"
    is_summed = any(type(op) is mem.AtomicOp for op in accesses)
    for op in ops:
        if type(op) is simt.FenceOp:
            is_beside_barrier = any(type(other) in BARRIERS for other in (op.prev_op, op.next_op))
            hands_over = is_global if text(op, "scope") != "block" else not is_beside_barrier
            hands_over |= not is_beside_barrier and any(map(is_ticket, ops))
        elif _is_polling(op):
            hands_over = True
        else:
            is_volatile = op in accesses and "volatile" in op.properties
            hands_over = is_global and (is_volatile or (is_summed and is_ticket(op)))
        if hands_over:
            who = "blocks" if is_global else "threads"
            cause = (
                f"cannot differentiate {who} that hand over '{launch.label(root)}' with no barrier"
            )
            raise refusal(
                op, cause, "split the kernel in two here" if is_global else "use a barrier"
            )


def is_ticket(op: Operation) -> bool:
    return type(op) in (mem.AtomicOp, mem.CompareSwapOp) and bool(op.results[0].first_use)


def _is_polling(op: Operation) -> bool:
    """Whether a loop with no barrier may be waiting on an integer that `op` reads.

    A counter that each iteration moves on hands out work instead.
    """
    if not may_wait(op) or not is_integer(op.results[0].type):
        return False
    counts = text(op, "kind") in ("add", "uinc_wrap") and constant(op.operands[1]) != 0
    loop = next(parent for parent in ancestors(op) if type(parent) is scf.WhileOp)
    return not counts and not contains(loop, *BARRIERS)
