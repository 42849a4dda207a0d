"""Chooses which values to keep across a point of an order, and which to compute again after it."""

from __future__ import annotations

from adlir.passes.rematerialize.orders import Item, Order

SPILL = 4
"""What moving one register to or from local memory costs, in arithmetic operations."""
KEPT = 3
"""What a cut charges for keeping one register."""
POINTS = 16
"""How many are tried in a round."""
_LEAST_GAIN = 0.002
_MOST_ITEMS = 1_500_000
"""Of all the orders that are tried. It bounds the time that the search takes."""
_ENDLESS = 2**30


def improved(order: Order, registers: int) -> Order:
    """The same order, unless another would run sooner."""

    def cost(order: Order) -> int:
        return len(order.items) + SPILL * order.spills(registers)

    tried = 0
    while (tried := tried + POINTS * len(order.items)) <= _MOST_ITEMS:
        if not (crowded := [k for k, used in enumerate(order.pressure()) if used > registers]):
            break
        points = {crowded[len(crowded) * k // (POINTS + 1)] for k in range(1, POINTS + 1)}
        best = min((_cut_at(order, k) for k in sorted(points)), key=cost)
        if cost(best) > (1 - _LEAST_GAIN) * cost(order):
            break
        order = best
    return order


def _cut_at(order: Order, point: int) -> Order:
    repeated, sizes = _repeated(order, point), order.sizes[:]
    items, copies = order.items[:point], dict[int, int]()

    def provided(value: int) -> int:
        if value in repeated and value not in copies:
            ins = tuple(map(provided, repeated[value].ins))
            copies[value] = len(sizes)
            items.append(Item(repeated[value].op, ins, (len(sizes),), True, True))
            sizes.append(sizes[value])
        return copies.get(value, value)

    for item in order.items[point:]:
        ins = tuple(map(provided, item.ins))
        items.append(item if ins == item.ins else item._replace(ins=ins))
    return Order(items, sizes).without_dead_items()


def _repeated(order: Order, point: int) -> dict[int, Item]:
    """By a minimum cut. A value has two nodes, and is on the sink's side of the first if it is
    computed again, and of the second if it is at hand after the point."""
    from scipy.sparse import csgraph, csr_array

    later = {value for item in order.items[point:] for value in item.outs}
    needed = {value for item in order.items[point:] for value in item.ins} - later
    makers = {item.outs[0]: item for item in order.items[:point] if item.is_cheap}
    source, sink = 2 * len(order.sizes), 2 * len(order.sizes) + 1
    edges = {(2 * value + 1, sink): _ENDLESS for value in needed}
    pending = list(needed)
    while pending:
        value = pending.pop()
        edges[2 * value, 2 * value + 1] = KEPT * order.sizes[value]
        edges[source, 2 * value] = 1 if value in makers else _ENDLESS
        for operand in makers[value].ins if value in makers else ():
            edges[2 * operand + 1, 2 * value] = _ENDLESS
            pending += [] if operand in needed else [operand]
            needed.add(operand)
    ends = tuple(zip(*edges, strict=True))
    capacity = csr_array((list(edges.values()), ends), (sink + 1, sink + 1), "int32")
    left = capacity - csgraph.maximum_flow(capacity, source, sink).flow
    reached = csgraph.breadth_first_order((left > 0).T, sink, return_predecessors=False).tolist()
    return {node // 2: makers[node // 2] for node in reached if node < source and not node % 2}
