"""What both modes do to a host function before they differentiate it."""

from __future__ import annotations

from xdsl.dialects.builtin import UnitAttr, i64
from xdsl.ir import Attribute, SSAValue

from adlir.dialects import mem, rt
from adlir.dialects.signature import is_real
from adlir.passes.analysis.activity import Activity, Request
from adlir.passes.support.builder import Builder
from adlir.passes.support.halves import HALVES, is_half
from adlir.passes.support.launch import Launch
from adlir.passes.support.values import (
    accessed_type,
    base_of,
    is_float,
    refusal,
    to_attribute,
    type_of,
)

_NO_HALVES = "cannot differentiate 16-bit floating-point numbers in host code"
_HINT = "convert them in a kernel, or use float on the host"


def prepare_host(launch: Launch, request: Request, activity: Activity) -> None:
    """Says which requests move derivatives, and has the run check what types cannot tell."""
    for op in activity.active_accesses():
        if is_half(accessed_type(op)):
            raise refusal(op, _NO_HALVES, _HINT)
    for slot in request.wrt:
        if slot.scalar in HALVES:
            raise refusal(launch.kernel, f"{_NO_HALVES}: '{slot.name}' is one", _HINT)
    for op in activity.memory.requests:
        if isinstance(op, rt.CopyOp):
            if activity.is_active_region(op.source_region) and activity.is_active_region(op.region):
                op.properties["active"] = UnitAttr()
        elif isinstance(op, rt.LaunchOp):
            reals = [k for k, value in enumerate(op.arguments) if is_float(value.type)]
            if active := [k for k in reals if activity.is_active(op.arguments[k])]:
                op.properties["active"] = to_attribute(active)
    _expect_types(launch, request, activity)


def _expect_types(launch: Launch, request: Request, activity: Activity) -> None:
    """Before each useful load from a varied region that may hold reals of another type."""
    held = _types_held(launch, request, activity)
    for region, kinds in held.items():
        for op in activity.memory.by_root.get(region, ()):
            if not (op.results and activity.is_useful(op.results[0])):
                continue
            kind, pointer = accessed_type(op), op.operands[0]
            if kinds == {kind} or not activity.is_varied_region(region):
                continue
            if activity.memory.only_root(pointer):
                b = Builder.before(op)
                if base_of(pointer) is region:
                    address = b.distance(pointer)
                else:
                    address = b.sub(*(b.op(mem.AddressOp, p, to=i64) for p in (pointer, region)))
                b.emit(rt.ExpectOp, [region, address], kind=kind)
            else:
                cause = "cannot differentiate this access: its array is also reached as other types"
                raise refusal(op, cause, "pass each array under one name")


def _types_held(
    launch: Launch, request: Request, activity: Activity
) -> dict[SSAValue, set[Attribute | None]]:
    """All that is stored in each region, or copied there. None is whatever a kernel leaves."""
    memory = activity.memory
    held: dict[SSAValue, set[Attribute | None]] = {
        region: {accessed_type(op) for op in memory.by_root.get(region, ()) if len(op.operands) > 1}
        for region in activity.regions
    }
    for slot in launch.slots:
        if slot.pointee and (region := request.arguments.get(slot.name)) in held:
            scalars = (field.scalar for field in slot.pointee.fields)
            held[region] |= {type_of(scalar) if is_real(scalar) else None for scalar in scalars}
    for op in memory.requests:
        for region in op.touched if isinstance(op, rt.LaunchOp | rt.SymbolOp) else ():
            held[region].add(None)
    copies = [op for op in memory.requests if isinstance(op, rt.CopyOp)]
    while growing := [op for op in copies if not held[op.source_region] <= held[op.region]]:
        for op in growing:
            held[op.region] |= held[op.source_region]
    return held
