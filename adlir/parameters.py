"""Resolves the names in `wrt` and `of`."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from adlir.dialects.signature import ANY, Slot
from adlir.errors import AdlirError, Place

Nests = dict[str, list[str]]
"""For the names that stand for pointers to pointers, those of their tables and pools."""


def _public(name: str) -> str:
    return name.replace("[]", "")


def _is_within(name: str, outer: str) -> bool:
    return name == outer or name.startswith((f"{outer}.", f"{outer}["))


def _has_reals_in(slot: Slot, outer: str) -> bool:
    parts = (part for part in (slot, *slot.members) if part.is_differentiable)
    return any(_is_within(_public(part.name), outer) for part in parts)


def by_default(slots: Sequence[Slot], names: Sequence[str], are_outputs: bool) -> list[str]:
    """The caller's names for these slots. An input that is in a table stands for all of that."""
    tables = [slot.name for slot in slots if slot.members and not are_outputs]
    return [_public(next((t for t in tables if _is_within(name, t)), name)) for name in names]


def find_nests(
    slots: Sequence[Slot],
    names: Sequence[str],
    place: Place,
    written: Collection[str] | None = None,
) -> Nests:
    """With `written` they are outputs, and stand for what the kernel writes if there is any."""
    nests: Nests = {}
    for name in names:
        if "[]" in name:
            raise AdlirError(f"the kernel has no parameter '{name}'", place)
        if any(slot.members and _is_within(name, slot.name) for slot in slots):
            found = [
                slot.name
                for slot in slots
                if slot.is_differentiable and _is_within(_public(slot.name), name)
                if written is None or not slot.members
            ]
            if other := next((other for other in nests if {*nests[other]} & {*found}), None):
                raise AdlirError(f"one of '{other}' and '{name}' includes the other", place)
            if found:
                nests[name] = [slot for slot in found if slot in (written or ())] or found
    return nests


def slot_names(names: Sequence[str], nests: Nests) -> tuple[str, ...]:
    return tuple(slot for name in names for slot in nests.get(name, [name]))


def select(
    slots: Sequence[Slot],
    names: Sequence[str],
    place: Place | None,
    are_outputs: bool = False,
    noun: str = "kernel",
) -> list[Slot]:
    """The floating-point slots that these names stand for."""
    found = []
    for name in dict.fromkeys(names):
        named = [slot for slot in slots if slot.gradient == name and slot.axis < 0]
        if not named:
            reals = (_public(slot.gradient) for slot in slots if slot.is_differentiable)
            known = ", ".join(dict.fromkeys(reals))
            hint = f"those that have a gradient are: {known}" if known else ""
            if name == "return":
                subject = "a kernel" if noun == "kernel" else f"this {noun}"
                raise AdlirError(f"{subject} has no 'return' value", place, hint)
            if any(slot.parameter == name for slot in slots):
                raise AdlirError(f"'{name}' holds only pointers: name one of them", place, hint)
            if inner := [slot for slot in slots if _has_reals_in(slot, name)]:
                wholes = ", ".join(dict.fromkeys(f"'{_public(s.gradient)}'" for s in inner))
                raise AdlirError(f"'{name}' has no gradient of its own: name {wholes}", place)
            more = ", and uses no such variable" if any(s.is_variable for s in slots) else ""
            raise AdlirError(f"the {noun} has no parameter '{name}'{more}", place, hint)
        if not any(slot.is_differentiable for slot in named):
            hint = f"the {noun} does not use it as floats" if ANY in named[0].also else ""
            cause = f"'{name}' holds no floating-point numbers, so it has no gradient"
            raise AdlirError(cause, place, hint)
        if are_outputs and not named[0].pointee:
            kind = "never written" if named[0].is_variable else "passed by value"
            raise AdlirError(f"'{name}' is {kind}, so it cannot be an output", place)
        if are_outputs and named[0].members:
            raise AdlirError(f"'{name}' points to no arrays of floating-point numbers", place)
        found += [slot for slot in named if slot.is_differentiable]
    return found
