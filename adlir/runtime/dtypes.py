"""How NumPy's types answer to the scalars and layouts of a signature."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from adlir.dialects.signature import SCALAR_BYTES, Layout, Slot, is_real

DType = np.dtype[Any]


def dtype_of(scalar: str) -> DType:
    special = {"bool": "?", "bf16": "u2", "ptr": "u8"}
    return np.dtype(special.get(scalar) or f"{scalar[0]}{SCALAR_BYTES[scalar]}")


def leaves(dtype: DType, start: int = 0) -> Iterator[tuple[int, DType]]:
    """The offset and type of each number in an element."""
    if dtype.subdtype:
        element = dtype.subdtype[0]
        for offset in range(start, start + dtype.itemsize, element.itemsize):
            yield from leaves(element, offset)
    elif dtype.fields is not None:
        for name in dtype.names or ():
            yield from leaves(dtype.fields[name][0], start + dtype.fields[name][1])
    elif dtype.kind == "c":
        part = np.dtype(f"{dtype.str[0]}f{dtype.itemsize // 2}")
        yield from ((start, part), (start + part.itemsize, part))
    else:
        yield start, dtype


def _agree(found: DType, scalar: str, any_sign: bool) -> bool:
    wanted = dtype_of(scalar)
    if found == wanted:
        return True
    is_loose = any_sign or wanted.itemsize == 1  # `char` is signed on some hosts only
    return (
        is_loose
        and not is_real(scalar)
        and found.kind in "iub"
        and found.isnative
        and found.itemsize == wanted.itemsize
    )


@lru_cache(maxsize=1024)
def holds(dtype: DType, layout: Layout, any_sign: bool) -> bool:
    """Whether an array of `dtype` can stand for elements of `layout`."""
    if dtype.hasobject or not layout.fields:
        return not dtype.hasobject
    if dtype.names is None and dtype.kind != "c":
        return layout.only_scalar is not None and _agree(dtype, layout.only_scalar, any_sign)
    found, wanted = sorted(leaves(dtype), key=lambda leaf: leaf[0]), list(layout.scalars())
    if dtype.itemsize != layout.size or len(found) != len(wanted):
        return False
    return all(
        a == b and _agree(kind, s, True) for (a, kind), (b, s) in zip(found, wanted, strict=True)
    )


def describe(layout: Layout) -> str:
    if layout.only_scalar:
        return str(dtype_of(layout.only_scalar))
    parts = (f"{f.length} {dtype_of(f.scalar)} at byte {f.offset}" for f in layout.fields)
    return f"a structured type of {layout.size} bytes with {', '.join(parts)}"


def struct_dtype(slots: Sequence[Slot]) -> DType:
    """For a struct that is passed by value: its numbers, each named by its path."""
    numbers = [slot for slot in slots if not slot.pointee]
    return np.dtype(
        {
            "names": [slot.name.partition(".")[2] for slot in numbers],
            "formats": [dtype_of(slot.scalar) for slot in numbers],
            "offsets": [slot.offset for slot in numbers],
            "itemsize": slots[0].whole,
        }
    )


def reals(array: np.ndarray) -> list[np.ndarray]:
    """A flat view of each floating-point field of a contiguous array."""
    raw = array.reshape(-1).view(np.uint8)
    return [
        np.ndarray((array.size,), kind, raw, offset, (array.itemsize,))
        if array.size
        else np.empty(0, kind)
        for offset, kind in leaves(array.dtype)
        if kind.kind == "f"
    ]
