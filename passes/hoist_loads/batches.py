"""A loop that streams through memory makes the loads of a few iterations at once."""

from __future__ import annotations

from functools import partial

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1, i64
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.proofs import Unproved, prove_private
from adlir.passes.analysis.memory import Memory, space_of, writes
from adlir.passes.analysis.uniformity import Level, Uniformity, company
from adlir.passes.hoist_loads.rows import Rows
from adlir.passes.support.builder import Builder, Renaming, Values
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import ROLLED, Loop, body_ops, branches_around, erase, keep_rolled
from adlir.passes.support.remarks import remark
from adlir.passes.support.slices import slice_of
from adlir.passes.support.values import (
    LOOPS,
    WAITS,
    accessed_type,
    captured,
    is_pure,
    is_speculatable,
    size_of,
    walk,
)

MOST, BYTES, OPERATIONS = 8, 64, 640
"""The iterations in a batch, the bytes that they load, and the size of the loop with them."""


def batch_loops(launch: Launch, source: str, guarded: bool) -> bool:
    """Returns whether there was one."""
    loops = [Loop(op) for op in walk(launch.body) if type(op) is scf.ForOp and _is_stream(op)]
    if not loops:
        return False
    memory, uniformity, forms = Memory(launch.body), Uniformity(launch), Forms(launch)
    rewrites = []
    for loop in loops:
        if uniformity.of_control(loop.op) > company(walk(loop.op)):
            continue  # lanes would meet in different copies of a shuffle
        early = _early_loads(forms, memory, loop)
        if early is None and guarded and (loads := _guarded_loads(forms, memory, loop)):
            size = sum(size_of(accessed_type(op)) for op in loads)
            length = min(MOST, BYTES // size, 2 * OPERATIONS // len(walk(loop.op)))
            if length > 1:
                length = 1 << length.bit_length() - 1
                remark(loop.op, source, f"this loop makes the loads of {length} iterations at once")
                rewrites.append(partial(_rewrite_guarded, loop, loads, length))
        if early is None:
            continue
        size = sum(size_of(accessed_type(op)) for op in early)
        length = min(MOST, BYTES // max(size, 1), OPERATIONS // len(walk(loop.op)))
        if length < 2 or (loop.trips is not None and loop.trips < 2 * length):
            continue
        length, rows = 1 << length.bit_length() - 1, Rows(loop, forms, uniformity)
        is_own = any(uniformity[op.results[0]] == Level.THREAD for op in early)
        if rows.suits(length) and launch.decide(rows.conditions) is None:
            remark(loop.op, source, "this loop takes its rows 16 bytes at a time")
            rewrites.append(partial(rows.rewrite, early, length))
        elif is_own and any(isinstance(op, mem.Access) and writes(op) for op in walk(loop.op)):
            # The back end unrolls a loop that only computes.
            remark(loop.op, source, f"this loop makes the loads of {length} iterations at once")
            rewrites.append(partial(_rewrite, loop, early, length))
    for rewrite in rewrites:
        rewrite()
    return bool(rewrites)


def _is_stream(op: Operation) -> bool:
    """One whose length is data tends to be short, and a trap may guard the later loads."""
    is_plain = not any(type(o) in (*LOOPS, *WAITS, ad.SaveOp, simt.TrapOp) for o in walk(op))
    return is_plain and ROLLED not in op.attributes and _is_planned(Loop(op))


def _early_loads(
    forms: Forms, memory: Memory, loop: Loop
) -> dict[Operation, list[Operation]] | None:
    """All that wait for global memory, with what computes their addresses, if all can move."""
    found = {}
    for op in walk(loop.op):
        spaces = map(space_of, memory.targets(op.operands[0])) if type(op) is mem.LoadOp else ()
        if type(op) is ad.RestoreOp or "global" in spaces:
            steps = slice_of(op.operands, loop.is_given, is_speculatable)
            if steps is None or op.parent is not loop.body:
                return None
            if type(op) is mem.LoadOp and not (
                memory.is_constant(op) or _is_first(forms, memory, op, loop.op)
            ):
                return None
            found[op] = steps
    return found


def _guarded_loads(forms: Forms, memory: Memory, loop: Loop) -> list[Operation]:
    """Those of global memory whose addresses and conditions need nothing that the loop loads."""

    def may_move(op: Operation) -> bool:
        conditions = [branch.operands[0] for branch, _ in _branches_in(loop, op)]
        if slice_of([*op.operands, *conditions], loop.is_given, is_speculatable) is None:
            return False
        is_global = set(map(space_of, memory.targets(op.operands[0]))) == {"global"}
        return is_global and (memory.is_constant(op) or _is_first(forms, memory, op, loop.op))

    return [op for op in walk(loop.op) if type(op) is mem.LoadOp and may_move(op)]


def _branches_in(loop: Loop, op: Operation) -> list[tuple[Operation, bool]]:
    return [found for found in branches_around(op) if loop.op.is_ancestor(found[0])]


def _rewrite_guarded(loop: Loop, loads: list[Operation], length: int) -> None:
    """Each load first moves to the start of the body, into a branch of its own."""
    b, early = Builder.at_start(loop.body), {}
    for op in loads:
        branches = _branches_in(loop, op)
        needed = [*op.operands, *(branch.operands[0] for branch, _ in branches)]
        renaming: Renaming = {}
        for step in slice_of(needed, loop.is_given, is_speculatable) or ():
            b.copy(step, renaming)
        runs = b.const(True, i1)
        for branch, is_then in branches:
            condition = renaming.get(branch.operands[0], branch.operands[0])
            runs = b.and_(runs, condition if is_then else b.not_(condition))

        def load(b: Builder) -> Values:
            b.copy(op, renaming)
            return [renaming[op.results[0]]]

        (value,) = b.branch(runs, load)
        moved = value.owner
        assert isinstance(moved, Operation)
        needed = [*moved.operands, *captured(moved)]
        early[moved] = slice_of(needed, loop.is_given, is_speculatable) or []
        erase(op, value)
    _rewrite(loop, early, length)


def _is_first(forms: Forms, memory: Memory, load: Operation, loop: Operation) -> bool:
    """Whether nothing else in the loop, in any thread, touches its element before `load` does."""
    if (root := memory.only_root(load.operands[0])) is None or "volatile" in load.properties:
        return False
    accesses = list(filter(loop.is_ancestor, memory.by_root[root]))
    try:
        parts = prove_private(forms, root, accesses)
    except Unproved:
        return False
    return any(load in part.leaders and part.runs_once(load) for part in parts)


def _is_planned(loop: Loop) -> bool:
    """Whether the trip count follows from the launch and the thread."""

    def is_given(value: SSAValue) -> bool:
        return isinstance(value.owner, Block) and type(value.owner.parent_op()) is not scf.WhileOp

    steps = slice_of(loop.bounds, is_given, lambda op: is_pure(op) or type(op) is ad.RecordedOp)
    return steps is not None


def _rewrite(loop: Loop, early: dict[Operation, list[Operation]], length: int) -> None:
    b, kind = Builder.before(loop.op), loop.body.args[0].type
    trips = b.op(ad.TripsOp, *loop.bounds, to=i64)
    steps = list(dict.fromkeys(op for found in early.values() for op in found))

    def batch(b: Builder, first: SSAValue, carried: Values) -> Values:
        left, iterations = b.sub(trips, first), []
        for k in range(length):
            renaming = b.iteration(loop, b.add(b.resize(first, kind), k), steps)

            def load(b: Builder) -> Values:
                for op in early:
                    b.copy(op, renaming)
                return [renaming[op.results[0]] for op in early]

            runs = b.compare("sgt", left, k) if k else b.const(True, i1)
            renaming.update(zip((op.results[0] for op in early), b.branch(runs, load), strict=True))
            iterations.append((runs, renaming))
        for runs, renaming in iterations:
            renaming.update(zip(loop.carried, carried, strict=True))

            def work(b: Builder) -> Values:
                for op in body_ops(loop.body):
                    if op not in early and op not in steps:
                        b.copy(op, renaming)
                return [renaming.get(value, value) for value in loop.nexts]

            carried = b.branch(runs, work, lambda _: carried)
        return carried

    batches = b.loop((0, trips, length), loop.inits, batch)
    keep_rolled(batches)
    erase(loop.op, *batches.results)
