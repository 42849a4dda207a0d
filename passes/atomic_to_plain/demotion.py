"""Proves buffers private, and rewrites their atomics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from xdsl.dialects import scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import BlockArgument, Operation, SSAValue

from adlir.dialects import ad, host, mem
from adlir.dialects.signature import SEED
from adlir.passes.analysis.indices.enumeration import is_private_in_block
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.proofs import Footprint, Unproved, prove_covered, prove_private
from adlir.passes.analysis.memory import Memory, declared_size, space_of
from adlir.passes.analysis.phases import phases
from adlir.passes.simplify import simplify
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import CONVERGED, Launch
from adlir.passes.support.regions import erase, terminator
from adlir.passes.support.remarks import remark, withdraw
from adlir.passes.support.values import accessed_type, ancestors, loops_around, walk

NAME = "atomic-to-plain"
_ATOMICS = (ad.AccumulateOp, ad.TakeOp)


def demote(launch: Launch, which: Literal["seeds", "others", "shared"]) -> None:
    """The "shared" buffers are worth another try once a pass has changed who adds to them."""
    memory, forms = Memory(launch.body), Forms(launch)
    plans = []
    for root, accesses in memory.by_root.items():
        atomics = [op for op in accesses if type(op) in _ATOMICS]
        is_seed, is_shared = (
            all(type(op) is ad.TakeOp for op in atomics),
            space_of(root) == "shared",
        )
        is_chosen = is_shared if which == "shared" else is_seed == (which == "seeds")
        if not atomics or space_of(root) == "local" or not is_chosen:
            continue
        if is_shared:
            withdraw(atomics[0], NAME, (f"{launch.label(root)} stays atomic",))
        is_phased = is_shared and CONVERGED in launch.kernel.attributes
        groups = phases(launch.body, accesses) if is_phased else [accesses]
        found = [_plan(forms, root, g, accesses) for g in groups if not set(g).isdisjoint(atomics)]
        # While some additions stay atomic, later passes know a tile by its takes.
        keeps_takes = which != "shared" and None in found
        for plan in filter(None, found):
            if not (keeps_takes and any(type(op) is ad.TakeOp for op in plan.atomics)):
                plans.append(plan)
    for plan in plans:
        plan.apply()
    simplify(launch)


def demote_all(launch: Launch) -> None:
    """For a single thread."""
    for op in (op for op in walk(launch.body) if type(op) in _ATOMICS):
        b, kind, pointer = Builder.before(op), accessed_type(op), op.operands[0]
        align = op.properties.get("align")
        old = b.load(pointer, kind, align=align)
        b.store(b.zero(kind) if op.results else b.add(old, op.operands[1]), pointer, align=align)
        erase(op, old)
    simplify(launch)


def _plan(
    forms: Forms, root: SSAValue, group: Sequence[Operation], accesses: Sequence[Operation]
) -> _Plan | None:
    """For a `group` of the accesses, which barriers keep apart from the others."""
    launch, atomics = forms.launch, [op for op in group if type(op) in _ATOMICS]
    try:
        parts = prove_private(forms, root, group)
    except Unproved as problem:
        if space_of(root) == "shared" and is_private_in_block(forms, root, group):
            return _Plan(launch, root, [], atomics, False, False)
        for op in atomics:
            remark(op, NAME, f"{launch.label(root)} stays atomic: {problem}")
        return None
    loops = {loop for op in group for loop in loops_around(op)}
    is_apart = all(op in group or loops.isdisjoint(loops_around(op)) for op in accesses)
    is_first, is_last = (
        list(group) == some for some in (accesses[: len(group)], accesses[-len(group) :])
    )
    return _Plan(launch, root, parts, atomics, is_apart and is_first, is_apart and is_last)


def _exclusive(first: Operation, second: Operation) -> bool:
    """Whether the two are in different arms of a branch."""
    arms = {op.parent_op(): op.parent for op in (first, *ancestors(first))}
    for op in (second, *ancestors(second)):
        if (holder := op.parent_op()) in arms:
            return type(holder) is scf.IfOp and arms[holder] is not op.parent
    return False


class _Plan:
    """With `is_first` no other access to the buffer comes before these; with `is_last`, after."""

    def __init__(
        self,
        launch: Launch,
        root: SSAValue,
        parts: list[Footprint],
        atomics: list[Operation],
        is_first: bool,
        is_last: bool,
    ) -> None:
        self.launch = launch
        self.root = root
        self.atomics = atomics
        self.buffer = launch.passed_as(root) if space_of(root) == "global" else None
        self.firsts: set[Operation] = set()
        self.lasts: set[Operation] = set()
        self.alone: set[Operation] = set()
        """Those that are their element's only access."""
        is_last &= self.buffer not in launch.returned
        for part in parts:
            for op in (op for op in part.accesses if op in atomics and part.runs_once(op)):
                k = (peers := part.peers(op)).index(op)
                if len(peers) == 1:
                    self.alone.add(op)
                if is_first and all(_exclusive(op, other) for other in peers[:k]):
                    self.firsts.add(op)
                if is_last and all(_exclusive(op, other) for other in peers[k + 1 :]):
                    self.lasts.add(op)
        only_reads = all(type(op) is ad.TakeOp and op in self.lasts for op in atomics)
        self.is_covered = (
            is_first
            and not only_reads
            and all(self.firsts.issuperset(part.leaders) for part in parts)
            and (size := self.size(parts)) is not None
            and prove_covered(parts, size)
        )

    def size(self, parts: list[Footprint]) -> str | None:
        """The bytes to cover. Each block must cover its own shared memory."""
        if self.buffer is not None:
            is_ours = isinstance(self.buffer.owner, host.Buffer)
            return self.launch.name(self.launch.size(self.buffer)) if is_ours else None
        digits = {digit for part in parts for digit in part.shape.all_digits}
        is_alike = all(d in parts[0].forms.threads or d.kind != "index" for d in digits)
        array = self.root.owner
        return str(declared_size(array)) if is_alike and isinstance(array, mem.AllocaOp) else None

    def apply(self) -> None:
        launch, name = self.launch, self.launch.label(self.root)
        creation = self.buffer.owner if self.buffer else None
        is_zeroed = creation is None or isinstance(creation, host.ZerosOp)
        seed = None
        if self.is_covered and isinstance(creation, host.ZerosOp | host.CloneOp):
            if isinstance(creation, host.CloneOp):
                seed = launch.add_argument(creation.source, launch.label(creation.source))
            launch.leave_unfilled(creation.result)
        if self.is_covered and creation is None:
            for use in [use for use in self.root.uses if type(use.operation) is mem.ClearOp]:
                erase(use.operation)
        is_seed = isinstance(self.buffer, BlockArgument) and launch.label(self.buffer).startswith(
            SEED
        )
        for op in self.atomics:
            b, kind, pointer = Builder.before(op), accessed_type(op), op.operands[0]
            align = op.properties.get("align")
            old: SSAValue | None = None
            if op not in self.firsts or not is_zeroed:
                source = b.rebased(pointer, seed) if seed and op in self.firsts else pointer
                old = b.load(source, kind, align=align)
                if is_seed and op in self.firsts and isinstance(old.owner, mem.LoadOp):
                    old.owner.attributes[ad.SEEDED] = UnitAttr()
            if type(op) is ad.TakeOp:
                if op not in self.lasts:
                    if is_seed and op in self.alone and op.parent:  # no load would pass the store
                        b = Builder.before(terminator(op.parent)).at(op)
                    b.store(b.zero(kind), pointer, align=align)
                outcome = "a plain load" if op in self.lasts else "a plain load and store"
                results = [old or b.zero(kind)]
            else:
                b.store(b.add(old, op.operands[1]) if old else op.operands[1], pointer, align=align)
                outcome, results = "a plain add" if old else "a plain store", []
            suffix = ", and the buffer needs no fill" if self.is_covered else ""
            remark(op, NAME, f"{name} is {outcome}: one thread owns each element{suffix}")
            erase(op, *results)
