"""The mirror images of what a host function asks of its run time."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.ir import Operation

from adlir.dialects import rt
from adlir.passes.support.builder import Builder
from adlir.passes.support.halves import derivative_type

if TYPE_CHECKING:
    from adlir.passes.reverse_diff.sweep import Adjoints, Sweep


def reverse_request(sweep: Sweep, b: Builder, op: Operation, adjoints: Adjoints) -> None:
    shadow, result = sweep.shadows.of, sweep.primal(b, op.results[0])
    if isinstance(op, rt.LaunchOp):
        arguments = [op.arguments[k] for k in op.active_numbers]
        kinds = [derivative_type(argument.type) for argument in arguments]
        mirror = b.emit(rt.ReverseLaunchOp, [result, *map(shadow, op.reached)], kinds)
        for argument, adjoint in zip(arguments, mirror.results, strict=True):
            sweep.add(b, adjoints, argument, adjoint)
        return
    assert isinstance(op, rt.AllocateOp | rt.CopyOp | rt.FillOp)
    size = sweep.primal(b, op.bytes)
    if isinstance(op, rt.AllocateOp):
        b.emit(rt.ReverseAllocateOp, [shadow(op.region), result, size])
        return
    target = [shadow(op.region), sweep.primal(b, op.address)]
    if isinstance(op, rt.CopyOp) and op.active:
        source = [shadow(op.source_region), sweep.primal(b, op.source)]
        b.emit(rt.ReverseCopyOp, [*target, *source, size, result])
    else:
        b.emit(rt.ReverseFillOp, [*target, size, result])
