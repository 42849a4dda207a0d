"""The thin call path: a call that is like an earlier one skips its checks and its planning.

"Like" means equal in all that those depend on. That is the geometry; each value's Python type;
each array's element type, shape, layout, device and alignment; which arrays are one; and the
integers that a plan was made from. Any other number, and where the arrays lie, are checked anew. A
call that fails here in any way takes the long path, which is the only one that refuses.

Loops over the arguments are left to `map`, `itemgetter` and `struct`, for speed.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import partial, reduce
from operator import index, or_
from typing import Any, NamedTuple

import numpy as np

from adlir.errors import AdlirError
from adlir.runtime.arguments import Signature
from adlir.runtime.arrays import Array, Library
from adlir.runtime.routine import Routine, Work
from adlir.runtime.runner import picker

_MAX_SHORTCUTS = 256
_NUMBERS = (int, float, np.number, np.bool_)
_FORMATS = {
    **{"bool": "?7x", "f16": "e6x", "f32": "f4x", "f64": "d"},
    **{"i8": "b7x", "i16": "h6x", "i32": "i4x", "i64": "q"},
    **{"u8": "B7x", "u16": "H6x", "u32": "I4x", "u64": "Q"},
}
"""A word for each kind of number. `struct` checks its range, but for a bool."""


class _Shortcut(NamedTuple):
    routine: Routine
    settings: Hashable
    apart: list[tuple[int, int, int, int]]
    """For two arrays that must not overlap: their positions, and the distances between that do."""


class Shortcuts:
    """Those of one kernel or gradient.

    In a call, `more` has the arrays that follow the arguments among its values, and `options` all
    else that tells it from other calls.
    """

    def __init__(self, signature: Signature, quote: Callable[[AdlirError], None]) -> None:
        self._signature = signature
        self._quote = quote
        self._is_plain = not any(slot.whole or slot.axis >= 0 for slot in signature.slots)
        self._readers: dict[Hashable, _Reader] = {}

    def run(
        self,
        grid: Any,
        block: Any,
        args: Any,
        shared_mem: Any,
        more: Sequence[Any],
        options: Hashable,
    ) -> dict[str, Any] | None:
        """The results, or None if the call must take the long path."""
        try:
            kinds, values = self._spread(args, shared_mem, more, options)
            reader = self._readers[kinds]
            key, words = reader.read(grid, block, values)
            routine, settings, apart = reader.known[key]
        except Exception:
            return None
        if routine.runner.settings() != settings or _overlap(words, apart):
            return None
        try:
            return routine.run(words)
        except MemoryError:
            return None
        except AdlirError as refusal:
            self._quote(refusal)
            raise

    def learn(
        self, call: Sequence[Any], work: Work, routine: Routine, changing: Collection[str]
    ) -> None:
        """From a call that has run. An array that is `changing` may overlap no other in part."""
        grid, block, *rest = call
        planned = routine.program.relevant_inputs
        try:
            kinds, values = self._spread(*rest)
            reader = self._readers.get(kinds)
            if not reader or not reader.planned >= planned:
                planned = planned | reader.planned if reader else planned
                reader = _Reader(self._signature, values, work, planned)
            key, words = reader.read(grid, block, values)
            hash(key)
        except Exception:
            return
        arrays = [(name, array) for name, array in work.values.items() if isinstance(array, Array)]
        starts = {array.address for name, array in arrays if name in changing and array.nbytes}
        apart = [
            (k, j, -b.nbytes, a.nbytes)
            for k, (_, a) in enumerate(arrays)
            for j, (_, b) in enumerate(arrays)
            if k < j and a.nbytes and b.nbytes and a.address != b.address
            if a.address in starts or b.address in starts
        ]
        if not _overlap(words, apart):
            for table in (self._readers, reader.known):
                if len(table) >= _MAX_SHORTCUTS:
                    table.clear()
            reader.known[key] = _Shortcut(routine, routine.runner.settings(), apart)
            self._readers[kinds] = reader

    def _spread(
        self, args: Any, shared_mem: Any, more: Sequence[Any], options: Hashable
    ) -> tuple[Hashable, Sequence[Any]]:
        """What chooses the call's reader, and what is given for each of its values."""
        if not isinstance(args, (tuple, list)):
            raise TypeError
        if not self._is_plain:
            parameters, args = zip(self._signature.parameters.values(), args, strict=True), []
            for slots, given in parameters:
                if slots[0].whole:  # whose gradient has its dtype
                    args += self._signature.members(slots, given)
                    options = options, getattr(given, "dtype", None)
                else:
                    args += [given if s.axis < 0 else given.shape[s.axis] for s in slots]
        values = (*args, *more)
        return (options, type(shared_mem), shared_mem, *map(type, values)), values


class _Reader:
    """For the calls whose values have the same Python types. Raises anything at an unusual one."""

    def __init__(
        self, signature: Signature, values: Sequence[Any], work: Work, planned: set[str]
    ) -> None:
        self.known: dict[Hashable, _Shortcut] = {}
        self.planned = planned
        """The inputs that the plans depend on."""
        slots = {k: slot for k, slot in enumerate(signature.slots) if not slot.pointee}
        arrays = {k: a for k, a in enumerate(work.values.values()) if isinstance(a, Array)}
        libraries = [array.library for array in arrays.values()]
        if any(library.is_foreign for library in libraries):
            raise TypeError
        if not all(isinstance(values[k], _NUMBERS) for k in slots):
            raise TypeError
        is_uniform = len(set(libraries)) == 1
        self._glance = libraries[0].glance if is_uniform else partial(_glance_at_each, libraries)
        self._arrays, self._numbers = picker([*arrays]), picker([*slots])
        self._fixed = picker(
            [k for k, slot in slots.items() if slot.name in planned or slot.scalar == "bool"]
        )
        self._pack = struct.Struct("<" + "".join(_FORMATS[s.scalar] for s in slots.values())).pack
        self._unpack = struct.Struct(f"<{len(slots)}Q").unpack
        self._alignment = max([16, *(slot.align for slot in signature.slots)])

    def read(self, grid: Any, block: Any, values: Sequence[Any]) -> tuple[Hashable, list[int]]:
        """The call's key and its words."""
        words, facts = self._glance(self._arrays(values))
        key = (
            tuple(map(index, grid)) if type(grid) in (tuple, list) else index(grid),
            tuple(map(index, block)) if type(block) in (tuple, list) else index(block),
            self._fixed(values),
            facts,
            reduce(or_, words, 0) % self._alignment and _remainders(words, self._alignment),
            len(set(words)) < len(words) and tuple(map(words.index, words)),
        )
        words += self._unpack(self._pack(*self._numbers(values)))
        return key, words


def _remainders(addresses: list[int], alignment: int) -> tuple[int, ...]:
    return tuple(address % alignment for address in addresses)


def _glance_at_each(libraries: list[Library], arrays: Sequence[Any]) -> tuple[list[int], Hashable]:
    found = [library.glance([x]) for library, x in zip(libraries, arrays, strict=True)]
    return [addresses[0] for addresses, _ in found], tuple(facts for _, facts in found)


def _overlap(words: list[int], apart: list[tuple[int, int, int, int]]) -> bool:
    for k, j, low, high in apart:  # noqa: SIM110, as a generator takes twice as long
        if low < words[j] - words[k] < high:
            return True
    return False
