"""Straight code as numbers: what it keeps in registers, and how often it would spill."""

from __future__ import annotations

from heapq import heappop, heappush
from itertools import accumulate
from typing import NamedTuple


class Item(NamedTuple):
    op: int
    """Its position in the block as that was."""
    ins: tuple[int, ...]
    outs: tuple[int, ...]
    is_cheap: bool
    """Whether it may be copied, or dropped. Then it has one result."""
    is_copy: bool = False


class Order(NamedTuple):
    items: list[Item]
    sizes: list[int]
    """Of each value, in registers. One that no item gives is there from the start."""

    def pressure(self) -> list[int]:
        """The registers in use before each item."""
        first = {value: k + 1 for k, item in enumerate(self.items) for value in item.outs}
        last = {value: k + 1 for k, item in enumerate(self.items) for value in item.ins}
        changes = [0] * (len(self.items) + 1)
        for value, end in last.items():
            changes[first.get(value, 0)] += self.sizes[value]
            changes[end] -= self.sizes[value]
        return list(accumulate(changes))[:-1]

    def spills(self, registers: int) -> int:
        """The words stored and loaded, if the value that is needed last always makes room."""
        coming: dict[int, list[int]] = {}
        for k in reversed(range(len(self.items))):
            for value in self.items[k].ins:
                coming.setdefault(value, []).append(k)
        held: dict[int, int] = {}
        furthest: list[tuple[int, int]] = []
        stored: set[int] = set()
        sizes, used, moved = self.sizes, 0, 0
        for item in self.items:
            for value in item.ins:
                coming[value].pop()
                if held.pop(value, None) is not None:
                    used -= sizes[value]
                elif value in stored:
                    moved += sizes[value]
            for value in (*item.ins, *item.outs):
                if uses := coming.get(value):
                    held[value], used = uses[-1], used + sizes[value]
                    heappush(furthest, (-uses[-1], value))
            while used > registers:
                when, value = heappop(furthest)
                if held.get(value) == -when:
                    del held[value]
                    used -= sizes[value]
                    moved += 0 if value in stored else sizes[value]
                    stored.add(value)
        return moved

    def without_dead_items(self) -> Order:
        needed: set[int] = set()
        items = []
        for item in reversed(self.items):
            if not item.is_cheap or item.outs[0] in needed:
                needed.update(item.ins)
                items.append(item)
        return Order(items[::-1], self.sizes)
