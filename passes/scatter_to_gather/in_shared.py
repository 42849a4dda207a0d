"""Gathers the additions to a shared buffer, between two barriers of its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

from xdsl.dialects import scf
from xdsl.dialects.builtin import i32
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem
from adlir.dialects.signature import SHARED_BYTES
from adlir.passes.analysis.indices.algebra import Form, Poly
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.memory import Memory, declared_size, space_of, writes
from adlir.passes.analysis.uniformity import Level, Uniformity
from adlir.passes.atomic_to_plain.demotion import demote
from adlir.passes.scatter_to_gather.frame import Frame
from adlir.passes.scatter_to_gather.positions import NAME, Linear, announce
from adlir.passes.scatter_to_gather.replay import Indices, Leaf, by_window
from adlir.passes.scatter_to_gather.stages import Stages
from adlir.passes.scatter_to_gather.staging import Staging
from adlir.passes.scatter_to_gather.stencil import READINGS, Stencil
from adlir.passes.scatter_to_gather.sums import Sums, still
from adlir.passes.scatter_to_gather.turns import can_take_turns, take_turns
from adlir.passes.simplify import simplify
from adlir.passes.support.builder import Builder, Values
from adlir.passes.support.launch import Launch, is_shared
from adlir.passes.support.promotion import promote_locals
from adlir.passes.support.regions import erase
from adlir.passes.support.remarks import Unsuited, remark
from adlir.passes.support.values import BARRIERS, WAITS, contains, home, size_of, walk

MAX_STAGED, MAX_OPS = 6, 3000


def gather_in_shared(launch: Launch) -> None:
    tried: set[Operation] = set()
    count = 0
    while _gather_one(launch, tried):
        promote_locals(launch.body)
        simplify(launch)
        count += 1
    if count:
        demote(launch, "shared")


def _gather_one(launch: Launch, tried: set[Operation]) -> bool:
    memory, forms = Memory(launch.body), Forms(launch)
    for root, run, additions in _runs(launch, memory):
        if additions[0] in tried or (scope := run[0].parent) is None:
            continue
        tried.add(additions[0])
        for reading in READINGS[:2]:
            stencil = Stencil(forms, scope, forms.threads, reading)
            try:
                if stencil.recognise({root: additions}):
                    stencil.prove()
                    name = launch.label(root)
                    if can_take_turns(stencil):
                        for op in additions:
                            announce(
                                op, name, "a plain add: the shifts take turns, between barriers"
                            )
                        take_turns(stencil, run[-1])
                    else:
                        _Gatherer(stencil, memory, run).apply(name)
                    return True
            except Unsuited as reason:
                remark(additions[0], NAME, f"additions are not gathered: {reason}")
    return False


def _runs(
    launch: Launch, memory: Memory
) -> Iterator[tuple[SSAValue, list[Operation], list[Operation]]]:
    """Operations in a row, which the whole block gets to, that only add to a shared buffer.

    Each comes with that buffer and its additions, with which it begins and ends.
    """
    blocks = dict.fromkeys(op.parent for op in walk(launch.body) if type(op) in BARRIERS)
    for root, accesses in memory.by_root.items():
        if space_of(root) != "shared" or not any(type(op) is ad.AccumulateOp for op in accesses):
            continue
        for block in filter(None, blocks):
            ops, marks, additions = list(block.ops), list[int](), list[Operation]()
            for k, op in enumerate(ops):
                mine = [inner for inner in (op, *walk(op)) if inner in accesses]
                is_read = any(type(inner) is not ad.AccumulateOp for inner in mine)
                if is_read or op is ops[-1] or contains(op, *WAITS):
                    if marks:
                        yield root, ops[marks[0] : marks[-1] + 1], additions
                    marks, additions = [], []
                elif mine:
                    marks, additions = [*marks, k], additions + mine


class _Gatherer:
    def __init__(self, stencil: Stencil, memory: Memory, run: Sequence[Operation]) -> None:
        self.stencil = stencil
        self.launch = launch = stencil.launch
        self.memory = memory
        self.run = run
        self.ops = {inner for op in run for inner in (op, *walk(op))}
        self.uniformity = Uniformity(launch)
        self.indices = Indices(stencil)
        staged = Staging(stencil, self.is_given, self.is_steady).choose(self.is_dear, MAX_STAGED)
        self.stages = Stages(stencil, staged)
        self.replays = by_window(stencil, self.leaf)
        if sum(len(r) for replays in self.replays.values() for r in replays.values()) > MAX_OPS:
            raise Unsuited("a thread would have too many neighbours to stand in for")
        self.slots = launch.block_size or 0
        arrays = (op for op in walk(launch.body) if type(op) is mem.AllocaOp and is_shared(op))
        needed = sum(size_of(value.type) for value in staged) * self.slots
        if staged and (
            stencil.positions.opened or needed + sum(map(declared_size, arrays)) > SHARED_BYTES
        ):
            raise Unsuited("there is no room for what a thread would leave for its neighbours")

    def is_given(self, value: SSAValue) -> bool:
        """Whether `value` is the same for the whole block, and in reach at the end of the run."""
        is_in_reach = home(value).is_ancestor(self.stencil.scope)
        return self.indices.is_invariant(value) or (
            is_in_reach and self.uniformity[value] <= Level.BLOCK
        )

    def is_steady(self, op: Operation) -> bool:
        """Whether any thread would load the same at the end of the run."""
        if self.memory.is_constant(op) or type(op) is not mem.LoadOp:
            return self.memory.is_constant(op)
        root = self.memory.only_root(op.operands[0])
        if root is None or space_of(root) != "shared" or "volatile" in op.properties:
            return False
        return op in self.ops and not any(
            writes(o) and o in self.ops for o in self.memory.by_root[root]
        )

    def is_dear(self, loads: frozenset[SSAValue]) -> bool:
        """One load from shared memory beats any from global memory that threads do not share."""
        if self.stencil.positions.opened:  # there is a slot for each thread, not each stride
            return False
        varying = (value.owner for value in loads if self.uniformity[value] > Level.BLOCK)
        return any(isinstance(op, Operation) and self.memory.is_constant(op) for op in varying)

    def leaf(self, value: SSAValue) -> Leaf | None:
        if self.is_given(value) and not self.indices.is_invariant(value):
            return lambda frame, b, point: value
        return self.stages.leaf(value) or self.indices.leaf(value)

    def apply(self, name: str) -> None:
        stencil, launch = self.stencil, self.launch
        start = Builder.at_start(launch.body)
        for value in self.stages.values:
            size = self.slots * size_of(value.type)
            self.stages.provide(value, start.alloca("shared", size, "stage"))
        b = Builder.after(self.run[-1])
        b.barrier()
        inner = b.nested([i32])
        frame = Frame(stencil, launch, b)
        counts = [
            stencil.ranges.extreme("max", [high - low + 1, Poly(1)]) for low, high in stencil.owners
        ]
        index: SSAValue = inner.block.args[0]
        owner = []
        for k, (count, (low, _)) in enumerate(zip(counts, stencil.owners, strict=True)):
            digit = inner.rem(index, frame.number(count, i32)) if k + 1 < len(counts) else index
            owner.append(inner.add(digit, frame.number(low, i32)))
            index = inner.div(index, frame.number(count, i32))
        self.gather(frame, inner, owner)
        inner.emit(scf.YieldOp)
        bounds = [
            b.thread_rank(),
            frame.number(prod(counts, start=Poly(1)), i32),
            b.const(self.slots, i32),
        ]
        b.emit(scf.ForOp, bounds, (), [inner.block])
        b.barrier()
        self.stages.store_all()
        for op in stencil.sites:
            announce(op, name, "gathered: the block shares out its elements")
            erase(op)

    def gather(self, frame: Frame, b: Builder, owner: Values) -> None:
        sums, point = Sums(frame, b), frame.point(b, owner, still(frame), {})
        sums.gather(b, self.replays, owner)
        for target in self.stencil.targets:  # an owner that gets nothing may lie outside the buffer
            offset = frame.evaluate(b, point, Linear(target.steps, Form(target.start)))
            pointer, total = b.offset(target.root, offset), sums.total(b, target)
            b.branch(
                b.compare("une", total, 0),
                lambda b: b.store(b.add(b.load(pointer, target.kind), total), pointer).results,
            )
