"""Has a kernel compute the elements of an array where it would load them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from xdsl.dialects import arith, gpu
from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from adlir.dialects import mem
from adlir.dialects.signature import Slot
from adlir.passes.analysis.memory import ROOTS, Memory
from adlir.passes.support.builder import Builder, Renaming
from adlir.passes.support.launch import SLOTS
from adlir.passes.support.promotion import promote_locals
from adlir.passes.support.regions import body_ops
from adlir.passes.support.slices import slice_of
from adlir.passes.support.values import (
    ID_OPS,
    constant,
    from_attribute,
    loops_around,
    producer,
    split_constant,
    to_attribute,
)

_LINEAR = (
    *(arith.AddiOp, arith.MuliOp, arith.ConstantOp, arith.ExtUIOp, arith.ExtSIOp),
    *(arith.IndexCastOp, *ID_OPS),
)


def slots_of(kernel: gpu.FuncOp) -> list[Slot]:
    return [Slot.from_data(data) for data in from_attribute(kernel.attributes[SLOTS])]


def splice(kernel: gpu.FuncOp, element: gpu.FuncOp, names: Collection[str]) -> bool:
    """`element(i, ..., out)` stores element i of the array at which the slots `names` point.

    The kernel then takes the parameters in between as well. Gives False, and changes nothing that
    matters, unless each thread only loads elements of its own.
    """
    body, (_, *taken, out) = kernel.body.block, slots_of(element)
    assert out.pointee is not None
    while promote_locals(body):
        pass
    slots, memory, size = slots_of(kernel), Memory(body), out.pointee.size
    arrays = [
        argument for slot, argument in zip(slots, body.args, strict=True) if slot.name in names
    ]
    loads = {op: _element_of(op, size) for array in arrays for op in memory.by_root.get(array, ())}
    is_typed = all(slot.pointee == out.pointee for slot in slots if slot.name in names)
    if not (loads and is_typed and all(loads.values())):
        return False

    prefix, given = f"{out.name}{len(slots)}_", element.body.block.args
    slots += [replace(slot, name=prefix + slot.name) for slot in taken]
    added: Renaming = {a: body.insert_arg(a.type, len(body.args)) for a in given[1:-1]}
    made: dict[tuple[SSAValue, Block | None], SSAValue] = {}
    for op in filter(loads.__contains__, memory.accesses):
        index, field = loads[op] or (given[0], 0)
        if (index, op.parent) not in made:
            cell = made[index, op.parent] = Builder.at_start(body).alloca("local", size, out.name)
            renaming: Renaming = {given[0]: index, given[-1]: cell, **added}
            for step in body_ops(element.body.block):
                b = Builder.at_start(body) if type(step) in ROOTS else Builder.before(op)
                b.copy(step, renaming)
        op.operands[0] = Builder.before(op).offset(made[index, op.parent], field)
    kernel.attributes[SLOTS] = to_attribute([slot.to_data() for slot in slots])
    kernel.properties["function_type"] = FunctionType.from_lists(body.arg_types, ())
    return True


def _element_of(access: Operation, size: int) -> tuple[SSAValue, int] | None:
    """The index and the offset in that element, if it is a load at the thread's own position."""
    start, field = split_constant(access.operands[0])
    step = producer(start, mem.OffsetOp)
    if type(access) is not mem.LoadOp or not step or not 0 <= field < size:
        return None
    array, index = step.operands
    if size > 1:
        product = producer(index, arith.MuliOp)
        if not product or constant(product.operands[1]) != size:
            return None
        index = product.operands[0]
    is_linear = slice_of([index], _is_argument, lambda op: type(op) in _LINEAR) is not None
    is_once = is_linear and len(loops_around(access)) < 2
    return (index, field) if is_once and _is_argument(array) else None


def _is_argument(value: SSAValue) -> bool:
    return type(value) is BlockArgument
