"""Lets kernels read and write 16-bit derivatives where the caller has them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects import arith, func, gpu
from xdsl.dialects.builtin import f32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from adlir.dialects import host, mem
from adlir.dialects.signature import SCALAR_BYTES, Layout
from adlir.passes.analysis.memory import Memory
from adlir.passes.simplify import simplify
from adlir.passes.support.builder import Builder
from adlir.passes.support.halves import (
    ADDED,
    HALVES,
    WIDE_INPUTS,
    WIDE_OUTPUTS,
    HostPass,
    narrow_sizes,
    set_wide_names,
    wide_names,
)
from adlir.passes.support.launch import OUTPUTS, Launch
from adlir.passes.support.regions import erase
from adlir.passes.support.remarks import remark
from adlir.passes.support.values import (
    accessed_type,
    constant,
    is_pointer,
    number,
    offsets_of,
    producer,
    type_of,
    walk,
)

NAME = "narrow-buffers"


@dataclass(frozen=True)
class NarrowBuffersPass(HostPass):
    """Do without the float32 copy of a 16-bit seed, tangent or result in which nothing is summed.

    Before:  %d = load %seed[4 * %i] : f32;  store (%d * %w), %dx[4 * %i] : f32
    After:   %d = extf (load %seed[2 * %i] : f16);  store (truncf (%d * %w)), %dx[2 * %i] : f16

    Widening is exact, so an input that is only loaded may be widened at each load. A result that is
    only stored ends as its last store left it, so it may be rounded at each store.
    """

    name = NAME

    def run(self, launches: list[Launch]) -> None:
        first = launches[0]
        outputs = dict(zip(first.read(OUTPUTS), first.returned, strict=True))
        for side, buffers in ((WIDE_INPUTS, first.inputs), (WIDE_OUTPUTS, outputs)):
            wide = wide_names(first, side)
            for name, layout in list(wide.items()):
                buffer, is_input = buffers[name], side == WIDE_INPUTS
                title = name if is_input else first.label(buffer)
                kernels = list(_receivers(launches, buffer))
                is_added = not is_input and name in (first.read(ADDED) or ())
                if obstacle := _obstacle(buffer, layout, kernels, is_input, is_added):
                    remark(first.kernel, NAME, f"{title} has a float32 copy: {obstacle}")
                    continue
                for launch, root in kernels:
                    _narrow(launch, root, type_of(str(layout.only_scalar)), title)
                _halve_size(first, buffer)
                del wide[name]
            set_wide_names(first, side, wide)
        for launch in launches:
            simplify(launch)


def _receivers(launches: list[Launch], buffer: SSAValue) -> Iterator[tuple[Launch, SSAValue]]:
    for launch in launches:
        yield from ((launch, a) for a in launch.body.args if launch.passed_as(a) is buffer)


def _obstacle(
    buffer: SSAValue,
    layout: Layout,
    kernels: list[tuple[Launch, SSAValue]],
    is_input: bool,
    is_added: bool,
) -> str:
    scalar, users = layout.only_scalar, {type(use.operation) for use in buffer.uses}
    if scalar not in HALVES or layout.size != SCALAR_BYTES[scalar] * len([*layout.scalars()]):
        return "its elements hold more than 16-bit numbers"
    if is_added:
        return "it is added to the caller's array"
    if not users <= {gpu.LaunchFuncOp, host.SizeOp, func.ReturnOp} or producer(
        buffer, host.CloneOp
    ):
        return "it is updated in place"
    for launch, root in kernels:
        memory = Memory(launch.body)
        accesses = memory.by_root[root]
        wanted = mem.LoadOp if is_input else mem.StoreOp
        if any(type(op) is not wanted or accessed_type(op) != f32 for op in accesses):
            return "sums are made in it"
        values = (value for op in walk(launch.body) for value in op.operands)
        stored = (op.operands[1] for op in memory.accesses if len(op.operands) > 1)
        is_shared = any(root in (t := memory.targets(v)) and len(t) > 1 for v in values)
        if is_shared or any(root in memory.targets(v) for v in stored if is_pointer(v.type)):
            return "a pointer to it is chosen at run time"
    return ""


def _halve_size(launch: Launch, buffer: SSAValue) -> None:
    if isinstance(creation := buffer.owner, host.AllocOp | host.ZerosOp):
        b = Builder.before(creation)
        half = b.emit(host.FormulaOp, [creation.bytes], [i64], text="floor(wide, 2)")
        creation.operands[0] = half.results[0]
    narrow_sizes(buffer)


def _narrow(launch: Launch, root: SSAValue, kind: Attribute, title: str) -> None:
    """Pointers go on counting in the wide buffer's bytes, and are converted where they are used."""
    memory = Memory(launch.body)
    for op in walk(launch.body):
        if not isinstance(op, mem.Access | mem.AddressOp):
            continue
        if root not in memory.targets(op.operands[0]):
            continue
        b = Builder.before(op)
        pointer = _halved_pointer(b, op.operands[0], root)
        if type(op) is mem.AddressOp:
            erase(op, b.mul(b.op(mem.AddressOp, pointer, to=i64), 2))
            continue
        align = number(op, "align", 4) // 2
        flags = {"align": None if align == 2 else align, "volatile": op.properties.get("volatile")}
        remark(op, NAME, f"{title} is {'read' if op.results else 'written'} in 16 bits directly")
        if op.results:
            erase(op, b.resize(b.load(pointer, kind, **flags), f32))
        else:
            b.store(b.resize(op.operands[1], kind), pointer, **flags)
            erase(op)


def _halved_pointer(b: Builder, pointer: SSAValue, root: SSAValue) -> SSAValue:
    """The amounts add up to an even number, so those that are not plainly even do too."""
    base, amounts = offsets_of(pointer)
    halves = [_halved(b, amount) for amount in amounts]
    rest = (
        b.sub(*(b.op(mem.AddressOp, p, to=i64) for p in (base, root))) if base is not root else None
    )
    for amount, half in zip(amounts, halves, strict=True):
        if half is None:
            rest = b.add(rest, amount) if rest else amount
    for half in filter(None, [rest and b.op(arith.ShRSIOp, rest, 1), *halves]):
        root = b.offset(root, half)
    return root


def _halved(b: Builder, amount: SSAValue) -> SSAValue | None:
    """Without a shift, which would hide from the back end which accesses are neighbours."""
    if (known := constant(amount)) is not None:
        return None if known % 2 else b.const(known // 2, amount.type)
    op: Operation | None = producer(amount, arith.MuliOp, arith.AddiOp, arith.SubiOp)
    if op is None:
        return None
    x, y = op.operands
    if type(op) is arith.MuliOp:
        return (half := _halved(b, y)) and b.mul(x, half)
    first, second = _halved(b, x), _halved(b, y)
    return first and second and b.op(type(op), first, second)
