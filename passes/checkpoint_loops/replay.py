"""The part of a forward loop that its saves depend on, and copies of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from xdsl.dialects import scf
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.irdl import IRDLOperation

from adlir.dialects import ad, mem, simt
from adlir.passes.analysis.memory import writes
from adlir.passes.analysis.uniformity import Level, Uniformity, company
from adlir.passes.checkpoint_loops.buffers import Buffer, Buffers
from adlir.passes.support.builder import Builder, Renaming, Values
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop, body_ops, terminator, yielded
from adlir.passes.support.remarks import Unsuited
from adlir.passes.support.values import (
    BARRIERS,
    LOOPS,
    accessed_type,
    is_pure,
    is_within,
    size_of,
    walk,
)
from adlir.passes.to_be_recorded.rereading import Rereading

Saver = Callable[[Builder, Operation, Renaming], None]
"""Makes the copy of a save."""


class Replay:
    """Raises `Unsuited`, unless running these operations again gives the same values."""

    def __init__(
        self, launch: Launch, loop: Operation, mirrors: list[Operation], tapes: Sequence[ad.TapeOp]
    ) -> None:
        uses = [use.operation for tape in tapes for use in tape.result.uses]
        if len(mirrors) != 1 or not all(
            (mirrors[0] if op.results else loop).is_ancestor(op) for op in uses
        ):
            raise Unsuited("it has been rewritten")
        self.loop, self.mirror, self.tapes = Loop(loop), Loop(mirrors[0]), tapes
        self.saves = [op for op in uses if not op.results]
        self.ops: set[Operation] = set()
        self.values: set[SSAValue] = set()
        self.inputs: dict[SSAValue, None] = {}
        """The values from before the loop."""
        self.redirected: dict[Operation, Buffer] = {}
        """The accesses to memory that is part of the loop's state."""
        self._rereading = Rereading(launch)
        self._buffers = Buffers(launch, self._rereading, self.loop)
        self._pending: list[SSAValue] = list(self.loop.bounds if self.loop.is_counted else ())
        for save in self.saves:
            self._need(save, [save.operands[1], *self.inner_iterations(save)])
        while self._pending:
            self._visit(self._pending.pop())
        self.state = [k for k, value in enumerate(self.loop.carried) if value in self.values]
        self.buffers = list(dict.fromkeys(self.redirected.values()))
        self._check_company(launch)

    @property
    def nbytes(self) -> int:
        """Of one thread's checkpoint."""
        carried = sum(size_of(self.loop.carried[k].type) for k in self.state)
        return carried + sum(buffer.words * size_of(buffer.word) for buffer in self.buffers)

    def axis(self, op: Operation) -> int:
        """Which operand of a save or restore is this loop's iteration."""
        tape = op.operands[0].owner
        assert isinstance(tape, ad.TapeOp)
        serial = self.loop.op.attributes[ad.FORWARD]
        return (1 if op.results else 2) + tape.loops.data.index(serial)

    def inner_iterations(self, op: Operation) -> Values:
        return tuple(op.operands)[self.axis(op) + 1 :]

    def _need(self, op: Operation | None, operands: Values) -> None:
        self._pending += operands
        while op is not None and op is not self.loop.op and op not in self.ops:
            self.ops.add(op)
            if type(op) is scf.WhileOp:
                self._pending.append(Loop(op).condition)
            elif op.regions:
                self._pending += Loop(op).bounds if type(op) is scf.ForOp else op.operands
            op = op.parent_op()

    def _visit(self, value: SSAValue) -> None:
        if value in self.values:
            return
        self.values.add(value)
        if not is_within(value, self.loop.op):
            self.inputs[value] = None
            return
        op = value.block.parent_op() if isinstance(value, BlockArgument) else value.owner
        assert isinstance(op, Operation) and isinstance(value, BlockArgument | OpResult)
        if type(op) in LOOPS:
            loop = Loop(op)
            k = value.index - (loop.is_counted and isinstance(value, BlockArgument))
            self._need(op, [loop.inits[k], loop.nexts[k]] if k >= 0 else [])
        elif type(op) is scf.IfOp:
            assert isinstance(value, OpResult)
            self._need(op, yielded(value))
        elif type(op) is mem.LoadOp and not self._rereading.is_repeatable(op):
            self._keep_buffer(op)
        elif is_pure(op) or isinstance(op, mem.LoadOp | simt.WarpOp | simt.BarrierCountOp):
            self._need(op, op.operands)
        else:
            raise Unsuited("it uses what an atomic gives, or which lanes happen to be active")

    def _keep_buffer(self, load: Operation) -> None:
        buffer = self._buffers.of(load)
        is_new = buffer not in self.redirected.values()
        for op in (load, *filter(writes, buffer.accesses if is_new else ())):
            self.redirected[op] = buffer
            self._need(op, [*buffer.offsets(op), *tuple(op.operands)[1:]])
        if is_new and buffer.space == "shared":
            for op in walk(self.loop.op):
                if type(op) in (*BARRIERS, simt.WarpBarrierOp):
                    self._need(op, op.operands)

    def _check_company(self, launch: Launch) -> None:
        """Threads that wait for each other must follow one schedule."""
        widest = company([*self.ops, *walk(self.mirror.op)])
        if widest < Level.THREAD and Uniformity(launch).of_control(self.loop.op) > widest:
            raise Unsuited("its threads wait for each other, and their trip counts may differ")

    def iteration(
        self, b: Builder, k: SSAValue, state: Values, inputs: Renaming, save: Saver | None = None
    ) -> Values:
        """Runs the iteration of that number, and gives the next state."""
        loop, renaming = self.loop, dict(inputs)
        renaming.update(zip((loop.carried[index] for index in self.state), state, strict=True))
        if loop.is_counted:
            start, _, step = (renaming[bound] for bound in loop.bounds)
            renaming[loop.body.args[0]] = b.add(start, b.mul(b.resize(k, step.type), step))
        self._copy(b, loop.body, renaming, save)
        return [renaming[loop.nexts[index]] for index in self.state]

    def _copy(self, b: Builder, block: Block, renaming: Renaming, save: Saver | None) -> None:
        for op in filter(self.ops.__contains__, body_ops(block)):
            at = b.at(op)
            if type(op) is ad.SaveOp:
                if save:
                    save(at, op, renaming)
            elif buffer := self.redirected.get(op):
                offsets = (renaming[amount] for amount in buffer.offsets(op))
                pointer = reduce(at.offset, offsets, buffer.copy)
                if op.results:
                    renaming[op.results[0]] = at.load(pointer, accessed_type(op))
                else:
                    at.store(renaming[op.operands[1]], pointer)
            elif op.regions:
                self._copy_regions(at, op, renaming, save)
            else:
                at.copy(op, renaming)

    def _copy_regions(
        self, b: Builder, op: Operation, renaming: Renaming, save: Saver | None
    ) -> None:
        """What it carries or yields and nothing needs becomes zero."""

        def operands(b: Builder, op: Operation) -> Values:
            return [renaming.get(value) or b.zero(value.type) for value in op.operands]

        blocks = []
        for region in op.regions:
            inner, end = b.nested(region.block.arg_types), terminator(region.block)
            renaming.update(zip(region.block.args, inner.block.args, strict=True))
            self._copy(inner, region.block, renaming, save)
            assert isinstance(end, IRDLOperation)
            inner.emit(type(end), operands(inner, end))
            blocks.append(inner.block)
        assert isinstance(op, IRDLOperation)
        twin = b.emit(type(op), operands(b, op), op.result_types, blocks, **op.properties)
        twin.attributes.update(op.attributes)
        if not save:
            twin.attributes.pop(ad.FORWARD, None)
        renaming.update(zip(op.results, twin.results, strict=True))
