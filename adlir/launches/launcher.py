"""A kernel as a host program launches it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from adlir.dialects.signature import VECTOR_BYTES
from adlir.errors import AdlirError, Place
from adlir.job import Derivative
from adlir.launches.derivatives import Adjoint, Placed, Second, Tangent
from adlir.launches.linear import LinearShape, is_linear
from adlir.launches.patterns import Extent, Pattern, Slots
from adlir.launches.plans import Target, keep
from adlir.launches.runs import Queue
from adlir.launches.surveys import Aliasing, Surveyor, shifts_of
from adlir.launches.windows import Pointer, Window
from adlir.runtime.runner import Runner, picker
from adlir.variants import Entry, quoting

PLAIN = Derivative((), ())
_NULL = (None, -1, 0)
_MAX_PATTERNS = 1024


class Launcher:
    """Keep it from call to call: it remembers shapes. Its runs need the device to be current.

    Its slots are the kernel's parameters, and then a pointer for each of its `variables`.
    """

    def __init__(self, entry: Entry, runner: Runner, like: Derivative = PLAIN) -> None:
        _require_plain_pointers(entry)
        self.entry = entry = entry.with_variables_in_memory()
        self.slots = slots = entry.signature.slots
        self.pointers = [k for k, slot in enumerate(slots) if slot.pointee]
        cells = entry.signature.cells
        self.variables = [(k, cells[s.name]) for k, s in enumerate(slots) if s.is_variable]
        self._target = Target(entry, runner, like)
        self._surveyor = Surveyor(self._target)
        self._patterns: dict[Hashable, Pattern] = {}
        self._relevant: frozenset[int] = frozenset()
        self._shapes = picker(()), dict[Hashable, Shape]()
        self._vectors = picker(self.pointers) if entry.uses_vectors else None
        self.is_linear = is_linear(slots)

    def linear_shape(
        self, geometry: tuple[int, ...], words: Sequence[int], pointers: Sequence[Pointer | None]
    ) -> LinearShape:
        """As `shape`, for a kernel that `is_linear`."""
        given = dict(zip(self.pointers, pointers, strict=True))
        return LinearShape(self._target, geometry, words, given)

    def shape(
        self, geometry: tuple[int, ...], words: Sequence[int], pointers: Sequence[Pointer | None]
    ) -> Shape:
        """`pointers` has one for each of `self.pointers`, and None for null.

        Of their words only the remainders modulo 16 count. A launch that is sure to go out of
        bounds is refused.
        """
        pick, shapes = self._shapes
        places: Any = ()
        if pointers:
            whole: Any = [p or _NULL for p in pointers] if None in pointers else pointers
            owners, *places = zip(*whole, strict=False)
            if len(set(owners)) < len(owners):
                firsts: dict[Hashable, int] = {}
                places.append(tuple(map(firsts.setdefault, owners, range(len(owners)))))
        remainders = self._vectors and bytes([word % VECTOR_BYTES for word in self._vectors(words)])
        if found := shapes.get((geometry, pick(words), remainders, *places)):
            return found
        with quoting(self.entry.source):
            found = self._shape(geometry, words, pointers)
        if self._relevant is not self._surveyor.relevant:
            self._relevant = relevant = self._surveyor.relevant
            pick, shapes = self._shapes = picker([k for k in relevant if k < len(words)]), {}
        else:
            pick, shapes = self._shapes
        return keep(shapes, (geometry, pick(words), remainders, *places), found)

    def _shape(
        self, geometry: tuple[int, ...], words: Sequence[int], pointers: Sequence[Pointer | None]
    ) -> Shape:
        given = {k: p for k, p in zip(self.pointers, pointers, strict=True) if p is not None}
        nulls = tuple([k for k in self.pointers if k not in given])
        self.entry.signature.geometry(geometry[:3], geometry[3:6], geometry[6])
        windows, findings = self._surveyor.survey(geometry, words, given, nulls)
        places = [(k, given[k][2] - w.start, w.layout.size) for w in windows for k in w.slots]
        is_aligned = True
        for k, shift, _ in places:
            if words[k] % self.slots[k].align:
                cause = f"'{self.slots[k].name}' is not aligned to {self.slots[k].align} bytes"
                raise AdlirError(cause, self.entry.place)
            is_aligned &= not (self._vectors and (words[k] - shift) % VECTOR_BYTES)
        shifts, steps = shifts_of(places)
        aliasing = Aliasing(tuple([w.slots for w in windows if len(w.slots) > 1]), shifts, nulls)
        extents = tuple(map(_extent, windows))
        key = (geometry, aliasing, findings, extents, is_aligned)
        if (pattern := self._patterns.get(key)) is None:
            pattern = Pattern(self._target, *key, [*words, *steps])
            keep(self._patterns, key, pattern, _MAX_PATTERNS)
        at = Placed(pattern, windows, words, steps)
        pattern.forward.scratch(at.example)
        return Shape(at)


def _extent(window: Window) -> Extent:
    _, slots, start, end, read, written, is_overwritten, layout = window
    return Extent(slots, end - start, layout, bool(read), bool(written), is_overwritten)


def _require_plain_pointers(entry: Entry) -> None:
    for slot in entry.signature.slots:
        cell = entry.signature.cells.get(slot.parameter)
        if slot.members or (cell and cell.has_pointers):
            cause = f"host code cannot launch a kernel that finds pointers in '{slot.parameter}'"
            hint = "pass those pointers as arguments, or in a struct that is passed by value"
            raise AdlirError(cause, entry.place, hint)


class Shape:
    """Launches that differ only in addresses, in reals and in integers that index nothing."""

    windows: list[Window]
    unrepeatable: Place | None
    """Where a second run on the same data may go another way, at an atomic whose result is used."""
    measured: Slots
    """The windows whose addresses it takes for numbers."""

    def __init__(self, at: Placed) -> None:
        self.windows, self.unrepeatable = at.windows, at.pattern.findings.ticket
        self.measured = at.pattern.findings.measured
        self._at = at
        self._made: dict[Hashable, Any] = {}

    def forward(self, words: Sequence[int], queue: Queue) -> None:
        at = self._at
        at.pattern.forward([*words, *at.steps] if at.steps else words, queue, None)

    def influenced(self, varied: Slots) -> Slots:
        """The windows to which it may write something that depends on these."""
        return self._at.pattern.influenced(varied)

    def influencing(self, useful: Slots) -> Slots:
        """Those on which something that it writes to these windows may depend."""
        return self._at.pattern.influencing(useful)

    def needs(self, varied: Slots, useful: Slots) -> Slots:
        """The windows that `adjoint` reads, as they were before the launch. Subsets need less."""
        return self._at.pattern.needs(varied, useful)

    def tangent(self, varied: Slots) -> Tangent:
        found: Tangent = self._derivative(Tangent, varied)
        return found

    def adjoint(self, varied: Slots, useful: Slots, zero: Slots = frozenset()) -> Adjoint:
        """`varied` is about the contents before the launch, of written windows too.

        `useful` has the written windows whose adjoint may not be zero where they are written. The
        adjoint of a window in `zero` is zero throughout, whatever its memory holds. That of a
        window which is not `varied` is left undefined where it is written.
        """
        found: Adjoint = self._derivative(Adjoint, varied, useful, zero)
        return found

    def second(self, varied: Slots, useful: Slots) -> Second:
        found: Second = self._derivative(Second, varied, useful)
        return found

    def _derivative(self, *request: Any) -> Any:
        if (found := self._made.get(request)) is None:
            with quoting(self._at.pattern.target.entry.source):
                found = self._made[request] = request[0](self._at, *request[1:])
        return found
