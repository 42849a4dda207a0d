"""The tangent, the adjoint and the second-order run of a launch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from adlir.dialects.signature import INTO, SEED, TANGENT, VECTOR_BYTES, Layout
from adlir.errors import AdlirError
from adlir.launches.patterns import Pattern, Slots
from adlir.launches.runs import Binding, Output, Queue, Run, Scratch
from adlir.launches.windows import Span, Window, element
from adlir.runtime.runner import picker

Words = Sequence[int] | Mapping[int, int]
"""By slot."""


def _shared(pattern: Pattern, kind: type, *request: Slots) -> object:
    if (key := (kind, *request)) not in pattern.made:
        pattern.made[key] = kind(pattern, *request)
    return pattern.made[key]


def _take_tangents(pattern: Pattern, binding: Binding, slots: Sequence[int]) -> None:
    for k in slots:
        extent = pattern.extents.get(k)
        binding.add(extent and extent.size, TANGENT + pattern.slots[k].name)


class _Along:
    """A `Tangent`, for all shapes of a pattern."""

    def __init__(self, pattern: Pattern, varied: Slots) -> None:
        inputs, outputs = pattern.active(varied, pattern.written)
        emptied = varied & pattern.overwritten - outputs
        self.windows = (inputs | outputs | emptied) - pattern.reals
        self.emptied = sorted(emptied)
        self.pick = picker(order := sorted(inputs | outputs))
        if not outputs:
            self.run = pattern.forward
            return
        binding = pattern.binding()
        _take_tangents(pattern, binding, order)
        for k in outputs:
            name = pattern.slots[k].name
            binding.outputs[name] = Output(binding.positions[TANGENT + name], None, k not in varied)
        in_place = pattern.names(outputs)
        options = {"primal": True, "mode": "jvp", "in_place": in_place}
        self.run = pattern.run(pattern.derivative(inputs, outputs, **options), binding)


class _Sums:
    """Where the gradients of the reals lie. A struct's are laid out as the struct is."""

    def __init__(self, pattern: Pattern, reals: Slots) -> None:
        signature = pattern.target.entry.signature
        self.parts: dict[str, tuple[int, Layout]] = {}
        self.size = 0
        for name in pattern.names(reals):
            layout = element(signature.buffer(name))
            self.parts[name] = self.size, layout
            self.size += layout.size + -layout.size % VECTOR_BYTES
        slots = {k: pattern.slots[k] for k in reals}
        self.scalars = {k: self.parts[s.gradient][0] + s.offset for k, s in slots.items()}


class _Back:
    """An `Adjoint`, for all shapes of a pattern."""

    def __init__(self, pattern: Pattern, varied: Slots, useful: Slots, zero: Slots) -> None:
        useful -= zero
        self.inputs, self.outputs = inputs, outputs = pattern.active(varied, useful)
        self.windows = (inputs | outputs) - pattern.reals
        self.unchanged = outputs & pattern.overwritten - inputs
        self.cleared = sorted(varied & useful & pattern.overwritten)
        self.sums = _Sums(pattern, varied & pattern.reals)
        self.pick = picker(order := sorted(self.windows))
        names = pattern.names(inputs & pattern.reals)
        self.starts = [self.sums.parts[name][0] for name in names]
        self.run: Run | None = None
        if not inputs:
            return
        binding = pattern.binding()
        binding.absent = pattern.names(pattern.unkept(varied, useful))
        binding.expendable = [
            SEED + name for name in pattern.names(outputs - inputs - self.unchanged)
        ]
        for k in order:
            name, extent = pattern.slots[k].name, pattern.extents[k]
            position = binding.add(extent.size, SEED + name, INTO + name)
            is_added = k not in zero and k not in outputs
            binding.outputs[name] = Output(position, extent.layout if is_added else None)
        for name in names:
            binding.add(self.sums.parts[name][1].size, INTO + name)
        into = pattern.names(inputs - zero - pattern.written)
        in_place = pattern.names(inputs & pattern.written - zero)
        derivative = pattern.derivative(inputs, outputs, into=into, in_place=in_place)
        self.run = pattern.run(derivative, binding)


class _Curvature:
    """Adds to the adjoints' tangents what comes from the tangents of the primal."""

    def __init__(self, pattern: Pattern, varied: Slots, useful: Slots) -> None:
        if place := pattern.findings.nonlinear_rule:
            cause = "this reverse rule is not linear in the adjoint"
            raise AdlirError(f"{cause}, so a host function has no second derivative", place)
        inputs = varied & pattern.influencing(useful)
        outputs, needs = useful & pattern.influenced(varied), pattern.needs(varied, useful)
        moving, sums = inputs & (needs | pattern.reals), _Sums(pattern, varied & pattern.reals)
        names = pattern.names(inputs & pattern.reals)
        self.starts = [sums.parts[name][0] for name in names]
        self.picks = [picker(sorted(s)) for s in (moving, outputs, inputs - pattern.reals)]
        self.run: Run | None = None
        if not moving:
            return
        binding, lost = pattern.binding(), pattern.names(frozenset(pattern.extents) - needs)
        binding.absent = [*lost, *(TANGENT + name for name in lost)]
        _take_tangents(pattern, binding, sorted(moving))
        for k in inputs - moving:
            binding.sizes[TANGENT + pattern.slots[k].name] = pattern.extents[k].size
        for k in sorted(outputs):
            binding.add(pattern.extents[k].size, SEED + pattern.slots[k].name)
        for k in sorted(inputs - pattern.reals):
            output = Output(binding.add(None), pattern.extents[k].layout)
            binding.outputs[pattern.slots[k].name] = output
        for name in names:
            binding.outputs[name] = Output(binding.add(None), sums.parts[name][1])
        self.run = pattern.run(pattern.derivative(inputs, outputs, mode="hvp"), binding)


