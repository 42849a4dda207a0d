"""Takes apart what the caller gives for a struct."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from adlir.dialects.signature import SCALAR_BYTES, Overlay, Slot, is_real, layout_of
from adlir.runtime import dtypes

if TYPE_CHECKING:
    from adlir.runtime.arguments import Signature

Keys = tuple[str | int, ...]
_ABSENT = object()


class Bits(NamedTuple):
    """A number that is given by its bytes, since a NaN's would not survive as a Python float."""

    data: bytes


def keys_of(path: str) -> Keys:
    """`a.b[2]` as `("a", "b", 2)`."""
    return tuple(field or int(k) for field, k in re.findall(r"(?:^|\.)(\w+)|\[(\d+)\]", path))


def decode(slot: Slot, data: bytes | bytearray) -> Any:
    """The value of a slot that is no pointer, from the bytes of its struct."""
    raw = bytes(data[slot.offset : slot.offset + SCALAR_BYTES[slot.scalar]])
    value = np.frombuffer(raw, dtypes.dtype_of(slot.scalar))[0]
    is_exact = not is_real(slot.scalar) or (slot.scalar != "bf16" and not np.isnan(value))
    return value if is_exact else Bits(raw)


class Struct:
    """The slots of one value, whose names begin with `name`. It may also be a single scalar."""

    def __init__(self, signature: Signature, slots: Sequence[Slot], name: str) -> None:
        self.signature, self.slots, self.name = signature, slots, name
        self.paths = [slot.name.removeprefix(name).removeprefix(".") for slot in slots]
        self.keys = {path: keys_of(path) for path in self.paths}
        self.keys |= {overlay.path: keys_of(overlay.path) for overlay in slots[0].overlays}

    def members(self, given: Any) -> list[Any]:
        """The value of each slot. That of an extent or a pool is None."""
        slots, error = self.slots, self.signature.error
        if not slots[0].whole:
            return [given, *[None] * (len(slots) - 1)]
        if slots[0].name.endswith("."):  # an empty struct
            return [0]
        is_listed = isinstance(given, tuple | list)
        if isinstance(given, Mapping) or (is_listed and self.paths[0].startswith("[")):
            if slots[0].overlays:
                return self._overlaid(given)
            return [
                None if slot.axis >= 0 or slot.is_pool else self.member(path, given)
                for slot, path in zip(slots, self.paths, strict=True)
            ]
        if any(slot.pointee for slot in slots):
            raise error(f"'{self.name}' holds pointers, so it must be a dict of its members")
        layout = layout_of(slots)
        if isinstance(given, np.void | np.ndarray) and given.dtype.names and given.size == 1:
            is_loose = slots[0].overlays and dtypes.is_overlay(given.dtype, layout)
            if not (is_loose or dtypes.holds(given.dtype, layout, True)):
                raise error(
                    f"'{self.name}' is {given.dtype}, and must be {dtypes.describe(layout)}"
                )
            data = given.tobytes()
            return [decode(slot, data) for slot in slots]
        is_row = isinstance(given, np.ndarray) and given.ndim == 1 and not given.dtype.names
        if (is_listed or is_row) and len(given) == len(slots):
            return list(given)
        kinds = f"a structured scalar, a dict, or its {len(slots)} numbers"
        raise error(f"'{self.name}' is a struct: pass {kinds}")

    def find(self, path: str, given: Any) -> Any:
        """A key is a member's name, or its whole path."""
        if isinstance(given, Mapping) and path in given:
            return given[path]
        try:
            keys = self.keys[path]
            for depth, key in enumerate(keys):
                given = self._by_name(keys[:depth], given, key)[key]
        except (KeyError, IndexError, TypeError, ValueError):
            return _ABSENT
        return given

    def _by_name(self, way: Keys, given: Any, key: str | int) -> Any:
        """A member that is a struct, such as a `float3`, may be a row of its own members."""
        is_row = isinstance(given, np.ndarray) and given.ndim == 1 and not given.dtype.names
        is_listed = is_row or isinstance(given, tuple | list)
        if isinstance(key, int) or not is_listed or self.slots[0].overlays:
            return given
        inside = (keys[len(way)] for keys in self.keys.values() if keys[: len(way)] == way)
        return dict(zip(dict.fromkeys(inside), given, strict=True))

    def member(self, path: str, given: Any) -> Any:
        if (found := self.find(path, given)) is _ABSENT:
            joint = "" if path.startswith("[") else "."
            raise self.signature.error(
                f"the dict for '{self.name}' lacks '{self.name}{joint}{path}'"
            )
        return found

    def _overlaid(self, given: Any) -> list[Any]:
        """Any member of a union will do. Bit-fields are packed."""
        numbers = [
            Overlay(path, slot.scalar, 8 * slot.offset, 8 * SCALAR_BYTES[slot.scalar])
            for slot, path in zip(self.slots, self.paths, strict=True)
            if not slot.pointee and slot.axis < 0 and not path.isdecimal()
        ]
        whole, covered, missing = 0, 0, []
        for part in (*numbers, *self.slots[0].overlays):
            mask = (2**part.bits - 1) << part.start
            if (value := self.find(part.path, given)) is _ABSENT:
                missing.append((part.path, mask))
                continue
            what = f"'{self.name}.{part.path}'"
            bits = self.signature.number(Slot(what, part.scalar), value, what)
            is_signed = part.scalar[0] == "i"
            if not is_real(part.scalar) and int(value) >> (part.bits - is_signed) not in (0, -1):
                raise self.signature.error(f"{what} is out of range for {part.bits} bits")
            if covered & mask & (whole ^ bits << part.start):
                raise self.signature.error(f"{what} shares a union with another member that is set")
            whole, covered = whole | (bits << part.start) & mask, covered | mask
        covered |= sum((2**64 - 1) << 8 * s.offset for s in self.slots if s.pointee and s.whole)
        for path, mask in missing:
            if not covered & mask:
                self.member(path, given)
        data = whole.to_bytes(self.slots[0].whole, "little")
        return [
            None
            if slot.axis >= 0 or slot.is_pool
            else self.member(path, given)
            if slot.pointee
            else decode(slot, data)
            for slot, path in zip(self.slots, self.paths, strict=True)
        ]

    def encode(self, given: Any) -> tuple[bytearray, dict[Slot, Any]]:
        """Its bytes, with zeros for its pointers, and what is given for those."""
        data, pointers = bytearray(layout_of(self.slots).size), {}
        for slot, value in zip(self.slots, self.members(given), strict=True):
            if slot.pointee and not slot.is_pool:
                pointers[slot] = value
            elif not slot.pointee and slot.axis < 0:
                size = SCALAR_BYTES[slot.scalar]
                bits = self.signature.number(slot, value) % 256**size
                data[slot.offset : slot.offset + size] = bits.to_bytes(size, "little")
        return data, pointers
