"""Additions in a nest of loops, as functions of independent coordinates."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from xdsl.dialects import arith, gpu, scf
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from adlir.dialects import mem
from adlir.passes.analysis.cost import arithmetic_cost
from adlir.passes.analysis.indices.algebra import Form, Poly
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.ranges import Ranges, Unbounded
from adlir.passes.analysis.memory import Memory, space_of
from adlir.passes.support.regions import Loop, branches_around, yielded
from adlir.passes.support.remarks import Unsuited
from adlir.passes.support.slices import slice_of
from adlir.passes.support.values import (
    DIVISIONS,
    ID_OPS,
    axis,
    bits,
    captured,
    constant,
    is_float,
    is_integer,
    is_pointer,
    is_pure,
    is_speculatable,
    is_within,
    loops_around,
    producer,
    walk,
)

MAX_EXTENT, MAX_DEPTH = 2**28, 3
"""Together they keep a coordinate within 32 bits where its parts overshoot its extent."""
MAX_STAGED = 4
CHEAP = 8
"""The arithmetic before the loops that is repeated rather than staged."""
_CASTS = (arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp, arith.IndexCastOp)
_QUOTIENTS = (arith.DivSIOp, arith.DivUIOp)


@dataclass(eq=False)
class Axis:
    """A coordinate from 0 to `extent - 1`. One with `parts` is `low + divisor * high`."""

    extent: Poly
    values: list[SSAValue] = field(default_factory=list)
    """Those of the kernel that equal it."""
    parts: tuple[Axis, ...] = ()
    divisor: Poly = field(default_factory=Poly)

    def tree(self) -> Iterator[Axis]:
        yield self
        for part in self.parts:
            yield from part.tree()

    @property
    def leaves(self) -> list[Axis]:
        """The lowest first."""
        return [part for part in self.tree() if not part.parts and part.extent != 1]


class Nest:
    def __init__(self, forms: Forms, memory: Memory, sites: list[Operation]) -> None:
        self.forms = forms
        self.launch = forms.launch
        self.memory = memory
        self.sites = sites
        self.ranges = Ranges(forms)
        """Its conditions are those under which the coordinates are what the kernel computes."""
        self.loops = loops_around(sites[0])[::-1]
        self.counters = {op: self.counter(op) for op in self.loops}
        self.threads = [self.thread_axis(k) for k in range(3)]
        """The thread's position in the whole grid."""
        self.staged: list[SSAValue] = []
        self.known = {value: a for a in self.threads for value in a.values}
        self.ops = self.slice()
        for k, whole in enumerate(self.threads):
            self.divide(whole, whole, Poly(1), MAX_DEPTH)
            self.ops = self.slice()
            self.separate_block(whole, k)
        self.ops = self.slice()
        for whole in (*self.threads, *self.counters.values()):
            self.ranges.require(whole.extent, MAX_EXTENT)
        self.axes_of = cache(self._axes_of)
        self.stride = cache(self._stride)

    @property
    def leaves(self) -> list[Axis]:
        return [a for whole in (*self.threads, *self.counters.values()) for a in whole.leaves]

    @property
    def all_ops(self) -> list[Operation]:
        """`ops`, and those in its branches."""
        return [inner for op in self.ops for inner in (op, *walk(op))]

    def require_fits(self, form: Form) -> None:
        try:
            self.ranges.require_fits(form.fits)
        except Unbounded:
            raise Unsuited from None

    def counter(self, op: Operation) -> Axis:
        counting = self.forms.counting(op)
        if counting is None or counting.span.digits:
            raise Unsuited
        self.require_fits(counting.span)
        return Axis(
            self.forms.symbol(f"max(0, ceil({counting.span.base}, max(1, {counting.step})))")
        )

    def thread_axis(self, k: int) -> Axis:
        thread, block = self.forms.threads[k], self.forms.blocks[k]
        width, count = thread.parts[0].base, block.parts[0].base
        wanted = Form.of(thread) * int(width != 1) + Form.of(block) * width * int(count != 1)
        whole = Axis(width * count)
        for op in walk(self.launch.body):
            value = op.results[0] if is_pure(op) else None
            is_index = value and is_integer(value.type) and bits(value.type) >= 32
            if value and is_index and wanted.digits and self.forms.of(value) == wanted:
                self.require_fits(self.forms.of(value))
                whole.values.append(value)
        return whole

    def is_repeatable(self, op: Operation) -> bool:
        roots = self.memory.targets(op.operands[0]) if type(op) is mem.LoadOp else ()
        is_global = all(space_of(root) in ("global", "table") for root in roots)
        return is_pure(op) or (is_global and self.memory.is_constant(op))

    def is_given(self, value: SSAValue) -> bool:
        if isinstance(value, BlockArgument):
            is_counter = value.block.parent_op() in self.counters and value.index == 0
            return is_counter or value.block is self.launch.body
        return value in self.known or value in self.staged

    def slice(self) -> list[Operation]:
        """What the sites need. What is dear or impossible to repeat before the loops is staged."""
        needed = [value for op in self.sites for value in op.operands]
        needed += [branch.operands[0] for op in self.sites for branch, _ in branches_around(op)]
        needed += [bound for op in self.loops for bound in Loop(op).bounds[::2]]
        seen, pending = set(), list(needed)
        while pending:
            value = pending.pop()
            if value in seen or self.is_given(value):
                continue
            seen.add(value)
            if is_within(value, self.loops[0]):
                if not isinstance(op := value.owner, Operation):
                    raise Unsuited
                pending += [*op.operands, *captured(op)]
                continue
            ops = slice_of([value], self.is_given, self.is_repeatable)
            if ops is None or (is_float(value.type) and arithmetic_cost(ops) > CHEAP):
                if is_pointer(value.type) or len(self.staged) == MAX_STAGED:
                    raise Unsuited
                self.staged.append(value)
        if (ops := slice_of(needed, self.is_given, self.is_repeatable)) is None:
            raise Unsuited
        return ops

    def divide(self, whole: Axis, current: Axis, below: Poly, depth: int) -> None:
        """Splits `current`, which is `whole / below`, where the kernel takes its index apart."""
        found: list[tuple[Operation, Axis | None, Form]] = [
            (op, self.known.get(op.operands[0]), self.forms.exact(op.operands[1]))
            for op in self.ops
            if type(op) in DIVISIONS
        ]
        found = [entry for entry in found if not entry[2].digits]
        own = [(op, form) for op, dividend, form in found if dividend is current]
        if not own or not depth:
            return
        # Of `i / (h * w)` and `i % w`, the second leads to the finer split.
        divisor = min(own, key=lambda entry: type(entry[0]) in _QUOTIENTS)[1].base
        self.ranges.require(1, divisor)
        symbol, extent = self.forms.symbol, current.extent
        low = Axis(symbol(f"min({divisor}, {extent})"))
        high = Axis(symbol(f"ceil({extent}, max(1, {divisor}))"))
        current.parts, current.divisor = (low, high), divisor
        for op, dividend, form in found:
            is_quotient = type(op) in _QUOTIENTS
            is_direct = is_quotient and dividend is whole and form.base == below * divisor
            if is_direct or (dividend is current and form.base == divisor):
                self.require_fits(form)
                self.name(high if is_quotient else low, op.results[0])
        self.divide(whole, high, below * divisor, depth - 1)

    def name(self, coordinate: Axis, value: SSAValue) -> None:
        coordinate.values.append(value)
        self.known[value] = coordinate
        for user in (use.operation for use in value.uses):
            if type(user) in _CASTS and bits(user.results[0].type) >= 32:
                self.name(coordinate, user.results[0])

    def separate_block(self, whole: Axis, k: int) -> None:
        """For a kernel that has other uses for `threadIdx` or `blockIdx` than its position."""
        ids = [op for op in self.all_ops if type(op) in ID_OPS[:2] and axis(op) == k]
        if whole.parts or not ids:
            return
        thread, block = (Axis(d[k].parts[0].base) for d in (self.forms.threads, self.forms.blocks))
        whole.parts, whole.divisor = (thread, block), thread.extent
        for op in ids:
            self.name(thread if type(op) is gpu.ThreadIdOp else block, op.results[0])

    def _axes_of(self, value: SSAValue) -> frozenset[Axis]:
        """The leaves that `value` may depend on."""
        if value in self.known:
            return frozenset(self.known[value].leaves)
        if value in self.staged:
            return frozenset(leaf for whole in self.threads for leaf in whole.leaves)
        if not isinstance(value, OpResult):
            loop = value.owner.parent_op()
            if loop not in self.counters:
                return frozenset()
            start, step = map(self.axes_of, Loop(loop).bounds[::2])
            return start | step | frozenset(self.counters[loop].leaves)
        if type(value.op) in (gpu.ThreadIdOp, gpu.BlockIdOp):
            return frozenset(self.threads[axis(value.op)].leaves)
        inputs = [*value.op.operands, *(yielded(value) if type(value.op) is scf.IfOp else ())]
        return frozenset().union(*map(self.axes_of, inputs))

    def _stride(self, value: SSAValue, along: Axis) -> int | None:
        """How much an integer or a pointer grows with a leaf, if that is a constant."""
        if along not in self.axes_of(value):
            return 0
        if value in self.known:
            return 1 if self.known[value].leaves[0] is along else None
        if isinstance(value, BlockArgument):
            loop = value.block.parent_op()
            assert loop is not None
            is_own = self.counters[loop] is along
            return constant(loop.operands[2]) if is_own else self.stride(loop.operands[0], along)
        op = producer(value, *_CASTS, arith.AddiOp, arith.SubiOp, arith.MuliOp, mem.OffsetOp)
        if op is None or value in self.staged:
            return None
        first, second = (*(self.stride(operand, along) for operand in op.operands), 0)[:2]
        if first is None or second is None:
            return None
        if type(op) is arith.MuliOp:
            return None if (factor := constant(op.operands[1])) is None else first * factor
        return first - second if type(op) is arith.SubiOp else first + second

    def address_ops(self) -> list[Operation]:
        """Those that give the sites' addresses, and are safe where no site is reached."""
        needed = [op.operands[0] for op in self.sites]
        needed += [bound for op in self.loops for bound in Loop(op).bounds[::2]]
        ops = slice_of(needed, lambda v: self.is_given(v) and v not in self.staged, is_speculatable)
        if ops is None or any(r in self.staged for op in ops for r in op.results):
            raise Unsuited
        return ops
