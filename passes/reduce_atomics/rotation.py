"""A loop in which all lanes add to the same element is rotated, so that each is at another.

    Before, in lane l:  for j in 0..32 { w[j] += f(l, j) }
    After:              for s in 0..32 { sum += f(l, (l + s) % 32);  sum = that of lane l + 1 }
                        w[l] += sum

Legal where the loop carries only sums and reads nothing that it writes, so that its iterations may
come in any order. An iteration then costs one shuffle, and `f` is evaluated once.
"""

from __future__ import annotations

from xdsl.dialects import arith, gpu, scf
from xdsl.dialects.builtin import IntegerType, i1, i32, i64
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.dialects.simt import WARP
from adlir.passes.analysis.cost import arithmetic_cost
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.memory import Memory, space_of, writes
from adlir.passes.analysis.phases import meetings
from adlir.passes.analysis.sums import has_kept_sum, only_sums
from adlir.passes.analysis.uniformity import Level, Uniformity
from adlir.passes.reduce_atomics.across_blocks import NAME, add_unless_zero
from adlir.passes.support.builder import Builder, Renaming, Values
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop, arms, body_ops, erase, terminator
from adlir.passes.support.remarks import remark
from adlir.passes.support.slices import is_made_of, slice_of
from adlir.passes.support.values import (
    accessed_type,
    bits,
    captured,
    constant,
    is_computable,
    is_float,
    is_pointer,
    is_pure,
    is_speculatable,
    is_within,
    walk,
)

MIN_TRIPS = 12
"""A shorter loop would leave most of the 32 steps idle."""
MAX_STRIDE = 64
"""Lanes whose addresses are further apart than this would make the loop's accesses dear."""
DEAR = 16
"""The arithmetic of an iteration that is not worth repeating to save its shuffles."""


def rotate_loops(launch: Launch, only_dear: bool) -> set[Operation]:
    """Returns the atomics that take the warps' sums."""
    if launch.block_size is None or launch.block_size % WARP:
        return set()
    memory, uniformity, forms = Memory(launch.body), Uniformity(launch), Forms(launch)
    rotations = []
    for op in walk(launch.body):
        if type(op) is not scf.ForOp or uniformity.of_control(op) > Level.WARP:
            continue
        is_certain = uniformity.is_reached_together(op)
        is_dear = op.results and arithmetic_cost(walk(op)) >= DEAR
        if (is_dear or not only_dear) and not has_kept_sum(launch, memory, Loop(op)):
            rotation = _Rotation(Loop(op), memory, uniformity, is_certain)
            if rotation.sites and rotation.is_legal() and rotation.pays(forms):
                rotations.append(rotation)
    for op in (op for rotation in rotations for op in rotation.sites):
        name = launch.label(next(iter(memory.targets(op.operands[0]))))
        remark(op, NAME, f"{name} is summed by passing it round the warp, then one atomic a warp")
    waiting = [rotation for rotation in rotations if rotation.meets_reader(launch.body)]
    return {op for rotation in rotations for op in rotation.apply(rotation in waiting)}


