"""Which buffers of a host function are reached by address, and which of those share a region."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence

from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import mem
from adlir.dialects.hosted import Placement
from adlir.dialects.signature import GEOMETRY, Slot, Variable
from adlir.frontend.host.launches import Kernel
from adlir.frontend.host.pointers import Pointers
from adlir.frontend.host.requests import RequestOp, kind_of
from adlir.passes.support.values import is_pointer, text, walk


class Regions:
    """A buffer is *placed* if a request or memory gets its address, or a pointer may lead both to
    it and to a placed one. Buffers that one pointer may lead to are in one region.
    """

    def __init__(
        self,
        body: Block,
        checked: Collection[SSAValue],
        kernels: Sequence[Kernel],
        variables: Sequence[Variable],
    ) -> None:
        self.pointers = pointers = Pointers(body)
        self._kernels = kernels
        self._leaders: dict[Hashable, Hashable] = {}
        self._numbers: dict[Hashable, int] = {}
        self._sites: dict[str, list[SSAValue]] = {variable.symbol: [] for variable in variables}
        self._written = set(pointers.written)
        ops, placed = walk(body), {root for root in checked if root.first_use}
        for op in ops:
            for value in op.results:
                self._join(pointers.targets(value))
            if type(op) is RequestOp:
                placed.update(root for value in op.operands for root in pointers.targets(value))
            if kind_of(op) == "symbol":
                symbol = variables[int(text(op, "detail"))].symbol
                self._sites[symbol].append(op.operands[0])
                self._join([symbol, op.operands[0]])
        for op in ops:
            if type(op) is mem.StoreOp:
                placed.update(pointers.targets(op.value))
            elif kind_of(op) in ("copy", "fill"):
                self._written.update(pointers.targets(op.operands[0]))
            elif kind_of(op) == "launch":
                self._written |= self._launched(op, only_written=True)
        placed.update(found for root in pointers.roots for found in pointers.held_in(root))
        self._placed = set(map(self._leader, placed))
        self._order = {root: k for k, root in enumerate(pointers.roots)}

    def _leader(self, member: Hashable) -> Hashable:
        while member in self._leaders:
            member = self._leaders[member]
        return member

    def _join(self, members: Iterable[Hashable]) -> None:
        leaders = list(dict.fromkeys(map(self._leader, members)))
        self._leaders.update(dict.fromkeys(leaders[1:], leaders[0]) if leaders else {})

    def _launched(self, op: Operation, only_written: bool = False) -> set[SSAValue]:
        """The buffers that a launch reaches."""
        kernel, targets = self._kernels[int(text(op, "detail"))], self.pointers.targets
        pairs = zip(kernel.slots, op.operands[len(GEOMETRY) :], strict=True)
        given = (value for slot, value in pairs if slot.name in kernel.written or not only_written)
        sites = (site for symbol in kernel.variables for site in self._sites.get(symbol, ()))
        return self.pointers.behind([*(root for value in given for root in targets(value)), *sites])

    def is_address(self, value: SSAValue) -> bool:
        """Whether this pointer becomes a number. One that leads nowhere does."""
        if not is_pointer(value.type):
            return False
        roots = self.pointers.targets(value)
        return not roots or self._leader(next(iter(roots))) in self._placed

    def _number(self, member: Hashable) -> int:
        return self._numbers.setdefault(self._leader(member), len(self._numbers))

    def of(self, pointer: SSAValue) -> int:
        return self._number(next(iter(self.pointers.targets(pointer)), None))

    def reached_by(self, launch: Operation) -> list[int]:
        roots = sorted(self._launched(launch), key=self._order.__getitem__)
        variables = self._kernels[int(text(launch, "detail"))].variables
        return sorted({*map(self._number, roots), *map(self._number, variables)})

    def placement(self, slot: Slot, argument: SSAValue) -> Placement:
        is_dereferenced = bool(self.pointers.by_root.get(argument))
        return Placement(slot.name, self.of(argument), is_dereferenced, argument in self._written)
