"""Where the floating-point numbers are, in memory that has no type of its own."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import lcm
from typing import NamedTuple

from adlir.dialects.signature import SCALAR_BYTES, Layout, is_real


class Reals(NamedTuple):
    """Floating-point numbers among some bytes."""

    offset: int
    length: int
    """How many there are."""
    stride: int
    scalar: str

    @property
    def end(self) -> int:
        return self.offset + (self.length - 1) * self.stride + SCALAR_BYTES[self.scalar]


class Kind(NamedTuple):
    """Each of `fields` is a real at every address that leaves its remainder by `period`."""

    period: int
    fields: tuple[tuple[int, str], ...]

    def moved(self, distance: int) -> Kind:
        return _kind(self.period, [(at + distance, scalar) for at, scalar in self.fields])

    def reals(self, start: int, end: int, origin: int) -> list[Reals]:
        """Those that lie wholly in a range, with their offsets from `origin`."""
        found = []
        for remainder, scalar in self.fields:
            first = start + (remainder - start) % self.period
            length = (end - SCALAR_BYTES[scalar] - first) // self.period + 1
            if length > 0:
                found.append(Reals(first - origin, length, self.period, scalar))
        return found

    def cuts(self, address: int) -> bool:
        """Whether a real has bytes on both sides of an address."""
        return any(0 < (address - at) % self.period < SCALAR_BYTES[s] for at, s in self.fields)

    def holds(self, other: Kind, start: int, end: int) -> bool:
        """Whether each real of the other kind in a range is one of this kind too."""
        if other.cuts(start) or other.cuts(end):
            return False
        end = min(end, start + 2 * lcm(self.period, other.period))
        return all(
            ((found.offset + k * found.stride) % self.period, found.scalar) in self.fields
            for found in other.reals(start, end, 0)
            for k in range(found.length)
        )


def _kind(period: int, fields: Sequence[tuple[int, str]]) -> Kind:
    """With the shortest period for what is all one type, so that `float4` and `float` are alike."""
    scalars = {scalar for _, scalar in fields}
    if len(scalars) == 1 and len(fields) * SCALAR_BYTES[fields[0][1]] == period:
        period, fields = period // len(fields), fields[:1]
    return Kind(period, tuple(sorted((at % period, scalar) for at, scalar in fields)))


@lru_cache(1024)
def _of_layout(layout: Layout, phase: int) -> Kind:
    fields = [(phase + at, scalar) for at, scalar in layout.scalars() if is_real(scalar)]
    return _kind(layout.size, fields) if fields else Kind(1, ())


def kind_of(layout: Layout, address: int) -> Kind:
    """For an array that has an element at this address."""
    return _of_layout(layout, address % max(layout.size, 1))


def kinds_of(reals: Sequence[Reals], origin: int) -> list[tuple[int, int, Kind]]:
    """Ranges that hold these reals. Those that interleave share one."""
    groups: list[list[Reals]] = []
    end = 0
    for found in sorted(reals):
        if groups and found.offset < end:
            groups[-1].append(found)
        else:
            groups.append([found])
        end = max(end, found.end)
    ranges = []
    for group in groups:
        period = lcm(*(found.stride for found in group))
        fields = {
            ((origin + found.offset + at) % period, found.scalar)
            for found in group
            for at in range(0, period, found.stride)
        }
        last = max(found.end for found in group)
        ranges.append((origin + group[0].offset, origin + last, _kind(period, sorted(fields))))
    return ranges
