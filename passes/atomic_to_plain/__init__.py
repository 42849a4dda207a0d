"""Removes the atomics on shadow memory that only one thread touches."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, host
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.proofs import Footprint, Unproved, prove_covered, prove_private
from adlir.passes.analysis.memory import Memory, space_of
from adlir.passes.atomic_to_plain.merging import merge_across_loops
from adlir.passes.simplify import simplify
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import KernelPass, Launch, remark
from adlir.passes.support.regions import erase
from adlir.passes.support.values import accessed_type, ancestors

NAME = "atomic-to-plain"
_ATOMICS = (ad.AccumulateOp, ad.TakeOp)


@dataclass(frozen=True)
class AtomicToPlainPass(KernelPass):
    """Make accumulations plain where each address belongs to one thread.

    Before:  %dx = host.zeros;  ad.accumulate %d, %dx[%i]    and    %d = ad.take (copy of %dy)[%i]
    After:   %dx = host.alloc;  store %d, %dx[%i]            and    %d = load %dy[%i]

    Legal under the conditions on the launch that the proof ends in, which the host function then
    assumes. The first access to an address needs no load, and the last need not clear it. A buffer
    whose every element has such a first access needs no filling.
    """

    name = NAME

    def run(self, launch: Launch) -> None:
        # Seeds first: once they are only read, what comes from them can be computed anywhere.
        _demote(launch, are_seeds=True)
        merge_across_loops(launch, NAME)
        _demote(launch, are_seeds=False)


def _demote(launch: Launch, are_seeds: bool) -> None:
    memory, forms = Memory(launch.body), Forms(launch)
    plans = []
    for root, accesses in memory.by_root.items():
        atomics = [op for op in accesses if type(op) in _ATOMICS]
        is_seed = all(type(op) is ad.TakeOp for op in atomics)
        if not atomics or space_of(root) == "local" or is_seed != are_seeds:
            continue
        try:
            plans.append(_Plan(launch, prove_private(forms, root, accesses), atomics))
        except Unproved as problem:
            for op in atomics:
                remark(op, NAME, f"{launch.label(root)} stays atomic: {problem}")
    for plan in plans:
        plan.apply()
    simplify(launch)


def _exclusive(first: Operation, second: Operation) -> bool:
    """Whether the two are in different arms of a branch."""
    arms = {op.parent_op(): op.parent for op in (first, *ancestors(first))}
    for op in (second, *ancestors(second)):
        if (holder := op.parent_op()) in arms:
            return type(holder) is scf.IfOp and arms[holder] is not op.parent
    return False


class _Plan:
    def __init__(self, launch: Launch, parts: list[Footprint], atomics: list[Operation]) -> None:
        self.launch = launch
        self.root = root = parts[0].root
        self.atomics = atomics
        self.buffer = launch.passed_as(root) if space_of(root) == "global" else None
        self.firsts: set[Operation] = set()
        self.lasts: set[Operation] = set()
        is_returned = self.buffer in launch.returned
        for part in parts:
            for op in (op for op in part.accesses if op in atomics and part.runs_once(op)):
                k = (peers := part.peers(op)).index(op)
                if all(_exclusive(op, other) for other in peers[:k]):
                    self.firsts.add(op)
                if not is_returned and all(_exclusive(op, other) for other in peers[k + 1 :]):
                    self.lasts.add(op)
        only_reads = all(type(op) is ad.TakeOp and op in self.lasts for op in atomics)
        self.is_covered = (
            self.buffer is not None
            and not only_reads
            and all(self.firsts.issuperset(part.leaders) for part in parts)
            and prove_covered(parts, launch.name(launch.size(self.buffer)))
        )

    def apply(self) -> None:
        launch, name = self.launch, self.launch.label(self.root)
        creation = self.buffer.owner if self.buffer else None
        is_zeroed = creation is None or isinstance(creation, host.ZerosOp)
        seed = None
        if self.is_covered and isinstance(creation, host.ZerosOp | host.CloneOp):
            if isinstance(creation, host.CloneOp):
                seed = launch.add_argument(creation.source, launch.label(creation.source))
            launch.leave_unfilled(creation.result)
        for op in self.atomics:
            b, kind, pointer = Builder.before(op), accessed_type(op), op.operands[0]
            align = op.properties.get("align")
            old: SSAValue | None = None
            if op not in self.firsts or not is_zeroed:
                source = b.rebased(pointer, seed) if seed and op in self.firsts else pointer
                old = b.load(source, kind, align=align)
            if type(op) is ad.TakeOp:
                if op not in self.lasts:
                    b.store(b.zero(kind), pointer, align=align)
                outcome = "a plain load" if op in self.lasts else "a plain load and store"
                results = [old or b.zero(kind)]
            else:
                b.store(b.add(old, op.operands[1]) if old else op.operands[1], pointer, align=align)
                outcome, results = "a plain add" if old else "a plain store", []
            suffix = ", and the buffer needs no fill" if self.is_covered else ""
            remark(op, NAME, f"{name} is {outcome}: one thread owns each element{suffix}")
            erase(op, *results)
