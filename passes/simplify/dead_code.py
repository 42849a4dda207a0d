"""Removes all that no result of the launch depends on: values, stores, saves, loops, buffers."""

from __future__ import annotations

from collections import defaultdict
from math import inf

from xdsl.dialects import gpu, scf
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from adlir.dialects import ad, host, mem, rt, simt
from adlir.dialects.hosted import split_plane
from adlir.passes.analysis.memory import Memory, Offsets, may_wait, space_of, writes
from adlir.passes.support.hosting import regions_of
from adlir.passes.support.launch import CONVERGED, Launch
from adlir.passes.support.regions import Loop, drop_branch_results, erase, replace, yielded
from adlir.passes.support.tapes import saves_of
from adlir.passes.support.values import BARRIERS, LOOPS, ancestors, number, of_kind, walk

_ENDS = (scf.YieldOp, scf.ConditionOp, simt.EndOp, gpu.ReturnOp)
_EFFECTS = (
    *(simt.TrapOp, simt.PrintOp, simt.FenceOp, ad.GiveOp, ad.UncoveredOp),
    *(rt.Request, rt.ExpectOp, rt.FailOp, rt.PushOp, rt.PopOp),
)


def remove_dead_code(launch: Launch) -> bool:
    """Returns whether anything changed."""
    live = _Liveness(launch)
    changed = False
    for op in reversed(live.order):
        if op not in live.ops and type(op) not in _ENDS:
            erase(op)
            changed = True
    for op in live.order:
        if op.regions and op in live.ops:
            dead = {result.index for result in op.results if result not in live.values}
            if dead and type(op) in LOOPS:
                Loop(op).drop(dead)
            elif dead:
                drop_branch_results(op, dead)
    taped = {n for op in of_kind(list(live.ops), ad.TapeOp) for n in op.loop_numbers}
    for op in live.ops:
        if type(op) is ad.RecordedOp and number(op, "loop") not in taped:
            erase(op, op.operands[0])
            changed = True
    _trim_host(launch, {root for root, found in live.memory.by_root.items() if live.writes(found)})
    return changed


def _trim_host(launch: Launch, written: set[SSAValue]) -> None:
    if unused := [argument for argument in launch.body.args if not argument.first_use]:
        launch.drop_arguments(unused)
    for argument in launch.body.args:
        passed = launch.passed_as(argument)
        is_private_copy = not launch.is_visible(passed) and argument not in written
        if is_private_copy and isinstance(passed.owner, host.CloneOp):
            replace(passed, passed.owner.source)
    for op in reversed(launch.function.body.block.ops):
        if op.results and not any(result.first_use for result in op.results):
            erase(op)
    launch.forget_erased()


class _Liveness:
    """A write is live if the caller sees its buffer, or if a live read can come after it.

    Program order decides "after" for other threads too: without a barrier between them, which puts
    the two in order, a write and a read of one address would be a race. That does not hold with
    fences, nor before `converge`, when barriers in different branches may still pair up.
    """

    def __init__(self, launch: Launch) -> None:
        self.order = walk(launch.body)
        self.memory = Memory(launch.body)
        self.ops: set[Operation] = set()
        self.values: set[SSAValue] = set()
        self._pending: list[SSAValue] = []
        self._position = {op: k for k, op in enumerate(self.order)}
        waits = () if CONVERGED in launch.kernel.attributes else (*BARRIERS, simt.WarpBarrierOp)
        self._is_unordered = any(type(op) in (simt.FenceOp, *waits) for op in self.order)
        self._last_read: dict[SSAValue, dict[tuple[Offsets, int], float]] = defaultdict(dict)
        seen = {a for a in launch.body.args if launch.is_visible(launch.passed_as(a))}
        for op in (*of_kind(self.order, *_EFFECTS), *filter(may_wait, self.memory.accesses)):
            self._need_op(op)
        for region, name in regions_of(launch).items():
            # The run checks these addresses, and so need not check them in the other planes.
            for op in self.memory.by_root.get(region, ()) if split_plane(name)[0] == 0 else ():
                self._need_op(op)
        unsettled = [op for op in self.memory.accesses if writes(op)]
        barriers = [op for op in self.order if type(op) in (*BARRIERS, simt.WarpBarrierOp)]
        count = -1
        while count < len(self.ops):
            count = len(self.ops)
            for op in unsettled:
                roots = self.memory.targets(op.operands[0])
                if not seen.isdisjoint(roots) or any(self._is_read_later(op, r) for r in roots):
                    self._need_op(op)
                    self._propagate()
            if barriers and self._threads_share_memory():
                while barriers:
                    self._need_op(barriers.pop())
            self._propagate()
            unsettled = [
                op for op in reversed(self.memory.accesses) if writes(op) and op not in self.ops
            ]

    def writes(self, accesses: list[Operation]) -> bool:
        return any(writes(op) and op in self.ops for op in accesses)

    def _threads_share_memory(self) -> bool:
        return any(
            space_of(root) != "local"
            and self.writes(found)
            and any(op in self.ops and type(op) is not ad.AccumulateOp for op in found)
            for root, found in self.memory.by_root.items()
        )

    def _is_read_later(self, op: Operation, root: SSAValue) -> bool:
        offsets, size = self.memory.footprint(op, root)
        position = self._position[op]
        return any(
            last > position and offsets.meets(size, *footprint)
            for footprint, last in self._last_read[root].items()
        )

    def _note_read(self, op: Operation) -> None:
        last: float = self._position[op]
        if self._is_unordered or type(op) in (mem.AtomicOp, mem.CompareSwapOp):
            last = inf
        else:
            for parent in ancestors(op):
                if type(parent) in (*LOOPS, simt.BlocksOp):
                    last = self._position[parent.next_op] if parent.next_op else inf
        for root in self.memory.targets(op.operands[0]):
            known, footprint = self._last_read[root], self.memory.footprint(op, root)
            known[footprint] = max(last, known.get(footprint, 0))

    def _need_op(self, op: Operation | None) -> None:
        while op is not None and op not in self.ops and op in self._position:
            self.ops.add(op)
            if type(op) is scf.WhileOp:
                self._pending.append(Loop(op).condition)
            else:
                self._pending += Loop(op).bounds if type(op) is scf.ForOp else op.operands
            op = op.parent_op()

    def _propagate(self) -> None:
        while self._pending:
            value = self._pending.pop()
            if value in self.values:
                continue
            self.values.add(value)
            if isinstance(value, BlockArgument):
                owner = value.block.parent_op()
                if owner is not None and type(owner) in LOOPS:
                    index = value.index - (type(owner) is scf.ForOp)
                    self._pending += [owner.results[index]] if index >= 0 else []
                continue
            assert isinstance(value, OpResult)
            op = value.op
            self._need_op(op)
            if type(op) is scf.IfOp:
                self._pending += yielded(value)
            elif type(op) in LOOPS:
                loop = Loop(op)
                self._pending += [loop.inits[value.index], loop.nexts[value.index]]
            elif type(op) is ad.RestoreOp:
                for save in saves_of(op.operands[0]):
                    self._need_op(save)
            elif isinstance(op, mem.Access):
                self._note_read(op)
            elif type(op) in (mem.AllocaOp, mem.DynamicSharedOp):
                for use in value.uses:
                    if type(use.operation) is mem.ClearOp:
                        self._need_op(use.operation)
