"""Writes the kernel that sums the gradient of a window's weights over all positions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial, reduce

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem
from adlir.dialects.simt import WARP
from adlir.passes.analysis.memory import Memory
from adlir.passes.rules.shuffle_rule import group_sum
from adlir.passes.scatter_to_gather.interior import Interior
from adlir.passes.scatter_to_gather.replay import Leaves, Replay
from adlir.passes.scatter_to_gather.stencil import Stencil
from adlir.passes.scatter_to_gather.sums import (
    Counters,
    counters_of,
    exists,
    for_each_iteration,
    still,
)
from adlir.passes.scatter_to_gather.tiling import THREADS, Tiling
from adlir.passes.support.builder import Builder, Values
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import keep_rolled, move_before
from adlir.passes.support.values import accessed_type, size_of

MAX_BYTES = 4096
"""Of all the weights. Each warp has a copy of their gradient in shared memory."""
CELLS, WAVES, WARPS = 8, 2, THREADS // WARP


class WeightSums:
    """For each weight, a thread sums over its cells, and a warp adds that to its own copy.

    Few blocks share out the positions, and each adds its copies to the gradient at the end.
    """

    def __init__(self, stencil: Stencil, memory: Memory, leaves: Leaves) -> None:
        self.stencil = stencil
        self.interior = interior = Interior(stencil, memory, leaves, is_loose=False)
        self.anywhere = {op: Replay(stencil, [op], leaves) for op in stencil.taps}
        self.inside = {
            op: Replay(stencil, [op], interior.leaf, interior.is_entered) for op in stencil.taps
        }
        self.kinds = {tap.root: accessed_type(op) for op, tap in stencil.taps.items()}

    def apply(self, target: Launch) -> None:
        stencil, launch = self.stencil, self.stencil.launch
        self.tiling = tiling = Tiling(stencil, target, stencil.box, CELLS)
        frame, b = tiling.frame, tiling.frame.top
        sizes = {root: target.name(launch.size(launch.passed_as(root))) for root in self.kinds}
        lengths = {r: target.add_argument(target.formula(sizes[r]), "bytes") for r in sizes}
        tables = {r: target.add_shared(b, f"{WARPS} * {sizes[r]}", launch.label(r)) for r in sizes}
        warp = b.resize(b.div(b.thread_rank(), WARP), i64)
        copies = {root: b.offset(tables[root], b.mul(warp, lengths[root])) for root in tables}
        is_inside = b.compare("eq", b.ballot(-1, tiling.lies_within(self.interior.cores())), -1)
        b.branch(is_inside, *(partial(self.sum_all, copies, k) for k in (True, False)))
        tiling.finish()
        target.limit_blocks(f"floor({WAVES} * {target.device('threads')}, {THREADS})")

        start, end = Builder.at_start(target.body), Builder.at_end(target.body)
        end.barrier()
        for root, table in tables.items():
            assert isinstance(table.owner, Operation) and start.anchor is not None
            move_before(table.owner, start.anchor)
            start.emit(mem.ClearOp, [table, start.mul(lengths[root], WARPS)])
            count = end.resize(end.div(lengths[root], size_of(self.kinds[root])), i32)
            flush = partial(self.flush, root, frame.argument(root), table, lengths[root])
            end.loop((end.thread_rank(), count, THREADS), (), flush)
        start.barrier()

    def sum_all(self, copies: Mapping[SSAValue, SSAValue], is_inside: bool, b: Builder) -> None:
        nests: dict[tuple[Operation, ...], list[Operation]] = {}
        for op, tap in self.stencil.taps.items():
            nests.setdefault(tap.windows, []).append(op)

        def iteration(ops: Sequence[Operation], b: Builder, counters: Counters) -> None:
            for op in ops:
                tap, total = self.stencil.taps[op], self.sum_cells(b, op, is_inside, counters)
                total = group_sum(b.at(op), total)
                offset = self.tiling.frame.plus(b, b.const(0, i64), tap.offset, counters)
                pointer = b.offset(copies[tap.root], offset)
                b.branch(  # where nothing is added, the address may well be invalid
                    b.and_(b.compare("eq", b.lane(), 0), b.compare("une", total, 0)),
                    lambda b: b.store(b.add(b.load(pointer, total.type), total), pointer).results,
                )

        for windows, ops in nests.items():
            frame = self.tiling.frame
            for_each_iteration(frame, b, counters_of(frame, windows), partial(iteration, ops))

    def sum_cells(self, b: Builder, op: Operation, is_inside: bool, counters: Counters) -> SSAValue:
        tiling, frame, kind = self.tiling, self.tiling.frame, accessed_type(op)
        register = frame.top.alloca("local", size_of(kind), "sum")
        b.store(b.zero(kind), register)

        def add(b: Builder, _: Operation, term: SSAValue, counts: SSAValue) -> None:
            b.store(b.add(b.load(register, kind), term), register)

        def anywhere(b: Builder, number: SSAValue, _: Values) -> None:
            point = frame.point(b, tiling.cell(b, number), still(frame), counters)
            b.branch(exists(frame, b, point), lambda b: self.anywhere[op].run(frame, b, point, add))

        if is_inside:
            for cell in tiling.cells:
                self.inside[op].run(frame, b, frame.point(b, tiling.base, cell, counters), add)
        else:
            keep_rolled(b.loop((0, b.const(tiling.count, i32), 1), (), anywhere))
        return b.load(register, kind)

    def flush(
        self,
        root: SSAValue,
        gradient: SSAValue,
        table: SSAValue,
        length: SSAValue,
        b: Builder,
        k: SSAValue,
        _: Values,
    ) -> None:
        kind = self.kinds[root]
        copies = (b.offset(table, b.mul(length, warp)) for warp in range(WARPS))
        total = reduce(b.add, (b.load(b.offset(copy, k, size_of(kind)), kind) for copy in copies))
        pointer = b.offset(gradient, k, size_of(kind))
        b.branch(  # what gets nothing may be a struct's integer, which adding zero could change
            b.compare("une", total, 0), lambda b: b.emit(ad.AccumulateOp, [pointer, total]).results
        )
