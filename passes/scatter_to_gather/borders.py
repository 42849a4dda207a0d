"""What becomes of an index that steps off the end of its axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from adlir.passes.analysis.indices.algebra import Form, Poly
from adlir.passes.analysis.indices.cases import Case, Piece, agreement
from adlir.passes.analysis.indices.ranges import Range
from adlir.passes.support.launch import Launch


class Border(NamedTuple):
    """The index that each *ghost*, a position below or above the axis, stands for."""

    name: str
    below: Piece
    above: Piece


class Crossing(NamedTuple):
    """How one addition's address moves along an axis.

    `q` is the position with its shift, and stays within `reach`. In each of the `cases`, the value
    is the part of the address that would be `step * q` if there were no border.
    """

    q: Form
    reach: Range
    step: Poly
    cases: list[Case]


def find_border(
    launch: Launch, axis: Range, ghosts: Range, crossings: Sequence[Crossing]
) -> tuple[Border, list[str]] | None:
    """The first kind of border that all keep to in the example, or the last, and its conditions."""
    (low, high), found = axis, None
    length, one = high - low + 1, Poly(1)
    kinds = [
        ("clamped", Poly(0), low, high),
        ("mirrored", one * -1, low * 2, high * 2),
        ("mirrored", one * -1, low * 2 - 1, high * 2 + 1),
        ("periodic", one, length, length * -1),
    ]
    for name, slope, first, second in kinds:
        below = Piece(slope, first, (ghosts[0],), (low - 1,))
        above = Piece(slope, second, (high + 1,), (ghosts[1],))
        conditions = [
            f"({low} <= {ghosts[0]} or {low} <= {below.at(ghosts[0])} <= {high})",
            f"({ghosts[1]} <= {high} or {low} <= {above.at(ghosts[1])} <= {high})",
        ]
        for q, reach, step, cases in crossings:
            for piece in (below, Piece(one, Poly(), (low,), (high,)), above):
                ends = (reach[0], *piece.lows), (reach[1], *piece.highs)
                scaled = Piece(piece.slope * step, piece.offset * step, *ends)
                for case in cases:
                    if (condition := agreement(case, q, scaled)) is None:
                        return None
                    conditions.append(condition)
        found = Border(name, below, above), list(dict.fromkeys(conditions))
        if not any(map(launch.fails, found[1])):
            break
    return found
