"""A thread that walks along a row of its own takes 16 bytes at a time.

    Before:  for k < n { s += row[k] }
    After:   m = if row is aligned { n - n % 8 } else { 0 }
             for k < m step 8 { two 16-byte loads;  eight additions };  for m <= k < n { as before }

The lanes' rows lie apart, so an access costs the same whatever its width. The iterations keep their
order, and only the loads that `batches` would move come early.
"""

from __future__ import annotations

from functools import reduce

from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.dialects.signature import VECTOR_BYTES
from adlir.passes.analysis.indices.algebra import Form
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.ranges import no_wrap_conditions
from adlir.passes.analysis.uniformity import Level, Uniformity
from adlir.passes.support.builder import Builder, Values
from adlir.passes.support.regions import Loop, body_ops, erase, keep_rolled
from adlir.passes.support.slices import slice_of
from adlir.passes.support.values import (
    accessed_type,
    contains,
    is_speculatable,
    size_of,
    to_attribute,
)


class Rows:
    """The accesses of a loop that move by one element in each iteration."""

    def __init__(self, loop: Loop, forms: Forms, uniformity: Uniformity) -> None:
        self.loop = loop
        self.strides: dict[Operation, int] = {}
        self.steps: dict[Operation, None] = {}
        self.conditions: list[str] = []
        counting = forms.counting(loop.op)
        for op in body_ops(loop.body):
            if not counting or type(op) not in (mem.LoadOp, mem.StoreOp) or op.properties:
                continue
            root, offset = forms.address(op.operands[0])
            stride, size = offset.digits.get(counting.counter), size_of(accessed_type(op))
            is_global = root.owner is forms.launch.body
            if not (is_global and stride and stride.number in (size, -size) and size >= 4):
                continue
            others = (offset - Form.of(counting.counter) * stride).all_digits
            steps = slice_of(op.operands[:1], loop.is_given, is_speculatable)
            conditions = no_wrap_conditions(op, forms)
            if counting.counter in others or offset.is_opaque or not steps or conditions is None:
                continue
            self.strides[op] = (stride.number or 0) * (-1 if counting.is_reversed else 1)
            self.steps |= dict.fromkeys(steps)
            self.conditions += conditions
        self.is_own = any(uniformity[op.operands[0]] == Level.THREAD for op in self.strides)

    def suits(self, length: int) -> bool:
        """Lanes whose rows are aligned differently part ways, so they must not work together."""
        if contains(self.loop.op, simt.WarpOp, simt.ActiveMaskOp):
            return False
        return self.is_own and all(length * s % VECTOR_BYTES == 0 for s in self.strides.values())

    def rewrite(self, early: dict[Operation, list[Operation]], length: int) -> None:
        loop, b = self.loop, Builder.before(self.loop.op)
        steps = list(self.steps | {op: None for found in early.values() for op in found})
        trips = b.op(ad.TripsOp, *loop.bounds, to=i64)
        firsts = b.iteration(loop, b.const(0, i64), steps)
        edges = (
            b.op(mem.AddressOp, b.offset(firsts[op.operands[0]], max(0, -stride)), to=i64)
            for op, stride in self.strides.items()
        )
        is_aligned = b.compare("eq", b.and_(reduce(b.or_, edges), VECTOR_BYTES - 1), 0)
        whole = b.select(is_aligned, b.and_(trips, -length), 0)

        def batch(b: Builder, first: SSAValue, carried: Values) -> Values:
            renamings = [b.iteration(loop, b.add(first, k), steps) for k in range(length)]
            starts = {op: renamings[0][op.operands[0]] for op in self.strides}

            def copy(op: Operation, k: int) -> None:
                b.copy(op, renamings[k])
                if stride := self.strides.get(op):
                    twin = b.block.last_op
                    assert twin is not None
                    twin.operands[0] = Builder.before(twin).offset(starts[op], k * stride)
                    if (k * stride + min(0, stride)) % VECTOR_BYTES == 0:
                        twin.properties["align"] = to_attribute(VECTOR_BYTES)

            for op in early:
                for k in range(length):
                    copy(op, k)
            for k, renaming in enumerate(renamings):
                renaming.update(zip(loop.carried, carried, strict=True))
                for op in body_ops(loop.body):
                    if op not in early and op not in steps:
                        copy(op, k)
                carried = [renaming.get(value, value) for value in loop.nexts]
            return carried

        def single(b: Builder, number: SSAValue, carried: Values) -> Values:
            renaming = b.iteration(loop, number) | dict(zip(loop.carried, carried, strict=True))
            return b.copy_body(loop.body, renaming)

        batches = b.loop((0, whole, length), loop.inits, batch)
        keep_rolled(batches)
        erase(loop.op, *b.loop((whole, trips, 1), batches.results, single).results)
