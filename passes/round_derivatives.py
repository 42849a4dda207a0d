"""Converts between the caller's 16-bit derivatives and the float32 ones of the kernels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from xdsl.dialects import arith, gpu
from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from adlir.dialects import host, mem
from adlir.dialects.signature import INTO, SCALAR_BYTES, VECTOR_BYTES, Layout, is_real
from adlir.passes.support.builder import Builder, Values
from adlir.passes.support.halves import (
    ADDED,
    WIDE_INPUTS,
    WIDE_OUTPUTS,
    HostPass,
    derivative_type,
    narrow_sizes,
    set_wide_names,
    wide_names,
    widened,
)
from adlir.passes.support.launch import OUTPUTS, Launch
from adlir.passes.support.regions import erase
from adlir.passes.support.values import type_of

_BLOCK = 256
Conversion = Literal["widen", "round", "add"]


@dataclass(frozen=True)
class RoundDerivativesPass(HostPass):
    """Have the host function take and return derivatives in the types of the kernel's arguments.

    Before:  launch @gradient(%seed, %dx);  return %dx               with float32 in both
    After:   launch @widen(%seed, %wide);  launch @gradient(%wide, %dx)
             launch @round(%dx, %result);  return %result            with 16 bits in both

    Every sum is over by then, so each element is rounded once. For a name in `into`, that is after
    the caller's element has been added.
    """

    name = "round-derivatives"

    def run(self, launches: list[Launch]) -> None:
        first, last = launches[0], launches[-1]
        for name, layout in wide_names(first, WIDE_INPUTS).items():
            _widen(first, first.inputs[name], layout)
        outputs = dict(zip(last.read(OUTPUTS), last.returned, strict=True))
        for name, layout in wide_names(last, WIDE_OUTPUTS).items():
            wide = outputs[name]
            size = last.formula(f"floor({last.name(last.size(wide))}, 2)")
            if is_added := name in (last.read(ADDED) or ()):
                result = last.add_input(INTO + name)
            else:
                kind = host.AllocOp if _is_dense(layout) else host.ZerosOp
                result = last.host.op(kind, size, to=mem.ptr, label=last.label(wide))
            _convert(last, "add" if is_added else "round", result, wide, size, layout)
            outputs[name] = result
        last.set_outputs(outputs)
        last.function.attributes.pop(ADDED, None)
        for side in (WIDE_INPUTS, WIDE_OUTPUTS):
            set_wide_names(last, side, {})


def _is_dense(layout: Layout) -> bool:
    """Whether every byte belongs to a floating-point number."""
    reals = (scalar for _, scalar in layout.scalars() if is_real(scalar))
    return sum(map(SCALAR_BYTES.__getitem__, reals)) == layout.size


def _widen(launch: Launch, given: SSAValue, layout: Layout) -> None:
    """Each copy of the input is widened from it, and the kernels that only read it share one."""
    narrow_sizes(given)
    uses = [use for use in given.uses if type(use.operation) is not host.SizeOp]
    b = Builder.at_start(launch.function.body.block)
    size = b.op(host.SizeOp, given, to=i64)
    doubled = b.emit(host.FormulaOp, [size], [i64], text="2 * narrow").results[0]

    def copy(label: str) -> SSAValue:
        kind = host.AllocOp if len({s for _, s in layout.scalars()}) == 1 else host.ZerosOp
        wide = b.op(kind, doubled, to=mem.ptr, label=label)
        _convert(launch, "widen", given, wide, size, layout)
        return wide

    shared = None
    for use in uses:
        if isinstance(clone := use.operation, host.CloneOp):
            erase(clone, copy(clone.label.data))
        else:
            shared = shared or copy(launch.label(given))
            use.operation.operands[use.index] = shared


def _convert(
    launch: Launch,
    conversion: Conversion,
    narrow: SSAValue,
    wide: SSAValue,
    size: SSAValue,
    layout: Layout,
) -> None:
    """Adds a kernel. A thread takes one element, or 16 bytes of an array of numbers."""
    is_plain = _is_dense(layout) and layout.only_scalar is not None
    element = Layout.of(str(layout.only_scalar)) if is_plain else layout
    group = VECTOR_BYTES // element.size if is_plain else 1
    step = group * element.size
    blocks = launch.formula(f"max(1, ceil({launch.name(size)}, {step * _BLOCK}))")
    arguments = [narrow, wide, size]
    body = launch.follow_with(conversion, blocks, _BLOCK, arguments, conversion == "widen")
    b = Builder.at_end(body)
    block, thread = (b.resize(b.id(kind, 0), i64) for kind in (gpu.BlockIdOp, gpu.ThreadIdOp))
    start = b.mul(b.add(b.mul(block, _BLOCK), thread), step)
    end = b.op(arith.MinSIOp, b.add(start, step), body.args[2])

    def singly(b: Builder) -> None:
        def one(b: Builder, at: SSAValue, _: Values) -> None:
            _move(b, conversion, body.args, at, [*element.scalars()], False)

        b.loop((start, end, element.size), (), one)

    def together(b: Builder) -> None:
        scalars = [(k * element.size, str(layout.only_scalar)) for k in range(group)]
        _move(b, conversion, body.args, start, scalars, True)

    if is_plain:
        stray = b.and_(b.op(mem.AddressOp, body.args[0], to=i64), VECTOR_BYTES - 1)
        is_whole = b.compare("eq", b.sub(end, start), step)
        b.branch(b.and_(is_whole, b.compare("eq", stray, 0)), together, singly)
    else:
        singly(b)


def _move(
    b: Builder,
    conversion: Conversion,
    buffers: Values,
    start: SSAValue,
    scalars: Sequence[tuple[int, str]],
    is_aligned: bool,
) -> None:
    """All loads come first, so that the back end can join them."""
    narrow, wide = b.offset(buffers[0], start), b.offset(buffers[1], start, 2)
    reals = [(offset, type_of(scalar)) for offset, scalar in scalars if is_real(scalar)]

    def align(offset: int) -> int | None:
        return VECTOR_BYTES if is_aligned and offset % VECTOR_BYTES == 0 else None

    def loads(base: SSAValue, scale: int) -> list[SSAValue]:
        kinds = ((scale * k, derivative_type(t) if scale > 1 else t) for k, t in reals)
        return [widened(b, b.load(b.offset(base, k), t, align=align(k))) for k, t in kinds]

    values = loads(narrow, 1) if conversion == "widen" else loads(wide, 2)
    if conversion == "add":
        values = list(map(b.add, values, loads(narrow, 1)))
    for (offset, kind), value in zip(reals, values, strict=True):
        if conversion == "widen":
            b.store(value, b.offset(wide, 2 * offset), align=align(2 * offset))
        else:
            b.store(b.resize(value, kind), b.offset(narrow, offset), align=align(offset))
