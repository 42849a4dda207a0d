"""Which atomics make a result depend on the order of threads, and what is to be done about each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.proofs import Unproved, prove_private
from adlir.passes.analysis.memory import Memory, space_of
from adlir.passes.fix_order.influence import Influence, is_waiting
from adlir.passes.fix_order.pointers import is_atomic
from adlir.passes.support.launch import Launch
from adlir.passes.support.remarks import remark
from adlir.passes.support.values import (
    BARRIERS,
    accessed_type,
    is_float,
    loops_around,
    refusal,
    text,
    walk,
)

NAME = "fix-order"


class Claim(NamedTuple):
    """How the elements of a global buffer get owners."""

    by_block: bool
    """Whether the threads of a block may share an element. Otherwise an owner is one thread."""
    has_rivals: bool
    """Whether several threads may try to take one element's adjoint."""
    is_visible: bool


def is_sum(op: Operation) -> bool:
    """Whether `op` adds a floating-point value to memory, and does nothing else."""
    is_addition = text(op, "kind") == "add" and not op.results[0].first_use
    return type(op) is ad.AccumulateOp or (is_addition and is_float(accessed_type(op)))


class Hazards:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.ordered: list[dict[Operation, bool]] = []
        """Groups of atomics to be put in order, each with whether it can meet itself."""
        self.claims: dict[SSAValue, Claim] = {}
        self._summed: list[SSAValue] = []
        self._memory = memory = Memory(launch.body)
        self._ops = walk(launch.body)
        self._forms: Forms | None = None
        self._visible = {a for a in launch.body.args if launch.is_visible(launch.passed_as(a))}
        self._tickets = {op for op in memory.accesses if self._is_ticket(op)}
        serial = [
            op
            for root, accesses in memory.by_root.items()
            if space_of(root) == "global" and not self._tickets.isdisjoint(accesses)
            if not self._is_private(root, accesses)
            for op in accesses
            if op in self._tickets
        ]
        self.is_serial = bool(serial)
        """Whether the blocks must run one after another."""
        for op in serial:
            remark(op, NAME, "blocks run one by one: this atomic's effect depends on their order")
        for root, accesses in memory.by_root.items():
            if space_of(root) != "local":
                self._classify(root, accesses)
        self._refuse_waiting()

    def sums(self) -> dict[SSAValue, list[Operation]]:
        """The additions that nothing in the kernel reads, by buffer."""
        found = Memory(self.launch.body).by_root if self._summed else {}
        return {root: list(filter(is_sum, found[root])) for root in self._summed}

    def _matters(self, op: Operation) -> bool:
        return not self._visible.isdisjoint(Influence(self._memory, op).roots)

    def _is_ticket(self, op: Operation) -> bool:
        """Whether `op` is an atomic of the kernel's own that does not commute with its like."""
        if type(op) not in (mem.AtomicOp, mem.CompareSwapOp) or is_sum(op):
            return False
        roots = self._memory.targets(op.operands[0])
        kinds = {
            (kind := text(other, "kind"), other.operands[1] if kind.endswith("wrap") else None)
            for root in roots
            for other in self._memory.by_root[root]
            if is_atomic(other) and self._memory.may_meet(op, other)
        }
        commutes = len(kinds) == 1 and text(op, "kind") not in ("", "xchg")
        return not (commutes and not op.results[0].first_use) and self._matters(op)

    def _is_private(self, root: SSAValue, accesses: Sequence[Operation]) -> bool:
        self._forms = self._forms or Forms(self.launch)
        try:
            prove_private(self._forms, root, accesses)
        except Unproved:
            return False
        return True

    def _classify(self, root: SSAValue, accesses: list[Operation]) -> None:
        sums = list(filter(is_sum, accesses))
        takes = [op for op in accesses if type(op) is ad.TakeOp]
        tickets = [op for op in accesses if op in self._tickets]
        if space_of(root) == "shared":
            self._order(root, [*sums, *takes, *tickets])
            return
        others = [op for op in accesses if not is_sum(op)]
        if sums and not any(self._memory.may_meet(a, b) for a in others for b in sums):
            self._summed.append(root)
            sums = []
        if self.is_serial:
            self._order(root, [*sums, *takes, *tickets])
            return
        has_rivals = bool(takes) and not self._is_private(root, takes)
        if not (sums or has_rivals):
            return
        by_block, is_visible = self._spans_a_barrier(accesses), root in self._visible
        if by_block:
            self._order(root, [*sums, *takes])
        if has_rivals or is_visible:
            self.claims[root] = Claim(by_block, has_rivals, is_visible and bool(sums))

    def _spans_a_barrier(self, accesses: list[Operation]) -> bool:
        """Without one, no thread can see what another has done to an element."""
        ends = [accesses[0], accesses[-1]]
        first, last = ((op, *loops_around(op))[-1] for op in ends)
        span = self._ops[self._ops.index(first) : self._ops.index(last) + 1 + len(walk(last))]
        return any(isinstance(op, (*BARRIERS, simt.WarpOp)) for op in span)

    def _order(self, root: SSAValue, atomics: list[Operation]) -> None:
        if not atomics or self._is_private(root, atomics):
            return
        group = {op: len(atomics) == 1 or not self._is_private(root, [op]) for op in atomics}
        self.ordered.append(group)
        for op, meets_itself in group.items():
            if meets_itself:
                how = "threads that meet at an element take turns"
                remark(op, NAME, f"{self.launch.label(root)} is updated in order: {how}")

    def _refuse_waiting(self) -> None:
        """A thread that waits for another would wait for ever, if it were not that one's turn."""
        for op in self._memory.accesses:
            if is_waiting(op, self._memory) and (self.ordered or self._matters(op)):
                cause = "cannot fix the order of threads that wait for each other in a loop"
                hint = "use a barrier or a second kernel, or leave out deterministic=True"
                raise refusal(op, cause, hint)
