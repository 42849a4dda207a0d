"""Has a kernel load numbers from memory that it is declared to take by value."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from xdsl.dialects.builtin import FunctionType, ModuleOp

from adlir.dialects import mem
from adlir.dialects.signature import SCALAR_BYTES, Layout, Slot
from adlir.passes.support import launch, regions
from adlir.passes.support.builder import Builder
from adlir.passes.support.values import from_attribute, to_attribute


def load_scalars(module: ModuleOp, names: Collection[str]) -> None:
    """Each of these slots becomes a pointer to one element."""
    (kernel,) = launch.kernels(module)
    body = kernel.body.block
    slots = [Slot.from_data(data) for data in from_attribute(kernel.attributes[launch.SLOTS])]
    for k, slot in enumerate(slots):
        if slot.name in names:
            number, pointer = body.args[k], body.insert_arg(mem.ptr, k)
            pointer.name_hint = number.name_hint
            regions.replace(number, Builder.at_start(body).load(pointer, number.type))
            body.erase_arg(number)
            layout, size = Layout.of(slot.scalar), SCALAR_BYTES[slot.scalar]
            slots[k] = replace(slot, scalar="ptr", pointee=layout, align=size)
    kernel.attributes[launch.SLOTS] = to_attribute([slot.to_data() for slot in slots])
    kernel.properties["function_type"] = FunctionType.from_lists(body.arg_types, ())
