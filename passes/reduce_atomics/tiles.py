"""A loop in which all threads along an axis add to the same element trades places with that axis.

    thread t:  for j in 0..n { tile[j] += f(t, j) }     becomes
    thread j:  tile[j] += (sum over t of f(t, j))

What `f` needs of thread `t` and cannot recompute passes through shared memory. Where `f` is
mostly loads, a thread takes a small block of elements, whose terms share them.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cache
from itertools import product
from math import prod
from typing import NamedTuple

from xdsl.dialects import arith, gpu, scf
from xdsl.dialects.builtin import i32
from xdsl.ir import BlockArgument, Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.passes.analysis.cost import arithmetic_cost
from adlir.passes.analysis.memory import Memory, space_of, writes
from adlir.passes.atomic_to_plain.demotion import demote
from adlir.passes.reduce_atomics.across_blocks import NAME
from adlir.passes.reduce_atomics.barriers import drop_idle_barriers
from adlir.passes.reduce_atomics.prefetch import prefetch
from adlir.passes.simplify import simplify
from adlir.passes.support.builder import Builder, Renaming, Values
from adlir.passes.support.launch import Launch, is_shared
from adlir.passes.support.regions import Loop, body_ops, erase
from adlir.passes.support.remarks import remark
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
BLOCK = (2, 2)
"""The iterations, and the places along another axis, that one thread takes."""
LIGHT = 6
"""The most arithmetic in a term for which loads are the greater cost."""
_EVERY_AXIS = frozenset(range(3))


def swap_loops_and_threads(launch: Launch) -> None:
    if launch.block_shape is None:
        return
    outer: dict[Operation | None, None] = {}
    for op in walk(launch.body):
        # A barrier beside the loop shows that the whole block gets here.
        if type(op) is scf.ForOp and op.parent and any(type(o) in BARRIERS for o in op.parent.ops):
            start, end, step = map(constant, Loop(op).bounds)
            has_work = contains(op, ad.AccumulateOp) and not contains(op, *BARRIERS, simt.WarpOp)
            if (start, step) == (0, 1) and end is not None and has_work:
                is_swapped = _Swapper(launch, Loop(op), launch.block_shape, end).run()
                outer |= {op.parent_op(): None} if is_swapped else {}
    if outer:
        simplify(launch)
        drop_idle_barriers(launch)
        demote(launch, "shared")
    for op in walk(launch.body):
        if op in outer and type(op) is scf.ForOp:
            prefetch(Loop(op), Memory(launch.body))


class _Swap(NamedTuple):
    """The additions whose sum runs along `axis`. A thread takes `span` iterations of the loop.

    With an `across` axis, it also takes `width` places along that, and few threads do all the work.
    """

    axis: int
    additions: list[Operation]
    across: int | None = None
    span: int = 1
    width: int = 1

    @property
    def axes(self) -> frozenset[int]:
        """Those along which a thread stands in for others."""
        return frozenset([self.axis]) if self.across is None else _EVERY_AXIS

    @property
    def operands(self) -> list[SSAValue]:
        return [value for op in self.additions for value in op.operands]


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

    def slice(
        self, values: Values, axes: frozenset[int]
    ) -> tuple[list[Operation], list[SSAValue]] | None:
        """What to repeat for another thread along these axes, in order, and what to stage."""
        ops: dict[Operation, None] = {}
        staged: dict[SSAValue, None] = {}

        def visit(value: SSAValue) -> bool:
            op, is_inner = value.owner, is_within(value, self.loop.op)
            if value is self.counter or op in ops or not (is_inner or axes & self.axes(value)):
                return True
            if isinstance(op, Operation):
                is_index = is_speculatable(op) and not is_float(value.type)
                if (is_pure(op) or self.is_steady_load(op)) if is_inner else is_index:
                    return all(map(visit, op.operands)) and ops.setdefault(op) is None
            staged[value] = None
            return not is_inner and value.type != mem.ptr

        return (list(ops), list(staged)) if all(map(visit, values)) else None

    def run(self) -> bool:
        chosen: dict[int, list[Operation]] = defaultdict(list)
        for op in body_ops(self.loop.body):
            if type(op) is ad.AccumulateOp and (k := self.axis_for(op)) is not None:
                chosen[k].append(op)
        swaps = [self.blocked(_Swap(k, additions)) for k, additions in chosen.items()]
        staged = list({value: None for swap in swaps for value in self.parts(swap)[1]})
        if not chosen or sum(size_of(v.type) for v in staged) * prod(self.shape) > MAX_STAGED_BYTES:
            return False
        for value in staged:  # stored where it is made, which may be outside the loops around
            size, start = size_of(value.type), Builder.at_start(self.launch.body)
            self.stages[value] = start.alloca("shared", size * prod(self.shape), "stage")
            b = Builder.after_definition(value)
            b.store(value, b.offset(self.stages[value], b.thread_rank(), size))
        b, first = Builder.before(self.loop.op), 0
        b.barrier()
        for swap in swaps:
            first += self.share_out(b, swap, first)
        b.barrier()
        for op in (op for additions in chosen.values() for op in additions):
            name = self.launch.label(next(iter(self.memory.targets(op.operands[0]))))
            remark(
                op, NAME, f"{name} is gathered: a thread sums what all threads add to one element"
            )
            erase(op)
        return True

    def parts(self, swap: _Swap) -> tuple[list[Operation], list[SSAValue]]:
        found = self.slice(swap.operands, swap.axes)
        assert found is not None
        return found

    def blocked(self, swap: _Swap) -> _Swap:
        """With a block of elements for each thread, if that saves most of the loads."""
        across = max((k for k in range(3) if k != swap.axis), key=self.shape.__getitem__)
        span, width = BLOCK
        if self.shape[across] < MIN_THREADS or self.shape[across] % width or self.trips % span:
            return swap
        pointers = self.slice([op.operands[0] for op in swap.additions], _EVERY_AXIS)
        found = self.slice(swap.operands, _EVERY_AXIS)
        if not found or not pointers or pointers[1] or found[1] != self.parts(swap)[1]:
            return swap
        ops, staged = found
        moving: set[SSAValue] = {self.counter}
        for op in ops:
            moving.update(() if moving.isdisjoint(op.operands) else op.results)
        loads = [*staged, *(op.results[0] for op in ops if type(op) is mem.LoadOp)]
        is_shared_out = all(v not in moving or across not in self.axes(v) for v in loads)
        is_light = arithmetic_cost(ops) <= LIGHT and len(swap.additions) <= 2
        return (
            swap._replace(across=across, span=span, width=width)
            if is_shared_out and is_light
            else swap
        )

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
                and self.slice(op.operands, frozenset([k]))
            ):
                return k
        return None

    def share_out(self, b: Builder, swap: _Swap, first: int) -> int:
        """Returns how many threads, from the `first` on, it takes. The next swap takes others."""
        k, threads = swap.axis, prod(self.shape)
        own = [b.id(gpu.ThreadIdOp, axis) for axis in range(3)]
        if swap.across is None:
            if self.trips == self.shape[k]:
                self.elements(b, swap, own)
            else:
                bounds = (own[k], b.const(self.trips, i32), self.shape[k])
                b.loop(
                    bounds, (), lambda b, j, _: self.elements(b, swap, [*own[:k], j, *own[k + 1 :]])
                )
            return 0
        counts = list(self.shape)
        counts[k], counts[swap.across] = self.trips // swap.span, counts[swap.across] // swap.width

        def block(b: Builder, item: SSAValue, _: Values = ()) -> None:
            self.elements(
                b, swap, [b.rem(b.div(item, prod(counts[:a])), counts[a]) for a in range(3)]
            )

        rank, items = b.thread_rank(), prod(counts)
        if first + items > threads:
            b.loop((rank, b.const(items, i32), threads), (), block)
            return 0
        is_mine = b.and_(b.compare("sge", rank, first), b.compare("slt", rank, first + items))
        b.branch(is_mine, lambda b: block(b, b.sub(rank, first)))
        return -(-items // simt.WARP) * simt.WARP

    def elements(self, b: Builder, swap: _Swap, corner: Values) -> None:
        """Sums a thread's elements. `corner` has the first one's iteration in place of the axis."""
        k, extent, (ops, staged) = swap.axis, self.shape[swap.axis], self.parts(swap)
        places = []
        for along, across in product(range(swap.span), range(swap.width)):
            place = list(corner)
            place[k] = b.add(place[k], along * (self.trips // swap.span))
            if (other := swap.across) is not None:
                place[other] = b.add(place[other], across * (self.shape[other] // swap.width))
            places.append(place)
        # Lanes that read down one column of a tile would all hit one bank.
        is_rotated = k == 0 and any(
            type(op) is mem.LoadOp and k in self.axes(op.operands[0]) for op in ops
        )
        turn = b.rem(b.thread_rank(), extent)

        def repeat(
            b: Builder, ops: list[Operation], place: Values, other: SSAValue | None
        ) -> Renaming:
            thread = [*place[:k], other or place[k], *place[k + 1 :]]
            renaming: Renaming = {self.counter: b.resize(place[k], self.counter.type)}
            rank = b.add(
                b.mul(b.add(b.mul(thread[2], self.shape[1]), thread[1]), self.shape[0]), thread[0]
            )
            for value in staged if other else ():
                slot = b.offset(self.stages[value], rank, size_of(value.type))
                renaming[value] = b.load(slot, value.type)
            for op in ops:
                if type(op) is gpu.ThreadIdOp:
                    renaming[op.results[0]] = b.resize(thread[axis(op)], op.results[0].type)
                b.copy(op, renaming)
            return renaming

        def term(b: Builder, step: SSAValue, sums: Values) -> Values:
            other = step
            if is_rotated:
                is_power = extent & (extent - 1) == 0
                other = (
                    b.op(arith.XOrIOp, step, turn) if is_power else b.rem(b.add(step, turn), extent)
                )
            renamings = [repeat(b, ops, place, other) for place in places]
            terms = [
                r.get(op.operands[1], op.operands[1]) for r in renamings for op in swap.additions
            ]
            return [b.add(total, term) for total, term in zip(sums, terms, strict=True)]

        zeros = [b.zero(op.operands[1].type) for _ in places for op in swap.additions]
        totals = iter(b.loop((0, b.const(extent, i32), 1), zeros, term).results)
        found = self.slice([op.operands[0] for op in swap.additions], swap.axes)
        for place in places:
            renaming = repeat(b, found[0] if found else [], place, None)
            for op in swap.additions:
                b.at(op).emit(ad.AccumulateOp, [renaming[op.operands[0]], next(totals)])
