"""Works out which bytes of its buffers a launch may touch, and what flows between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Operation, SSAValue

from adlir.dialects import mem, simt
from adlir.dialects.signature import SCALAR_BYTES, Layout, is_real
from adlir.errors import AdlirError
from adlir.passes.analysis.activity import Activity, Request
from adlir.passes.analysis.indices.algebra import Poly
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.ranges import Range, Ranges, Unbounded, path_to
from adlir.passes.analysis.memory import Offsets, reads, writes
from adlir.passes.custom import check_for_matrix
from adlir.passes.detect_sparsity.cover import covering
from adlir.passes.detect_sparsity.flow import Flow
from adlir.passes.rules.legality import is_ticket
from adlir.passes.support.calls import calls
from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.remarks import remark
from adlir.passes.support.values import accessed_type, is_float, is_pointer, place_of, size_of, text

NAME = "find-footprints"
MAX_ACCESSES = 512
"""A buffer that has more is not worth the proofs."""


@dataclass(frozen=True)
class FindFootprintsPass(KernelPass):
    """Have the host function return bounds on what the kernel reads and writes. Changes no kernel.

    Before:  if %i < %n { store (load %x[%i + 1]), %y[%i] }
    After:   the same, and  return "4", "4 + 4 * min(%n, threads)", "0", "4 * min(%n, threads)"

    Each is an offset in bytes from a pointer, and has a name such as "end of read x". An access
    whose address depends on data may be anywhere, and then there are no bounds. Only reads that may
    find what was there before the launch count. The finding "footprints" says for each argument
    what is done to it, and into which buffers its floating-point values or its bits may flow.
    """

    name = NAME

    def run(self, launch: Launch) -> None:
        survey = _Survey(launch)
        found = {launch.label(a): survey.describe(a) for a in launch.body.args}
        launch.set_outputs(survey.bounds)
        launch.publish("footprints", found)
        if ticket := next(filter(is_ticket, survey.memory.accesses), None):
            launch.publish("ticket", place_of(ticket) or place_of(launch.kernel))
        try:
            if calls(launch.body):
                check_for_matrix(launch, Request.resolve(launch, None, None))
        except AdlirError as refusal:
            launch.publish("nonlinear rule", refusal.place or place_of(launch.kernel))


class _Survey:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.forms = Forms(launch)
        self.flow = Flow(launch.body, tells_reads_apart=False)
        self.activity = Activity(launch, Request((), (), {}, {}))
        self.memory = self.activity.memory
        self.layouts = {slot.name: slot.pointee for slot in launch.slots}
        self.bounds: dict[str, SSAValue] = {}
        self.measured = self._roots_given_to(mem.AddressOp)
        self.printed = self._roots_given_to(simt.PrintOp)

    def _roots_given_to(self, kind: type[Operation]) -> set[SSAValue]:
        operands = (v for op in self.activity.ops if type(op) is kind for v in op.operands)
        return {root for value in operands for root in self.memory.targets(value)}

    def describe(self, argument: SSAValue) -> dict[str, Any]:
        if not is_pointer(argument.type):
            return {"feeds": self.fed_by([argument]) if is_float(argument.type) else []}
        name, accesses = self.launch.label(argument), self.memory.by_root.get(argument, [])
        loads = [op for op in accesses if reads(op) and self.flow.may_read_initial(op)]
        stores = list(filter(writes, accesses))
        is_printed = argument in self.printed
        if loads and not is_printed:
            self.bound(argument, loads, f"read {name}")
        written = self.bound(argument, stores, f"written {name}") if stores else None
        is_overwritten = written and not (loads or is_printed) and self.covers(argument, written)
        if is_overwritten:
            remark(stores[0], NAME, f"what is written of {name} has no gaps, and is not read")
        sources = [op for op in loads if self.may_hold_reals(argument, op)]
        is_summed = any(writes(op) and text(op, "kind") != "xchg" for op in sources if _real(op))
        feeds = {*self.fed_by([op.results[0] for op in sources]), *[name] * is_summed}
        flags = {
            "read": loads or is_printed,
            "written": stores,
            "overwritten": is_overwritten,
            "measured": argument in self.measured,
        }
        return {"feeds": sorted(feeds), **{flag: int(bool(v)) for flag, v in flags.items()}}

    def may_hold_reals(self, root: SSAValue, load: Operation) -> bool:
        """Memory that is declared to have none may hold them all the same."""
        layout: Layout | None = self.layouts[self.launch.label(root)]
        if _real(load) or layout is None or not layout.has_reals:
            return True
        offsets, size = self.memory.footprint(load, root)
        return any(
            offsets.meets(size, Offsets(offset, layout.size), SCALAR_BYTES[scalar] * length)
            for scalar, offset, length in layout.fields
            if is_real(scalar)
        )

    def fed_by(self, values: Sequence[SSAValue]) -> list[str]:
        reached = self.activity.downstream(values)
        return [
            self.launch.label(root)
            for root in self.launch.body.args
            if any(op.operands[1] in reached for op in self.flow.writes_to(root))
        ]

    def bound(self, root: SSAValue, accesses: Sequence[Operation], what: str) -> Range | None:
        launch, hull = self.launch, self.hull(root, accesses)
        if hull is None:
            remark(accesses[0], NAME, f"there are no bounds on what is {what.replace(' ', ' of ')}")
            return None
        for side, value in zip(("start", "end"), hull, strict=True):
            self.bounds[f"{side} of {what}"] = launch.formula(str(value))
        return hull

    def hull(self, root: SSAValue, accesses: Sequence[Operation]) -> Range | None:
        starts: list[Poly] = []
        ends: list[Poly] = []
        conditions: list[str] = []
        for op in accesses if len(accesses) <= MAX_ACCESSES else ():
            base, offset = self.forms.address(op.operands[0])
            ranges = path_to(op, self.forms).ranges
            if base is not root:
                return None
            try:
                ranges.require_fits(offset.fits)
                low, high = ranges.of(offset)
            except Unbounded:
                return None
            starts.append(low)
            ends.append(high + size_of(accessed_type(op)))
            conditions += ranges.conditions
        if not starts or self.launch.decide(conditions) is not None:
            return None
        extreme = Ranges(self.forms).extreme
        return extreme("min", starts), extreme("max", ends)

    def covers(self, root: SSAValue, span: Range) -> bool:
        stores = self.flow.writes_to(root)
        is_plain = all(type(op) is mem.StoreOp for op in stores)
        is_alike = len({accessed_type(op) for op in stores}) == 1
        return is_plain and is_alike and bool(covering(self.forms, root, stores, span))


def _real(access: Operation) -> bool:
    return is_float(accessed_type(access))
