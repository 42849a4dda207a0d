"""Which values and memory accesses lie on a path from `wrt` to `of`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from xdsl.dialects import arith, scf
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem, ptx, rt, simt
from adlir.dialects.hosted import RETURN, region_name
from adlir.dialects.signature import INTO, SCALAR_BYTES, Slot, is_real
from adlir.parameters import select
from adlir.passes.analysis.bit_tricks import exponentials, logarithms
from adlir.passes.analysis.memory import Memory, Offsets, reads, writes
from adlir.passes.rules.scalar_rules import differentiable_operands
from adlir.passes.support.calls import Call, call_of, rule_around
from adlir.passes.support.hosting import hosted_of, regions_of
from adlir.passes.support.launch import GRADIENTS, OUTPUTS, SAME, Launch
from adlir.passes.support.regions import Loop, yielded
from adlir.passes.support.values import (
    LOOPS,
    accessed_type,
    is_float,
    is_integer,
    is_pure,
    place_of,
    refusal,
    walk,
)

TO_INTEGER = (arith.FPToSIOp, arith.FPToUIOp)
_DEVICE = "device"
"""What the kernels of a host function compute. It counts as active."""


@dataclass(frozen=True)
class Request:
    """The slots to differentiate with respect to, and the slots to differentiate."""

    wrt: tuple[Slot, ...]
    of: tuple[Slot, ...]
    arguments: dict[str, SSAValue]
    """The kernel's argument for each slot that it still uses. Aliases share one.

    That of a placed array is its region.
    """
    aliases: dict[str, str]
    gradients: dict[str, SSAValue] = field(default_factory=dict)
    """In a kernel that is a gradient, the buffers of the host function that stand for `of`."""

    def storage(self, slot: Slot) -> str:
        """The first name of the array that `slot` is bound to."""
        return self.aliases.get(slot.name, slot.name)

    def twinned(self, launch: Launch, slot: Slot) -> str:
        """In host code, the name whose twins hold the derivatives of `slot`."""
        hosted = hosted_of(launch.kernel)
        if placement := hosted and hosted.placement(slot.name):
            return region_name(placement.region)
        return self.storage(slot) if slot.pointee else slot.gradient

    @staticmethod
    def resolve(launch: Launch, wrt: Sequence[str] | None, of: Sequence[str] | None) -> Request:
        """Left out, `wrt` is every real input that is read and `of` every real buffer written."""
        arguments: dict[str, SSAValue] = {launch.label(a): a for a in launch.body.args}
        memory = Memory(launch.body)
        slots = [slot for slot in launch.slots if slot.is_differentiable and not slot.is_optional]
        hosted = hosted_of(launch.kernel)
        placed = {found.slot: found for found in hosted.placements} if hosted else {}

        def touches(slot: Slot, is_read: bool) -> bool:
            if slot.name in placed:
                return is_read or placed[slot.name].is_written
            if hosted and slot.name == RETURN:
                return not is_read
            if slot.name not in arguments or not slot.pointee:
                return is_read and slot.name in arguments and bool(arguments[slot.name].first_use)
            accesses = memory.by_root.get(arguments[slot.name], ())
            return any(
                is_float(accessed_type(op)) and (reads(op) if is_read else writes(op))
                for op in accesses
            )

        if wrt is None:
            wrt = [slot.gradient for slot in slots if touches(slot, is_read=True)]
        if of is None:
            of = [slot.name for slot in slots if touches(slot, is_read=False)]
        place = place_of(launch.kernel)
        inputs, outputs = select(launch.slots, wrt, place), select(launch.slots, of, place, True)
        aliases = {name: group[0] for group in launch.read(SAME) or () for name in group}
        arguments |= {
            name: arguments[first] for name, first in aliases.items() if first in arguments
        }
        for name, placement in placed.items():
            arguments.pop(name, None)
            if region := arguments.get(region_name(placement.region)):
                arguments[name] = region
        return Request(tuple(inputs), tuple(outputs), arguments, aliases)

    @staticmethod
    def of_gradient(launch: Launch, wrt: Sequence[str] | None, of: Sequence[str] | None) -> Request:
        """Left out, both are the names whose gradients the host function returns."""
        returned: dict[str, SSAValue | None]
        returned = dict(zip(launch.read(OUTPUTS), launch.returned, strict=True))
        if launch.is_host:
            first = Request.resolve(launch, launch.read(GRADIENTS), ())
            returned = {
                slot.gradient: launch.inputs.get(INTO + first.twinned(launch, slot))
                for slot in first.wrt
            }
        for name in set(of or ()) - returned.keys():
            raise refusal(launch.kernel, f"of has '{name}', whose gradient this is not")
        request = Request.resolve(launch, list(returned) if wrt is None else wrt, ())
        gradients = {name: buffer for name in of or returned if (buffer := returned[name])}
        return replace(request, gradients=gradients)


Cell = tuple[SSAValue, Offsets, int]
"""A class of addresses in one buffer, and the size of what is there."""


class Activity:
    """A value is *varied* if it depends on `wrt`, *useful* if `of` depends on it, *active* if both.

    Memory is followed by classes of addresses and without regard to order. Integers take part
    where they may hold a float's bits, so that what would lose a derivative can be refused.

    A region of host code is one class, which may hold any types. So an integer that is loaded there
    counts as constant, and the run checks that it is an integer.
    """

    def __init__(self, launch: Launch, request: Request) -> None:
        self.memory = Memory(launch.body)
        self.ops = walk(launch.body)
        self._forward: dict[Hashable, list[Hashable]] = defaultdict(list)
        self._backward: dict[Hashable, list[Hashable]] = defaultdict(list)
        self._cells: dict[SSAValue, dict[str, set[Cell]]] = defaultdict(lambda: defaultdict(set))
        self.regions = regions_of(launch)
        self._reals = {
            argument
            for slot in request.wrt
            if slot.pointee and all(is_real(part.scalar) for part in slot.pointee.fields)
            if (argument := request.arguments.get(slot.name))
            if argument not in self.memory.written
        }
        """The read-only arrays of floats in `wrt`. An integer from one may be a float's bits."""
        for region in self.regions:
            self._edge(self._whole(region, "written"), self._whole(region, "read"))
        for op in self.ops:
            self._connect(op)
        sources = [node for slot in request.wrt for node in self._ends(request, slot, "written")]
        sinks = [node for slot in request.of for node in self._ends(request, slot, "read")]
        sinks += [
            self._whole(argument, "read")
            for argument in launch.body.args
            if launch.passed_as(argument) in request.gradients.values()
        ]
        for cells in self._cells.values():
            for written in cells["written"]:
                for read in cells["read"]:
                    if written[1].meets(written[2], *read[1:]):
                        self._edge(("written", written), ("read", read))
        self._varied = _reach([*sources, _DEVICE], self._forward)
        self._useful = _reach([*sinks, _DEVICE], self._backward)

    def _edge(self, source: Hashable, target: Hashable) -> None:
        self._forward[source].append(target)
        self._backward[target].append(source)

    def _cell(self, role: str, cell: Cell) -> Hashable:
        self._cells[cell[0]][role].add(cell)
        return role, cell

    def _whole(self, root: SSAValue, role: str) -> Hashable:
        return self._cell(role, (root, Offsets(0, 1), 1))

    def _cells_of(self, op: Operation, role: str) -> list[Hashable]:
        roots = self.memory.targets(op.operands[0])
        return [self._cell(role, (root, *self.memory.footprint(op, root))) for root in roots]

    def _ends(self, request: Request, slot: Slot, role: str) -> list[Hashable]:
        """The caller writes an input's real fields, and reads an output's."""
        if (argument := request.arguments.get(slot.name)) is None or not slot.pointee:
            return [argument] if argument else []
        if argument in self.regions:
            return [self._whole(argument, role)]
        period = slot.pointee.size
        return [
            self._cell(role, (argument, Offsets(offset, period), SCALAR_BYTES[scalar] * length))
            for scalar, offset, length in slot.pointee.fields
            if is_real(scalar)
        ]

    def _connect(self, op: Operation) -> None:
        if isinstance(op, mem.Access):
            if accessed_type(op) == mem.ptr:
                return
            for cell in self._cells_of(op, "read"):
                if reads(op) and not self._is_checked(op):
                    self._edge(cell, op.results[0])
            for cell in self._cells_of(op, "written") if len(op.operands) > 1 else ():
                self._edge(op.operands[1], cell)
            if type(op) is ad.TakeOp:
                self._cells_of(op, "written")
        elif isinstance(op, rt.Request):
            self._connect_request(op)
        elif type(op) is ad.SaveOp:
            self._edge(op.operands[1], op.operands[0])
        elif type(op) is ad.RestoreOp:
            self._edge(op.operands[0], op.results[0])
        elif type(op) is ad.CallOp:
            for value in Call(op.results[0]).inputs:
                self._edge(value, op.results[0])
        elif type(op) in (ad.PortOp, ad.DerivativeOp):
            self._edge(op.operands[0], op.results[0])
        elif type(op) is ad.UncoveredOp and (rule := rule_around(op)):
            self._edge(op, call_of(rule).token)
            self._edge(op.operands[0], op)
        elif type(op) is scf.IfOp:
            for result in op.results:
                for value in yielded(result):
                    self._edge(value, result)
        elif type(op) in LOOPS:
            loop = Loop(op)
            for k, carried in enumerate(loop.carried):
                self._edge(loop.inits[k], carried)
                self._edge(loop.nexts[k], carried)
                self._edge(carried, op.results[k])
                self._edge(op.results[k], carried)  # so that the result's state speaks for both
        elif op.results:
            for operand in _carriers(op):
                self._edge(operand, op.results[0])
            self._connect_bit_trick(op)

    def _is_checked(self, op: Operation) -> bool:
        is_untyped = is_integer(accessed_type(op))
        return is_untyped and self.memory.only_root(op.operands[0]) in self.regions

    def _connect_request(self, op: rt.Request) -> None:
        if isinstance(op, rt.CopyOp):
            self._edge(self._whole(op.source_region, "read"), self._whole(op.region, "written"))
        elif isinstance(op, rt.ReverseCopyOp):
            self._edge(self._whole(op.region, "read"), self._whole(op.source_region, "written"))
        elif isinstance(op, rt.FillOp):
            self._edge(op.value, self._whole(op.region, "written"))
        elif isinstance(op, rt.LaunchOp | rt.ReverseLaunchOp | rt.SymbolOp):
            for region in op.touched:
                self._edge(self._whole(region, "read"), _DEVICE)
                self._edge(_DEVICE, self._whole(region, "written"))
            for argument in op.arguments if isinstance(op, rt.LaunchOp) else ():
                self._edge(argument, _DEVICE)
            for adjoint in op.adjoints if isinstance(op, rt.ReverseLaunchOp) else ():
                self._edge(_DEVICE, adjoint)

    def _connect_bit_trick(self, op: Operation) -> None:
        if type(op) in (arith.SIToFPOp, arith.UIToFPOp):
            for word in logarithms(op, lambda at: self.memory.only_root(at) in self._reals):
                self._edge(word, op.results[0])
        elif type(op) is arith.BitcastOp:
            for real, word in exponentials(op, *TO_INTEGER):
                self._edge(real, word)

    def state(self, value: SSAValue | Operation) -> str:
        """One of "constant", "unused" and "active"."""
        if value not in self._varied:
            return "constant"
        return "active" if value in self._useful else "unused"

    def state_of_write(self, op: Operation) -> str:
        """A write is active too if it overwrites something that is."""
        if accessed_type(op) == mem.ptr:
            return "constant"
        if not any(cell in self._varied for cell in self._cells_of(op, "read")):
            return "constant"
        is_useful = any(cell in self._useful for cell in self._cells_of(op, "written"))
        return "active" if is_useful else "unused"

    def is_active(self, value: SSAValue | Operation) -> bool:
        return self.state(value) == "active"

    def is_useful(self, value: SSAValue) -> bool:
        return value in self._useful

    def is_varied_region(self, region: SSAValue) -> bool:
        return self._whole(region, "read") in self._varied

    def is_useful_region(self, region: SSAValue) -> bool:
        return self._whole(region, "written") in self._useful

    def is_active_region(self, region: SSAValue) -> bool:
        return self.is_varied_region(region) and self.is_useful_region(region)

    def active_regions(self) -> list[SSAValue]:
        return list(filter(self.is_active_region, self.regions))

    def downstream(self, values: Iterable[SSAValue]) -> set[Hashable]:
        """These values, and all that depend on them."""
        return _reach(values, self._forward)

    def active_accesses(self) -> list[Operation]:
        return [
            op
            for op in self.memory.accesses
            if (writes(op) and self.state_of_write(op) == "active")
            or (type(op) in (mem.LoadOp, ad.TakeOp) and self.is_active(op.results[0]))
        ]


def _carriers(op: Operation) -> Sequence[SSAValue]:
    """The operands whose derivative, or whose bits, reach the result."""
    if type(op) is simt.ShuffleOp:
        return op.operands[1:2]
    if type(op) is arith.SelectOp:
        return op.operands[1:]
    if type(op) in (arith.BitcastOp, ad.UnlessZeroOp, ad.OpaqueOp, ptx.AsmOp):
        return op.operands
    if not is_pure(op) or type(op) in (arith.CmpiOp, ad.StopOp):
        return ()
    if is_integer(op.results[0].type):
        return [operand for operand in op.operands if is_integer(operand.type)]
    return differentiable_operands(op) if is_float(op.results[0].type) else ()


def _reach(starts: Iterable[Hashable], edges: dict[Hashable, list[Hashable]]) -> set[Hashable]:
    seen, pending = set(), list(starts)
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += edges.get(node, ())
    return seen
