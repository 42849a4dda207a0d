"""From the tags of some bytes to the reals among them, and back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from adlir.dialects.protocol import FIRST, REALS, tags_of
from adlir.dialects.signature import SCALAR_BYTES, Layout, is_real
from adlir.machine.kinds import Reals

_FEW_BYTES = 256
_LONGEST_PERIOD = 64
"""Of reals of one type in a struct."""


def _view(tags: np.ndarray, reals: Reals) -> np.ndarray:
    kind = f"<u{SCALAR_BYTES[reals.scalar]}"
    return np.ndarray((reals.length,), kind, tags.data, reals.offset, (reals.stride,))


def _pattern(scalar: str) -> int:
    return int.from_bytes(tags_of(scalar), "little")


def mark(tags: np.ndarray, found: Sequence[Reals]) -> np.ndarray:
    for reals in found:
        if reals.length:
            _view(tags, reals)[:] = _pattern(reals.scalar)
    return tags


def in_layout(layout: Layout, nbytes: int) -> list[Reals]:
    scalar, scalars = layout.only_scalar or "", list(layout.scalars())
    if is_real(scalar) and len(scalars) * (size := SCALAR_BYTES[scalar]) == layout.size:
        return [Reals(0, nbytes // size, size, scalar)]
    return [Reals(at, nbytes // layout.size, layout.size, s) for at, s in scalars if is_real(s)]


def find(tags: np.ndarray) -> Sequence[Reals] | None:
    """None if some of the bytes are only part of a real."""
    return _find_few(tags.tobytes()) if tags.size <= _FEW_BYTES else _find(tags)


@lru_cache(maxsize=256)
def _find_few(tags: bytes) -> Sequence[Reals] | None:
    return _find(np.frombuffer(tags, np.uint8))


def _find(tags: np.ndarray) -> Sequence[Reals] | None:
    left, found = np.count_nonzero(tags > FIRST), list[Reals]()
    for scalar in reversed(REALS):
        size = SCALAR_BYTES[scalar]
        if not left or size > tags.size:
            continue
        dense = Reals(0, tags.size // size, size, scalar)
        if (
            left == tags.size == dense.length * size
            and (_view(tags, dense) == _pattern(scalar)).all()
        ):
            return (dense,)
        starts = np.flatnonzero(tags[: tags.size - size + 1] == tags_of(scalar)[0])
        anywhere = _view(tags, Reals(0, tags.size - size + 1, 1, scalar))
        starts = starts[anywhere[starts] == _pattern(scalar)]
        found += _runs(starts, scalar)
        left -= starts.size * size
    return None if left else tuple(found)


def _runs(starts: np.ndarray, scalar: str) -> Iterator[Reals]:
    """One for each member, where they repeat as in an array of structs."""
    size = SCALAR_BYTES[scalar]
    for period in range(1, min(_LONGEST_PERIOD, starts.size // 2) + 1):
        stride = int(starts[period] - starts[0])
        if starts[-1] - starts[-1 - period] == stride and (
            (starts[period:] - starts[:-period] == stride).all()
        ):
            for k in range(period):
                yield Reals(int(starts[k]), len(starts[k::period]), stride, scalar)
            return
    edges = [0, *(np.flatnonzero(np.diff(starts) != size) + 1).tolist(), starts.size]
    for first, end in pairwise(edges if starts.size else ()):
        yield Reals(int(starts[first]), end - first, size, scalar)
