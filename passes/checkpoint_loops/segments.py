"""Rewrites a loop's mirror image into a walk back over the loop's segments."""

from __future__ import annotations

from xdsl.dialects import arith
from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad
from adlir.passes.checkpoint_loops.replay import Replay
from adlir.passes.support.builder import Builder, Renaming, Values
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import erase, move_before, terminator
from adlir.passes.support.tapes import Recorder, enclosing_loops, mirrored_iterations
from adlir.passes.support.values import (
    ancestors,
    home,
    is_pure,
    number,
    to_attribute,
    walk,
)

LENGTH, CHECKPOINTS = 4, 16
"""The iterations in a segment and the slots in the stack, for each unit of `ad.scale`."""


class Segments:
    """A checkpoint is a segment's number, then the carried values and buffers at its start."""

    def __init__(self, launch: Launch, replay: Replay) -> None:
        self.launch, self.replay = launch, replay
        self.recorder = Recorder(launch.body)
        self.open = {op.parent for op in (replay.mirror.op, *ancestors(replay.mirror.op))}
        self.inputs: Renaming = {}
        self.kinds = [i64, *(replay.loop.carried[k].type for k in replay.state)]
        self.stacks = [self.tape(slots=CHECKPOINTS) for _ in self.kinds]
        self.copies = [self.tape(slots=CHECKPOINTS, words=each.words) for each in replay.buffers]

    def tape(self, loops: list[int] | None = None, **shape: int) -> SSAValue:
        b = Builder.at_start(self.launch.body).at(self.replay.loop.op)
        return b.emit(ad.TapeOp, (), [ad.tape], (), loops=loops or [], **shape).results[0]

    def apply(self) -> None:
        loop, mirror = self.replay.loop, self.replay.mirror
        serial = number(loop.op, ad.FORWARD)
        for op in walk(self.launch.body):
            if type(op) is ad.RecordedOp and number(op, "loop") == serial:
                erase(op, op.operands[0])
        b, self.trips = Builder.before(mirror.op), mirror.bounds[1]
        scale, zero = b.emit(ad.ScaleOp, (), [i64]).results[0], b.const(0, i64)
        self.length, self.top = b.mul(scale, LENGTH), b.sub(b.mul(scale, CHECKPOINTS), 1)
        self.push(b, zero, [zero, *self.first_state(b)])
        count = b.div(b.sub(b.add(self.trips, self.length), 1), self.length)
        users = [tuple(result.uses) for result in mirror.op.results]
        self.last = b.sub(count, 1)
        walk_back = b.loop((0, count, 1), [zero, *mirror.inits], self.segment)
        for uses, result in zip(users, walk_back.results[1:], strict=True):
            for use in uses:
                use.operation.operands[use.index] = result
        move_before(mirror.op, terminator(walk_back.regions[0].block))
        self.forget_forward()

    def fetch(self, b: Builder, value: SSAValue) -> SSAValue:
        """A value from before the loop, at its mirror image."""
        if value not in self.inputs:
            if home(value) in self.open:
                self.inputs[value] = value
            elif isinstance(op := value.owner, Operation) and is_pure(op):
                for operand in op.operands:
                    self.fetch(b, operand)
                b.copy(op, self.inputs)
            else:
                iterations = mirrored_iterations(b)[: len(enclosing_loops(home(value)))]
                self.inputs[value] = self.recorder.record(value, b, iterations)
        return self.inputs[value]

    def first_state(self, b: Builder) -> Values:
        """Also fills the copies of the buffers, from tapes of the loops around."""
        replay, loop = self.replay, self.replay.loop
        for value in replay.inputs:
            self.fetch(b, value)
        assert loop.op.parent is not None
        around = enclosing_loops(loop.op.parent)
        for buffer in replay.buffers:
            tape = self.tape([number(op, ad.FORWARD) for op in around], words=buffer.words)
            counters, before = [*map(self.recorder.counter, around)], Builder.before(loop.op)
            before.branch(
                buffer.may_be_read(before, loop),
                lambda b: buffer.save(b, buffer.source, tape, counters),
                lambda _: (),
            )
            buffer.restore(b, tape, mirrored_iterations(b))
        return [self.inputs[loop.inits[k]] for k in replay.state]

    def push(self, b: Builder, slot: SSAValue, checkpoint: Values) -> None:
        for tape, value in zip(self.stacks, checkpoint, strict=True):
            b.emit(ad.SaveOp, [tape, value, slot])
        for tape, buffer in zip(self.copies, self.replay.buffers, strict=True):
            buffer.save(b, buffer.copy, tape, [slot])

    def peek(self, b: Builder, slot: SSAValue) -> Values:
        for tape, buffer in zip(self.copies, self.replay.buffers, strict=True):
            buffer.restore(b, tape, [slot])
        pairs = zip(self.stacks, self.kinds, strict=True)
        return [b.emit(ad.RestoreOp, [tape, slot], [kind]).results[0] for tape, kind in pairs]

    def segment(self, b: Builder, step: SSAValue, carried: Values) -> Values:
        """Tapes a segment and reverses it. It carries the top slot, and the adjoints."""
        replay, mirror = self.replay, self.replay.mirror
        wanted, found = b.sub(self.last, step), [carried[0], *self.peek(b, carried[0])]
        slot, _, *state = b.branch(
            b.compare("slt", found[1], wanted),
            lambda b: self.approach(b, wanted, found),
            lambda _: found,
        )
        start = b.mul(wanted, self.length)
        length = b.op(arith.MinSIOp, b.sub(self.trips, start), self.length)

        def taped(b: Builder, k: SSAValue, state: Values) -> Values:
            def save(b: Builder, op: Operation, renaming: Renaming) -> None:
                value, *inner = (
                    renaming[v] for v in (op.operands[1], *replay.inner_iterations(op))
                )
                b.emit(ad.SaveOp, [op.operands[0], value, k, *inner])

            return replay.iteration(b, b.add(start, k), state, self.inputs, save)

        b.at(replay.loop.op).loop((0, length, 1), state, taped)
        for op in [use.operation for tape in replay.tapes for use in tape.result.uses]:
            if op.results:
                k = Builder.before(op).sub(op.operands[replay.axis(op)], start)
                op.operands = [op.operands[0], k, *replay.inner_iterations(op)]
        end = b.sub(self.trips, start)
        mirror.op.operands = [b.sub(end, length), end, mirror.bounds[2], *carried[1:]]
        return [b.sub(slot, 1), *mirror.op.results]

    def approach(self, b: Builder, wanted: SSAValue, found: Values) -> Values:
        """From a slot and its checkpoint to those of the wanted segment."""
        inner = b.nested([value.type for value in found])
        below, at, *state = inner.block.args
        left, slot = inner.add(inner.sub(wanted, at), 1), inner.add(below, 1)
        to = inner.add(at, _stride(inner, left, inner.sub(self.top, below)))
        run = inner.at(self.replay.loop.op).loop(
            (inner.mul(at, self.length), inner.mul(to, self.length), 1),
            state,
            lambda b, k, state: self.replay.iteration(b, k, state, self.inputs),
        )
        self.push(inner, slot, [to, *run.results])
        again = inner.compare("slt", to, wanted)
        return b.repeat_of(found, inner, again, [slot, to, *run.results]).results

    def forget_forward(self) -> None:
        """The first run saves nothing, and tapes have a segment in place of the loops so far."""
        replay, serial = self.replay, number(self.replay.loop.op, ad.FORWARD)
        for save in replay.saves:
            erase(save)
        for tape in replay.tapes:
            inner = tape.loop_numbers[tape.loop_numbers.index(serial) + 1 :]
            tape.properties |= {"loops": to_attribute(inner), "slots": to_attribute(LENGTH)}
        for op in (replay.loop.op, *walk(replay.loop.op)):
            op.attributes.pop(ad.FORWARD, None)
        del replay.mirror.op.attributes[ad.REVERSE]


def _stride(b: Builder, segments: SSAValue, slots: SSAValue) -> SSAValue:
    """How far the binomial schedule goes before its next checkpoint, as in `adlir.schedules`.

    With `t` runs of each, these slots reverse C(slots + t, t) segments. This finds the least `t`
    that suffices, from the numbers for the two before it.
    """
    inner = b.nested([i64] * 3)
    runs, fewer, reach = inner.block.args
    more = inner.div(inner.mul(reach, inner.add(slots, runs)), runs)
    again = inner.compare("slt", more, segments)
    nexts = [
        inner.add(runs, 1),
        inner.select(again, reach, fewer),
        inner.select(again, more, reach),
    ]
    _, low, high = b.repeat_of([b.const(n, i64) for n in (1, 0, 1)], inner, again, nexts).results
    return b.op(arith.MinSIOp, high, b.sub(segments, b.sub(high, low)))
