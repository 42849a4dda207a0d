"""A checked call, and the numbering of its rows and columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from adlir.dialects.signature import Layout, is_real
from adlir.job import Derivative, Job, Mode
from adlir.runtime.arguments import Call, Groups
from adlir.runtime.runner import Runner
from adlir.variants import Entry

Slices = dict[str, slice]


@dataclass
class Problem:
    """A name stands for its floating-point numbers, in the order in which they lie in memory."""

    entry: Entry
    call: Call
    runner: Runner
    wrt: tuple[str, ...]
    of: tuple[str, ...]
    same: Groups

    @staticmethod
    def bind(entry: Entry, wrt: tuple[str, ...], of: tuple[str, ...], *launch: Any) -> Problem:
        """`launch` is the grid, the block, the arguments and the dynamic shared memory."""
        call = entry.signature.bind(*launch)
        same = entry.signature.same(call, entry.signature.written | set(of))
        return Problem(entry, call, entry.runner(call), wrt, of, same)

    def job(self, mode: Mode, target: str | None = None) -> Job:
        derivative = Derivative(self.wrt, self.of, mode=mode)
        block, aligned = self.call.geometry[3:6], self.entry.is_aligned(self.call.values)
        return Job(target or self.runner.target, block, derivative, self.same, aligned=aligned)

    def layout(self, name: str) -> Layout:
        """Of one element, or of a parameter that is passed by value."""
        layout = self.entry.signature.buffer(name).pointee
        assert layout is not None
        return layout

    def count(self, name: str) -> int:
        """How many rows or columns it has. A null pointer has none."""
        layout = self.layout(name)
        reals = sum(field.length for field in layout.fields if is_real(field.scalar))
        if name in self.call.arrays:
            return reals * (self.call.arrays[name].nbytes // layout.size)
        return 0 if self.call.values.get(name, 0) is None else reals

    def spans(self, names: tuple[str, ...]) -> dict[str, range]:
        """The rows or columns of each name, when they follow one another."""
        spans, end = {}, 0
        for name in names:
            spans[name] = range(end, end := end + self.count(name))
        return spans

    def slices(self, names: tuple[str, ...]) -> Slices:
        return {name: slice(span.start, span.stop) for name, span in self.spans(names).items()}
