"""Resolves the names in `wrt` and `of`."""

from __future__ import annotations

from collections.abc import Sequence

from adlir.dialects.signature import Slot
from adlir.errors import AdlirError, Place


def select(
    slots: Sequence[Slot], names: Sequence[str], place: Place | None, are_outputs: bool = False
) -> list[Slot]:
    """The floating-point slots that these names stand for."""
    found = []
    for name in dict.fromkeys(names):
        named = [slot for slot in slots if slot.gradient == name and slot.axis < 0]
        if not named:
            known = ", ".join(dict.fromkeys(s.gradient for s in slots if s.is_differentiable))
            hint = f"those that have a gradient are: {known}" if known else ""
            if name == "return":
                raise AdlirError("a kernel has no 'return' value", place, hint)
            if any(slot.parameter == name for slot in slots):
                raise AdlirError(f"'{name}' holds only pointers: name one of them", place, hint)
            raise AdlirError(f"the kernel has no parameter '{name}'", place, hint)
        if not any(slot.is_differentiable for slot in named):
            raise AdlirError(
                f"'{name}' holds no floating-point numbers, so it has no gradient", place
            )
        if are_outputs and not named[0].pointee:
            raise AdlirError(f"'{name}' is passed by value, so it cannot be an output", place)
        found += [slot for slot in named if slot.is_differentiable]
    return found
