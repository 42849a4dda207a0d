"""The parts of allocations that a launch may touch."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from adlir.dialects.signature import SCALAR_BYTES, Layout, Slot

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


class Use(NamedTuple):
    """What a kernel does through some pointers, in bytes from the first of them."""

    read: Span | None
    written: Span | None
    is_overwritten: bool
    is_measured: bool
    """Whether it takes their addresses for numbers, to compare or subtract them."""


ANYWHERE: Span = (-(2**62), 2**62)


def lead_first(group: Iterable[int], slots: Sequence[Slot]) -> tuple[int, ...]:
    """The first pointer's type must have a real wherever any of the others' has."""

    def rank(k: int) -> tuple[bool, bool, int]:
        layout = element(slots[k])
        return not layout.has_reals, not _is_uniform(layout), k

    return tuple(sorted(group, key=rank))


def element(slot: Slot) -> Layout:
    assert slot.pointee is not None
    return slot.pointee


def _is_uniform(layout: Layout) -> bool:
    """Whether it is a whole number of one scalar."""
    scalar, _, length = layout.fields[0] if len(layout.fields) == 1 else ("u8", 0, 0)
    return layout.size == length * SCALAR_BYTES[scalar]


def _clipped(span: Span | None, offset: int, nbytes: int) -> Span | None:
    if span is None:
        return None
    start, end = max(span[0] + offset, 0), min(span[1] + offset, nbytes)
    return (start, end) if start < end else None


def window_of(
    group: tuple[int, ...], use: Use, pointers: Mapping[int, Pointer], slots: Sequence[Slot]
) -> Window | None:
    """Of whole elements, as far as the allocation has them. None if nothing is reached."""
    lead, layout = group[0], element(slots[group[0]])
    _, nbytes, offset = pointers[lead]
    read, written = _clipped(use.read, offset, nbytes), _clipped(use.written, offset, nbytes)
    if not (spans := [span for span in (read, written) if span]):
        place = min(max(offset, 0), nbytes)
        empty = Window(lead, group, place, place, None, None, False, layout)
        return empty if use.is_measured else None
    low, high = min(spans)[0], max(spans[0][1], spans[-1][1])
    start, end = low - (low - offset) % layout.size, high + (offset - high) % layout.size
    if (start < 0 or end > nbytes) and _is_uniform(layout):
        layout = Layout.of(layout.fields[0].scalar)
        start, end = low - (low - offset) % layout.size, high + (offset - high) % layout.size
    if len(group) == 1:
        start, end = start + layout.size * (start < 0), end - layout.size * (end > nbytes)
        end = max(start, end)
    else:  # in a copy of the window, each pointer must be aligned too
        aligns = [(pointers[k][2], min(slots[k].align, 8)) for k in group]
        starts = (start - k * layout.size for k in range(8))
        start = next((s for s in starts if not any((at - s) % n for at, n in aligns)), -1)
        end = min(end, nbytes)
    if start > low or end < high:
        read, written = (s and _clipped((max(s[0], start), s[1]), 0, end) for s in (read, written))
    is_overwritten = use.is_overwritten and written == (start, end)
    return Window(lead, group, start, end, read, written, is_overwritten, layout)


def widened(window: Window, nbytes: int) -> Window:
    """All of the allocation, if little is missing, so that its parts do not come to differ."""
    size = window.layout.size
    is_most = 8 * (window.end - window.start) >= 7 * nbytes
    if not is_most or window.is_overwritten or window.start % size or nbytes % size:
        return window
    return window._replace(start=0, end=nbytes)


def merged(windows: Sequence[Window], measured: Collection[int]) -> list[set[int]]:
    """The sets of pointers that must share a window, of some windows in one allocation.

    Two that are only read must if both hold reals, since their adjoints are written.
    """
    sets = [set(window.slots) for window in windows]
    for (j, a), (k, b) in combinations(enumerate(windows), 2):
        overlaps = max(a.start, b.start) < min(a.end, b.end)
        matters = a.written or b.written or (a.layout.has_reals and b.layout.has_reals)
        if (overlaps and matters) or (a.slot in measured and b.slot in measured):
            old, new = sets[k], sets[j]
            new |= old
            sets = [new if found is old else found for found in sets]
    return list({id(found): found for found in sets}.values())
