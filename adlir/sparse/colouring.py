"""Which sweeps give all the entries of a pattern: the choice of mode, and symmetric recovery."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from adlir.sparse.hypergraph import Hypergraph, colour_count, compacted, ranks
from adlir.sparse.lattices import lattice_colourings
from adlir.sparse.routines import routine

REVERSE_COST = 2.5
"""Of a reverse sweep, in forward directions."""
_SPLIT_COST = 2
"""Of using both modes, since each has its own kernel and runs the function again."""
_HUB_DEGREE = 32


@dataclass
class Compression:
    """Entry (i, j) is element j of reverse sweep `rows[i]`, if that is not negative.

    Otherwise it is element i of forward sweep `columns[j]`, or, where `mirrored`, element j of
    forward sweep `columns[i]`. In a symmetric matrix (i, j) and (j, i) read the same number.
    """

    columns: np.ndarray
    """The colour of each column, or -1 if it is in no forward sweep."""
    rows: np.ndarray
    """The colour of each row, or -1 if it is in no reverse sweep."""
    forward: int
    reverse: int
    mirrored: np.ndarray | None = None
    """One for each entry of a symmetric pattern."""

    def explain(self, pattern: Any, way: str, watched: str) -> str:
        modes = [(self.forward, "forward"), (self.reverse, "reverse")]
        if self.mirrored is not None:
            modes = [(self.forward, "symmetric")]
        shares = " and ".join(f"{count} {mode}" for count, mode in modes if count)
        rows, columns = pattern.shape
        return (
            f"pattern: {rows} x {columns} with {pattern.nnz} entries, from {way}\n"
            f"colours: {shares or 0}\n"
            f"depends on: {watched or 'no integer'}"
        )


def compress(
    pattern: Any, symmetric: bool = False, offsets: Sequence[int] | None = None
) -> Compression:
    """`pattern` is a canonical CSR matrix. `offsets` hints at its diagonals, as column minus row.

    The same pattern always gets the same colours.
    """
    graph = Hypergraph.of(pattern)
    if symmetric:
        return _symmetric(graph, offsets)
    best, cost = None, np.inf
    for split in sorted(_splits(graph)) if graph.members.size else ():
        if split.cost < cost and (found := _split(graph, split, offsets, cost)):
            best, cost = found, _cost(found.forward, found.reverse)
    return best or Compression(_blank(graph.vertices), _blank(graph.nets), 0, 0)


def column_colours(pattern: Any) -> np.ndarray:
    """For forward sweeps alone."""
    graph = Hypergraph.of(pattern)
    found = _distance_two(graph, None, graph.vertices) if graph.members.size else None
    return ranks(graph.degrees > 0) if found is None else found


class _Split(NamedTuple):
    """Rows of up to `length` entries come from forward sweeps, and longer ones from reverse."""

    cost: float
    """A lower bound."""
    length: int


def _cost(forward: int, reverse: int) -> float:
    return forward + REVERSE_COST * reverse + (_SPLIT_COST if forward and reverse else 0)


def _splits(graph: Hypergraph) -> Iterator[_Split]:
    """All forward, all reverse, and a few between, each with rows half as long as the last."""
    longest = graph.longest
    yield _Split(_cost(longest, 0), longest)
    yield _Split(_cost(0, int(graph.degrees.max())), 0)
    least = min(_cost(longest, 0), _cost(0, int(graph.degrees.max())))
    while _cost(1, 1) < least:
        longest = int(graph.sizes.max(initial=0, where=graph.sizes <= longest // 2))
        if not longest:
            return
        dense = graph.sizes > longest
        # The mean count of a column's entries rules most out, with no look at the entries.
        if _cost(1, -(-int(graph.sizes.sum(where=dense)) // graph.vertices)) >= least:
            return
        if _cost(longest, 1) < least:
            cost = _cost(longest, int(graph.only(dense).degrees.max()))
            least = min(least, cost)
            yield _Split(cost, longest)


def _split(
    graph: Hypergraph, split: _Split, offsets: Sequence[int] | None, ceiling: float
) -> Compression | None:
    """None unless it costs less than `ceiling`."""
    most = min(ceiling, REVERSE_COST * (graph.vertices + graph.nets))
    rows: np.ndarray | None
    columns: np.ndarray | None
    if split.length < graph.longest:
        dense = graph.only(graph.sizes > split.length).dual
        rows = _distance_two(dense, None, int((most - split.length) / REVERSE_COST))
    else:
        rows = _blank(graph.nets)
    if split.length and rows is not None:
        columns = _distance_two(graph.only(graph.sizes <= split.length), offsets, int(most))
    else:
        columns = _blank(graph.vertices)
    if rows is None or columns is None:
        return None
    found = Compression(columns, rows, colour_count(columns), colour_count(rows))
    return found if _cost(found.forward, found.reverse) < ceiling else None


def _distance_two(
    graph: Hypergraph, offsets: Sequence[int] | None, limit: int
) -> np.ndarray | None:
    """Colours that differ within each net. None if it finds nothing near `limit` of them."""
    if graph.longest == np.count_nonzero(graph.degrees):
        return ranks(graph.degrees > 0)
    if (hubs := _hubs(graph)) is not None:
        return _after_hubs(graph, hubs, offsets, limit)
    best, count = None, limit + limit // 4 + 2  # `thinned` may yet bring it down
    for colours in lattice_colourings(graph, offsets):
        if colour_count(colours) < count:
            best, count = colours, colour_count(colours)
        if count <= graph.enough:
            return best
    for order in graph.orders():
        if (fitted := graph.first_fit(order, count - 1)) is not None:
            best, count = fitted, colour_count(fitted)
        if count <= graph.enough:
            return best
    return None if best is None else graph.thinned(best)


def _hubs(graph: Hypergraph) -> np.ndarray | None:
    """A few columns that are in most rows, as scalar inputs are. They hide a stencil's shape."""
    hubs = graph.degrees > max(_HUB_DEGREE, np.count_nonzero(graph.sizes) // 2)
    return hubs if 0 < _HUB_DEGREE * np.count_nonzero(hubs) <= graph.vertices else None


def _after_hubs(
    graph: Hypergraph, hubs: np.ndarray, offsets: Sequence[int] | None, limit: int
) -> np.ndarray | None:
    """The lowest colours go to one hub each."""
    colours, count = ranks(hubs), int(np.count_nonzero(hubs))
    if (rest := _distance_two(graph.among(~hubs), offsets, limit - count)) is None:
        return None
    colours[~hubs] = np.where(rest < 0, rest, rest + count)
    return colours


def _symmetric(graph: Hypergraph, offsets: Sequence[int] | None) -> Compression:
    """A star colouring in which the end with the lower colour gives each entry.

    So a colour may occur twice in a row if it is higher than the row's own. A distance-2 colouring
    is a special case, and on regular grids often the better one.
    """
    graph.dual, graph.degrees = replace(graph), graph.sizes
    best, count = _blank(graph.vertices), graph.vertices + 1
    for order in graph.orders():
        if (colours := graph.first_fit(order, count - 1, star=True)) is not None:
            best, count = colours, colour_count(colours)
    hubs = _hubs(graph)
    rest = graph if hubs is None else graph.only(~hubs)  # a hub's row is read from its column
    if rest.longest < count:
        if hubs is None:
            colours = _distance_two(rest, offsets, count - 1)
        else:
            colours = _after_hubs(rest, hubs, offsets, count - 1)
        if colours is not None and colour_count(colours) < count:
            best = np.where(colours < 0, np.int32(count), colours)
    mirrored, needed = np.empty(graph.members.size, bool), np.zeros(graph.vertices, bool)
    routine("colour.c", "mirror")(graph.nets, graph.starts, graph.members, best, mirrored, needed)
    columns = compacted(best, needed)
    return Compression(columns, _blank(graph.nets), colour_count(columns), 0, mirrored)


def _blank(count: int) -> np.ndarray:
    return np.full(count, -1, np.int32)