class _Zeroing:
    """Zeroes the twins of what some windows have written."""

    def __init__(
        self, pattern: Pattern, windows: Mapping[int, Window], slots: Sequence[int]
    ) -> None:
        spans = [(k, windows[k].start, windows[k].written or (0, 0)) for k in slots]
        fill = pattern.target.runner.fill
        self._parts = [(k, a - start, fill([(0, b - a)])) for k, start, (a, b) in spans]

    def __call__(self, twins: Words, queue: Queue) -> None:
        for slot, offset, steps in self._parts:
            queue.run(steps, [twins[slot] + offset], (0,))


class Placed:
    """A pattern, and where one launch has its windows and its pointers."""

    __slots__ = ("example", "pattern", "steps", "windows")

    def __init__(
        self, pattern: Pattern, windows: list[Window], words: Sequence[int], steps: list[int]
    ) -> None:
        self.pattern = pattern
        self.windows = windows
        self.steps = steps
        """Those of the shifts."""
        self.example = [*words, *steps]

    def by_slot(self) -> dict[int, Window]:
        return {window.slot: window for window in self.windows}


class Tangent:
    """The launch itself, which also updates the tangents in place."""

    windows: Slots
    """Those whose tangents must be in memory: zeros, if they are not varied."""
    scratch: int

    def __init__(self, at: Placed, varied: Slots) -> None:
        along = _shared(at.pattern, _Along, varied)
        assert isinstance(along, _Along)
        self._along, self._steps = along, at.steps
        self._zero = _Zeroing(at.pattern, at.by_slot(), along.emptied)
        self.windows, self.scratch = along.windows, along.run.scratch(at.example)

    def __call__(
        self, words: Sequence[int], tangents: Words, queue: Queue, scratch: Scratch
    ) -> None:
        """`tangents` is like `words`, for `self.windows` and the varied reals."""
        self._along.run([*words, *self._steps, *self._along.pick(tangents)], queue, scratch)
        self._zero(tangents, queue)


class Adjoint:
    """Updates the adjoints in place, and leaves the primal as it is."""

    windows: Slots
    """Those whose adjoints need memory. All of each holds its adjoint afterwards, except:"""
    unchanged: Slots
    """These are only read, and the caller takes them for zero."""
    cleared: list[tuple[int, Span]]
    """These parts are now zero, though their memory has not been written."""
    scalars: dict[int, int]
    """For each varied real, the offset of its gradient, of its own type, among the `sums`."""
    sums: int
    """The bytes of those."""
    scratch: int
    """The bytes that it asks for, once. A tape whose length depends on data may ask again."""

    def __init__(self, at: Placed, varied: Slots, useful: Slots, zero: Slots) -> None:
        back = _shared(at.pattern, _Back, varied, useful, zero)
        assert isinstance(back, _Back)
        self._back, self._steps, self.unchanged = back, at.steps, back.unchanged
        self.windows, self.scalars, self.sums = back.windows, back.sums.scalars, back.sums.size
        self.cleared = [
            (w.slot, w.written) for w in at.windows if w.written and w.slot in back.cleared
        ]
        self.scratch = back.run.scratch(at.example) if back.run else 0

    def __call__(
        self, words: Sequence[int], adjoints: Words, sums: int, queue: Queue, scratch: Scratch
    ) -> None:
        """Adds to the buffer at `sums`. Of the windows in `words`, only the needed ones count."""
        back = self._back
        if back.run:
            given = [*words, *self._steps, *back.pick(adjoints)]
            for start in back.starts:
                given.append(sums + start)
            back.run(given, queue, scratch)


class Second:
    """An `Adjoint` with nothing taken for zero or `cleared`, and the tangent of all that it does.

    It reads the primal of `needs`, and the tangents of those among them that are varied.
    """

    windows: Slots
    scalars: dict[int, int]
    sums: int
    scratch: int

    def __init__(self, at: Placed, varied: Slots, useful: Slots) -> None:
        curvature = _shared(at.pattern, _Curvature, varied, useful)
        assert isinstance(curvature, _Curvature)
        self._curvature, self._steps = curvature, at.steps
        self._first = first = Adjoint(at, varied, useful, frozenset())
        cleared = [slot for slot, _ in first.cleared]
        self._zero = _Zeroing(at.pattern, at.by_slot(), cleared)
        self.windows = first.windows.union(cleared)
        self.scalars, self.sums = first.scalars, first.sums
        self.scratch = max(first.scratch, curvature.run.scratch(at.example) if curvature.run else 0)

    def __call__(
        self,
        words: Sequence[int],
        tangents: Words,
        adjoints: tuple[Words, Words],
        sums: tuple[int, int],
        queue: Queue,
        scratch: Scratch,
    ) -> None:
        """`adjoints` and `sums` are each the adjoint's own, and then their tangents."""
        start = scratch(self.scratch) if self.scratch else 0

        def reuse(nbytes: int) -> int:
            return start if nbytes <= self.scratch else scratch(nbytes)

        # The adjoint is linear in its seeds, so their tangents go through it as they do.
        self._first(words, adjoints[1], sums[1], queue, reuse)
        if (curvature := self._curvature).run:
            twins = zip(curvature.picks, (tangents, *adjoints), strict=True)
            given = [*words, *self._steps, *(word for pick, some in twins for word in pick(some))]
            curvature.run([*given, *(sums[1] + at for at in curvature.starts)], queue, reuse)
        self._first(words, adjoints[0], sums[0], queue, reuse)
        for some in adjoints:
            self._zero(some, queue)
