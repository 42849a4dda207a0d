"""Rewrites a stencil's kernel so that each thread stands in for its neighbours."""

from __future__ import annotations

from functools import cache, partial, reduce

from xdsl.dialects import gpu, scf
from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from adlir.dialects import mem
from adlir.passes.analysis.indices.algebra import Poly
from adlir.passes.analysis.memory import writes
from adlir.passes.scalarize import promote_locals
from adlir.passes.scatter_to_gather.stencil import NAME, Address, Box, Shift, Stencil
from adlir.passes.support.builder import INDEX, Builder, Renaming, Values
from adlir.passes.support.launch import Launch, remark
from adlir.passes.support.regions import arms, body_ops, erase, move_before, terminator
from adlir.passes.support.values import accessed_type, axis, size_of, walk

_MOVED = (gpu.ThreadIdOp, gpu.BlockIdOp, gpu.GridDimOp)


class Gatherer:
    def __init__(self, launch: Launch, stencil: Stencil) -> None:
        self.launch = launch
        self.stencil = stencil
        self.ids = [op for op in walk(launch.body) if type(op) in _MOVED]
        self.top = b = Builder.at_end(launch.body).nested()
        self.number = cache(self._number)
        self.origin = cache(self._origin)
        self.grid = [self.number(Poly(launch.name(launch.grid(k))), i32) for k in range(3)]
        self.position = [
            b.add(
                b.add(b.mul(b.id(gpu.BlockIdOp, k), stencil.shape[k]), b.id(gpu.ThreadIdOp, k)),
                self.number(stencil.owners[k][0], i32),
            )
            for k in range(3)
        ]
        self.kinds = {site.target: accessed_type(op) for op, site in stencil.sites.items()}
        self.sums = {t: b.alloca("local", size_of(kind), "sum") for t, kind in self.kinds.items()}

    def _number(self, value: Poly, kind: Attribute) -> SSAValue:
        """A host integer, in the kernel."""
        if value.number is not None:
            return self.top.const(value.number, kind)
        return self.launch.add_argument(self.launch.formula(str(value), kind), "bound")

    def _origin(self, steps: tuple[Poly, ...]) -> SSAValue:
        b = self.top
        terms = (
            b.mul(b.resize(p, i64), self.number(s, i64))
            for p, s in zip(self.position, steps, strict=True)
        )
        return reduce(b.add, terms)

    def pointer(self, b: Builder, address: Address) -> SSAValue:
        return b.offset(
            b.offset(address.root, self.origin(address.steps)), self.number(address.start, i64)
        )

    def is_within(self, box: Box) -> SSAValue:
        b, holds = self.top, self.top.const(True, i1)
        for position, (low, high) in zip(self.position, box, strict=True):
            holds = b.and_(holds, b.compare("sge", position, self.number(low, i32)))
            holds = b.and_(holds, b.compare("sle", position, self.number(high, i32)))
        return holds

    def apply(self) -> None:
        launch, stencil, b = self.launch, self.stencil, self.top
        old = body_ops(launch.body)
        for op, site in stencil.sites.items():
            fill = ", and the buffer needs no fill" if site.target.root in stencil.covered else ""
            name = launch.label(site.target.root)
            remark(op, NAME, f"{name} is gathered: a thread repeats its neighbours' work{fill}")
        for target, register in self.sums.items():
            b.store(b.zero(self.kinds[target]), register)
        is_interior = self.is_within(stencil.interior) if stencil.interior else b.const(False, i1)

        def work(b: Builder) -> None:
            b.branch(is_interior, *(partial(self.gather, is_interior=k) for k in (True, False)))
            for target in self.sums:
                self.write(b, target)

        b.branch(self.is_within(stencil.owners), work)
        for op in reversed(old):
            erase(op)
        for op in list(b.block.ops):
            move_before(op, terminator(launch.body))
        promote_locals(launch.body)

        for k, (low, high) in enumerate(stencil.owners):
            launch.op.operands[k] = launch.formula(
                f"max(1, ceil({high - low + 1}, {stencil.shape[k]}))"
            )
        for root in stencil.covered:
            launch.leave_unfilled(launch.passed_as(root))

    def write(self, b: Builder, target: Address) -> None:
        kind, pointer = self.kinds[target], self.pointer(b, target)
        total = b.load(self.sums[target], kind)
        if target.root in self.stencil.covered:
            b.store(total, pointer)
        else:  # an owner to which nothing was added may lie outside the buffer
            is_added = b.compare("une", total, 0)
            b.branch(
                is_added, lambda b: b.store(b.add(b.load(pointer, kind), total), pointer).results
            )

    def gather(self, b: Builder, is_interior: bool) -> None:
        for shift in self.stencil.shifts:
            exists = b.const(True, i1)
            values: dict[tuple[type[Operation], int], SSAValue] = {}
            for k, width in enumerate(self.stencil.shape):
                position = b.sub(self.position[k], shift[k])
                values[gpu.ThreadIdOp, k] = b.rem(position, width)
                values[gpu.BlockIdOp, k] = block = b.div(position, width)
                values[gpu.GridDimOp, k] = self.grid[k]
                if not is_interior:
                    exists = b.and_(
                        exists,
                        b.and_(
                            b.compare("sge", position, 0), b.compare("ult", block, self.grid[k])
                        ),
                    )
            renaming: Renaming = {
                op.results[0]: b.resize(values[type(op), axis(op)], INDEX) for op in self.ids
            }
            b.branch(
                exists,
                lambda b: self.replay(b, self.launch.body, renaming, shift, is_interior),
                lambda _: (),
            )

    def replay(
        self, b: Builder, block: Block, renaming: Renaming, shift: Shift, is_interior: bool
    ) -> Values:
        """Does what the thread at minus `shift` adds to this one's elements, and nothing else.

        A thread does its other writes when it stands in for itself.
        """
        stencil = self.stencil
        for op in body_ops(block):
            results: Values = ()
            if type(op) is scf.IfOp:
                sides = [
                    partial(
                        self.replay,
                        block=arm,
                        renaming=renaming,
                        shift=shift,
                        is_interior=is_interior,
                    )
                    for arm in arms(op)
                ]
                if is_interior and op in stencil.guards:
                    results = sides[not stencil.guards[op]](b)
                else:
                    results = b.at(op).branch(renaming.get(op.cond, op.cond), *sides)
            elif op in stencil.loads:
                pointer = self.pointer(b, stencil.loads[op].moved(-k for k in shift))
                results = [
                    b.at(op).load(pointer, accessed_type(op), align=op.properties.get("align"))
                ]
            elif site := stencil.sites.get(op):
                if site.shift == shift:
                    register, term = (
                        self.sums[site.target],
                        renaming.get(op.operands[1], op.operands[1]),
                    )
                    b.store(b.at(op).add(b.load(register, term.type), term), register)
            elif not (isinstance(op, mem.Access) and writes(op) and any(shift)):
                b.copy(op, renaming)
            renaming.update(zip(op.results, results, strict=False))
        return [renaming.get(value, value) for value in terminator(block).operands]
