"""Checks what `vjp` and its kin are given."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from adlir.dialects.hosted import RETURN
from adlir.errors import AdlirError, Place
from adlir.hosted.function import Function, Settings
from adlir.job import NO_CODE, Derivative, Job
from adlir.module import Kernel
from adlir.parameters import Nests, by_default, find_nests, select, slot_names
from adlir.pipeline import disabled_passes, pipeline
from adlir.tape.budget import as_budget
from adlir.tape.progress import as_progress
from adlir.variants import quoting

Names = str | Iterable[str] | None


def flag(what: str, given: Any, place: Place | None = None) -> bool:
    if not isinstance(given, int | np.bool_) or given not in (0, 1):
        raise AdlirError(f"{what} must be True or False, not {given!r}", place)
    return bool(given)


def _names(what: str, given: Any) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(name, str) for name in names):
        raise AdlirError(f"{what} must be a name or a tuple of names, not {given!r}")
    return tuple(dict.fromkeys(names))


class Chosen(NamedTuple):
    """The caller's names, and what those of pointers to pointers stand for."""

    wrt: tuple[str, ...]
    of: tuple[str, ...]
    inputs: Nests
    outputs: Nests

    @property
    def slots(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """`wrt` and `of` as the passes know them."""
        return slot_names(self.wrt, self.inputs), slot_names(self.of, self.outputs)


def require_function(f: Any) -> None:
    if not isinstance(f, Kernel | Function):
        kinds = "a kernel or a host function, such as module['name']"
        raise AdlirError(f"expected {kinds}, not {type(f).__name__}")


def choose(f: Kernel | Function, wrt: Names, of: Names) -> Chosen:
    """Left out, they are all that the function reads and all that it writes."""
    require_function(f)
    entry = f._entry
    signature = f._signature if isinstance(f, Function) else entry.signature
    slots = signature.slots
    with quoting(entry.source):
        defaults = entry.default_names() if wrt is None or of is None else [[], []]
        inputs = _names("wrt", by_default(slots, defaults[0], False) if wrt is None else wrt)
        outputs = _names("of", by_default(slots, defaults[1], True) if of is None else of)
        chosen = Chosen(
            inputs,
            outputs,
            find_nests(slots, inputs, entry.place),
            find_nests(slots, outputs, entry.place, entry.signature.written),
        )
        select(slots, chosen.slots[0], entry.place, False, signature.noun)
        select(slots, chosen.slots[1], entry.place, True, signature.noun)
        if RETURN in inputs:
            raise AdlirError(f"'{RETURN}' is an output, so it cannot be in wrt", entry.place)
        if not inputs or not outputs:
            empty = "of" if inputs else "wrt"
            names = [slot.gradient for slot in slots if slot.is_optional and slot.is_differentiable]
            hint = f"these count only if named: {', '.join(dict.fromkeys(names))}" if names else ""
            cause = f"there is nothing to differentiate: {empty} is empty"
            raise AdlirError(cause, entry.place, hint)
        for name, place in entry.passed_rules():
            cause = f"host code calls '{name}', and is differentiated without its rule"
            warnings.warn(f"{place}: {cause}", stacklevel=3)
        return chosen


def inputs_and_outputs(
    f: Kernel | Function, wrt: Names, of: Names
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those of a matrix, whose rows and columns each name must give in one run."""
    chosen = choose(f, wrt, of)
    for name in chosen.inputs | chosen.outputs:
        cause = f"'{name}' points to pointers, and so has no sparse derivative"
        raise AdlirError(cause, f._entry.place, "use vjp or jvp")
    return chosen.wrt, chosen.of


def settings(memory: Any, progress: Any) -> Settings:
    return Settings(as_budget(memory), as_progress(progress))


def require_unset(f: Kernel | Function, **given: Any) -> None:
    """For the options that only the other kind of function takes."""
    kinds = ("kernels", "host functions")
    own, other = kinds if isinstance(f, Kernel) else kinds[::-1]
    for name, value in given.items():
        if value is not None and value is not False:
            raise AdlirError(f"{name} is for {other}, and not for {own}", f._entry.place)


def following(after: Any, derivative: Derivative) -> Derivative:
    """With the user's own passes."""
    if after is None:
        return derivative
    if not isinstance(after, Mapping) or not all(isinstance(v, str) for v in after.values()):
        raise AdlirError('after must be a dict such as {"reverse-diff": "my-pass{option=1}"}')
    from adlir import plugins  # which loads xDSL

    steps = pipeline(Job(NO_CODE, (1, 1, 1), derivative._replace(is_cramped=True)), (), {})
    plugins.check(after, list(steps))
    return derivative._replace(after=tuple(after.items()))


def disabled(disable: Names) -> tuple[str, ...]:
    if disable is None:
        disable = os.environ.get("ADLIR_DISABLE", "").replace(",", " ").split()
    return disabled_passes(_names("disable", disable))
