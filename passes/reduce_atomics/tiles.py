"""A loop in which all threads along an axis add to the same element trades places with that axis.

    thread t:  for j in 0..n { tile[j] += f(t, j) }     becomes
    thread j:  tile[j] += (sum over t of f(t, j))

What `f` needs of thread `t` and cannot recompute passes through shared memory.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cache
from math import prod

from xdsl.dialects import gpu, scf
from xdsl.dialects.builtin import i32
from xdsl.ir import BlockArgument, Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.passes.analysis.memory import Memory, space_of, writes
from adlir.passes.reduce_atomics.across_blocks import NAME
from adlir.passes.support.builder import Builder, Renaming, Values
from adlir.passes.support.launch import Launch, is_shared, remark
from adlir.passes.support.regions import Loop, body_ops, erase
from adlir.passes.support.values import (
    BARRIERS,
    axis,
    constant,
    contains,
    is_float,
    is_pure,
    is_speculatable,
    is_within,
    size_of,
    walk,
)

MIN_THREADS = 8
MAX_STAGED_BYTES = 16 * 1024
_EVERY_AXIS = frozenset(range(3))


def swap_loops_and_threads(launch: Launch) -> None:
    if launch.block_shape is None:
        return
    for op in walk(launch.body):
        # A barrier beside the loop shows that the whole block gets here.
        if type(op) is scf.ForOp and op.parent and any(type(o) in BARRIERS for o in op.parent.ops):
            start, end, step = map(constant, Loop(op).bounds)
            has_work = contains(op, ad.AccumulateOp) and not contains(op, *BARRIERS, simt.WarpOp)
            if (start, step) == (0, 1) and end is not None and has_work:
                _Swapper(launch, Loop(op), launch.block_shape, end).run()


class _Swapper:
    def __init__(self, launch: Launch, loop: Loop, shape: tuple[int, ...], trips: int) -> None:
        self.launch = launch
        self.loop = loop
        self.shape = shape
        self.trips = trips
        self.counter = loop.body.args[0]
        self.memory = Memory(launch.body)
        self.accesses = [op for op in walk(loop.op) if isinstance(op, mem.Access)]
        self.axes = cache(self._axes)
        self.stages: dict[SSAValue, SSAValue] = {}

    def is_steady_load(self, op: Operation) -> bool:
        """Whether any thread of the block would load the same, at any time during the loop."""
        if type(op) is not mem.LoadOp or "volatile" in op.properties:
            return False
        if self.memory.is_constant(op):
            return True
        root = self.memory.only_root(op.operands[0])
        if root is None or space_of(root) != "shared" or not is_within(op.results[0], self.loop.op):
            return False
        return self.is_published(root)

    def is_published(self, root: SSAValue) -> bool:
        """Whether the loop leaves `root` alone. The barrier after staging then makes it visible."""
        return not any(
            writes(op) and root in self.memory.targets(op.operands[0]) for op in self.accesses
        )

    def _axes(self, value: SSAValue) -> frozenset[int]:
        """The axes of the block along which `value` may differ."""
        if isinstance(value, BlockArgument):
            holder = value.block.parent_op()
            if type(holder) is scf.ForOp and value.index == 0:
                return self.axes(holder.lb) | self.axes(holder.step)
            return frozenset() if value.block is self.launch.body else _EVERY_AXIS
        op = value.owner
        assert isinstance(op, Operation)
        if type(op) is gpu.ThreadIdOp:
            return frozenset([axis(op)])
        if is_pure(op) or is_shared(op) or type(op) is ad.RecordedOp or self.is_steady_load(op):
            return frozenset().union(*map(self.axes, op.operands))
        return _EVERY_AXIS

    def slice(self, values: Values, k: int) -> tuple[list[Operation], list[SSAValue]] | None:
        """What to repeat for another thread along axis `k`, in order, and what to stage."""
        ops: dict[Operation, None] = {}
        staged: dict[SSAValue, None] = {}

        def visit(value: SSAValue) -> bool:
            op, is_inner = value.owner, is_within(value, self.loop.op)
            if value is self.counter or op in ops or not (is_inner or k in self.axes(value)):
                return True
            if isinstance(op, Operation):
                is_index = is_speculatable(op) and not is_float(value.type)
                if (is_pure(op) or self.is_steady_load(op)) if is_inner else is_index:
                    return all(map(visit, op.operands)) and ops.setdefault(op) is None
            staged[value] = None
            return not is_inner and value.type != mem.ptr

        return (list(ops), list(staged)) if all(map(visit, values)) else None

    def run(self) -> None:
        chosen: dict[int, list[Operation]] = defaultdict(list)
        for op in body_ops(self.loop.body):
            if type(op) is ad.AccumulateOp and (k := self.axis_for(op)) is not None:
                chosen[k].append(op)
        slices = {
            k: self.slice([v for op in ops for v in op.operands], k) for k, ops in chosen.items()
        }
        staged = list({value: None for found in slices.values() if found for value in found[1]})
        if not chosen or sum(size_of(v.type) for v in staged) * prod(self.shape) > MAX_STAGED_BYTES:
            return
        b = Builder.before(self.loop.op)
        for value in staged:
            size = size_of(value.type)
            stage = Builder.at_start(self.launch.body).alloca(
                "shared", size * prod(self.shape), "stage"
            )
            b.store(value, b.offset(self.stages.setdefault(value, stage), b.thread_rank(), size))
        b.barrier()
        for k, additions in chosen.items():
            found = slices[k]
            assert found is not None
            self.swap(b, k, additions, *found)
        b.barrier()
        for op in (op for additions in chosen.values() for op in additions):
            name = self.launch.label(next(iter(self.memory.targets(op.operands[0]))))
            remark(
                op, NAME, f"{name} is gathered: a thread sums what all threads add to one element"
            )
            erase(op)

    def axis_for(self, op: Operation) -> int | None:
        root = self.memory.only_root(op.operands[0])
        if root is None or space_of(root) == "local" or not is_within(op.operands[0], self.loop.op):
            return None
        if any(
            type(o) is not ad.AccumulateOp and root in self.memory.targets(o.operands[0])
            for o in self.accesses
        ):
            return None
        for k, extent in enumerate(self.shape):
            is_shared_along = k not in self.axes(op.operands[0])
            if (
                is_shared_along
                and MIN_THREADS <= extent <= 2 * self.trips
                and self.slice(op.operands, k)
            ):
                return k
        return None

    def swap(
        self, b: Builder, k: int, additions: list[Operation], ops: list[Operation], staged: Values
    ) -> None:
        extent, me = self.shape[k], b.id(gpu.ThreadIdOp, k)
        # Lanes that read down one column of a tile would all hit one bank.
        is_rotated = k == 0 and any(
            type(op) is mem.LoadOp and k in self.axes(op.operands[0]) for op in ops
        )

        def element(b: Builder, iteration: SSAValue, _: Values) -> None:
            counter = b.resize(iteration, self.counter.type)

            def term(b: Builder, step: SSAValue, sums: Values) -> Values:
                other = b.rem(b.add(step, me), extent) if is_rotated else step
                rank = b.add(b.thread_rank(), b.mul(b.sub(other, me), prod(self.shape[:k])))
                renaming: Renaming = {self.counter: counter}
                for value in staged:
                    renaming[value] = b.load(
                        b.offset(self.stages[value], rank, size_of(value.type)), value.type
                    )
                for op in ops:
                    if type(op) is gpu.ThreadIdOp and axis(op) == k:
                        renaming[op.results[0]] = b.resize(other, op.results[0].type)
                    b.copy(op, renaming)
                terms = (renaming.get(op.operands[1], op.operands[1]) for op in additions)
                return [b.add(total, term) for total, term in zip(sums, terms, strict=True)]

            zeros = [b.zero(op.operands[1].type) for op in additions]
            totals = b.loop((0, b.const(extent, i32), 1), zeros, term).results
            renaming: Renaming = {self.counter: counter}
            for op, total in zip(additions, totals, strict=True):
                found = self.slice(op.operands[:1], k)
                for part in found[0] if found else ():
                    b.copy(part, renaming)
                b.at(op).emit(ad.AccumulateOp, [renaming[op.operands[0]], total])

        if self.trips == extent:
            element(b, me, ())
        else:
            b.loop((me, b.const(self.trips, i32), extent), (), element)
