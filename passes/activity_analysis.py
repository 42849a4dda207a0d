"""Marks what needs no derivative."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from adlir.dialects import mem
from adlir.passes.analysis.activity import Activity, Request
from adlir.passes.analysis.memory import writes
from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.values import accessed_type, constant, is_float, text, walk

ACTIVITY = "ad.activity"
"""On an operation: the state of each result, or of what it writes."""
WRT, OF = "ad.wrt", "ad.of"
"""On a host function: the names that the marks were made for."""


@dataclass(frozen=True)
class ActivityAnalysisPass(KernelPass):
    """Mark each floating-point operation and each store "active", "constant" or "unused".

    Before:  %a = mulf %x, %c;  %b = mulf %c, %c
    After:   %a = mulf %x, %c {ad.activity = "active"};  %b = mulf %c, %c {ad.activity = "constant"}

    `reverse-diff` gives adjoints and shadow memory to all that is not marked as needing none.
    """

    name = "activity-analysis"

    wrt: tuple[str, ...] | None = None
    of: tuple[str, ...] | None = None

    def run(self, launch: Launch) -> None:
        request = Request.resolve(launch, self.wrt, self.of)
        activity = Activity(launch, request)
        launch.write(WRT, list(dict.fromkeys(slot.gradient for slot in request.wrt)))
        launch.write(OF, [slot.name for slot in request.of])
        for op in walk(launch.body):
            if isinstance(op, mem.Access) and writes(op):
                states = [activity.state_of_write(op)] if is_float(accessed_type(op)) else []
            elif any(is_float(r.type) and constant(r) is None for r in op.results):
                states = [activity.state(result) for result in op.results]
            else:
                states = []
            if states:
                op.attributes[ACTIVITY] = StringAttr(" ".join(states))


def is_marked_inactive(op: Operation, index: int = 0) -> bool:
    states = text(op, ACTIVITY).split()
    return index < len(states) and states[index] != "active"