class _Rotation:
    def __init__(
        self, loop: Loop, memory: Memory, uniformity: Uniformity, is_certain: bool
    ) -> None:
        self.loop = loop
        self.memory = memory
        self.is_certain = is_certain
        self.accesses = [op for op in walk(loop.op) if isinstance(op, mem.Access)]
        self.sites: dict[Operation, list[Operation]] = {}
        """The additions at an address that the warp shares, each with what computes that."""
        for op in self.accesses:
            pointer = op.operands[0]
            if type(op) is not ad.AccumulateOp or uniformity[pointer] > Level.WARP:
                continue
            steps = slice_of([pointer], loop.is_given, is_speculatable)
            if steps and (root := memory.only_root(pointer)) and space_of(root) != "local":
                self.sites[op] = steps

    def roots(self, are_written: bool) -> set[SSAValue]:
        ops = (op for op in self.accesses if writes(op) == are_written)
        return {root for op in ops for root in self.memory.targets(op.operands[0])}

    def is_legal(self) -> bool:
        def is_allowed(op: Operation) -> bool:
            is_plain = type(op) in (mem.LoadOp, ad.AccumulateOp) and "volatile" not in op.properties
            return is_plain or is_pure(op)

        return (
            all(is_made_of(op, is_allowed) for op in body_ops(self.loop.body))
            and self.roots(are_written=True).isdisjoint(self.roots(are_written=False))
            and only_sums(self.loop)
        )

    def pays(self, forms: Forms) -> bool:
        if (counting := forms.counting(self.loop.op)) is None:
            return False
        if (trips := self.loop.trips) is not None and trips < MIN_TRIPS:
            return False
        for op in self.accesses:
            offset = forms.address(op.operands[0])[1]
            stride = offset.digits.get(counting.counter)
            if stride and (stride.number is None or abs(stride.number) > MAX_STRIDE):
                return False
        return True

    def meets_reader(self, body: Block) -> bool:
        """A lane needs no barrier to read an element that it alone added to."""
        roots = {root for op in self.sites for root in self.memory.targets(op.operands[0])}
        accesses = (op for root in roots for op in self.memory.by_root[root])
        readers = {op for op in accesses if type(op) is not ad.AccumulateOp}
        pairs = meetings(body, {*self.sites, *readers}) if readers else ()
        return any((first in readers) != (second in readers) for first, second in pairs)

    def apply(self, waits: bool) -> list[Operation]:
        """With `waits`, warp barriers keep the lane that adds and the lane that reads in order."""
        b, loop = Builder.before(self.loop.op), self.loop
        trips = b.op(ad.TripsOp, *loop.bounds, to=i64)
        made: list[Operation] = []

        def rotated(b: Builder) -> Values:
            rounds = b.loop(
                (0, trips, WARP), loop.inits, lambda b, k, sums: self.round(b, k, trips, sums, made)
            )
            for side in (Builder.before(rounds), b) if waits else ():
                side.emit(simt.WarpBarrierOp, [side.const(-1, i32)])
            return rounds.results

        is_suited = b.compare("sge", trips, MIN_TRIPS)
        if not self.is_certain:
            is_suited = b.and_(is_suited, b.branch(b.is_whole_warp(), self.is_in_step)[0])
        erase(loop.op, *b.branch(is_suited, rotated, lambda b: b.duplicate(loop.op)))
        return made

    def is_in_step(self, b: Builder) -> Values:
        """Lanes that a branch has parted may meet here from different rounds of an outer loop."""
        steps = (op for ops in self.sites.values() for op in ops)
        inputs = [*self.loop.bounds, *(value for op in steps for value in op.operands)]
        inputs += [value for ops in self.sites.values() for op in ops for value in captured(op)]
        agrees = b.const(True, i1)
        for value in dict.fromkeys(inputs):
            if is_within(value, self.loop.op) or is_computable(value, gpu.BlockIdOp):
                continue
            if is_pointer(value.type):
                value = b.op(mem.AddressOp, value, to=i64)
            if is_float(value.type):  # the sign of a zero can choose an address
                value = b.op(arith.BitcastOp, value, to=IntegerType(bits(value.type)))
            value = b.resize(value, i64)
            agrees = b.and_(agrees, b.compare("eq", value, b.shuffle("idx", -1, value, 0)))
        return [agrees if constant(agrees) else b.compare("eq", b.ballot(-1, agrees), -1)]

    def at(
        self, b: Builder, first: SSAValue, place: SSAValue, trips: SSAValue
    ) -> tuple[SSAValue, Renaming]:
        """Whether there is such an iteration, and its counter."""
        iteration = b.add(first, b.resize(place, i64))
        is_whole = (constant(trips) or 1) % WARP == 0
        exists = b.const(True, i1) if is_whole else b.compare("slt", iteration, trips)
        return exists, b.iteration(self.loop, iteration)

    def round(
        self, b: Builder, first: SSAValue, trips: SSAValue, sums: Values, made: list[Operation]
    ) -> Values:
        """Does 32 iterations."""
        loop, lane = self.loop, b.lane()
        own = len(sums)

        def step(b: Builder, shift: SSAValue, carried: Values) -> Values:
            exists, renaming = self.at(b, first, b.and_(b.add(lane, shift), WARP - 1), trips)
            renaming.update(zip(loop.carried, carried, strict=False))

            def work(b: Builder) -> Values:
                passed = dict(zip(self.sites, carried[own:], strict=True))
                return [*self.copy(b, loop.body, renaming, passed), *passed.values()]

            results = b.branch(exists, work, lambda _: carried)
            source = b.add(lane, 1)
            return [*results[:own], *(b.shuffle("idx", -1, v, source) for v in results[own:])]

        zeros = [b.zero(accessed_type(op)) for op in self.sites]
        results = b.loop((0, b.const(WARP, i32), 1), [*sums, *zeros], step).results
        renaming = self.at(b, first, lane, trips)[1]
        for (op, steps), total in zip(self.sites.items(), results[own:], strict=True):
            for part in steps:
                b.copy(part, renaming)
            made.append(add_unless_zero(b.at(op), renaming[op.operands[0]], total))
        return results[:own]

    def copy(
        self, b: Builder, block: Block, renaming: Renaming, passed: dict[Operation, SSAValue]
    ) -> Values:
        """Copies `block`, with each site's term added to its entry in `passed`."""
        for op in body_ops(block):
            if op in passed:
                passed[op] = b.at(op).add(passed[op], renaming.get(op.operands[1], op.operands[1]))
            elif inside := [site for site in walk(op) if site in passed]:
                ends = []
                for arm in arms(op):
                    side, theirs = b.at(op).nested(), dict(passed)
                    values = self.copy(side, arm, renaming, theirs)
                    ends.append((side, [*values, *(theirs[site] for site in inside)]))
                results = b.branch_of(renaming.get(op.operands[0], op.operands[0]), *ends).results
                renaming.update(zip(op.results, results, strict=False))
                passed.update(zip(inside, results[len(op.results) :], strict=True))
            else:
                b.copy(op, renaming)
        return [renaming.get(value, value) for value in terminator(block).operands]
