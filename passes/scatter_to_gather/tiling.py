"""How a new kernel shares out a box of positions among its threads."""

from __future__ import annotations

from itertools import product
from math import prod

from xdsl.dialects import gpu
from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from adlir.passes.analysis.indices.algebra import Form
from adlir.passes.scalarize import promote_locals
from adlir.passes.scatter_to_gather.frame import Frame
from adlir.passes.scatter_to_gather.stencil import Box, Shift, Stencil
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import body_ops, erase, move_before, terminator

THREADS = 128
_SHAPES = {1: (128,), 2: (64, 2), 3: (64, 2, 1)}
LIMITS = (2**31, 2 * 65535, 65535)
"""The most positions along each axis that a grid has room for."""


class Tiling:
    """A thread takes `count` cells: in adjacent rows, which share loads, or else a block apart.

    The kernel is written through `frame`, and takes the place of that of `target` on `finish`.
    """

    def __init__(self, stencil: Stencil, target: Launch, box: Box, count: int) -> None:
        self.box = box
        self.shape: tuple[int, ...] = _SHAPES[len(box)]
        deep = min(2, count // 2 or 1) if len(box) == 3 else 1
        self.counts = (count,) if len(box) == 1 else (1, count // deep, deep)[: len(box)]
        self.spacing = (self.shape[0], *[1] * (len(box) - 1))
        self.frame = Frame(stencil, target, Builder.at_end(target.body).nested())
        self.base = tuple(map(self._first_cell, range(len(box))))
        self.count = prod(self.counts)

    def _first_cell(self, k: int) -> SSAValue:
        b = self.frame.top
        block = b.mul(b.id(gpu.BlockIdOp, k), self.shape[k] * self.counts[k])
        thread = b.mul(b.id(gpu.ThreadIdOp, k), self.counts[k] if k else 1)
        return b.add(b.add(block, thread), self.frame.number(self.box[k][0], i32))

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
        for k in range(6):
            target.op.operands[k] = formula("1")
        for k, (low, high) in enumerate(self.box):
            span = self.shape[k] * self.counts[k]
            target.op.operands[k] = formula(f"max(1, ceil({high - low + 1}, {span}))")
            target.op.operands[3 + k] = formula(str(self.shape[k]))
