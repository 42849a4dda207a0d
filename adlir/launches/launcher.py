"""A kernel as a host program launches it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from adlir.errors import Place
from adlir.launches.windows import Pointer, Span, Window
from adlir.runtime.runner import Runner
from adlir.variants import Entry

Slots = frozenset[int]
"""Windows, and reals that are passed by value."""
Words = Sequence[int] | Mapping[int, int]
"""By slot."""
Scratch = Callable[[int], int]
"""Gives the address of so many bytes, aligned to 256, which are free again once the run returns."""


class Launcher:
    """Keep it from call to call: it remembers shapes. Its runs need the device to be current."""

    def __init__(
        self,
        entry: Entry,
        runner: Runner,
        disabled: tuple[str, ...] = (),
        deterministic: bool = False,
    ) -> None:
        self.entry = entry
        self.slots = entry.signature.slots
        self.pointers = [k for k, slot in enumerate(self.slots) if slot.pointee]

    def shape(
        self, geometry: tuple[int, ...], words: Sequence[int], pointers: Sequence[Pointer | None]
    ) -> Shape:
        """`pointers` has one for each of `self.pointers`, and None for null."""
        raise NotImplementedError


class Shape:
    """Launches that differ only in addresses, in reals and in integers that index nothing."""

    windows: list[Window]
    unrepeatable: Place | None
    """Where a second run on the same data may go another way, at a returned atomic or a clock."""

    def forward(self, words: Sequence[int], stream: int) -> None:
        raise NotImplementedError

    def influenced(self, varied: Slots) -> Slots:
        """The windows to which it may write something that depends on these."""
        raise NotImplementedError

    def influencing(self, useful: Slots) -> Slots:
        """Those on which something that it writes to these windows may depend."""
        raise NotImplementedError

    def needs(self, varied: Slots, useful: Slots) -> Slots:
        """The windows that `adjoint` reads, as they were before the launch. Subsets need less."""
        raise NotImplementedError

    def tangent(self, varied: Slots) -> Tangent:
        raise NotImplementedError

    def adjoint(self, varied: Slots, useful: Slots, zero: Slots = frozenset()) -> Adjoint:
        """`varied` is about the contents before the launch, of written windows too.

        `useful` has the written windows whose adjoint may not be zero where they are written. The
        adjoint of a window in `zero` is zero throughout, whatever its memory holds. That of a
        window which is not `varied` is left undefined where it is written.
        """
        raise NotImplementedError

    def second(self, varied: Slots, useful: Slots) -> Second:
        raise NotImplementedError


class Tangent:
    """The launch itself, which also updates the tangents in place."""

    windows: Slots
    """Those whose tangents must be in memory: zeros, if they are not varied."""
    scratch: int

    def __call__(
        self, words: Sequence[int], tangents: Words, stream: int, scratch: Scratch
    ) -> None:
        """`tangents` is like `words`, for `self.windows` and the varied reals."""
        raise NotImplementedError


class Adjoint:
    """Updates the adjoints in place, and leaves the primal as it is."""

    windows: Slots
    """Those whose adjoints need memory. All of each holds its adjoint afterwards, except:"""
    cleared: list[tuple[int, Span]]
    """These parts are now zero, though their memory has not been written."""
    scalars: dict[int, int]
    """For each varied real, the offset of its gradient, of its own type, among the `sums`."""
    sums: int
    """The bytes of those."""
    scratch: int
    """The bytes that it asks for, once. A tape whose length depends on data may ask again."""

    def __call__(
        self, words: Sequence[int], adjoints: Words, sums: int, stream: int, scratch: Scratch
    ) -> None:
        """Adds to the buffer at `sums`. Of the windows in `words`, only the needed ones count."""
        raise NotImplementedError


class Second:
    """An `Adjoint` with nothing taken for zero or `cleared`, and the tangent of all that it does.

    It reads the primal of `needs`, and the tangents of those among them that are varied.
    """

    windows: Slots
    scalars: dict[int, int]
    sums: int
    scratch: int

    def __call__(
        self,
        words: Sequence[int],
        tangents: Words,
        adjoints: tuple[Words, Words],
        sums: tuple[int, int],
        stream: int,
        scratch: Scratch,
    ) -> None:
        """`adjoints` and `sums` are each the adjoint's own, and then their tangents."""
        raise NotImplementedError
