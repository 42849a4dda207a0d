"""Where the pointers of host code may point: through the heap, and through untyped copies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from math import gcd

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import mem
from adlir.frontend.host.requests import kind_of
from adlir.frontend.llvm.copies import CopyOp
from adlir.passes.analysis.memory import ROOTS, Memory, Offsets, displacement_of
from adlir.passes.support.regions import passed_on
from adlir.passes.support.values import LOOPS, constant, is_pointer, producer, size_of

_WORD = 8
_MAX_PLACES = 256
"""In one buffer. Past that, a pointer there may be at any offset."""
Copy = tuple[SSAValue, SSAValue, int | None]
"""The target, the source, and the bytes if those are known."""


class Pointers(Memory):
    def _solve(self, body: Block, ops: list[Operation]) -> None:
        self._held: dict[SSAValue, dict[Offsets, set[SSAValue]]] = defaultdict(dict)
        """For each root, the pointers that are stored at each place in it."""
        self.roots: list[SSAValue] = [a for a in body.args if is_pointer(a.type)]
        self.roots += [op.results[0] for op in ops if type(op) in ROOTS]
        for root in self.roots:
            self._targets[root] = {root: Offsets()}
        loads = [op for op in ops if type(op) is mem.LoadOp and is_pointer(op.result.type)]
        stores = [(op.pointer, v) for op in ops if type(op) is mem.StoreOp and (v := _stored(op))]
        copies = [copy for op in ops if (copy := _copy(op))]
        changed, count = list(self.roots), -1
        while changed or count < self._count():
            self._spread(changed)
            count = self._count()
            for pointer, value in stores:
                for root, at in self.targets(pointer).items():
                    self._hold(root, at.unbounded(), {value})
            for copy in copies:
                self._move(*copy)
            changed = [op.results[0] for op in loads if self._load(op)]

    def _count(self) -> int:
        return sum(len(values) for places in self._held.values() for values in places.values())

    def _spread(self, pending: list[SSAValue]) -> None:
        while pending:
            for use in (value := pending.pop()).uses:
                op, step = use.operation, Offsets()
                reached: list[SSAValue]
                if type(op) is mem.OffsetOp:
                    reached, step = [*op.results], displacement_of(op)
                elif type(op) in (*LOOPS, scf.YieldOp, scf.ConditionOp):
                    reached = passed_on(use)
                else:
                    reached = [*op.results] if type(op) is arith.SelectOp else []
                pending += [to for to in reached if self._flow(to, value, step)]

    def _hold(self, root: SSAValue, at: Offsets, values: set[SSAValue]) -> None:
        places = self._held[root]
        is_full = len(places) >= _MAX_PLACES and at not in places
        places.setdefault(Offsets(0, 1) if is_full else at, set()).update(values)

    def _found(self, pointer: SSAValue, size: int | None) -> list[tuple[Offsets, set[SSAValue]]]:
        """The pointers among so many bytes, each with its distance from `pointer`."""
        return [
            (place.plus(Offsets(-at.start, at.period)), set(values))
            for root, offsets in self.targets(pointer).items()
            for at in [offsets.unbounded()]
            for place, values in self._held[root].items()
            if size is None or at.meets(size, place, _WORD)
        ]

    def _load(self, op: Operation) -> bool:
        values = {value for _, found in self._found(op.operands[0], _WORD) for value in found}
        return any([self._flow(op.results[0], value, Offsets()) for value in values])

    def _move(self, target: SSAValue, source: SSAValue, size: int | None) -> None:
        for distance, values in self._found(source, size):
            if size is None and not distance.period:  # a shift within a buffer must come to an end
                distance = distance.plus(Offsets(0, gcd(distance.start, _WORD)))
            for root, at in self.targets(target).items():
                self._hold(root, at.unbounded().plus(distance), values)

    def held_in(self, root: SSAValue) -> set[SSAValue]:
        """The roots that pointers in this one lead to."""
        values = (value for values in self._held[root].values() for value in values)
        return {found for value in values for found in self.targets(value)}

    def behind(self, roots: Iterable[SSAValue]) -> set[SSAValue]:
        """These roots, and all that can be reached from them."""
        found, pending = set[SSAValue](), list(roots)
        while pending:
            if (root := pending.pop()) not in found:
                found.add(root)
                pending += self.held_in(root)
        return found


def _stored(op: mem.StoreOp) -> SSAValue | None:
    """The pointer that it stores, perhaps as a number."""
    address = producer(op.value, mem.AddressOp)
    return address.operands[0] if address else op.value if is_pointer(op.value.type) else None


def _copy(op: Operation) -> Copy | None:
    if type(op) is mem.StoreOp and not is_pointer(op.value.type):
        load = producer(op.value, mem.LoadOp)
        return (op.pointer, load.operands[0], size_of(op.value.type)) if load else None
    if (type(op) is CopyOp or kind_of(op) == "copy") and is_pointer(op.operands[1].type):
        return op.operands[0], op.operands[1], constant(op.operands[2])
    return None
