"""Computes once what every thread would compute alike in each iteration of a loop."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from xdsl.dialects import gpu, scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, host, mem
from adlir.passes.analysis.cost import LIBRARY_CALL, arithmetic_cost
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.ranges import Ranges, Unbounded
from adlir.passes.analysis.memory import Memory
from adlir.passes.simplify import simplify
from adlir.passes.support.builder import Builder, Renaming
from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.regions import Loop, body_ops, replace
from adlir.passes.support.remarks import remark
from adlir.passes.support.slices import is_made_of, slice_of
from adlir.passes.support.values import (
    ID_OPS,
    accessed_type,
    captured,
    is_float,
    is_speculatable,
    is_within,
    size_of,
    walk,
)

NAME = "tabulate"
MAX_TABLE = 16 * 2**20
MIN_TRIPS = 32
"""Below this many iterations, if that is known, another launch costs more than it saves."""
_BLOCK, _ROW = 128, 16


@dataclass(frozen=True)
class TabulatePass(KernelPass):
    """Have an earlier kernel fill a table with a loop's dear values that all threads share.

    Before:  for %k { ... cos(%w * %k) ... }
    After:   launch { store cos(%w * %i), %table[%i] };  launch { for %k { ... load %table[%k] } }

    Legal for values that follow from the counter, the arguments and memory that never changes. The
    table is filled even if no thread reaches the loop, so each load must be proved in bounds.
    """

    name = NAME

    def run(self, launch: Launch) -> None:
        changed, memory = False, None
        for op in walk(launch.body):
            if type(op) is scf.ForOp and arithmetic_cost(body_ops(op.body.block)) >= LIBRARY_CALL:
                memory = memory or Memory(launch.body)
                if _Tabulator(launch, Loop(op), memory).run():
                    changed, memory = True, None
        if changed:
            simplify(launch)


class _Tabulator:
    def __init__(self, launch: Launch, loop: Loop, memory: Memory) -> None:
        self.launch = launch
        self.loop = loop
        self.counter = loop.body.args[0]
        self.memory = memory
        self.forms = Forms(launch)
        self.is_shared = cache(self._is_shared)

    def is_given(self, value: SSAValue) -> bool:
        return value is self.counter or value.owner is self.launch.body

    def is_allowed(self, op: Operation) -> bool:
        """An `ad.recorded` differs from its operand only in a run that will be repeated."""
        is_safe = is_speculatable(op) and type(op) not in ID_OPS
        return is_safe or type(op) is ad.RecordedOp or self.memory.is_constant(op)

    def _is_shared(self, value: SSAValue) -> bool:
        if not isinstance(op := value.owner, Operation):
            return self.is_given(value)
        inputs = (*op.operands, *captured(op))
        return is_made_of(op, self.is_allowed) and all(map(self.is_shared, inputs))

    def slice(self, values: list[SSAValue]) -> list[Operation]:
        return slice_of(values, self.is_given, self.is_allowed) or []

    def is_worth_a_load(self, value: SSAValue) -> bool:
        users = (use.operation for use in value.uses)
        if all(op.results and self.is_shared(op.results[0]) for op in users):
            return False
        ops = (op for op in self.slice([value]) if is_within(op.results[0], self.loop.op))
        return arithmetic_cost(ops) >= LIBRARY_CALL

    def run(self) -> bool:
        results = (result for op in body_ops(self.loop.body) for result in op.results)
        shared = (v for v in results if is_float(v.type) and self.is_shared(v))
        values: list[SSAValue]
        values = sorted(filter(self.is_worth_a_load, shared), key=lambda v: -size_of(v.type))
        counting = self.forms.counting(self.loop.op)
        if not (values and counting and all(map(self.is_shared, self.loop.bounds))):
            return False
        span, step = counting.span, counting.step
        is_short = span.base.number is not None and span.base.number < MIN_TRIPS * (
            step.number or 0
        )
        if span.digits or is_short:
            return False
        trips = self.forms.symbol(f"max(0, ceil({span.base}, {step}))")
        row = _ROW * -(-sum(size_of(v.type) for v in values) // _ROW)
        ops, ranges = self.slice([*values, *self.loop.bounds[::2]]), Ranges(self.forms)
        try:
            ranges.require_fits(span.fits)
            for op in (inner for outer in ops for inner in (outer, *walk(outer))):
                if type(op) is mem.LoadOp:
                    self.require_in_bounds(ranges, op)
        except Unbounded:
            return False
        if self.launch.decide([f"{trips * row} <= {MAX_TABLE}", *ranges.conditions]) is not None:
            return False
        table = self.launch.host.op(
            host.AllocOp, self.launch.formula(str(trips * row)), to=mem.ptr, label="table"
        )
        self.fill(table, str(trips), row, ops, values)
        self.read(self.launch.add_argument(table, "table"), row, values)
        return True

    def require_in_bounds(self, ranges: Ranges, load: Operation) -> None:
        root, offset = self.forms.address(load.operands[0])
        if root.owner is not self.launch.body:
            raise Unbounded
        ranges.require_fits(offset.fits)
        low, high = ranges.of(offset)
        size = self.launch.bytes_in(root)
        ranges.conditions += [f"0 <= {low}", f"{high + size_of(accessed_type(load))} <= {size}"]

    def fill(
        self, table: SSAValue, trips: str, row: int, ops: list[Operation], values: list[SSAValue]
    ) -> None:
        launch = self.launch
        used = [v for op in ops for inner in (op, *walk(op)) for v in inner.operands]
        arguments = [a for a in launch.body.args if a in used or a in self.loop.bounds]
        body = launch.follow_with(
            "table",
            launch.formula(f"max(1, ceil({trips}, {_BLOCK}))"),
            _BLOCK,
            [table, launch.formula(trips), *map(launch.passed_as, arguments)],
            is_earlier=True,
        )
        b, renaming = Builder.at_end(body), Renaming(zip(arguments, body.args[2:], strict=True))
        index = b.resize(b.add(b.mul(b.id(gpu.BlockIdOp, 0), _BLOCK), b.id(gpu.ThreadIdOp, 0)), i64)

        def compute(b: Builder, ops: list[Operation]) -> None:
            for op in ops:
                if type(op) is ad.RecordedOp:
                    renaming[op.results[0]] = renaming[op.operands[0]]
                elif op.results[0] not in renaming:
                    b.copy(op, renaming)

        def work(b: Builder) -> None:
            compute(b, self.slice([*self.loop.bounds[::2]]))
            start, step = (renaming[bound] for bound in self.loop.bounds[::2])
            renaming[self.counter] = b.add(start, b.mul(b.resize(index, step.type), step))
            compute(b, ops)
            pointer = b.offset(body.args[0], index, row)
            for value in values:
                b.store(renaming[value], pointer)
                pointer = b.offset(pointer, size_of(value.type))

        b.branch(b.compare("slt", index, body.args[1]), work)
        for op in (op for op in walk(body) if type(op) is mem.LoadOp):
            op.properties.pop("align", None)  # which holds only if a thread reaches the loop

    def read(self, table: SSAValue, row: int, values: list[SSAValue]) -> None:
        b, (start, _, step) = Builder.at_start(self.loop.body), self.loop.bounds
        pointer, offset = b.offset(table, b.div(b.sub(self.counter, start), step), row), 0
        for value in values:
            assert isinstance(value.owner, Operation)
            remark(value.owner, NAME, "a value that all threads share comes from a table")
            align = None if offset % _ROW else _ROW
            replace(value, b.load(b.offset(pointer, offset), value.type, align=align))
            offset += size_of(value.type)
