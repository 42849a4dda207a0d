"""Where each thread adds to a run of adjacent elements, adjacent lanes take adjacent elements.

The memory system serves atomics by the sector, so a run then costs a few of those, not one each.
The gradient often needs the run that the kernel read, too, and that is loaded in the same way.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import reduce

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import f32, i32, i64
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, simt
from adlir.dialects.signature import VECTOR_BYTES
from adlir.dialects.simt import WARP
from adlir.passes.analysis.memory import Memory, only_accumulated
from adlir.passes.analysis.uniformity import Level, Uniformity
from adlir.passes.reduce_atomics.across_blocks import NAME
from adlir.passes.support.builder import Builder, Values
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import erase, keep_rolled
from adlir.passes.support.remarks import remark
from adlir.passes.support.values import (
    accessed_type,
    base_of,
    loops_around,
    number,
    offsets_of,
    size_of,
    split_constant,
)

MIN_RUN = 4
MAX_STAGE = 24 * 1024

Move = Callable[[Builder, Values, Values], None]


def spread_runs(launch: Launch, finished: set[Operation]) -> None:
    threads = launch.block_size
    if threads is None or threads % WARP:
        return
    memory, uniformity = Memory(launch.body), Uniformity(launch)

    def runs_in(accesses: Iterable[Operation]) -> list[_Run]:
        own = (op for op in accesses if uniformity[op.operands[0]] == Level.THREAD)
        return [run for run in _find_runs(launch, own) if threads * run.bytes <= MAX_STAGE]

    additions = (op for ops in only_accumulated(memory).values() for op in ops)
    runs = runs_in(op for op in additions if op not in finished)
    runs = [run for run in runs if not run.is_one_atomic]
    if not runs:
        return
    places = {run.amounts for run in runs}
    loads = runs_in(op for op in memory.accesses if memory.is_constant(op))
    loads = [run for run in loads if run.amounts in places and not run.is_aligned]
    room = (8 * -(-max(run.bytes for run in (*runs, *loads)) // 8) + 8) * WARP
    b = Builder.at_start(launch.body)
    stages = b.alloca("shared", room * threads // WARP, "runs")
    stage = b.offset(stages, b.div(b.thread_rank(), WARP), room)
    for run in runs:
        name = launch.label(run.root)
        remark(run.ops[0], NAME, f"{name} gets runs of {len(run.ops)} elements from adjacent lanes")
        controls = map(uniformity.of_control, loops_around(run.ops[0]))
        finished |= run.add(stage, room // WARP, Level.THREAD in controls)
    for run in loads:
        run.load(stage)


def _find_runs(launch: Launch, accesses: Iterable[Operation]) -> Iterator[_Run]:
    groups: dict[Hashable, dict[int, Operation]] = defaultdict(dict)
    for op in accesses:
        start, offset = split_constant(op.operands[0])
        if base_of(start).owner is launch.body:
            groups[op.parent, start, accessed_type(op)].setdefault(offset, op)
    for group in groups.values():
        size = size_of(accessed_type(next(iter(group.values()))))
        offsets = list(range(min(group), max(group) + 1, size)[: len(group) + 1])
        if sorted(group) != offsets or len(group) < MIN_RUN or size < 4:
            continue
        length = len(group) if len(group) <= WARP // 2 else WARP // 2
        for first in range(0, len(group) - MIN_RUN + 1, length):
            ops = [group[offset] for offset in offsets[first : first + length]]
            yield _Run(launch, ops, [op for op in group.values() if op in ops])


class _Run:
    def __init__(self, launch: Launch, ops: list[Operation], in_order: list[Operation]) -> None:
        """`ops` are in the order of their addresses, and `in_order` in that of the program."""
        self.launch = launch
        self.ops = ops
        self.earliest, self.latest = in_order[0], in_order[-1]
        self.kind = accessed_type(ops[0])
        self.size = size_of(self.kind)
        self.bytes = len(ops) * self.size
        start, self.shift = split_constant(ops[0].operands[0])
        self.root = base_of(start)
        self.is_aligned = any(number(op, "align") >= VECTOR_BYTES for op in ops)
        self.is_one_atomic = self.is_aligned and self.bytes == VECTOR_BYTES and self.kind == f32
        """As a `float4` is, from compute capability 9.0 on."""

    @property
    def amounts(self) -> tuple[SSAValue, ...]:
        """One may come from a load that another run replaces."""
        return tuple(offsets_of(split_constant(self.ops[0].operands[0])[0])[1])

    def start(self, b: Builder) -> SSAValue:
        """The bytes from the root to the lane's run."""
        return reduce(b.add, self.amounts, b.const(self.shift, i64))

    def own(self, b: Builder, stage: SSAValue) -> Iterator[tuple[SSAValue, int | None]]:
        """Where the lane's run is staged, and how each element is aligned."""
        start = b.offset(stage, b.lane(), self.bytes)
        for offset in range(0, self.bytes, self.size):
            yield (
                b.offset(start, offset),
                None if offset % VECTOR_BYTES or self.bytes % VECTOR_BYTES else VECTOR_BYTES,
            )

    def deal(self, b: Builder, stage: SSAValue, move: Move) -> None:
        """Calls `move` with each element of the lane's share and where that is staged.

        A step covers as many whole runs as fit in a warp, so a lane keeps its place in a run.
        """
        size = self.launch.bytes_in(self.root)
        kind = i32 if self.launch.decide([f"{size} < {2**31}"]) is None else i64
        length, lane = len(self.ops), b.lane()
        starts, count = b.offset(stage, WARP * self.bytes), WARP // length
        start = b.resize(self.start(b), kind)
        b.store(start, b.offset(starts, lane, size_of(kind)))
        _wait(b)

        def steps(firsts: range, runs: int) -> None:
            def work(b: Builder) -> None:
                mine = b.offset(starts, b.div(lane, length), size_of(kind))
                base = b.offset(self.root, b.rem(lane, length), self.size)
                slots = b.offset(stage, lane, self.size)
                offsets = [b.load(b.offset(mine, k * size_of(kind)), kind) for k in firsts]
                elements = [b.offset(base, offset) for offset in offsets]
                move(b, elements, [b.offset(slots, k * self.bytes) for k in firsts])

            b.branch(b.compare("ult", lane, runs * length), work)

        steps(range(0, WARP - count + 1, count), count)
        if rest := WARP % count:
            steps(range(WARP - rest, WARP, count), rest)
        _wait(b)

    def deal_among(self, b: Builder, lanes: SSAValue, stage: SSAValue, pitch: int) -> Operation:
        """Part of a warp takes its runs one by one. Returns the atomic.

        Other lanes may be staging other runs meanwhile, so each keeps to its own `pitch` bytes.
        """
        own, made = b.offset(stage, b.lane(), pitch), []
        b.store(self.start(b), own)
        for k, op in enumerate(self.ops):
            b.store(op.operands[1], b.offset(own, 8 + k * self.size))
        b.emit(simt.WarpBarrierOp, [lanes])
        below = b.and_(lanes, b.sub(b.op(arith.ShLIOp, 1, b.lane()), 1))
        rank, count = b.op(math.CtPopOp, below), b.op(math.CtPopOp, lanes)

        def take(b: Builder, _: SSAValue, left: Values) -> Values:
            theirs = b.offset(stage, b.op(math.CountTrailingZerosOp, left[0]), pitch)
            start = b.offset(self.root, b.load(theirs, i64))

            def add(b: Builder, k: SSAValue, _: Values) -> None:
                value = b.load(b.offset(b.offset(theirs, 8), k, self.size), self.kind)
                made.append(b.emit(ad.AccumulateOp, [b.offset(start, k, self.size), value]))

            keep_rolled(b.loop((rank, b.const(len(self.ops), i32), count), (), add))
            return [b.and_(left[0], b.sub(left[0], 1))]

        keep_rolled(b.loop((0, count, 1), [lanes], take))
        b.emit(simt.WarpBarrierOp, [lanes])
        return made[0]

    def add(self, stage: SSAValue, pitch: int, is_ragged: bool) -> set[Operation]:
        """Returns the atomics that take the run's place. In a ragged loop few warps are whole."""
        made: set[Operation] = set()

        def move(b: Builder, elements: Values, slots: Values) -> None:
            values = [b.load(slot, self.kind) for slot in slots]
            made.update(b.emit(ad.AccumulateOp, p) for p in zip(elements, values, strict=True))

        def together(b: Builder) -> None:
            for op, (slot, align) in zip(self.ops, self.own(b, stage), strict=True):
                b.store(op.operands[1], slot, align=align)
            self.deal(b, stage, move)

        def apart(b: Builder) -> None:
            if is_ragged:
                made.add(self.deal_among(b, lanes, stage, pitch))
            else:
                made.update(b.at(op).emit(ad.AccumulateOp, op.operands) for op in self.ops)

        b = Builder.before(self.latest)
        lanes = b.emit(simt.ActiveMaskOp, (), [i32]).results[0]
        b.branch(b.compare("eq", lanes, -1), together, apart)
        for op in self.ops:
            erase(op)
        return made

    def load(self, stage: SSAValue) -> None:
        def move(b: Builder, elements: Values, slots: Values) -> None:
            values = [b.load(element, self.kind) for element in elements]
            for value, slot in zip(values, slots, strict=True):
                b.store(value, slot)

        def together(b: Builder) -> Values:
            self.deal(b, stage, move)
            values = [b.load(slot, self.kind, align=align) for slot, align in self.own(b, stage)]
            _wait(b)
            return values

        def apart(b: Builder) -> Values:
            start = reduce(b.offset, self.amounts, self.root)
            offsets = range(self.shift, self.shift + self.bytes, self.size)
            return [b.load(b.offset(start, offset), self.kind) for offset in offsets]

        b = Builder.before(self.earliest)
        for op, value in zip(self.ops, b.branch(b.is_whole_warp(), together, apart), strict=True):
            erase(op, value)


def _wait(b: Builder) -> None:
    b.emit(simt.WarpBarrierOp, [b.const(-1, i32)])
