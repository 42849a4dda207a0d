"""Which values are *uncertain*: those that the floating-point inputs can change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from adlir.dialects import mem, simt
from adlir.passes.analysis.decisions import reals_of
from adlir.passes.analysis.memory import Memory, Offsets, may_wait, reads, space_of, writes
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop, implied_by, yielded
from adlir.passes.support.values import (
    LOOPS,
    accessed_type,
    is_float,
    is_integer,
    text,
    walk,
)

_COMMUTING = ("add", "min", "max", "umin", "umax", "and", "or", "xor", "uinc_wrap", "udec_wrap")
_FLOATS = "floats"


@dataclass
class Paths:
    """What `untangle` has made, for uses that only some paths lead to."""

    blanks: set[SSAValue] = field(default_factory=set)
    """What an arm yields for a result that is used only if the other arm runs."""
    exits: dict[SSAValue, tuple[tuple[int, bool], ...]] = field(default_factory=dict)
    """A loop's results that are used only if the results with these indices have these truths."""


class _Class(NamedTuple):
    offsets: Offsets
    size: int
    is_real: bool

    def reads(self, written: _Class) -> bool:
        return self.is_real >= written.is_real and self.offsets.meets(self.size, *written[:2])


class Taint:
    """A certain value is the same, whatever the floats, in every run that gets to it.

    The graph also has a node `("open", op)` for a branch or loop whose course is uncertain, and
    `("within", op)` for one in whose regions it is uncertain that a thread is there at all.
    """

    def __init__(self, launch: Launch, memory: Memory, paths: Paths) -> None:
        self.memory = memory
        self.paths = paths
        self.summarised: set[Operation] = set()
        """The loops that end in a fixed point, because nothing certain need end them."""
        self.addressing: set[SSAValue] = set()
        """The values that the address of an active access is computed from."""
        self._ops = walk(launch.body)
        self._edges: dict[Hashable, list[Hashable]] = defaultdict(list)
        self._uncertain: set[Hashable] = set()
        for argument in launch.body.args:
            self._connect(argument, [_FLOATS] * is_float(argument.type))
        for op in self._ops:
            self._connect_op(op)
        self._connect_memory(launch)
        self._spread([_FLOATS])

    def is_uncertain(self, value: SSAValue) -> bool:
        return value in self._uncertain

    def is_open(self, op: Operation) -> bool:
        return ("open", op) in self._uncertain

    def is_speculative(self, op: Operation) -> bool:
        """Whether a thread may be traced through `op`, and yet not come there for some floats."""
        return ("within", op.parent_op()) in self._uncertain

    def is_uncertain_write(self, op: Operation) -> bool:
        return ("write", op) in self._uncertain

    def finds_certain_integers(self, load: Operation) -> bool:
        """Wherever it reads."""
        return is_integer(load.results[0].type) and ("found", load) not in self._uncertain

    def summarise_loops(self, accesses: Iterable[Operation]) -> None:
        """Spares those that a certain test ends, and whose addresses move with a certain value."""
        self.addressing = self._origins(op.operands[0] for op in accesses)
        count = -1
        while count < len(self.summarised):
            count = len(self.summarised)
            for op in self._ops:
                if type(op) in LOOPS and self.is_open(op) and not self._is_bounded(Loop(op)):
                    self.summarised.add(op)
                    self._spread(Loop(op).body.args)

    def _is_bounded(self, loop: Loop) -> bool:
        if loop.is_counted:
            return False
        tests = [test for test in implied_by(loop.condition) if not self.is_uncertain(test)]
        certain = {value for value in loop.carried if not self.is_uncertain(value)}
        return bool(certain & self.addressing and certain & self._origins(tests))

    def _origins(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        found, pending = set(), list(values)
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                pending += self.sources(value)
        return found

    @staticmethod
    def sources(value: SSAValue) -> list[SSAValue]:
        """What `value` is computed from or chosen among, but for memory's contents."""
        owner = value.owner
        if not isinstance(owner, Operation):
            holder = owner.parent_op()
            if holder is None or type(holder) not in LOOPS:
                return []
            loop = Loop(holder)
            if value not in loop.carried:
                return [loop.bounds[0], loop.bounds[2]]
            k = loop.carried.index(value)
            return [loop.inits[k], loop.nexts[k]]
        k = owner.results.index(value)
        if type(owner) is scf.IfOp:
            return list(yielded(owner.results[k]))
        if type(owner) in LOOPS:
            loop = Loop(owner)
            return [loop.nexts[k], *loop.inits[k : k + loop.is_counted]]
        return list(owner.operands)

    def _connect(self, target: Hashable, sources: Iterable[Hashable]) -> None:
        for source in sources:
            self._edges[source].append(target)

    def _spread(self, starts: Iterable[Hashable], reached: set[Hashable] | None = None) -> None:
        reached, pending = self._uncertain if reached is None else reached, list(starts)
        while pending:
            if (node := pending.pop()) not in reached:
                reached.add(node)
                pending += self._edges.get(node, ())

    def influenced_by(self, value: SSAValue) -> set[Hashable]:
        self._spread([value], reached := set[Hashable]())
        return reached

    def _connect_op(self, op: Operation) -> None:
        around = ("within", op.parent_op())
        if op.regions:
            self._connect(("open", op), controls(op))
            self._connect(("within", op), [("open", op), around])
            for argument in op.regions[0].block.args:
                self._connect(argument, self.sources(argument))
        for result in op.results:
            sources = self.sources(result)
            self._connect(result, sources[1:] if type(op) is simt.ShuffleOp else sources)
            if type(op) in LOOPS or (op.regions and self.paths.blanks.isdisjoint(sources)):
                self._connect(result, [("open", op)])
            elif type(op) in (simt.BallotOp, simt.ActiveMaskOp, simt.BarrierCountOp):
                self._connect(result, [around])

    def _connect_memory(self, launch: Launch) -> None:
        """By classes of addresses, and without regard to order.

        Kernels carve shared memory up in ways that classes do not show. There a float at a certain
        address is taken to miss the integers, and the traced kernel tests that it does.
        """
        layouts = {slot.name: slot.pointee for slot in launch.slots}
        has_hand_overs = any(type(op) is simt.FenceOp or may_wait(op) for op in self._ops)
        for root, accesses in self.memory.by_root.items():
            space = space_of(root)
            stored: dict[_Class, list[Hashable]] = defaultdict(list)
            loaded: dict[_Class, list[Hashable]] = defaultdict(list)
            is_unordered = has_hand_overs and root in self.memory.written and space != "local"
            for op in accesses:
                is_float_access = is_float(accessed_type(op))
                cell = _Class(*self.memory.footprint(op, root), is_float_access)
                if writes(op):
                    self._connect(("write", op), [*op.operands, ("within", op.parent_op())])
                    commutes = not is_float_access and text(op, "kind") in _COMMUTING
                    if type(op) is not mem.StoreOp and not commutes:
                        self._connect(("write", op), [_FLOATS])
                    is_apart = is_float_access and space == "shared"
                    stored[cell._replace(is_real=is_apart)].append(("write", op))
                    stored[cell._replace(is_real=False)].append(op.operands[0])
                if reads(op):
                    loaded[cell].append(("found", op))
                    self._connect(op.results[0], [("found", op)])
                    if (is_float_access and space == "global") or (is_unordered and not writes(op)):
                        self._connect(("found", op), [_FLOATS])
            if layout := layouts[launch.label(root)] if space == "global" else None:
                for real in reals_of(layout):
                    stored[_Class(*real, False)].append(_FLOATS)
            for cell, causes in stored.items():
                self._connect((root, cell, "written"), causes)
            for cell, results in loaded.items():
                met = [(root, other, "written") for other in stored if cell.reads(other)]
                self._connect((root, cell, "read"), met)
                for result in results:
                    self._connect(result, [(root, cell, "read")])


def controls(op: Operation) -> list[SSAValue]:
    """The values that decide the course of a branch or a loop."""
    if type(op) is scf.WhileOp:
        return [Loop(op).condition]
    return list(op.operands)[: 3 if type(op) is scf.ForOp else 1]
