"""How a new kernel shares out a box of positions among its threads."""

from __future__ import annotations

from itertools import product
from math import prod

from xdsl.dialects import gpu
from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from adlir.passes.analysis.indices.algebra import Form, Poly
from adlir.passes.scatter_to_gather.frame import Frame
from adlir.passes.scatter_to_gather.stencil import Box, Shift, Stencil
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import Launch
from adlir.passes.support.promotion import promote_locals
from adlir.passes.support.regions import body_ops, erase, move_before, terminator

THREADS = 128
MAX_BLOCKS = 65535
"""Along the second and third axes of a grid."""


def _long_axes(box: Box) -> list[int]:
    return [k for k, (low, high) in enumerate(box) if low != high] or [0]


def room_for(box: Box) -> list[str]:
    """The conditions under which a grid can have a thread for each position."""
    _, *lengths = (f"max(1, {box[k][1] - box[k][0] + 1})" for k in _long_axes(box))
    rows, planes = lengths[:1] or ["1"], lengths[1:] or ["1"]
    return [f"{rows[0]} <= {2 * MAX_BLOCKS}", f"{' * '.join(planes)} <= {MAX_BLOCKS}"]


class Tiling:
    """A thread takes `count` cells: in adjacent rows, which share loads, or else a block apart.

    The kernel is written through `frame`, and takes the place of that of `target` on `finish`.
    """

    def __init__(self, stencil: Stencil, target: Launch, box: Box, count: int) -> None:
        self.box = box
        self.axes = axes = _long_axes(box)
        """The first two go along those of the grid, and all others along its third."""
        deep = 2 if len(axes) > 2 and count > 2 else 1
        shape, counts = (
            ((THREADS,), (count,)) if len(axes) == 1 else ((64, 2), (1, count // deep, deep))
        )
        self.shape, self.counts = (
            [dict(zip(axes, sizes, strict=False)).get(k, 1) for k in range(len(box))]
            for sizes in (shape, counts)
        )
        self.spacing = [self.shape[k] if k == axes[0] else 1 for k in range(len(box))]
        self.count = prod(self.counts)
        self.frame = Frame(stencil, target, Builder.at_end(target.body).nested())
        self.base = self._first_cell()

    def blocks(self, k: int) -> Poly:
        (low, high), span = self.box[k], self.shape[k] * self.counts[k]
        return self.frame.stencil.forms.symbol(f"max(1, ceil({high - low + 1}, {span}))")

    def _first_cell(self) -> tuple[SSAValue, ...]:
        b, number = self.frame.top, self.frame.number
        cell, plane = [number(low, i32) for low, _ in self.box], b.id(gpu.BlockIdOp, 2)
        for place, k in enumerate(self.axes):
            block = b.id(gpu.BlockIdOp, place) if place < 2 else plane
            if 2 <= place < len(self.axes) - 1:
                count = number(self.blocks(k), i32)
                block, plane = b.rem(plane, count), b.div(plane, count)
            cell[k] = b.add(cell[k], b.mul(block, self.shape[k] * self.counts[k]))
            if place < 2:
                thread = b.id(gpu.ThreadIdOp, place)
                cell[k] = b.add(cell[k], b.mul(thread, self.counts[k] if place else 1))
        return tuple(cell)

    @property
    def cells(self) -> list[Shift]:
        """Each as a shift from the first."""
        places = product(*map(range, self.counts))
        return [tuple(Form(k * s) for k, s in zip(p, self.spacing, strict=True)) for p in places]

    def cell(self, b: Builder, number: SSAValue) -> list[SSAValue]:
        position = []
        for first, count, spacing in zip(self.base, self.counts, self.spacing, strict=True):
            position.append(b.add(first, b.mul(b.rem(number, count), spacing * (count > 1))))
            number = b.div(number, count)
        return position

    def lies_within(self, box: Box) -> SSAValue:
        """Whether all the thread's cells do."""
        spans = zip(box, self.counts, self.spacing, strict=True)
        firsts = [(low, high - (count - 1) * spacing) for (low, high), count, spacing in spans]
        return self.frame.are_within(self.frame.top, self.base, firsts)

    def finish(self) -> None:
        target, formula = self.frame.target, self.frame.stencil.launch.formula
        for op in reversed(body_ops(target.body)):
            erase(op)
        for op in list(self.frame.top.block.ops):
            move_before(op, terminator(target.body))
        promote_locals(target.body)
        for place, axes in enumerate((self.axes[:1], self.axes[1:2], self.axes[2:])):
            target.op.operands[place] = formula(str(prod(map(self.blocks, axes), start=Poly(1))))
            target.op.operands[3 + place] = formula(str(prod(self.shape[k] for k in axes)))
