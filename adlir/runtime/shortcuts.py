"""The thin call path: a call that is like an earlier one skips its checks and its planning.

"Like" means equal in all that those depend on. That is the geometry; each value's Python type;
each array's element type, shape, layout, device and alignment; which arrays are one; and the
integers that a plan was made from. Any other number, and where the arrays lie, are checked anew. A
call that fails here in any way takes the long path, which is the only one that refuses.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Hashable
from typing import Any, NamedTuple

from adlir.errors import AdlirError
from adlir.runtime.arguments import Signature, Spread
from adlir.runtime.arrays import Array
from adlir.runtime.readers import Reader, write_reader
from adlir.runtime.routine import Routine
from adlir.runtime.work import Work

_MAX_FAMILIES, _MAX_SHORTCUTS = 32, 256

Given = tuple[Any, ...]
"""A call as it was made: `(grid, block, args, shared_mem, seeds, into, primal)`."""


class _Shortcut(NamedTuple):
    routine: Routine
    settings: Hashable
    apart: list[tuple[int, int, int, int]]
    """For two arrays that must not overlap: their positions, and the distances between that do."""


class _Family(NamedTuple):
    """The calls that are made of the same Python types."""

    read: Reader
    planned: set[str]
    """The inputs that their plans depend on."""
    known: dict[Hashable, _Shortcut]


_Found = tuple[_Family, Hashable, list[int]]
"""A call's family, key and words."""


class Shortcuts:
    """Those of one kernel or gradient."""

    def __init__(self, signature: Signature, quote: Callable[[AdlirError], None]) -> None:
        self._signature = signature
        self._quote = quote
        slots, parameters = signature.slots, signature.parameters
        self._is_plain = not any(slot.whole or slot.axis >= 0 or slot.is_variable for slot in slots)
        self._has_tables = any(slot.members for slot in slots)
        names = [slot.name for slot in slots]
        self._extents = [
            (k, names.index(slot.measured), slot.axis)
            for k, slot in enumerate(slots)
            if slot.axis >= 0
        ]
        self._structs = [
            k for k, name in enumerate(signature.declared) if parameters[name][0].whole
        ]
        self._families: list[_Family] = []
        self.latest = threading.local()
        """Its `routine` is the one that this thread ran last."""

    def run(self, call: Given) -> dict[str, Any] | None:
        """The results, or None if the call must take the long path."""
        if (found := self._find(call, self._families)) is None:
            return None
        family, key, words = found
        if (shortcut := family.known.get(key)) is None:
            return None
        routine, settings, apart = shortcut
        for k, j, low, high in apart:
            if low < words[j] - words[k] < high:
                return None
        if routine.runner.settings() != settings:
            return None
        self.latest.routine = routine
        try:
            return routine.run(words)
        except MemoryError:
            return None
        except AdlirError as refusal:
            self._quote(refusal)
            raise

    def learn(self, call: Given, work: Work, routine: Routine, changing: Collection[str]) -> None:
        """From a call that has run. An array that is `changing` may overlap no other in part."""
        self.latest.routine = routine
        if self._has_tables or type(call[2]) is Spread:
            return
        planned = routine.program.relevant_inputs
        if (found := self._find(call, self._families)) and not found[0].planned >= planned:
            planned, outgrown, found = planned | found[0].planned, found[0], None
            self._families = [family for family in self._families if family is not outgrown]
        if not (found := found or self._start_family(call, work, planned)):
            return
        family, key, words = found
        arrays = [(name, array) for name, array in work.values.items() if isinstance(array, Array)]
        starts = {array.address for name, array in arrays if name in changing and array.nbytes}
        apart = [
            (k, j, -b.nbytes, a.nbytes)
            for k, (_, a) in enumerate(arrays)
            for j, (_, b) in enumerate(arrays)
            if k < j and a.nbytes and b.nbytes and a.address != b.address
            if a.address in starts or b.address in starts
        ]
        if not any(low < words[j] - words[k] < high for k, j, low, high in apart):
            if len(family.known) >= _MAX_SHORTCUTS:
                family.known.clear()
            family.known[key] = _Shortcut(routine, routine.runner.settings(), apart)

    def _start_family(self, call: Given, work: Work, planned: set[str]) -> _Found | None:
        try:
            example = call if self._is_plain else self._spread(call)[0]
        except AttributeError:  # an array that has no shape but through DLPack
            return None
        read = write_reader(example, self._signature.slots, work, planned)
        if found := self._find(call, [_Family(read, planned, {})] if read else []):
            self._families = [found[0], *self._families][:_MAX_FAMILIES]
        return found

    def _find(self, call: Given, families: list[_Family]) -> _Found | None:
        for family in families:
            try:
                if self._is_plain:
                    if found := family.read(*call):
                        return family, found[0], found[1]
                    continue
                spread, dtypes = self._spread(call)
                if found := family.read(*spread):
                    return family, (found[0], dtypes), found[1]
            except Exception:
                continue
        return None

    def _spread(self, call: Given) -> tuple[Given, Hashable]:
        """The call with one argument for each slot, and the types of its structs' gradients."""
        signature = self._signature
        values = signature.settle(signature.split(call[2]))
        for k, array, axis in self._extents:
            values[k] = values[array].shape[axis]
        dtypes = tuple([getattr(call[2][k], "dtype", None) for k in self._structs])
        return (*call[:2], values, *call[3:]), dtypes
