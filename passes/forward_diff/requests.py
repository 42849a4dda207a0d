"""Has a host function's requests do to the tangents what they do to the values."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation

from adlir.dialects import rt
from adlir.passes.support.builder import Builder
from adlir.passes.support.regions import erase

if TYPE_CHECKING:
    from adlir.passes.forward_diff.sweep import Sweep


def push_forward(sweep: Sweep, op: Operation) -> None:
    activity, b = sweep.activity, Builder.before(op)
    if isinstance(op, rt.ReleaseOp | rt.SymbolOp):
        return
    if isinstance(op, rt.AllocateOp) and not activity.is_useful_region(op.region):
        return
    if isinstance(op, rt.CopyOp | rt.FillOp) and not activity.is_active_region(op.region):
        return
    if isinstance(op, rt.LaunchOp):
        tangents = [sweep.spelled(b, op.arguments[k])[0] for k in op.active_numbers]
        parts = (op.geometry, op.arguments, op.reached, op.active_numbers, tangents)
        launch = b.insert(rt.LaunchOp.of(op.kernel.value.data, *parts))
        launch.location = op.location
        erase(op, *launch.results)
        op = launch
    elif isinstance(op, rt.ReverseLaunchOp):
        count = len(op.results)
        both = b.emit(rt.ReverseLaunchOp, op.operands, [*op.result_types] * 2)
        erase(op, *both.results[:count])
        for adjoint, tangent in zip(both.results, both.results[count:], strict=False):
            sweep.tangents[adjoint] = [tangent]
        op = both
    op.properties["tangent"] = UnitAttr()
