"""Finds a pattern from runs that each tell which rows depend on some set of columns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from adlir.sparse.colouring import column_colours, compress

SPLIT = 4
LONG_ROW = 256
"""A row with more candidates is not narrowed down further, if reverse sweeps would serve it."""

Probe = Callable[[np.ndarray], np.ndarray]
"""From a mask of the columns to one of the rows."""


def find_pattern(probe: Probe, rows: int, columns: int, is_symmetric: bool) -> Any:
    """A canonical CSR matrix.

    Columns are taken in ranges, which are split until they are single. Ranges that share no row
    are probed together, so the runs are a few times the colours for each split.
    """
    width = 1
    while width < columns:
        width *= SPLIT
    pattern = sparse.csr_array(np.ones((rows, min(columns, 1)), bool))
    settled = sparse.csr_array((rows, columns), dtype=bool)
    for step in (1, *[SPLIT] * ((width.bit_length() - 1) // (SPLIT.bit_length() - 1))):
        pattern = _widened(pattern, step, -(-columns // (width := width // step)))
        if np.diff(pattern.indptr).max(initial=0) > LONG_ROW:
            is_long = (compress(pattern).rows >= 0) & (np.diff(pattern.indptr) > LONG_ROW)
            settled += _widened(_rows(pattern, is_long), width, columns)
            pattern = _rows(pattern, ~is_long)
        colours = column_colours(pattern)
        of_entry, of_column = colours[pattern.indices], np.repeat(colours, width)[:columns]
        owners = np.repeat(np.arange(rows), np.diff(pattern.indptr))
        for colour, entries in by_colour(of_entry):
            pattern.data[entries] = probe(of_column == colour)[owners[entries]]
        pattern.eliminate_zeros()
    pattern = pattern + settled
    pattern = sparse.csr_array(pattern.multiply(pattern.T)) if is_symmetric else pattern
    pattern.sum_duplicates()
    return pattern


def by_colour(colours: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """The positions of each colour that occurs."""
    order = np.argsort(colours, kind="stable")
    found, starts = np.unique(colours[order], return_index=True)
    parts = zip(found.tolist(), np.split(order, starts[1:]), strict=False)
    return [(colour, positions) for colour, positions in parts if colour >= 0]


def _widened(pattern: Any, factor: int, columns: int) -> Any:
    """Each column becomes several, as far as there are so many."""
    indices = (pattern.indices[:, None].astype(np.int64) * factor + np.arange(factor)).ravel()
    parts = np.ones(indices.size, bool), indices, pattern.indptr.astype(np.int64) * factor
    found = sparse.csr_array(parts, (pattern.shape[0], max(pattern.shape[1] * factor, columns)))
    return found[:, :columns]


def _rows(pattern: Any, kept: np.ndarray) -> Any:
    found = pattern.copy()
    found.data &= np.repeat(kept, np.diff(found.indptr))
    found.eliminate_zeros()
    return found
