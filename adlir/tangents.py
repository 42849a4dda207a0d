"""Checks the tangents of a call, and takes them apart into the inputs of a program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from adlir.adjoints import Adjoints
from adlir.dialects.signature import Slot
from adlir.runtime.arrays import CPU, Array, as_array, from_numpy, to_numpy
from adlir.runtime.dtypes import dtype_of, plain_number
from adlir.runtime.structs import Bits
from adlir.runtime.work import Fresh


class Tangents:
    """For the names of `checks`, whose call and device they must suit."""

    def __init__(self, checks: Adjoints, given: Any, directions: int | None) -> None:
        self.checks = checks
        self.signature = signature = checks.signature
        self.directions = directions
        wrt = tuple(checks.slots)
        if not isinstance(given, Mapping):
            example = ", ".join(f'"{name}": ...' for name in wrt)
            raise signature.error(f"tangents must be a dict with one for each input: {{{example}}}")
        for name in given:
            if name not in wrt:
                raise signature.error(f"there is a tangent for {name!r}, which is not in wrt={wrt}")
        self.loaded: list[str] = []
        """The parameters that are passed by value, and whose tangents are arrays on the device."""
        self.values: list[dict[str, Any]] = [{} for _ in range(directions or 1)]
        """For each direction: arrays by name, and numbers by the name of their slot."""
        for name, slot in checks.slots.items():
            self._take(name, slot, given.get(name))

    def _take(self, name: str, slot: Slot, given: Any) -> None:
        what, like = f"the tangent of '{name}'", self.checks.results[name]
        if slot.is_variable and isinstance(like, Fresh) and not like.shape and not self.directions:
            given = self._lone(what, slot, given, like)
        if not isinstance(like, Fresh):
            parts: Sequence[Mapping[str, Any]] = [{name: None}] * len(self.values)
        elif given is None:
            raise self.signature.error(f"{what} is missing")
        elif slot.pointee or _is_on_gpu(given):
            self.loaded += [] if slot.pointee else [name]
            shape = like.shape if self.directions is None else (self.directions, *like.shape)
            array = self.checks.array(what, self.signature.buffer(name), given, shape, like.dtype)
            parts = [{name: part} for part in rows(array, self.directions)]
        else:
            parts = [self._numbers(what, slot, part) for part in self._items(what, given)]
        for values, part in zip(self.values, parts, strict=True):
            values.update(part)

    def _lone(self, what: str, slot: Slot, given: Any, like: Fresh) -> Any:
        """That of a variable which is one number may be given in all the ways of `set_global`."""
        if getattr(given, "shape", None) == (1,):
            return given[0, ...]
        if not slot.pointee or like.dtype.names or not isinstance(given, int | float | np.generic):
            return given
        bits = self.signature.number(Slot(what, slot.pointee.fields[0].scalar), given, what)
        value = np.array(bits, f"u{like.dtype.itemsize}").view(like.dtype)
        array = self.checks.call.arrays[slot.name]
        return value if array.device == CPU else from_numpy(value, array)

    def _items(self, what: str, given: Any) -> list[Any]:
        if hasattr(given, "__dlpack_device__") and not isinstance(given, Mapping):
            given = _as_numpy(given)
        if self.directions is None:
            return [given]
        is_row = isinstance(given, tuple | list) or getattr(given, "ndim", 0) > 0
        if not is_row or len(given) != self.directions:
            raise self.signature.error(
                f"{what} must hold one for each of {self.directions} directions"
            )
        return list(given)

    def _numbers(self, what: str, slot: Slot, given: Any) -> dict[str, Any]:
        """A struct's may leave out the members that have no derivative."""
        members = self.signature.parameters[slot.parameter]
        reals = [member for member in members if member.is_differentiable and not member.pointee]
        if not slot.whole:
            numbers = [given]
        elif isinstance(given, Mapping):
            numbers = [self.signature.member(member, given) for member in reals]
        else:
            members = [member for member in members if not member.pointee]
            found = dict(zip(members, self.signature.members(members, given), strict=True))
            numbers = [found[member] for member in reals]
        for member, number in zip(reals, numbers, strict=True):
            self.signature.number(member, number, what)
        pairs = zip(reals, numbers, strict=True)
        return {member.name: _as_float(number, member.scalar) for member, number in pairs}


def _as_float(number: Any, scalar: str) -> float:
    if type(number) is Bits:
        number = np.frombuffer(number.data, dtype_of(scalar))[0]
    return float(plain_number(number, scalar))


def _is_on_gpu(given: Any) -> bool:
    try:
        return as_array(given).device != CPU
    except TypeError:
        return False


def _as_numpy(given: Any) -> Any:
    try:
        return to_numpy(as_array(given))
    except TypeError:
        return given


def rows(array: Array, directions: int | None) -> list[Any]:
    """The part of each direction."""
    if directions is None:
        return [array.owner]
    return [array.owner[k, ...] for k in range(directions)]
