"""Where each thread adds to a run of adjacent elements, adjacent lanes take adjacent elements.

The memory system serves atomics by the sector, so a run then costs a few of those, not one each.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.dialects.simt import WARP
from adlir.passes.analysis.memory import Memory
from adlir.passes.analysis.uniformity import Level, Uniformity
from adlir.passes.reduce_atomics.across_blocks import NAME, only_accumulated
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import Launch, remark
from adlir.passes.support.regions import erase
from adlir.passes.support.values import (
    accessed_type,
    base_of,
    size_of,
    split_constant,
)

MIN_RUN = 4
MAX_STAGE = 24 * 1024


def spread_runs(launch: Launch, finished: set[Operation]) -> None:
    threads = launch.block_size
    if threads is None or threads % WARP:
        return
    uniformity = Uniformity(launch)
    groups: dict[Hashable, dict[int, Operation]] = defaultdict(dict)
    order: dict[Operation, int] = {}
    for root, accesses in only_accumulated(Memory(launch.body)).items():
        for op in accesses:
            start, offset = split_constant(op.operands[0])
            if base_of(start) is root and uniformity[start] == Level.THREAD and op not in finished:
                groups[op.parent, start, accessed_type(op)].setdefault(offset, op)
                order[op] = len(order)
    runs = []
    for group in groups.values():
        ops = [group[offset] for offset in sorted(group)]
        size = size_of(accessed_type(ops[0]))
        is_run = sorted(group) == list(range(min(group), max(group) + 1, size))
        if is_run and len(ops) >= MIN_RUN and threads * len(ops) * size <= MAX_STAGE:
            runs.append(ops)
    if runs:
        room = max(len(ops) * size_of(accessed_type(ops[0])) for ops in runs) * WARP
        b = Builder.at_start(launch.body)
        stage = b.alloca("shared", room * threads // WARP, "runs")
        for ops in runs:
            name = launch.label(base_of(ops[0].operands[0]))
            remark(ops[0], NAME, f"{name} gets runs of {len(ops)} elements from adjacent lanes")
            last = Builder.before(max(ops, key=order.__getitem__))
            finished |= _spread(
                last, ops, last.offset(stage, last.div(last.thread_rank(), WARP), room)
            )


def _spread(b: Builder, ops: list[Operation], stage: SSAValue) -> set[Operation]:
    """Returns the atomics that replace `ops`, which are in the order of their addresses."""
    kind, first, made = accessed_type(ops[0]), ops[0].operands[0], set()
    size, root = size_of(kind), base_of(first)

    def together(b: Builder) -> None:
        lane = b.lane()
        offset = b.sub(*(b.op(mem.AddressOp, pointer, to=i64) for pointer in (first, root)))
        for k, op in enumerate(ops):
            b.store(op.operands[1], b.offset(stage, b.add(b.mul(lane, len(ops)), k), size))
        b.emit(simt.WarpBarrierOp, [b.const(-1, i32)])
        for k in range(len(ops)):
            place = b.add(lane, k * WARP)
            run = b.offset(root, b.shuffle("idx", -1, offset, b.div(place, len(ops))))
            value = b.load(b.offset(stage, place, size), kind)
            made.add(b.emit(ad.AccumulateOp, [b.offset(run, b.rem(place, len(ops)), size), value]))
        b.emit(simt.WarpBarrierOp, [b.const(-1, i32)])

    def apart(b: Builder) -> None:
        made.update(b.at(op).emit(ad.AccumulateOp, op.operands) for op in ops)

    present = b.emit(simt.ActiveMaskOp, (), [i32]).results[0]
    b.branch(b.compare("eq", present, -1), together, apart)
    for op in ops:
        erase(op)
    return made
