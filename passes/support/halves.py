"""16-bit floating-point numbers, whose derivatives are float32.

A buffer that holds any has a *wide* twin: what belongs to byte `k` is at byte `2 * k`. So the twin
of an array of halves is an array of floats, and no pass after differentiation sees a 16-bit sum.
Until `round-derivatives`, the host function takes and returns such twins too.
"""

from __future__ import annotations

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from adlir.dialects import host
from adlir.dialects.signature import SCALAR_BYTES, Field, Layout, Slot
from adlir.passes.support.builder import Builder
from adlir.passes.support.formulas import EXAMPLE
from adlir.passes.support.launch import Launch, launches
from adlir.passes.support.regions import erase
from adlir.passes.support.values import bits, constant, deep_recursion, is_float, is_pure, walk

HALVES = ("f16", "bf16")

Side = Literal["adlir.wide_inputs", "adlir.wide_outputs"]
WIDE_INPUTS: Side = "adlir.wide_inputs"
WIDE_OUTPUTS: Side = "adlir.wide_outputs"
"""On a host function: for each name that is a wide twin, the layout that the caller has."""
ADDED = "adlir.added"
"""On a host function: the wide outputs that are to be added to arrays of the caller's."""


def is_half(kind: Attribute) -> bool:
    """True for bfloat16 too."""
    return is_float(kind) and bits(kind) == 16


def derivative_type(kind: Attribute) -> Attribute:
    return f32 if is_half(kind) else kind


def widened(b: Builder, value: SSAValue) -> SSAValue:
    """`value` in the type of its derivative."""
    return b.resize(value, derivative_type(value.type))


def no_derivative(b: Builder, value: SSAValue) -> SSAValue:
    """The zero that stands for it."""
    return b.zero(derivative_type(value.type))


def computed_halves(module: ModuleOp) -> set[str]:
    """The 16-bit formats that it rounds to."""
    results = (r for op in walk(module) if is_pure(op) for r in op.results if constant(r) is None)
    return {str(result.type) for result in results if is_half(result.type)}


def has_halves(layout: Layout) -> bool:
    return any(field.scalar in HALVES for field in layout.fields)


def derivative_layout(slot: Slot, slots: Iterable[Slot]) -> Layout:
    """That of the array in which the caller has the derivative of `slot`, one of `slots`."""
    if slot.pointee:
        return slot.pointee
    members = [s for s in slots if s.parameter == slot.parameter and not s.pointee]
    size = slot.whole or SCALAR_BYTES[slot.scalar]
    return Layout.from_scalars(size, ((member.offset, member.scalar) for member in members))


def wide_names(launch: Launch, side: Side) -> dict[str, Layout]:
    return {
        name: Layout(size, tuple(Field(*field) for field in fields))
        for name, (size, fields) in (launch.read(side) or {}).items()
    }


def set_wide_names(launch: Launch, side: Side, layouts: dict[str, Layout]) -> None:
    """The example has the sizes of the inputs as the host function takes them."""
    if side == WIDE_INPUTS and (example := launch.read(EXAMPLE)):
        before = wide_names(launch, side)
        for name in example.keys() & (before.keys() ^ layouts.keys()):
            example[name] = example[name] * 2 if name in layouts else example[name] // 2
        launch.write(EXAMPLE, example)
    if layouts:
        launch.write(side, {name: [it.size, it.fields] for name, it in layouts.items()})
    else:
        launch.function.attributes.pop(side, None)


def add_wide_input(launch: Launch, name: str, layout: Layout) -> SSAValue:
    set_wide_names(launch, WIDE_INPUTS, wide_names(launch, WIDE_INPUTS) | {name: layout})
    return launch.add_input(name)


def twin_size(launch: Launch, buffer: SSAValue, is_wide: bool) -> SSAValue:
    size = launch.size(buffer)
    return launch.formula(f"2 * {launch.name(size)}") if is_wide else size


def narrow_sizes(buffer: SSAValue) -> None:
    """For a buffer that was wide: those who asked for its size go on getting the wide one."""
    for size in [use.operation for use in buffer.uses if type(use.operation) is host.SizeOp]:
        b = Builder.before(size)
        narrow = b.op(host.SizeOp, buffer, to=i64)
        erase(size, *b.emit(host.FormulaOp, [narrow], [i64], text="2 * narrow").results)


@dataclass(frozen=True)
class HostPass(ModulePass):
    """A pass over each host function that has wide inputs or outputs."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions: dict[Operation, list[Launch]] = defaultdict(list)
        for launch in launches(op):
            if launch.read(WIDE_INPUTS) or launch.read(WIDE_OUTPUTS):
                functions[launch.function].append(launch)
        with deep_recursion():
            for found in functions.values():
                order = {step: k for k, step in enumerate(found[0].function.body.ops)}
                self.run(sorted(found, key=lambda launch: order[launch.op]))

    @abstractmethod
    def run(self, launches: list[Launch]) -> None:
        """They are in the order in which they run."""
