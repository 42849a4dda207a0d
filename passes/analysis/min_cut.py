"""The cheapest set of nodes that separates the sources of a graph from its sinks."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from math import inf
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def min_cut(
    inputs: Mapping[Node, Iterable[Node] | None],
    sinks: Iterable[Node],
    cost: Callable[[Node], int],
) -> set[Node]:
    """`inputs` gives each node's predecessors, or None for a source.

    Of equally cheap cuts, this is the one nearest the sinks. The flow runs from the sinks to the
    sources, and each node is an edge from its side 0 to its side 1.
    """
    room: dict[Hashable, dict[Hashable, float]] = defaultdict(dict)

    def connect(tail: Hashable, head: Hashable, capacity: float) -> None:
        room[tail][head] = capacity
        room[head].setdefault(tail, 0)

    head: Hashable
    for node, predecessors in inputs.items():
        connect((node, 0), (node, 1), cost(node))
        for head in ["end"] if predecessors is None else [(p, 0) for p in predecessors]:
            connect((node, 1), head, inf)
    for sink in sinks:
        connect("start", (sink, 0), inf)

    while True:
        came_from: dict[Hashable, Hashable] = {"start": None}
        queue: deque[Hashable] = deque(["start"])
        while queue:
            tail = queue.popleft()
            for head, capacity in room[tail].items():
                if capacity > 0 and head != "end" and head not in came_from:
                    came_from[head] = tail
                    queue.append(head)
        if not (lasts := [tail for tail in came_from if "end" in room[tail]]):
            return {n for n in inputs if (n, 0) in came_from and (n, 1) not in came_from}
        for head in lasts:  # one search serves all the paths that still have room
            path: list[tuple[Hashable, Hashable]] = []
            while head != "start" and room[came_from[head]][head] > 0:
                path.append((came_from[head], head))
                head = came_from[head]
            amount = min(room[tail][head] for tail, head in path) if head == "start" else 0
            for tail, head in path:
                room[tail][head] -= amount
                room[head][tail] += amount
