"""Tells the other passes what call to compile for."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from xdsl.dialects import gpu
from xdsl.dialects.builtin import i1, i64
from xdsl.ir import Block, SSAValue

from adlir.dialects import mem
from adlir.dialects.signature import GEOMETRY, OFFSET
from adlir.passes.analysis.memory import ROOTS, null_tests
from adlir.passes.simplify import simplify
from adlir.passes.support.builder import Builder
from adlir.passes.support.formulas import EXAMPLE, EXCLUSIVE, GENERAL
from adlir.passes.support.launch import SAME, KernelPass, Launch
from adlir.passes.support.promotion import promote_locals
from adlir.passes.support.regions import erase, forget_alignment, replace
from adlir.passes.support.values import (
    axis,
    base_of,
    predicate,
    producer,
    refusal,
    walk,
)


@dataclass(frozen=True)
class SpecializePass(KernelPass):
    """Fix the block's shape, and record an example of the grid, the scalars and the sizes.

    Later passes prove things for the example and assume only what their proofs use, so other
    sizes run the same code. `values` holds "n=1000" for an integer, or the bytes in a buffer.
    `same` holds "x=out" for names bound to one array, and `overlap` the same for views that share
    only a part. Without them, a buffer that is written overlaps no other. With `aligned` false,
    an array may start off a 16-byte boundary, and so be aligned unlike its gradient. With
    `exclusive`, all that the passes learn from the example is assumed, so that a call's code does
    not depend on which calls came before it. With `general`, only the block is. `null` and
    `present` name pointers that are null and that are not, so that the kernel's tests of them fold,
    and the unused side goes. `shifted` holds "x=8+4" for a pointer that is 4 bytes, and a number of
    steps of 8, into the buffer passed for it. That number is a further input, "offset of x".
    """

    name = "specialize"

    block: tuple[int, ...] = (256,)
    grid: tuple[int, ...] = (1024,)
    values: tuple[str, ...] = ()
    same: tuple[str, ...] = ()
    overlap: tuple[str, ...] = ()
    aligned: bool = True
    exclusive: bool = False
    null: tuple[str, ...] = ()
    present: tuple[str, ...] = ()
    shifted: tuple[str, ...] = ()
    general: bool = False

    def run(self, launch: Launch) -> None:
        grid, block = ((*shape, 1, 1)[:3] for shape in (self.grid, self.block))
        pairs = [entry.rpartition("=") for entry in self.values]
        if min(*grid, *block) < 1 or not all(v.removeprefix("-").isdecimal() for *_, v in pairs):
            raise refusal(launch.kernel, "extents must be positive, and values of the form n=1000")
        if max(*grid, *block) >> 31 or not all(-(2**63) <= int(v[:22]) < 2**64 for *_, v in pairs):
            raise refusal(launch.kernel, "an extent must fit in 32 bits, and a value in 64")
        example = dict(zip(GEOMETRY, (*grid, *block), strict=False))
        launch.write(EXAMPLE, example | {name: int(value) for name, _, value in pairs})
        if self.exclusive:
            launch.write(EXCLUSIVE, True)

        used = {axis(op) for op in walk(launch.body) if type(op) in (gpu.BlockIdOp, gpu.GridDimOp)}
        fixed = {3 + k: extent for k, extent in enumerate(block)}
        fixed |= {k: 1 for k in (1, 2) if k not in used and not self.general}
        for index, extent in fixed.items():
            if launch.decide([f"{launch.name(launch.op.operands[index])} == {extent}"]) is None:
                launch.op.operands[index] = launch.formula(str(extent))

        if self.general:
            launch.write(GENERAL, True)
        if not self.aligned:
            forget_alignment(launch.body)
        buffers = {launch.label(a): a for a in launch.body.args if a.type == mem.ptr}
        for entry in self.shifted:
            _shift(launch, buffers, entry)
        b = Builder.at_start(launch.body)
        for group in (*self.same, *self.overlap):
            if unknown := set(group.split("=")) - buffers.keys():
                raise refusal(launch.kernel, f"'{unknown.pop()}' is not a pointer parameter")
            first, *others = (buffers[name] for name in group.split("="))
            for other in others:
                if group in self.same:
                    replace(other, first)
                    continue
                uses = list(other.uses)
                distance = b.sub(*(b.op(mem.AddressOp, p, to=i64) for p in (other, first)))
                derived = b.offset(first, distance)
                for use in uses:
                    use.operation.operands[use.index] = derived
        if self.same:
            launch.write(SAME, [group.split("=") for group in self.same])
        if self.null or self.present:
            if unknown := {*self.null, *self.present} - buffers.keys():
                raise refusal(launch.kernel, f"'{unknown.pop()}' is not a pointer parameter")
            null = {buffers[name] for name in self.null}
            shared = (name for group in self.same for name in group.split("="))
            present = {buffers[name] for name in (*self.present, *shared)}
            promote_locals(launch.body)  # for those in a struct
            while _fold_null_tests(launch.body, null, present):
                simplify(launch)


def _shift(launch: Launch, buffers: Mapping[str, SSAValue], entry: str) -> None:
    parts = re.fullmatch(r"(.+)=(\d+)\+(\d+)", entry)
    if not parts or parts[1] not in buffers:
        raise refusal(launch.kernel, f"'{entry}' is not of the form POINTER=STEP+BYTES")
    name, pointer = OFFSET + parts[1], buffers[parts[1]]
    uses, b = list(pointer.uses), Builder.at_start(launch.body)
    count = launch.add_argument(launch.add_input(name, i64), name)
    moved = b.offset(b.offset(pointer, count, int(parts[2])), int(parts[3]))
    for use in uses:
        use.operation.operands[use.index] = moved


def _fold_null_tests(
    body: Block, null: Collection[SSAValue], present: Collection[SSAValue]
) -> bool:
    """Accesses through a null argument stay as they are, for the checks of bounds to find."""
    changed = False
    for op, pointer in null_tests(body).items():
        is_null = pointer in null or bool(producer(pointer, mem.NullOp))
        if is_null or base_of(pointer) in present or producer(base_of(pointer), *ROOTS):
            erase(op, Builder.before(op).const(is_null == (predicate(op) == "eq"), i1))
            changed = True
    return changed
