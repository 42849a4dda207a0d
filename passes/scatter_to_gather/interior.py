"""Far from the borders, bounds tests are known and addresses are linear in the position."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from math import gcd

from xdsl.dialects.builtin import i1, i64
from xdsl.ir import Attribute, Operation, SSAValue

from adlir.passes.analysis.indices.algebra import Form, Poly
from adlir.passes.analysis.indices.cases import holds_midway
from adlir.passes.analysis.indices.ranges import Range, Ranges
from adlir.passes.analysis.memory import Memory
from adlir.passes.scatter_to_gather.frame import Frame, Point
from adlir.passes.scatter_to_gather.positions import Linear
from adlir.passes.scatter_to_gather.replay import (
    Leaf,
    Leaves,
    Load,
    assume,
    iteration_test,
    windows_around,
)
from adlir.passes.scatter_to_gather.stencil import Box, Stencil
from adlir.passes.support.builder import Builder
from adlir.passes.support.values import accessed_type, number, size_of


class Interior:
    """Each thing that it takes as known narrows the *core*, the positions at which all are true.

    With `is_loose` it takes nothing as known along the first axis, so that whole warps qualify.
    """

    def __init__(self, stencil: Stencil, memory: Memory, others: Leaves, is_loose: bool) -> None:
        self.stencil = stencil
        self.memory = memory
        self.others = others
        self.is_loose = is_loose
        self.lows = [[low] for low, _ in stencil.sources]
        self.highs = [[high] for _, high in stencil.sources]
        self.linear_loads: set[Operation] = set()
        self.margins: dict[tuple[Poly, ...], tuple[list[Poly], list[Poly]]] = {}
        """For the steps of an origin, the bounds on it that keep accesses within their buffers."""
        self.leaf = cache(self._leaf)

    def keep(self, op: Operation, slacks: Sequence[Form], *forms: Form) -> bool:
        """Narrows the core so that no slack is negative at `op`. No form may wrap there."""
        stencil, ranges, bounds = self.stencil, Ranges(self.stencil.forms), []
        for slack in slacks:
            if (found := stencil.positions.match(slack, windows_around(stencil, op))) is None:
                return False
            k, sign, rest = found
            if sign and self.is_loose and k == stencil.positions.axes[0]:
                return False
            least = ranges.of(rest)[0]
            if sign:
                bounds.append((self.lows[k], least * -1) if sign > 0 else (self.highs[k], least))
            else:
                ranges.require(0, least)
        if any(map(stencil.launch.fails, ranges.conditions)):
            return False
        if not assume(stencil, op, *slacks, *forms) or stencil.launch.decide(ranges.conditions):
            return False
        for ends, bound in bounds:
            ends.append(bound)
        return True

    def is_entered(self, loop: Operation) -> bool:
        return self.keep(loop, [iteration_test(self.stencil, loop)])

    def _leaf(self, value: SSAValue) -> Leaf | None:
        if (leaf := self.others(value)) or not isinstance(op := value.owner, Operation):
            return leaf
        return self.load(op) if self.memory.is_constant(op) else self.truth(op, value)

    def truth(self, op: Operation, value: SSAValue) -> Leaf | None:
        stencil = self.stencil
        test, is_negated = stencil.forms.test(value) or (None, False)
        found = test and stencil.positions.match(test.gap, windows_around(stencil, op))
        ranges = stencil.path(next(iter(stencil.sites))).ranges
        for slacks, holds in test.outcomes[:2] if test and found and found[1] else ():
            if holds_midway(slacks[0], ranges) and self.keep(op, slacks):
                return lambda frame, b, point: b.const(holds != is_negated, i1)
        return None

    def load(self, op: Operation) -> Leaf | None:
        """All neighbours that make this load of one element then make it through one pointer."""
        stencil = self.stencil
        root, offset = stencil.forms.address(op.operands[0])
        main = stencil.main_form(op) if root.owner is stencil.launch.body else None
        linear = main and stencil.positions.linear(main[0], windows_around(stencil, op))
        if not (main and linear):
            return None
        if not self.keep(op, [s for case in main[1].values() for s in case.slacks], offset):
            return None
        self.linear_loads.add(op)
        kind = accessed_type(op)
        align: Attribute | int | None = op.properties.get("align")
        if self.is_loose and (promised := number(op, "align")) > size_of(kind):
            # It runs whatever its guards say, and the alignment may rest on them.
            parts = (*linear.steps, linear.rest.base, *linear.rest.digits.values())
            known = gcd(promised, *(k for part in parts for k in part.terms.values()))
            align = known if known > size_of(kind) else None

        def load(frame: Frame, b: Builder, point: Point) -> SSAValue:
            size = size_of(kind) if self.is_loose else 0
            pointer = self.pointer(frame, b, point, root, linear, size)
            return b.load(pointer, kind, align=align)

        return Load(load)

    def pointer(
        self, frame: Frame, b: Builder, point: Point, root: SSAValue, at: Linear, size: int
    ) -> SSAValue:
        """Sees to it that `size` bytes there lie in the buffer, even if the kernel skips them."""
        launch = self.stencil.launch
        rest = sum((k * step for k, step in zip(point.shift, at.steps, strict=True)), at.rest)
        if size and not rest.digits:
            lows, highs = self.margins.setdefault(at.steps, ([], []))
            lows.append(rest.base * -1)
            highs.append(Poly(launch.bytes_in(root)) - rest.base - size)
        fixed = rest.base.terms.get((), 0)
        pointer = frame.top.offset(frame.argument(root), frame.origin(point.base, at.steps))
        moving = frame.plus(b, b.const(0, i64), rest - Form(fixed), point.counters)
        return b.offset(b.offset(pointer, moving), fixed)

    def cores(self) -> Box:
        """The core, with any bounds on a coordinate that is split passed on to its quotient."""
        positions, ranges = self.stencil.positions, self.stencil.ranges

        def bounds(k: int) -> tuple[Poly, Poly]:
            return ranges.extreme("max", self.lows[k]), ranges.extreme("min", self.highs[k])

        for whole, base, divisor, _, quotient in positions.splits:
            low, high = bounds(whole)
            self.lows[quotient].append(ranges.floor(low + base + divisor - 1, divisor))
            self.highs[quotient].append(ranges.floor(high + base + 1, divisor) - 1)
        return [self.clipped(bounds(k), self.stencil.sources[k]) for k in positions.axes]

    def clipped(self, span: Range, limits: Range) -> Range:
        """An empty range may have its ends anywhere, even beyond an i32."""
        extreme = self.stencil.ranges.extreme
        return extreme("min", [span[0], limits[1] + 1]), extreme("max", [span[1], limits[0] - 1])

    def owners(self) -> Box:
        """Those whose neighbours all lie in the core, and for which no ghost stands."""
        stencil, extreme, box = self.stencil, self.stencil.ranges.extreme, []
        for k, (low, high) in enumerate(self.cores()):
            (least, most), (first, last) = stencil.shifts[k], stencil.owners[k]
            lows, highs = [first, low, low + most], [last, high, high + least]
            if k in stencil.across:
                lows, highs = [first, low + most], [last, high + least]
            elif k in stencil.borders:
                reach = extreme("max", [most, least * -1, Poly()]) + 1
                lows, highs = [*lows, first + reach], [*highs, last - reach]
            elif self.is_loose and k == 0:
                lows, highs = [first], [last]
            box.append(self.clipped((extreme("max", lows), extreme("min", highs)), (first, last)))
        return box

    def bounds_tests(self, frame: Frame, base: tuple[SSAValue, ...]) -> Iterable[SSAValue]:
        extreme = self.stencil.ranges.extreme
        for steps, (lows, highs) in self.margins.items():
            span = extreme("max", lows), extreme("min", highs)
            yield frame.is_within(frame.top, frame.origin(base, steps), span)
