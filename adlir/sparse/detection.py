"""The pattern of a call: from the index expressions if they suffice, or else by tracing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adlir.sparse import structure, tracing
from adlir.sparse.problem import Problem

MAX_INDEX = 2**31 - 1


@dataclass
class Detected:
    pattern: Any
    """A canonical `scipy.sparse.csr_matrix`, with the rows and columns of every name."""
    wrt: tuple[str, ...]
    of: tuple[str, ...]
    """The names that have a block which may not be zero."""
    offsets: tuple[int, ...] | None
    """A superset of column minus row, if one is known."""
    watched: frozenset[str]
    """The integer scalars and the arrays whose integers the pattern may depend on."""
    period: int = 1
    """It may also depend on the arrays' addresses modulo this."""
    reads_texels: bool = False
    """Whether it depends on the contents of a texture, which no later call can compare."""
    is_traced: bool = False


def detect(problem: Problem, order: int) -> Detected:
    from scipy.sparse import csr_matrix

    columns = problem.spans(problem.wrt)
    rows = problem.spans(problem.of) if order == 1 else columns
    shape = _total(rows), _total(columns)
    if max(shape) > MAX_INDEX:
        cause = f"the matrix is {shape[0]:,} x {shape[1]:,}, which is too large for int32 indices"
        raise problem.entry.signature.error(cause, "its operator() needs no indices")
    every = structure.blocks(problem)
    blocks = {names: block for names, block in every.items() if block.kind != "zero"}
    wrt = tuple(name for name in problem.wrt if any(name == pair[1] for pair in blocks))
    of = tuple(name for name in problem.of if any(name == pair[0] for pair in blocks))
    watched = frozenset(name for block in every.values() for name in block.watched)
    if not blocks:
        return Detected(csr_matrix(shape, dtype=bool), (), (), None, watched)
    offsets = None
    if order == 1:
        offsets = _offsets(blocks, rows, columns)
        if (pattern := structure.pattern(problem, every)) is not None:
            return Detected(pattern, wrt, of, offsets, watched)
    traced = tracing.trace(replace(problem, wrt=wrt, of=of), order)
    if (wrt, of) == (problem.wrt, problem.of):
        watched = frozenset()  # nothing rests on the blocks, for the offsets are only a hint
    pattern = _spread(traced.pattern, rows, of if order == 1 else wrt, columns, wrt)
    inputs = watched | traced.watched, traced.period, traced.reads_texels
    return Detected(pattern, wrt, of, offsets, *inputs, is_traced=True)


def _total(spans: dict[str, range]) -> int:
    return sum(map(len, spans.values()))


def _offsets(
    blocks: structure.Blocks,
    rows: dict[str, range],
    columns: dict[str, range],
) -> tuple[int, ...] | None:
    if any(block.kind != "banded" for block in blocks.values()):
        return None
    found = {
        offset + columns[wrt].start - rows[of].start
        for (of, wrt), block in blocks.items()
        for offset in block.offsets
    }
    return tuple(sorted(found))


def _spread(
    pattern: Any,
    rows: dict[str, range],
    kept_rows: tuple[str, ...],
    columns: dict[str, range],
    kept_columns: tuple[str, ...],
) -> Any:
    """Puts in the empty rows and columns of the names that were left out."""
    shape = _total(rows), _total(columns)
    if pattern.shape == shape:
        return pattern
    lengths = np.zeros(shape[0] + 1, np.int32)
    lengths[1 + _numbers(rows, kept_rows)] = np.diff(pattern.indptr)
    indices, numbers = pattern.indices, _numbers(columns, kept_columns)
    if numbers[-1] >= len(numbers):
        indices = numbers[indices]
    spread = type(pattern)((pattern.data, indices, np.cumsum(lengths, dtype=np.int32)), shape)
    spread.has_canonical_format = True
    return spread


def _numbers(spans: dict[str, range], names: tuple[str, ...]) -> np.ndarray:
    return np.concatenate([np.arange(spans[n].start, spans[n].stop, dtype=np.int32) for n in names])
