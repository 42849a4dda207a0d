"""What gets an adjoint: all that is active, and all that `activity-analysis` has not ruled out."""

from __future__ import annotations

from xdsl.ir import Operation

from adlir.dialects import mem, rt, simt
from adlir.passes.activity_analysis import is_marked_inactive
from adlir.passes.analysis.activity import Activity, Request
from adlir.passes.analysis.memory import space_of, writes
from adlir.passes.support.halves import is_half
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop
from adlir.passes.support.values import (
    BARRIERS,
    LOOPS,
    accessed_type,
    ancestors,
    constant,
    is_float,
    text,
    walk,
)


class Selection:
    """A mark that a later rewrite has made stale costs nothing: what is active is selected."""

    def __init__(self, launch: Launch, request: Request, activity: Activity) -> None:
        self.memory = activity.memory
        self.values = {
            argument
            for slot in request.wrt
            if not slot.pointee and (argument := request.arguments.get(slot.name))
        }
        self.ops: set[Operation] = set()
        """The operations that have a mirror image, or hold one that has."""
        self.accesses = activity.active_accesses()
        active = set(self.accesses)
        self.accesses += [
            op
            for op in self.memory.accesses
            if op not in active and self._is_open(op)
            if not (launch.is_host and is_half(accessed_type(op)))
        ]
        roots = {root for op in self.accesses for root in self.memory.targets(op.operands[0])}
        self.regions = {*activity.active_regions(), *roots.intersection(activity.regions)}
        selected = {*self.accesses, *filter(self._has_mirror, self.memory.requests)}
        for op in walk(launch.body):
            if isinstance(op, mem.Access):
                results = list(op.results) if op in selected and not writes(op) else []
            else:
                results = [
                    result
                    for result in op.results
                    if is_float(result.type) and constant(result) is None
                    if activity.is_active(result) or not is_marked_inactive(op, result.index)
                ]
            self.values.update(results)
            if type(op) in LOOPS:
                self.values.update(Loop(op).carried[result.index] for result in results)
            if results or op in selected or type(op) in (*BARRIERS, simt.WarpBarrierOp):
                self.ops.update((op, *ancestors(op)))

    def _has_mirror(self, request: rt.Request) -> bool:
        if isinstance(request, rt.AllocateOp | rt.CopyOp | rt.FillOp):
            return request.region in self.regions
        return isinstance(request, rt.LaunchOp)

    def _is_open(self, op: Operation) -> bool:
        """Whether an inactive access is unmarked, and of a kind that has a rule."""
        has_rule = type(op) in (mem.LoadOp, mem.StoreOp) or text(op, "kind") in ("add", "xchg")
        roots = self.memory.targets(op.operands[0])
        is_variable = any(space_of(root) != "table" for root in roots)
        return (
            is_float(accessed_type(op)) and has_rule and is_variable and not is_marked_inactive(op)
        )
