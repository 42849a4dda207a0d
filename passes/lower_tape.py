"""Gives the tapes memory."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from math import prod

from xdsl.dialects import arith, gpu
from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, host, mem
from adlir.passes.analysis.indices.algebra import Form, Poly
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.ranges import Unbounded, path_to
from adlir.passes.lower_frames import push_and_pop
from adlir.passes.simplify import simplify
from adlir.passes.support.builder import Builder, Operand, Values
from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.regions import body_ops, erase, keep_rolled
from adlir.passes.support.remarks import remark
from adlir.passes.support.tapes import saves_of
from adlir.passes.support.values import axis, constant, number, size_of, walk

NAME = "lower-tape"
LOCAL_BYTES = 512
"""How much of a thread's stack the tapes of known size may take."""
LOOSE_BOUND = 1024
"""A bound on a loop that depends on data is used only up to this size, since it may be far off."""
LARGEST_SCALE, FIXED_SCALE = 256, 16
"""Of the tapes of `checkpoint-loops`: at most, and where free memory must not decide."""


@dataclass(frozen=True)
class LowerTapePass(KernelPass):
    """Replace saves and restores by stores and loads.

    A small tape of known size is a local array. Any other is a buffer in which the threads of a
    block lie side by side, sized before the launch. Only as many blocks are launched as the device
    can run and hold tapes for, and they share out the grid.

    Where a trip count depends on data, the host guesses it. Iterations past the guess are neither
    saved nor reversed; the kernel reports the count, and the host runs it again with room enough.

    `ad.scale` becomes the largest number at which all blocks that can run at once have tapes.

    With `deterministic`, a kernel whose blocks share out its grid already keeps that division of
    the work. It decides how their sums round, so it must not depend on the memory at hand.

    Host code pushes a frame for each iteration instead, and pops it in the reverse sweep.
    """

    name = NAME

    deterministic: bool = False

    def run(self, launch: Launch) -> None:
        simplify(launch)
        if launch.is_host:
            push_and_pop([o for o in launch.body.ops if isinstance(o, ad.TapeOp) and o.loops.data])
        ops = walk(launch.body)
        tapes = [op for op in ops if isinstance(op, ad.TapeOp)]
        if tapes:
            _Lowering(launch, ops, tapes, self.deterministic).apply()
        for op in ops:
            if type(op) is ad.TripsOp:
                erase(op, _trip_count(Builder.before(op), *op.operands))
            elif type(op) is ad.ScaleOp and not tapes:
                erase(op, Builder.before(op).const(LARGEST_SCALE, i64))
        simplify(launch)


def trip_bound(launch: Launch, loop: Operation, forms: Forms) -> Poly | None:
    """The most iterations that the loop can have, if the host can tell."""
    if (counting := forms.counting(loop)) is None:
        return None
    ranges = path_to(loop, forms).ranges
    try:
        ranges.require_fits(counting.span.fits)
        trips = ranges.of(Form.of(counting.counter))[1] + 1
    except Unbounded:
        return None
    if counting.span.is_opaque and (trips.number is None or trips.number > LOOSE_BOUND):
        return None
    return trips if launch.decide(ranges.conditions) is None else None


def _element_size(tape: ad.TapeOp) -> int:
    return size_of(saves_of(tape.result)[0].operands[1].type)


def _trip_count(b: Builder, start: SSAValue, end: SSAValue, step: SSAValue) -> SSAValue:
    step = b.op(arith.MaxSIOp, step, 1)
    count = b.add(b.div(b.sub(b.sub(end, start), 1), step), 1)
    return b.resize(b.select(b.compare("slt", start, end), count, 0), i64, signed=False)


