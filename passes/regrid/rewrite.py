"""Writes the kernel that a plan describes."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from xdsl.dialects import arith, gpu, scf
from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import host, mem
from adlir.dialects.simt import WARP
from adlir.passes.analysis.indices.algebra import Poly
from adlir.passes.reduce_atomics.across_blocks import add_unless_zero
from adlir.passes.regrid.nest import Axis
from adlir.passes.regrid.plan import Plan
from adlir.passes.rules.shuffle_rule import group_sum
from adlir.passes.simplify import simplify
from adlir.passes.support.builder import Builder, Renaming, Values
from adlir.passes.support.launch import Launch, launch_of
from adlir.passes.support.regions import Loop, arms, body_ops
from adlir.passes.support.values import (
    ID_OPS,
    accessed_type,
    ancestors,
    axis,
    size_of,
    walk,
)

WARPS = 8
WAVES, MAX_COPIES = 4, 2**16
STEPS = 128
"""The terms that a thread adds in one go. Longer sums are in pieces, which blocks may share out."""

Point = dict[Axis, SSAValue]


def add_kernel(plan: Plan, stages: dict[SSAValue, SSAValue]) -> None:
    """`stages` has the host buffer of each value that the first kernel leaves for the others."""
    nest = plan.nest
    for value in (value for value in nest.staged if value not in stages):
        stages[value] = _stage(nest.launch, value)
    _Writer(plan, stages).run()


def _position(b: Builder, coordinates: Values, extents: Values) -> SSAValue:
    position = b.const(0, i64)
    for coordinate, extent in zip(coordinates[::-1], extents[::-1], strict=True):
        position = b.add(b.mul(position, b.resize(extent, i64)), b.resize(coordinate, i64))
    return position


def _stage(launch: Launch, value: SSAValue) -> SSAValue:
    size, b = size_of(value.type), Builder.after_definition(value)
    threads = " * ".join(map(launch.name, launch.op.operands[:6]))
    buffer = launch.host.op(
        host.AllocOp, launch.formula(f"{size} * {threads}"), to=mem.ptr, label="stage"
    )
    thread, block, width, count = ([b.id(kind, k) for k in range(3)] for kind in ID_OPS)
    coordinates = [b.add(b.mul(block[k], width[k]), thread[k]) for k in range(3)]
    position = _position(b, coordinates, [b.mul(width[k], count[k]) for k in range(3)])
    b.store(value, b.offset(launch.add_argument(buffer, "stage"), position, size))
    return buffer


class _Writer:
    """A warp has 32 owners side by side, or one whose terms its lanes share out."""

    def __init__(self, plan: Plan, stages: dict[SSAValue, SSAValue]) -> None:
        self.plan, self.nest = plan, plan.nest
        nest, launch = plan.nest, plan.nest.launch
        self.is_reducing = plan.lanes in plan.summed
        self.step = WARP if self.is_reducing else 1
        self.others = [leaf for leaf in plan.owners if leaf is not plan.lanes]
        self.inner, *outer = plan.summed
        self.middle, self.outer = (outer[:1], outer[1:]) if len(outer) > 1 else ([], outer)
        self.holders = {parent for op in nest.sites for parent in ancestors(op)}
        self.needed = set(nest.ops)

        symbol = nest.forms.symbol
        strips = Poly(1) if self.is_reducing else symbol(f"ceil({plan.lanes.extent}, {WARP})")
        self.warps = prod((leaf.extent for leaf in self.others), start=strips)
        self.pieces = symbol(f"ceil({self.inner.extent}, {STEPS * self.step})")
        self.rounds = prod((leaf.extent for leaf in self.outer), start=self.pieces)
        wanted = f"ceil({WAVES} * {launch.device('threads')}, {WARP} * max(1, {self.warps}))"
        self.copies = symbol(f"max(1, min({self.rounds}, {wanted}, {MAX_COPIES}))")
        blocks = launch.formula(f"max(1, ceil({self.warps * self.copies}, {WARPS}))")
        axes = [a for whole in (*nest.threads, *nest.counters.values()) for a in whole.tree()]
        numbers = [self.warps, self.copies, self.pieces, self.rounds, *(a.extent for a in axes)]
        numbers += [a.divisor for a in axes] + [d.parts[0].base for d in nest.forms.blocks]
        unknown = list(dict.fromkeys(n for n in numbers if n.number is None))
        used = {v for op in (*nest.all_ops, *nest.sites, *self.holders) for v in op.operands}
        arguments = [argument for argument in launch.body.args if argument in used]

        passed = [*map(launch.passed_as, arguments), *(stages[value] for value in nest.staged)]
        passed += [launch.formula(str(number), i32) for number in unknown]
        self.body = launch.follow_with("sums", blocks, WARP * WARPS, passed)
        self.launch = launch_of(self.body)
        received = iter(self.body.args)
        self.arguments: Renaming = {argument: next(received) for argument in arguments}
        self.stages = {value: next(received) for value in nest.staged}
        self.numbers = {number: next(received) for number in unknown}

    def number(self, b: Builder, number: Poly) -> SSAValue:
        return self.numbers[number] if number.number is None else b.const(number.number, i32)

    def decode(self, b: Builder, index: SSAValue, axes: Sequence[Axis], point: Point) -> SSAValue:
        """Enters the digits of `index`, and returns what is left over."""
        for leaf in axes:
            extent = self.number(b, leaf.extent)
            point[leaf], index = b.rem(index, extent), b.div(index, extent)
        return index

    def run(self) -> None:
        b = Builder.at_end(self.body).at(self.nest.sites[0])
        rank = b.id(gpu.ThreadIdOp, 0)
        warp = b.add(b.mul(b.id(gpu.BlockIdOp, 0), WARPS), b.div(rank, WARP))
        is_live = b.compare(
            "ult", warp, b.mul(*(self.number(b, n) for n in (self.warps, self.copies)))
        )
        b.branch(is_live, lambda b: self.work(b, warp, b.rem(rank, WARP)))
        simplify(self.launch)

    def work(self, b: Builder, warp: SSAValue, lane: SSAValue) -> None:
        nest, lanes, point = self.nest, self.plan.lanes, Point()
        warps = self.number(b, self.warps)
        copy, strip = b.div(warp, warps), self.decode(b, b.rem(warp, warps), self.others, point)
        if not self.is_reducing:
            point[lanes] = b.add(b.mul(strip, WARP), lane)
        zeros = [b.zero(accessed_type(op)) for op in nest.sites]

        def round_(b: Builder, index: SSAValue, sums: Values) -> Values:
            pieces = self.number(b, self.pieces)
            self.decode(b, b.div(index, pieces), self.outer, point)
            first = b.mul(b.rem(index, pieces), STEPS * self.step)
            end = b.add(first, STEPS * self.step)
            end = b.op(arith.MinSIOp, end, self.number(b, self.inner.extent))
            start = b.add(first, lane) if self.is_reducing else first

            def term(b: Builder, k: SSAValue, sums: Values) -> Values:
                return self.add_terms(b, point | {self.inner: k}, sums)

            def piece(b: Builder, k: SSAValue | None, sums: Values) -> Values:
                point.update((leaf, k) for leaf in self.middle if k)
                terms = b.loop((start, end, self.step), zeros, term).results
                return [b.add(*pair) for pair in zip(sums, terms, strict=True)]

            if not self.middle:
                return piece(b, None, sums)
            return b.loop((0, self.number(b, self.middle[0].extent), 1), sums, piece).results

        def total(b: Builder) -> Values:
            bounds = copy, self.number(b, self.rounds), self.number(b, self.copies)
            return b.loop(bounds, zeros, round_).results

        if self.is_reducing:
            is_first = b.compare("eq", lane, 0)
            sums: Values = [b.select(is_first, group_sum(b, s), 0) for s in total(b)]
        else:
            sums = b.branch(b.compare("slt", point[lanes], self.number(b, lanes.extent)), total)
        point |= dict.fromkeys(self.plan.summed, b.const(0, i32))
        renaming = self.rename(b, point)[0]
        for op, value in zip(nest.sites, sums, strict=True):
            add_unless_zero(b.at(op), self.address(b, op.operands[0], renaming, point), value)

    def rename(self, b: Builder, point: Point) -> tuple[Renaming, SSAValue]:
        """The kernel's indices at a point, and whether that is in its grid."""
        nest, renaming = self.nest, dict(self.arguments)

        def value_of(coordinate: Axis) -> SSAValue:
            if coordinate.parts:
                low, high = map(value_of, coordinate.parts)
                point[coordinate] = b.add(b.mul(high, self.number(b, coordinate.divisor)), low)
            found = point.setdefault(coordinate, b.const(0, i32))
            renaming.update((v, b.resize(found, v.type)) for v in coordinate.values)
            return found

        wholes = list(map(value_of, nest.threads))
        for op in (op for op in nest.all_ops if type(op) in ID_OPS):
            k, ids = axis(op), (nest.forms.threads, nest.forms.blocks)
            width, count = (self.number(b, digits[k].parts[0].base) for digits in ids)
            values = b.rem(wholes[k], width), b.div(wholes[k], width), width, count
            found = b.resize(values[ID_OPS.index(type(op))], op.results[0].type)
            renaming.setdefault(op.results[0], found)
        exists = b.const(True, i1)
        for whole in (whole for whole in nest.threads if whole.parts):
            exists = b.and_(exists, b.compare("ult", point[whole], self.number(b, whole.extent)))
        return renaming, exists

    def bind(self, b: Builder, op: Operation, renaming: Renaming, point: Point) -> None:
        start, _, step = (renaming.get(bound, bound) for bound in Loop(op).bounds)
        count = b.resize(point.get(self.nest.counters[op]) or b.const(0, i32), step.type)
        renaming[Loop(op).body.args[0]] = b.add(start, b.mul(count, step))

    def address(self, b: Builder, pointer: SSAValue, renaming: Renaming, point: Point) -> SSAValue:
        needed = set(self.nest.address_ops())
        for op in walk(self.nest.launch.body):
            if op in needed and op.results[0] not in renaming:
                b.copy(op, renaming)
            elif op in self.nest.counters:
                self.bind(b, op, renaming, point)
        return renaming[pointer]

    def add_terms(self, b: Builder, point: Point, sums: Values) -> Values:
        renaming, exists = self.rename(b, point)

        def add(b: Builder) -> Values:
            totals = dict(zip(self.nest.sites, sums, strict=True))
            self.copy(b, self.nest.launch.body, renaming, point, totals)
            return list(totals.values())

        return b.branch(exists, add, lambda _: sums)

    def copy(
        self,
        b: Builder,
        block: Block,
        renaming: Renaming,
        point: Point,
        totals: dict[Operation, SSAValue],
    ) -> None:
        """Copies one iteration of the nest, with each site's term added to its total."""
        nest = self.nest
        for op in body_ops(block):
            if op in self.needed:
                b.copy(op, renaming)
            elif op in totals:
                totals[op] = b.at(op).add(totals[op], renaming[op.operands[1]])
            for value in (value for value in op.results if value in self.stages):
                extents = [self.number(b, whole.extent) for whole in nest.threads]
                position = _position(b, [point[whole] for whole in nest.threads], extents)
                pointer = b.offset(self.stages[value], position, size_of(value.type))
                renaming[value] = b.at(op).load(pointer, value.type)
            if op in nest.counters:
                self.bind(b, op, renaming, point)
                self.copy(b, Loop(op).body, renaming, point, totals)
            elif op in self.holders and type(op) is scf.IfOp:
                ends = []
                for arm in arms(op):
                    side, theirs = b.at(op).nested(), dict(totals)
                    self.copy(side, arm, renaming, point, theirs)
                    ends.append((side, list(theirs.values())))
                results = b.branch_of(renaming[op.operands[0]], *ends).results
                totals.update(zip(totals, results, strict=True))
