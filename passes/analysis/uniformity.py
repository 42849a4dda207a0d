"""Among which threads a value is sure to be the same."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum

from xdsl.dialects import arith, gpu, scf
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.passes.analysis.memory import Memory, congruence
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop, yielded
from adlir.passes.support.values import (
    BARRIERS,
    ID_OPS,
    LOOPS,
    ancestors,
    axis,
    bits,
    constant,
    is_pure,
    of_kind,
    producer,
    text,
    walk,
)


class Level(IntEnum):
    """The widest group of threads that agree, given that they are in the same iteration."""

    GRID = 0
    BLOCK = 1
    WARP = 2
    THREAD = 3


def company(ops: Sequence[Operation]) -> Level:
    """The widest group of threads that wait for each other in `ops`."""
    if of_kind(ops, *BARRIERS):
        return Level.BLOCK
    return Level.WARP if of_kind(ops, simt.WarpOp, simt.ActiveMaskOp) else Level.THREAD


class Uniformity:
    def __init__(self, launch: Launch) -> None:
        self._memory = Memory(launch.body)
        self._shape = launch.block_shape
        self._levels: dict[SSAValue, Level] = {}
        ops = walk(launch.body)
        self._changed = True
        while self._changed:
            self._changed = False
            for op in ops:
                self._visit(op)

    def __getitem__(self, value: SSAValue) -> Level:
        return self._levels.get(value, Level.GRID)

    def of(self, *values: SSAValue) -> Level:
        return max((self[value] for value in values), default=Level.GRID)

    def of_control(self, op: Operation) -> Level:
        """Who agrees on the arm that a branch takes, or on how often a loop runs."""
        if type(op) is scf.WhileOp:
            return self[Loop(op).condition]
        return self.of(*tuple(op.operands)[: 3 if type(op) is scf.ForOp else 1])

    def is_reached_together(self, op: Operation) -> bool:
        """Whether all lanes of a warp get to `op`, if one does."""
        controls = (p for p in ancestors(op) if type(p) in (*LOOPS, scf.IfOp))
        return all(self.of_control(control) <= Level.WARP for control in controls)

    def is_lane(self, value: SSAValue) -> bool:
        """Whether `value` is the thread's place in its warp."""
        if producer(value, gpu.ThreadIdOp):
            return self._counts_lanes(value) and (self._shape or [0])[0] == simt.WARP
        op = producer(value, arith.RemUIOp, arith.RemSIOp, arith.AndIOp)
        if op is None or constant(op.operands[1]) != simt.WARP - (type(op) is arith.AndIOp):
            return False
        return self._counts_lanes(op.operands[0], positive=type(op) is arith.RemSIOp)

    def _raise(self, value: SSAValue, level: Level) -> None:
        if level > self[value]:
            self._levels[value], self._changed = level, True

    def _visit(self, op: Operation) -> None:
        if type(op) in LOOPS:
            loop = Loop(op)
            if loop.is_counted:
                self._raise(loop.body.args[0], self.of(loop.bounds[0], loop.bounds[2]))
            for k, carried in enumerate(loop.carried):
                self._raise(carried, self.of(loop.inits[k], loop.nexts[k]))
                self._raise(op.results[k], max(self[carried], self.of_control(op)))
        elif type(op) is scf.IfOp:
            for result in op.results:
                self._raise(result, self.of(op.operands[0], *yielded(result)))
        elif op.results:
            self._raise(op.results[0], self._level(op))

    def _level(self, op: Operation) -> Level:
        if type(op) is gpu.ThreadIdOp:
            below = self._shape and self._shape[0] * (self._shape[1] if axis(op) == 2 else 1)
            return Level.WARP if axis(op) and below and below % simt.WARP == 0 else Level.THREAD
        if type(op) in (gpu.BlockIdOp, simt.BarrierCountOp, mem.DynamicSharedOp):
            return Level.BLOCK
        if type(op) is mem.AllocaOp:
            return Level.BLOCK if text(op, "space") == "shared" else Level.THREAD
        if type(op) is simt.BallotOp and constant(op.operands[0]) == -1:
            return Level.WARP
        if self._is_warp_index(op):
            return Level.WARP
        if type(op) in (ad.RuleOp, ad.ScaleOp):
            return Level.GRID
        if is_pure(op) or (type(op) is mem.LoadOp and self._memory.is_constant(op)):
            return self.of(*op.operands)
        return Level.THREAD

    def _is_warp_index(self, op: Operation) -> bool:
        """Whether `op` divides a lane's index by a multiple of the warp size."""
        if type(op) in (arith.DivUIOp, arith.DivSIOp):
            # Signed division rounds toward zero, so it splits a warp of negative indices.
            divides = (constant(op.operands[1]) or 1) % simt.WARP == 0
            return divides and self._counts_lanes(op.operands[0], positive=True)
        is_shift = type(op) in (arith.ShRUIOp, arith.ShRSIOp)
        return (
            is_shift and (constant(op.operands[1]) or 0) >= 5 and self._counts_lanes(op.operands[0])
        )

    def _counts_lanes(self, value: SSAValue, positive: bool = False) -> bool:
        """Whether `value` is the lane's number plus a multiple of 32 that the warp shares."""
        if cast := producer(value, arith.IndexCastOp, arith.ExtSIOp, arith.ExtUIOp):
            return self._counts_lanes(cast.operands[0], positive)
        if thread := producer(value, gpu.ThreadIdOp):
            if not self._shape or axis(thread):
                return False
            return self._shape[0] % simt.WARP == 0 or self._shape[1:] == (1, 1)
        if addition := producer(value, arith.AddiOp):
            for lanes, base in (addition.operands, reversed(addition.operands)):
                start, period, *_ = congruence(base)
                is_aligned = start % simt.WARP == period % simt.WARP == 0
                if is_aligned and self[base] <= Level.WARP and (not positive or is_natural(base)):
                    return self._counts_lanes(lanes, positive)
        return False


def is_natural(value: SSAValue, depth: int = 6) -> bool:
    """Whether `value` is a sum of products of thread indices and positive constants."""
    if constant(value) is not None:
        return bool(constant(value) >= 0)
    widenings = (arith.IndexCastOp, arith.ExtSIOp, arith.ExtUIOp)
    op = producer(value, arith.AddiOp, arith.MuliOp, arith.ShLIOp, *widenings)
    if op is None:
        return producer(value, *ID_OPS) is not None
    # A thread's index has ten bits, so a greater factor could reach the sign.
    if type(op) is arith.ShLIOp and constant(op.operands[1]) not in range(21):
        return False
    if type(op) is arith.MuliOp and (constant(op.operands[1]) or 0) > 2 ** (bits(value.type) - 12):
        return False
    return depth > 0 and all(is_natural(operand, depth - 1) for operand in op.operands)
