"""What may turn out differently if an access finds another value in memory."""

from __future__ import annotations

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from adlir.dialects import mem
from adlir.passes.analysis.memory import Memory, may_wait, space_of, writes
from adlir.passes.support.regions import Loop, passed_on
from adlir.passes.support.values import constant, loops_around, text, walk


class Influence:
    """Follows values, the branches and loops that they decide, and whole buffers."""

    def __init__(self, memory: Memory, access: Operation) -> None:
        self.values: set[SSAValue] = set()
        self.roots: set[SSAValue] = set()
        self._memory = memory
        self._pending: list[SSAValue] = []
        self._reach(access)
        while self._pending:
            if (value := self._pending.pop()) in self.values:
                continue
            self.values.add(value)
            for use in value.uses:
                user = use.operation
                holder = user if user.regions else user.parent_op()
                assert holder is not None
                if not user.regions and type(user) not in (scf.YieldOp, scf.ConditionOp):
                    self._reach(user)
                elif handed := passed_on(use):
                    self._pending += handed
                else:
                    for op in (holder, *walk(holder)):
                        self._reach(op)

    def _reach(self, op: Operation) -> None:
        self._pending += op.results
        if isinstance(op, mem.Access) and writes(op):
            for root in self._memory.targets(op.operands[0]).keys() - self.roots:
                self.roots.add(root)
                self._pending += [r for other in self._memory.by_root[root] for r in other.results]


def is_waiting(op: Operation, memory: Memory) -> bool:
    """Whether a loop may repeat `op` until another thread has written something.

    Counters, extrema and a compare-and-swap that tries again from what it found all make progress
    by themselves. Volatile shared memory stands for a warp's lockstep.
    """
    if not may_wait(op):
        return False
    loops = [Loop(loop) for loop in loops_around(op) if type(loop) is scf.WhileOp]
    if type(op) is mem.LoadOp:
        written = memory.written & memory.targets(op.operands[0]).keys()
        progresses = "global" not in map(space_of, written)
    elif type(op) is mem.CompareSwapOp:
        progresses = not loops[0].is_invariant(op.operands[2])
    else:
        progresses = text(op, "kind") not in ("xchg", "and", "or") and constant(op.operands[1]) != 0
    if progresses:
        return False
    return not Influence(memory, op).values.isdisjoint(loop.condition for loop in loops)
