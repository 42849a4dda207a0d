"""Which values a thread leaves in memory for those that stand in for it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from xdsl.dialects import scf
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from adlir.dialects import ad, mem
from adlir.passes.scatter_to_gather.stencil import Stencil
from adlir.passes.support.regions import Loop, branches_around, yielded
from adlir.passes.support.remarks import Unsuited
from adlir.passes.support.values import home, is_pointer, is_pure, is_within


def inputs_of(value: SSAValue) -> Sequence[SSAValue]:
    """What it takes to compute `value` again, if that can be done."""
    if isinstance(value, BlockArgument):
        loop = value.block.parent_op()
        if loop is None or type(loop) is not scf.ForOp or value.index:
            return ()
        return Loop(loop).bounds if ad.REVERSE in loop.attributes else Loop(loop).bounds[::2]
    assert isinstance(value, OpResult)
    if type(value.op) is scf.IfOp:
        return (value.op.operands[0], *yielded(value))
    return tuple(value.op.operands)


def guards_of(op: Operation, stencil: Stencil) -> list[SSAValue]:
    """The conditions of the branches around `op` and within the scope."""
    branches = (branch for branch, _ in branches_around(op))
    return [branch.operands[0] for branch in branches if stencil.scope.is_ancestor(branch)]


def reach(values: Iterable[SSAValue], is_leaf: Callable[[SSAValue], bool]) -> list[SSAValue]:
    """The `values` and all that they are computed from, as far as the leaves."""
    found: dict[SSAValue, None] = {}
    pending = list(values)
    while pending:
        if (value := pending.pop()) not in found:
            found[value] = None
            pending += () if is_leaf(value) else inputs_of(value)
    return list(found)


class Staging:
    """A given value is at hand, and the same for all positions. A steady load can be repeated."""

    def __init__(
        self,
        stencil: Stencil,
        is_given: Callable[[SSAValue], bool],
        is_steady: Callable[[Operation], bool],
    ) -> None:
        self.stencil = stencil
        self.is_given = is_given
        self.is_steady = is_steady
        self.loops = {loop for op in (*stencil.sites, *stencil.taps) for loop in stencil.loops(op)}
        self.windows = {w for op in (*stencil.sites, *stencil.taps) for w in stencil.windows(op)}
        self.is_repeated = bool(self.windows) or stencil.is_summing
        self.loads = cache(self._loads)
        self.groups: dict[object, list[SSAValue]] = {}
        """What is needed of one neighbour."""
        for op in (*stencil.sites, *stencil.taps):
            site = stencil.sites.get(op)
            needs = self.groups.setdefault((site.windows, site.shift) if site else op, [])
            needs += [op.operands[1], *guards_of(op, stencil)]

    def is_lost(self, value: SSAValue) -> bool:
        """Whether another thread cannot compute `value`, even from its inputs."""
        op = value.owner
        if self.is_given(value) or op is self.stencil.launch.body:
            return False
        if not isinstance(op, Operation):
            return op.parent_op() not in self.loops or value is not op.args[0]
        return not (is_pure(op) or type(op) is scf.IfOp or self.is_steady(op))

    def is_end(self, value: SSAValue) -> bool:
        return self.is_given(value) or self.is_lost(value)

    def _loads(self, value: SSAValue) -> frozenset[SSAValue] | None:
        """Those that go into `value`. None if something that is lost does."""
        if self.is_end(value):
            return frozenset() if self.is_given(value) else None
        found = frozenset([value] if type(value.owner) is mem.LoadOp else [])
        for part in map(self.loads, inputs_of(value)):
            if part is None:
                return None
            found |= part
        return found

    def choose(self, is_dear: Callable[[frozenset[SSAValue]], bool], most: int) -> list[SSAValue]:
        """The last values that several neighbours need and whose loads are dear, or lost."""
        users = Counter[SSAValue]()
        for needs in self.groups.values():
            users.update(reach(needs, self.is_end) * (1 + self.is_repeated))
        roots = [value for needs in self.groups.values() for value in needs]

        def can_stage(value: SSAValue) -> bool:
            is_moving = any(is_within(value, loop) for loop in self.windows)
            end = home(value).last_op
            assert end is not None
            return not (is_moving or is_pointer(value.type)) and self.stencil.is_positioned(end)

        def pays(value: SSAValue) -> bool:
            loads = self.loads(value)
            return users[value] > 1 and (loads is None or is_dear(loads)) and can_stage(value)

        def is_needed(value: SSAValue) -> bool:
            return self.loads(value) is None and pays(value)

        for is_chosen in (pays, is_needed, self.is_lost):
            found = reach(roots, lambda value: self.is_end(value) or is_chosen(value))
            chosen = [value for value in found if self.is_lost(value) or is_chosen(value)]
            if not all(map(can_stage, chosen)):
                raise Unsuited("a term depends on the loop's earlier iterations, or on a tape")
            if len(chosen) <= most:
                return chosen
        raise Unsuited("a thread would have to leave too many values for its neighbours")
