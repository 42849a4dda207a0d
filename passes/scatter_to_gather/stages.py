"""The buffers in which threads leave values for their neighbours: a slot for each position."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod

from xdsl.dialects import gpu
from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from adlir.passes.analysis.indices.algebra import Digit, Form, Poly
from adlir.passes.scatter_to_gather.frame import Frame, Point
from adlir.passes.scatter_to_gather.positions import extent
from adlir.passes.scatter_to_gather.replay import Leaf, Load
from adlir.passes.scatter_to_gather.stencil import Box, Stencil
from adlir.passes.support.builder import Builder, Values
from adlir.passes.support.regions import Loop
from adlir.passes.support.values import home, size_of


class Stages:
    def __init__(self, stencil: Stencil, values: Values) -> None:
        self.stencil = stencil
        self.values = values
        self.buffers: dict[SSAValue, SSAValue] = {}
        """For each value, its buffer: in the kernel if it is shared, or else on the host."""

    @property
    def box(self) -> Box:
        return [self.stencil.sources[k] for k in self.stencil.positions.chains]

    @property
    def counts(self) -> list[Poly]:
        return [
            self.stencil.ranges.extreme("max", [high - low + 1, Poly(1)]) for low, high in self.box
        ]

    @property
    def count(self) -> Poly:
        return prod(self.counts, start=Poly(1))

    def provide(self, value: SSAValue, buffer: SSAValue) -> None:
        self.buffers[value] = buffer

    def slot(self, frame: Frame, b: Builder, value: SSAValue, chains: Values) -> SSAValue:
        size = Poly(size_of(value.type))
        steps = [prod(self.counts[:k], start=size) for k in range(len(chains))]
        start = sum((step * low for step, (low, _) in zip(steps, self.box, strict=True)), Poly())
        offset = frame.plus(b, frame.dot(b, chains, steps), Form(start * -1), {})
        return b.offset(frame.buffer(self.buffers[value]), offset)

    def leaf(self, value: SSAValue) -> Leaf | None:
        def load(frame: Frame, b: Builder, point: Point) -> SSAValue:
            chains = [point.coordinates[k] for k in self.stencil.positions.chains]
            return b.load(self.slot(frame, b, value, chains), value.type)

        return Load(load) if value in self.values else None

    def store_all(self) -> None:
        """Has the original code store each value where it computes it."""
        stencil = self.stencil
        frame = Frame(stencil, stencil.launch, Builder.at_start(stencil.launch.body))
        for value in self.values:
            b, end = Builder.after_definition(value), home(value).last_op
            assert end is not None
            loops = {stencil.positions.counter_of(loop): loop for loop in stencil.loops(end)}
            chains = [
                self.chain(frame, b, chain, loops) for chain in stencil.positions.chains.values()
            ]
            b.branch(
                frame.are_within(b, chains, self.box),
                lambda b: b.store(value, self.slot(frame, b, value, chains)).results,
            )

    def chain(
        self, frame: Frame, b: Builder, chain: list[Digit], loops: Mapping[Digit | None, Operation]
    ) -> SSAValue:
        forms, total = self.stencil.forms, b.const(0, i64)
        for digit in reversed(chain):
            if digit.kind == "index":
                is_thread = digit in forms.threads
                k = (forms.threads if is_thread else forms.blocks).index(digit)
                part = b.id(gpu.ThreadIdOp if is_thread else gpu.BlockIdOp, k)
                total = b.mul(total, frame.number(extent(digit), i64))
            else:
                counting, loop = forms.counting(loops[digit]), Loop(loops[digit])
                (start, end, step), index = loop.bounds, loop.body.args[0]
                is_reversed = counting is not None and counting.is_reversed
                part = (
                    b.sub(b.sub(end, 1), index) if is_reversed else b.div(b.sub(index, start), step)
                )
            total = b.add(total, b.resize(part, i64))
        return total
