"""How NumPy's types answer to the scalars and layouts of a signature."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from adlir.dialects.signature import SCALAR_BYTES, Layout, Slot, is_real

DType = np.dtype[Any]

BFLOAT16: DType = np.dtype("u2", metadata={"bfloat16": True})
"""NumPy has no such type, so this is uint16 with a mark, and holds the bits."""


def is_bfloat16(dtype: DType) -> bool:
    """True for that of `ml_dtypes` too."""
    return dtype.name == "bfloat16" or "bfloat16" in (dtype.metadata or ())


def from_bfloat16(bits: Any) -> np.ndarray:
    return np.asarray(np.asarray(bits).astype(np.uint32) << 16).view(np.float32)


def to_bfloat16(values: Any) -> np.ndarray:
    """The bits of the nearest. A tie goes to the even one."""
    with np.errstate(all="ignore"):
        values = np.asarray(values, np.float64)
        step = np.ldexp(1.0, np.maximum(np.frexp(values)[1], -125) - 8)
        nearest = np.asarray(np.rint(values / step) * step, np.float32)
    return np.asarray(nearest.view(np.uint32) >> 16).astype(BFLOAT16)


def plain_number(value: Any, scalar: str) -> Any:
    """A NumPy scalar as Python's. For a bfloat16, a uint16 is its bits."""
    if scalar == "u64" and type(value).__name__ == "TextureObject":  # CuPy's
        return value.ptr
    if not isinstance(value, np.generic | np.ndarray) or value.shape:
        return value
    return (from_bfloat16(value) if scalar == "bf16" and value.dtype == BFLOAT16 else value).item()


def dtype_of(scalar: str) -> DType:
    if scalar == "bf16":
        return BFLOAT16
    special = {"bool": "?", "ptr": "u8"}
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


def is_overlay(dtype: DType, layout: Layout) -> bool:
    """Whether a structured type can stand for one with unions or bit-fields."""
    return dtype.itemsize == layout.size and all(kind.isnative for _, kind in leaves(dtype))


def _agree(found: DType, scalar: str, any_sign: bool) -> bool:
    wanted = dtype_of(scalar)
    if found == wanted or (scalar == "bf16" and is_bfloat16(found)):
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
    if dtype.kind == "c":  # pairs, of which an element may have several
        part = next(leaves(dtype))[1]
        is_alike = layout.only_scalar is not None and _agree(part, layout.only_scalar, False)
        return is_alike and layout.size % dtype.itemsize == 0
    if dtype.names is None:
        return layout.only_scalar is not None and _agree(dtype, layout.only_scalar, any_sign)
    found, wanted = sorted(leaves(dtype), key=lambda leaf: leaf[0]), list(layout.scalars())
    if dtype.itemsize != layout.size or len(found) != len(wanted):
        return False
    return all(
        a == b and _agree(kind, s, True) for (a, kind), (b, s) in zip(found, wanted, strict=True)
    )


def name_of(dtype: DType) -> str:
    return "bfloat16" if is_bfloat16(dtype) else str(dtype)


def describe(layout: Layout) -> str:
    if layout.only_scalar == "bf16":
        return "bfloat16, or its bits as uint16"
    if layout.only_scalar:
        return str(dtype_of(layout.only_scalar))
    parts = (f"{f.length} {name_of(dtype_of(f.scalar))} at byte {f.offset}" for f in layout.fields)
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


def zeros(length: int, layout: Layout) -> np.ndarray:
    """Elements of one scalar type are rows. Others are records, whose fields are f0, f1..."""
    scalars = list(layout.scalars())
    kinds = [dtype_of(scalar) for _, scalar in scalars]
    if layout.only_scalar and len(kinds) * kinds[0].itemsize == layout.size:
        return np.zeros((length, len(kinds)) if kinds[1:] else length, kinds[0])
    names, offsets = [f"f{k}" for k in range(len(kinds))], [offset for offset, _ in scalars]
    fields: Any = {"names": names, "formats": kinds, "offsets": offsets, "itemsize": layout.size}
    return np.zeros(length, np.dtype(fields))


def marked(array: np.ndarray, layout: Layout) -> np.ndarray:
    """A view whose type says which of its uint16 are bfloat16."""
    scalars = list(layout.scalars())
    if all(scalar != "bf16" for _, scalar in scalars):
        return array
    if array.dtype.names is None:
        return array.view(BFLOAT16)
    fields = {f"at{offset}": (dtype_of(scalar), offset) for offset, scalar in scalars}
    formats, offsets = zip(*fields.values(), strict=True)
    parts: Any = {"names": [*fields], "formats": formats, "offsets": offsets}
    return array.view(np.dtype(parts | {"itemsize": layout.size}))


class _Bfloat16View:
    """As much of a flat array as `reals` promises."""

    def __init__(self, bits: np.ndarray) -> None:
        self.bits = bits.view(np.uint16)
        self.shape, self.size = bits.shape, bits.size

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return from_bfloat16(self.bits)

    def __setitem__(self, index: Any, values: Any) -> None:
        self.bits[index] = to_bfloat16(values)


def reals(array: np.ndarray) -> list[Any]:
    """A flat view of each floating-point field of a contiguous array, to convert or assign to."""
    raw, views = array.reshape(-1).view(np.uint8), list[Any]()
    for offset, kind in leaves(array.dtype):
        if kind.kind == "f" or is_bfloat16(kind):
            view = (
                np.ndarray((array.size,), kind, raw, offset, (array.itemsize,))
                if array.size
                else np.empty(0, kind)
            )
            views.append(_Bfloat16View(view) if is_bfloat16(kind) else view)
    return views