def _spell_out(blocks: Operation) -> None:
    """Replaces `simt.blocks` by the loops that it stands for."""
    body = blocks.regions[0].block
    ids = [op for op in walk(body) if type(op) in (gpu.BlockIdOp, gpu.GridDimOp)]

    def stride(b: Builder, indices: Values) -> None:
        if (k := 2 - len(indices)) >= 0:
            ends = (b.id(gpu.BlockIdOp, k), blocks.operands[k], b.id(gpu.GridDimOp, k))
            start, end, step = (b.resize(value, i64) for value in ends)
            loop = b.loop((start, end, step), (), lambda b, i, _: stride(b, [i, *indices]))
            keep_rolled(loop)
            return
        for op in ids:
            value = (indices if type(op) is gpu.BlockIdOp else blocks.operands)[axis(op)]
            erase(op, b.resize(b.resize(value, i32), op.results[0].type))
        for op in body_ops(body):
            op.detach()
            b.insert(op)

    stride(Builder.before(blocks), [])
    erase(blocks)


class _Lowering:
    def __init__(
        self, launch: Launch, ops: list[Operation], tapes: list[ad.TapeOp], deterministic: bool
    ) -> None:
        self.launch = launch
        self.deterministic = deterministic
        self.ops = ops
        self.tapes = tapes
        self.extents: dict[int, SSAValue] = {}
        """For each loop's number, the host's bound on its trip count."""
        self.reports: dict[int, SSAValue] = {}
        """For those whose bound is a guess, where to report a larger count."""
        self.passed: dict[SSAValue, SSAValue] = {}
        forms, taped = Forms(launch), {n for tape in tapes for n in tape.loop_numbers}
        for op in ops:
            if (loop := number(op, ad.FORWARD)) in taped:
                self.extents[loop] = self.bound(op, forms) or self.guess(op)

    def bound(self, op: Operation, forms: Forms) -> SSAValue | None:
        if (trips := trip_bound(self.launch, op, forms)) is None:
            return None
        remark(op, NAME, "the tape's length is known before the launch")
        return self.launch.formula(
            f"max(1, {trips})" if trips.number is None else str(max(1, trips.number))
        )

    def guess(self, op: Operation) -> SSAValue:
        guess, report = self.launch.host.emit(host.CapacityOp, (), [i64, mem.ptr]).results
        guess.name_hint = "capacity"
        self.reports[number(op, ad.FORWARD)] = report
        how = "the host checks it after the launch, and repeats a launch that needed more"
        remark(op, NAME, f"the tape's length depends on data: {how}")
        return guess

    def on_device(self, b: Builder, value: SSAValue) -> SSAValue:
        if constant(value) is not None:
            return b.const(constant(value), value.type)
        if value not in self.passed:
            self.passed[value] = self.launch.add_argument(value, value.name_hint or "tape")
        return self.passed[value]

    @cached_property
    def threads(self) -> str:
        return " * ".join(map(self.launch.name, self.launch.op.operands[3:6]))

    @cached_property
    def scale(self) -> SSAValue:
        launch, fixed, scaled = self.launch, ["0"], ["0"]
        if self.deterministic:
            return launch.formula(str(FIXED_SCALE))
        for tape in self.tapes:
            size = _element_size(tape) * number(tape, "slots", 1) * number(tape, "words", 1)
            extents = (launch.name(self.extents[loop]) for loop in tape.loop_numbers)
            (fixed if tape.slots is None else scaled).append(" * ".join([str(size), *extents]))
        blocks = " * ".join(map(launch.name, launch.op.operands[:3]))
        running = f"min({blocks}, ceil({launch.device('threads')}, {self.threads}))"
        room = f"floor({launch.device('memory')}, {self.threads} * {running})"
        most = f"floor({room} - ({' + '.join(fixed)}), {' + '.join(scaled)})"
        scale = launch.formula(f"max(1, min({LARGEST_SCALE}, {most}))")
        scale.name_hint = "scale"
        return scale

    def axes(self, tape: ad.TapeOp) -> list[tuple[SSAValue, bool]]:
        """The extent of each index, and whether that is a guess."""
        launch, slots, words = self.launch, number(tape, "slots"), number(tape, "words")
        return [
            *([(launch.formula(f"{slots} * {launch.name(self.scale)}"), False)] if slots else ()),
            *((self.extents[loop], loop in self.reports) for loop in tape.loop_numbers),
            *([(launch.formula(str(words)), False)] if words else ()),
        ]

    def apply(self) -> None:
        for op in self.ops:
            if type(op) is ad.ScaleOp:
                erase(op, self.on_device(Builder.before(op), self.scale))
        launch, room = self.launch, LOCAL_BYTES
        groups: dict[tuple[int, ...], list[ad.TapeOp]] = defaultdict(list)
        for tape in self.tapes:
            size = _element_size(tape)
            extents = [extent for extent, _ in self.axes(tape)]
            total = size * prod(constant(extent) or LOCAL_BYTES + 1 for extent in extents)
            if total <= room or not extents:
                room -= total if extents else 0
                start = Builder.at_start(launch.body)
                self.lower(tape, start.alloca("local", total, "tape"), start.const(size, i64))
            else:
                shape = number(tape, "slots"), number(tape, "words"), *tape.loop_numbers
                groups[size, *shape].append(tape)
        if groups:
            if self.deterministic and launch.blocks:
                _spell_out(launch.blocks)
            self.lower_to_buffers(list(groups.values()))
        for op in self.ops:
            if type(op) is ad.RecordedOp:
                erase(op, self.recorded(op))

    def lower_to_buffers(self, groups: list[list[ad.TapeOp]]) -> None:
        """The tapes of a group take turns in one buffer, so that one address serves them all."""
        launch, sizes = self.launch, []
        for tapes in groups:
            extents = (launch.name(extent) for extent, _ in self.axes(tapes[0]))
            sizes.append(" * ".join([str(_element_size(tapes[0]) * len(tapes)), *extents]))
        threads = self.threads
        resident = f"ceil({launch.device('threads')}, {threads})"
        affordable = f"floor({launch.device('memory')}, {threads} * ({' + '.join(sizes)}))"
        launch.limit_blocks(f"min({resident}, {affordable})")
        blocks = " * ".join(map(launch.name, launch.op.operands[:3]))
        b = Builder.at_start(launch.body)
        block = b.id(gpu.BlockIdOp, 2)
        for k in (1, 0):
            block = b.add(b.mul(block, b.id(gpu.GridDimOp, k)), b.id(gpu.BlockIdOp, k))
        for tapes, size in zip(groups, sizes, strict=True):
            share = launch.formula(f"{threads} * {size}")
            total = launch.formula(f"{blocks} * {launch.name(share)}")
            buffer = launch.host.op(host.AllocOp, total, to=mem.ptr, label="tape")
            base = b.offset(
                self.on_device(b, buffer), b.mul(b.resize(block, i64), self.on_device(b, share))
            )
            element = _element_size(tapes[0])
            stride = b.mul(b.resize(b.block_size(), i64), element)
            base = b.offset(base, b.thread_rank(), element)
            for k, tape in enumerate(tapes):
                self.lower(tape, base, b.mul(stride, len(tapes)), b.mul(stride, k))

    def lower(self, tape: ad.TapeOp, base: SSAValue, stride: SSAValue, shift: Operand = 0) -> None:
        axes = self.axes(tape)
        for op in [use.operation for use in tape.result.uses]:
            b = Builder.before(op)
            index, fits = b.const(0, i64), b.const(True, i1)
            iterations = tuple(op.operands)[1 if op.results else 2 :]
            for (extent, is_guess), iteration in zip(axes, iterations, strict=True):
                extent = self.on_device(b, extent)
                index = b.add(b.mul(index, extent), iteration)
                if is_guess:
                    fits = b.and_(fits, b.compare("slt", iteration, extent))
            pointer = b.offset(b.offset(base, b.mul(index, stride)), shift)
            if op.results:
                erase(op, b.load(pointer, op.results[0].type))
            else:
                b.branch(fits, lambda b: b.store(op.operands[1], pointer).results)
                erase(op)
        erase(tape)

    def recorded(self, op: Operation) -> SSAValue:
        b, trips, loop = Builder.before(op), op.operands[0], number(op, "loop")
        if loop not in self.reports:
            return trips
        guess, report = (self.on_device(b, v) for v in (self.extents[loop], self.reports[loop]))

        def complain(b: Builder) -> None:
            b.emit(mem.AtomicOp, [report, trips], [i64], kind="max")

        b.branch(b.compare("sgt", trips, guess), complain)
        return b.op(arith.MinSIOp, trips, guess)
