"""Shares out a long loop among several copies of a grid that is too small to fill the device."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects import arith, gpu, scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue, Use

from adlir.dialects import ad, host, mem
from adlir.dialects.simt import WARP
from adlir.passes.analysis.cost import arithmetic_cost
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.proofs import Unproved, prove_private
from adlir.passes.analysis.memory import Memory, space_of
from adlir.passes.analysis.scratch import is_scratch
from adlir.passes.analysis.sums import linear_values, only_sums
from adlir.passes.simplify import simplify
from adlir.passes.support.builder import Builder, Renaming, Values
from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.regions import Loop, arms, erase, terminator
from adlir.passes.support.remarks import remark
from adlir.passes.support.values import (
    ID_OPS,
    LOOPS,
    axis,
    constant,
    contains,
    loops_around,
    producer,
    walk,
)

NAME = "split-loop"
FEW_THREADS = 2**17
MIN_WORK = 4096
"""The multiply-adds of a thread that make its start and its atomics negligible."""
WAVES = 8
_MIXING = {arith.AddfOp: (0, 1), arith.SubfOp: (0, 1), arith.SelectOp: (1, 2)}


@dataclass(frozen=True)
class SplitLoopPass(KernelPass):
    """Give each of several blocks a part of the kernel's one loop.

    Before:  %s = for %k in 0..n { %s + f(%k) };  store %s, %dx[%i]
    After:   %s = for %k in the part of blockIdx.z { %s + f(%k) };  ad.accumulate %s, %dx[%i]

    Legal if the loop carries only sums, hands nothing on through memory, and its results reach the
    gradients by linear steps. All that is not of the loop is left to the first part.
    """

    name = NAME

    def run(self, launch: Launch) -> None:
        ops = walk(launch.body)
        loops = [op for op in ops if type(op) in LOOPS and not loops_around(op)]
        uses_depth = any(type(op) in ID_OPS[1::2] and axis(op) == 2 for op in ops)
        is_free = constant(launch.op.operands[2]) == 1 and not uses_depth and not launch.blocks
        if not is_free or len(loops) != 1 or any(type(op) is ad.TapeOp for op in ops):
            return
        splitter = _Splitter(launch, Loop(loops[0]))
        if splitter.is_legal() and (parts := splitter.parts()) and splitter.stores_once():
            remark(loops[0], NAME, "more blocks share this loop out: the grid has few threads")
            splitter.apply(parts)
            simplify(launch)


class _Splitter:
    def __init__(self, launch: Launch, loop: Loop) -> None:
        self.launch = launch
        self.loop = loop
        self.memory = Memory(launch.body)
        self.forms = Forms(launch)
        self.inside = set(walk(loop.op))
        self.outputs = [root for root in self.memory.by_root if self.is_output(root)]
        self.partial: set[SSAValue] = set()
        """The values of which each part has a share."""

    def is_output(self, root: SSAValue) -> bool:
        return root in self.memory.written and space_of(root) == "global"

    def is_written_out(self, use: Use) -> bool:
        op = use.operation
        is_write = type(op) in (mem.StoreOp, ad.AccumulateOp) and use.index == 1
        return is_write and self.memory.only_root(op.operands[0]) in self.outputs

    def is_legal(self) -> bool:
        loop = self.loop
        if not loop.is_counted or contains(loop.op, mem.ClearOp) or not only_sums(loop):
            return False
        if (partial := linear_values(loop.op.results, self.is_written_out)) is None:
            return False
        self.partial = partial
        for root, accesses in self.memory.by_root.items():
            if any("volatile" in op.properties for op in accesses):
                return False
            if root in self.outputs:
                is_alone = all(self.memory.only_root(op.operands[0]) for op in accesses)
                kinds = {type(op) for op in accesses}
                if not is_alone or kinds not in ({ad.AccumulateOp}, {mem.StoreOp}):
                    return False
            elif not is_scratch(loop, accesses):
                return False
        return True

    def parts(self) -> str | None:
        """How many to launch, if more than one would pay."""
        launch, counting = self.launch, self.forms.counting(self.loop.op)
        if not counting or counting.span.digits or not counting.step.number:
            return None
        threads = " * ".join(map(launch.name, launch.op.operands[:6]))
        work = f"ceil({counting.span.base}, {counting.step}) * {_work(self.loop)}"
        if launch.decide([f"{threads} <= {FEW_THREADS}", f"{4 * MIN_WORK} <= {work}"]) is not None:
            return None
        wanted = f"ceil({WAVES} * {launch.device('threads')}, max(1, {threads}))"
        return f"max(1, min(1024, floor({work}, {MIN_WORK}), {wanted}))"

    def stores_once(self) -> bool:
        """Whether the order of the stores is free, and those of shares can become additions."""
        for root in self.outputs:
            stores = self.memory.by_root[root]
            if type(stores[0]) is not mem.StoreOp:
                continue
            is_fresh = producer(self.launch.passed_as(root), host.AllocOp, host.ZerosOp)
            if not is_fresh and any(op.operands[1] in self.partial for op in stores):
                return False
            try:
                parts = prove_private(self.forms, root, stores)
            except Unproved:
                return False
            if not all(p.runs_once(op) and p.peers(op) == [op] for p in parts for op in p.accesses):
                return False
        return True

    def apply(self, parts: str) -> None:
        self.launch.op.operands[2] = self.launch.formula(parts)
        b = Builder.at_start(self.launch.body)
        is_first = b.compare("eq", b.id(gpu.BlockIdOp, 2), 0)

        def keep_to_first(op: Operation, index: int) -> None:
            if (value := op.operands[index]) not in self.partial and constant(value) != 0:
                op.operands[index] = Builder.before(op).select(is_first, value, 0)

        for value in [r for op in walk(self.launch.body) for r in op.results if r in self.partial]:
            if type(value.op) is scf.IfOp:
                for arm in arms(value.op):
                    keep_to_first(terminator(arm), value.index)
            for index in (3 + value.index,) if value.op is self.loop.op else ():
                keep_to_first(value.op, index)
            for index in _MIXING.get(type(value.op), ()):
                keep_to_first(value.op, index)
        for root in self.outputs:
            for op in (op for op in self.memory.by_root[root] if op not in self.inside):
                if op.operands[1] not in self.partial:
                    Builder.before(op).branch(is_first, lambda b: b.duplicate(op))
                    erase(op)
                elif type(op) is mem.StoreOp:
                    self.launch.fill(self.launch.passed_as(root))
                    align = op.properties.get("align")
                    Builder.before(op).emit(ad.AccumulateOp, op.operands, align=align)
                    erase(op)
        self.narrow()

    def narrow(self) -> None:
        """Parts of an innermost loop are whole multiples of a warp, for `reduce-atomics`."""
        loop, b = self.loop, Builder.before(self.loop.op)
        start, _, step = loop.bounds
        grain = 1 if any(type(op) in LOOPS for op in self.inside) else WARP
        part, parts = (b.resize(b.id(kind, 2), i64) for kind in (gpu.BlockIdOp, gpu.GridDimOp))
        trips, stride = b.op(ad.TripsOp, *loop.bounds, to=i64), b.mul(parts, grain)
        length = b.mul(b.div(b.add(trips, b.sub(stride, 1)), stride), grain)
        first = b.mul(part, length)
        end = b.op(arith.MinSIOp, b.add(first, length), trips)

        def iterate(b: Builder, k: SSAValue, sums: Values) -> Values:
            renaming: Renaming = dict(zip(loop.carried, sums, strict=True))
            renaming[loop.body.args[0]] = b.add(start, b.mul(b.resize(k, step.type), step))
            return b.copy_body(loop.body, renaming)

        erase(loop.op, *b.loop((first, end, 1), loop.inits, iterate).results)


def _work(loop: Loop) -> int:
    """Of one iteration. An inner loop of unknown length counts as a warp's."""
    total = 0
    for op in walk(loop.op):
        repeats = 1
        for outer in loops_around(op)[:-1]:
            repeats *= Loop(outer).trips or WARP
        total += repeats * (arithmetic_cost([op]) + 4 * isinstance(op, mem.Access))
    return max(total, 1)
