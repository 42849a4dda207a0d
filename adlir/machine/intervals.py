"""A map from ranges of addresses to values."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from typing import Generic, TypeVar

END = 2**63
"""Beyond every address."""

Value = TypeVar("Value")


class Intervals(Generic[Value]):
    """A range is from `start` up to `end`. Neighbours with equal values become one."""

    __slots__ = ("ends", "starts", "values")

    def __init__(self) -> None:
        self.starts: list[int] = []
        self.ends: list[int] = []
        self.values: list[Value] = []

    def copy(self) -> Intervals[Value]:
        twin: Intervals[Value] = Intervals()
        twin.starts, twin.ends, twin.values = self.starts[:], self.ends[:], self.values[:]
        return twin

    @property
    def total(self) -> int:
        return sum(self.ends) - sum(self.starts)

    def meets(self, start: int, end: int) -> bool:
        k = bisect_right(self.ends, start)
        return k < len(self.starts) and self.starts[k] < end

    def around(self, start: int, end: int) -> Value | None:
        """The value of a range that holds all of this one."""
        k = bisect_right(self.starts, start) - 1
        return self.values[k] if k >= 0 and self.ends[k] >= end else None

    def within(self, start: int, end: int) -> list[tuple[int, int, Value]]:
        """The parts of the ranges that lie in this one."""
        starts, ends, values = self.starts, self.ends, self.values
        found = range(bisect_right(ends, start), bisect_left(starts, end))
        return [(max(starts[k], start), min(ends[k], end), values[k]) for k in found]

    def gap(self, address: int) -> tuple[int, int]:
        """The widest range with no value around an address that has none."""
        k = bisect_right(self.ends, address)
        return self.ends[k - 1] if k else 0, self.starts[k] if k < len(self.starts) else END

    def gaps(self) -> list[tuple[int, int]]:
        return list(zip([0, *self.ends], [*self.starts, END], strict=True))

    def remove(self, start: int, end: int) -> int:
        """Returns the position of the first range after this one."""
        starts, ends, values = self.starts, self.ends, self.values
        first, last = bisect_right(ends, start), bisect_left(starts, end)
        if first >= last:
            return first
        if starts[first] < start:
            if ends[first] > end:
                starts.insert(last, end)
                ends.insert(last, ends[first])
                values.insert(last, values[first])
            ends[first] = start
            first += 1
        if first < last and ends[last - 1] > end:
            last -= 1
            starts[last] = end
        del starts[first:last], ends[first:last], values[first:last]
        return first

    def remove_whole(self, start: int, end: int) -> None:
        """Removes the ranges that lie wholly in this one, and cuts none."""
        first, last = bisect_left(self.starts, start), bisect_right(self.ends, end)
        del self.starts[first:last], self.ends[first:last], self.values[first:last]

    def set(self, start: int, end: int, value: Value) -> None:
        starts, ends, values = self.starts, self.ends, self.values
        k = bisect_right(ends, start)
        if k < len(starts) and starts[k] < end:
            if starts[k] <= start and ends[k] >= end and values[k] == value:
                return
            k = self.remove(start, end)
        if k and ends[k - 1] == start and values[k - 1] == value:
            k -= 1
            ends[k] = end
        else:
            starts.insert(k, start)
            ends.insert(k, end)
            values.insert(k, value)
        if k + 1 < len(starts) and starts[k + 1] == end and values[k + 1] == value:
            del starts[k + 1], ends[k], values[k]
