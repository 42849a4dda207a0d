"""Writes the kernel that has a thread for every few elements of a global buffer."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod

from xdsl.dialects.builtin import i1, i32
from xdsl.ir import BlockArgument, Operation, SSAValue

from adlir.dialects import host
from adlir.passes.analysis.indices.algebra import Form, Poly
from adlir.passes.analysis.memory import Memory
from adlir.passes.scatter_to_gather.frame import Point
from adlir.passes.scatter_to_gather.interior import Interior
from adlir.passes.scatter_to_gather.positions import Linear
from adlir.passes.scatter_to_gather.replay import Leaf, Leaves, Load, Replay, by_window
from adlir.passes.scatter_to_gather.rest import owned_targets
from adlir.passes.scatter_to_gather.stencil import Shift, Stencil, Target
from adlir.passes.scatter_to_gather.sums import Counters, Sums, exists, for_each_neighbour, still
from adlir.passes.scatter_to_gather.tiling import Tiling
from adlir.passes.support.builder import Builder, Values
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import keep_rolled
from adlir.passes.support.remarks import Unsuited
from adlir.passes.support.values import is_speculatable, size_of

MAX_OPS = 6000
CELL_OPS = 1600
"""A thread takes fewer cells if their work comes to more operations than this."""


class Gatherer:
    """The `rest` are other writes, which a thread makes when it stands in for itself."""

    def __init__(
        self, stencil: Stencil, memory: Memory, leaves: Leaves, rest: Sequence[Operation]
    ) -> None:
        self.stencil = stencil
        self.launch = stencil.launch
        self.anywhere = by_window(stencil, leaves)
        self.rest = Replay(stencil, rest, leaves)
        if (size := sum(len(r) for rs in self.anywhere.values() for r in rs.values())) > MAX_OPS:
            raise Unsuited("a thread would have too many neighbours to stand in for")
        rank = len(stencil.positions.axes)
        has_loops = any(self.anywhere) or stencil.is_summing
        can_be_loose = rank > 1 and 0 not in stencil.borders and not has_loops
        for is_loose in (True, False)[not can_be_loose :]:
            self.interior = interior = Interior(stencil, memory, leaves, is_loose)
            self.inside = by_window(stencil, interior.leaf, interior.is_entered)
            if all(map(self.is_speculatable, self.inside.get((), {}).values())):
                break
        owned = owned_targets(stencil, memory, rest)
        self.early: dict[SSAValue, Target] = {
            op.results[0]: target
            for target, op in owned.items()
            if op.results and not self.is_zeroed(target.root)
        }
        """What the `rest` load before they store. It need not wait for other cells' stores."""
        self.old: dict[tuple[Target, Shift], SSAValue] = {}
        self.rest_inside = Replay(stencil, rest, self.rest_leaf, interior.is_entered)
        size += len(self.rest)
        self.count = next(n for n in (4, 2, 1) if n == 1 or n * size <= CELL_OPS)
        roots = dict.fromkeys(target.root for target in stencil.targets)
        self.fresh = list(filter(self.is_zeroed, roots))
        self.covered = [root for root in self.fresh if self.is_covered(root, stencil.targets)]
        self.blanks = [
            target
            for target in owned
            if self.is_zeroed(target.root) and self.is_covered(target.root, list(owned))
        ]
        """The elements of other new buffers that each owner zeroes, in place of a fill."""

    def rest_leaf(self, value: SSAValue) -> Leaf | None:
        if (target := self.early.get(value)) is None:
            return self.interior.leaf(value)
        return Load(lambda frame, b, point: self.old[target, point.shift])

    def is_speculatable(self, replay: Replay) -> bool:
        """Whether it may run for a position that does not get so far."""
        for op in (op for ops in replay.ops.values() for op in ops):
            is_staged = any(value in replay.inner and replay.leaves(value) for value in op.results)
            is_safe = (op.regions or is_speculatable(op)) and not is_staged
            if not (is_safe or op in replay.effects or op in self.interior.linear_loads):
                return False
        carried = (value for value in replay.values if isinstance(value, BlockArgument))
        return not any(isinstance(replay.leaves(value), Load) for value in carried)

    def is_zeroed(self, root: SSAValue) -> bool:
        """Whether the buffer is new, and nothing but the gather adds to it."""
        return isinstance(self.launch.passed_as(root).owner, host.ZerosOp)

    def size(self, root: SSAValue) -> Poly:
        return Poly(self.launch.bytes_in(root))

    def is_covered(self, root: SSAValue, targets: Sequence[Target]) -> bool:
        """Whether the owners' elements, which do not overlap, leave no byte of the buffer out."""
        stencil, extreme = self.stencil, self.stencil.ranges.extreme
        targets = [target for target in targets if target.root is root]
        steps, size, starts = targets[0].steps, size_of(targets[0].kind), [t.start for t in targets]
        counts = [high - low + 1 for low, high in stencil.owners]
        first, end = (
            sum((s * ends[k] for s, ends in zip(steps, stencil.owners, strict=True)), start)
            for k, start in enumerate((extreme("min", starts), extreme("max", starts) + size))
        )
        conditions = [
            f"0 <= min({', '.join(map(str, (*steps, *counts)))})",
            f"{prod(counts, start=Poly(size * len(starts)))} == {end - first}",
            f"{first} <= 0 and {self.size(root)} <= {end}",
            f"{first} == {size} * floor({first}, {size})",
        ]
        return self.launch.decide(conditions) is None

    def apply(self, target: Launch) -> None:
        """Replaces the kernel of `target`, and the shape of its launch."""
        stencil = self.stencil
        self.tiling = tiling = Tiling(stencil, target, stencil.owners, self.count)
        self.frame, b = tiling.frame, tiling.frame.top
        fast, slow = b.nested(), b.nested()
        self.gather_inside(fast)
        cells = slow.const(tiling.count, i32)
        keep_rolled(slow.loop((0, cells, 1), (), self.gather_anywhere))
        is_inside = tiling.lies_within(self.interior.owners())
        for test in self.interior.bounds_tests(self.frame, tiling.base):
            is_inside = b.and_(is_inside, test)
        b.branch_of(is_inside, (fast, ()), (slow, ()))
        tiling.finish()
        for root in dict.fromkeys([*self.covered, *(target.root for target in self.blanks)]):
            self.launch.leave_unfilled(self.launch.passed_as(root))

    def gather_inside(self, b: Builder) -> None:
        frame, interior, stencil = self.frame, self.interior, self.stencil
        base, cells = self.tiling.base, {cell: Sums(frame, b) for cell in self.tiling.cells}

        def is_there(b: Builder, point: Point) -> SSAValue:
            k = stencil.positions.axes[0]
            return frame.is_within(b, point.coordinates[k], stencil.sources[k])

        def neighbour(b: Builder, shift: Shift, replay: Replay, counters: Counters) -> None:
            for cell, sums in cells.items():
                way = tuple(mine - k for mine, k in zip(cell, shift, strict=True))
                point = frame.point(b, base, way, counters)
                replay.run(
                    frame, b, point, sums.add, is_there(b, point) if interior.is_loose else None
                )

        def address(target: Target, cell: Shift) -> SSAValue:
            point, at = frame.point(b, base, cell, {}), Linear(target.steps, Form(target.start))
            return interior.pointer(frame, b, point, target.root, at, size_of(target.kind))

        added = [target for target in stencil.targets if target.root not in self.fresh]
        for target, cell in product((*added, *self.early.values()), cells):
            self.old[target, cell] = b.load(address(target, cell), target.kind)
        for_each_neighbour(frame, b, self.inside, neighbour)
        for cell, sums in cells.items():
            point = frame.point(b, base, cell, {})
            for target in (*stencil.targets, *self.blanks):
                self.write(b, target, sums, address(target, cell), self.old.get((target, cell)))
            if self.rest.effects:
                counts = is_there(b, point) if interior.is_loose else b.const(True, i1)
                b.branch(
                    counts, lambda b: self.rest_inside.run(frame, b, point, sums.add), lambda _: ()
                )

    def gather_anywhere(self, b: Builder, cell: SSAValue, _: Values) -> None:
        frame, stencil, owner = self.frame, self.stencil, self.tiling.cell(b, cell)

        def work(b: Builder) -> None:
            sums, point = Sums(frame, b), frame.point(b, owner, still(frame), {})
            sums.gather(b, self.anywhere, owner)
            # An owner that gets nothing may lie outside the buffer.
            for target in (*stencil.targets, *self.blanks):
                offset = frame.evaluate(b, point, Linear(target.steps, Form(target.start)))
                inside = Poly(), self.size(target.root) - size_of(target.kind)
                pointer = b.offset(frame.argument(target.root), offset)
                b.branch(
                    frame.is_within(b, offset, inside),
                    lambda b: self.write(b, target, sums, pointer),
                )
            if self.rest.effects:
                b.branch(
                    exists(frame, b, point), lambda b: self.rest.run(frame, b, point, sums.add)
                )

        b.branch(frame.are_within(b, owner, stencil.owners), work)

    def write(
        self, b: Builder, target: Target, sums: Sums, pointer: SSAValue, old: SSAValue | None = None
    ) -> None:
        if target in self.blanks:
            b.store(b.zero(target.kind), pointer)
            return
        total = sums.total(b, target)
        if target.root not in self.fresh:
            # What gets nothing may be a struct's integer, which adding zero could change.
            old = old or b.load(pointer, target.kind)
            total = b.select(b.compare("une", total, 0), b.add(old, total), old)
        b.store(total, pointer)
