"""The parts of allocations that a launch may touch."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from adlir.dialects.signature import Layout

Span = tuple[int, int]
"""The first of some bytes of an allocation, and the one after the last."""

Pointer = tuple[Hashable, int, int]
"""An allocation's identity, its bytes, and an offset in it."""


class Window(NamedTuple):
    """What some pointers into one allocation reach. It overlaps no window that is written."""

    slot: int
    """The pointer that it goes by."""
    slots: tuple[int, ...]
    start: int
    end: int
    read: Span | None
    """Where the launch may use what it finds; an atomic addition does."""
    written: Span | None
    is_overwritten: bool
    """Whether all of `written` surely is, and nothing is read."""
    layout: Layout
    """Of the elements, the first of which is at `start`."""
