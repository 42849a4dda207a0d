"""The thin call path: a call that is like an earlier one skips its checks and its planning.

"Like" means equal in all that those depend on. That is the geometry; each array's kind, type,
shape, layout, device and alignment; which arrays are one; and the integers that a plan was made
from. Any other number, and where the arrays lie, are checked anew. A call that fails here in any
way takes the long path, which is the only one that refuses.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection, Hashable, Sequence
from operator import index
from typing import Any, NamedTuple

import numpy as np

from adlir.dialects.signature import SCALAR_BYTES, Slot
from adlir.errors import AdlirError
from adlir.runtime.arguments import Signature
from adlir.runtime.arrays import GLANCES, Array
from adlir.runtime.routine import WORD, Routine, Work

_MAX_SHORTCUTS = 256
_FLOATS = frozenset((float, np.float32, np.float64))
_INTEGERS = frozenset((int, np.int32, np.int64, np.uint32, np.uint64))


class _Shortcut(NamedTuple):
    routine: Routine
    settings: Hashable
    apart: list[tuple[int, int, int, int]]
    """For two arrays that must not overlap: their positions, and the distances between that do."""


class Shortcuts:
    """Those of one kernel or gradient.

    A call is `(grid, block, args, shared_mem, more, options)`: `more` has the arrays that follow
    the arguments among its words, and `options` all else that tells it from other calls.
    """

    def __init__(self, signature: Signature, quote: Callable[[AdlirError], None]) -> None:
        self._quote = quote
        self._signature = signature
        slots = list(enumerate(signature.slots))
        self._is_plain = not any(slot.whole or slot.axis >= 0 for _, slot in slots)
        self._pointers = [k for k, slot in slots if slot.pointee]
        self._numbers = [(k, _reader(signature, slot)) for k, slot in slots if not slot.pointee]
        self._alignment = max([16, *(slot.align for _, slot in slots)])
        self._planned: tuple[int, ...] = ()
        """The positions of the integers that some plan depends on."""
        self._known: dict[Hashable, _Shortcut] = {}

    def run(self, *call: Any) -> dict[str, Any] | None:
        """The results, or None if the call must take the long path."""
        try:
            key, words = self._glance(*call)
            routine, settings, apart = self._known[key]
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
        relevant = routine.program.relevant_inputs
        planned = (k for k, _ in self._numbers if self._signature.slots[k].name in relevant)
        self._planned = tuple(sorted({*self._planned, *planned}))
        try:
            key, words = self._glance(*call)
            hash(key)
        except Exception:
            return
        arrays = [
            (k, name, array)
            for k, (name, array) in enumerate(work.values.items())
            if isinstance(array, Array) and array.nbytes
        ]
        starts = {array.address for _, name, array in arrays if name in changing}
        apart = [
            (k, j, -b.nbytes, a.nbytes)
            for k, _, a in arrays
            for j, _, b in arrays
            if k < j and a.address != b.address and (a.address in starts or b.address in starts)
        ]
        if not _overlap(words, apart):
            if len(self._known) >= _MAX_SHORTCUTS:
                self._known = {}
            self._known[key] = _Shortcut(routine, routine.runner.settings(), apart)

    def _glance(
        self,
        grid: Any,
        block: Any,
        args: Any,
        shared_mem: Any,
        more: Sequence[Any],
        options: Hashable,
    ) -> tuple[Hashable, list[int]]:
        """The call's key and its words. Raises anything if the call is unusual or wrong."""
        if not isinstance(args, (tuple, list)):
            raise TypeError
        key = [
            options,
            len(args),
            tuple(map(index, grid)) if type(grid) in (tuple, list) else index(grid),
            tuple(map(index, block)) if type(block) in (tuple, list) else index(block),
            type(shared_mem),
            shared_mem,
        ]
        words = [*args] if self._is_plain else self._spread(args, key)
        pointers = self._pointers
        if more:
            pointers = [*pointers, *range(len(words), len(words) + len(more))]
            words += more
        addresses, alignment = [], self._alignment
        for k in pointers:
            array = words[k]
            address, facts = GLANCES[type(array)](array)
            words[k] = address
            addresses.append(address)
            key += facts, address % alignment
        key += map(addresses.index, addresses)
        for k, read in self._numbers:
            words[k] = read(words[k])
        key.append(planned := self._planned)
        key += map(words.__getitem__, planned)
        return tuple(key), words

    def _spread(self, args: Any, key: list[Any]) -> list[Any]:
        """What is given for each slot. A struct's gradient has its type, so that goes in `key`."""
        values: list[Any] = []
        for slots, given in zip(self._signature.parameters.values(), args, strict=True):
            if slots[0].whole:
                values += self._signature.members(slots, given)
                key.append(getattr(given, "dtype", None))
            else:
                values += [given if slot.axis < 0 else given.shape[slot.axis] for slot in slots]
        return values


def _overlap(words: list[int], apart: list[tuple[int, int, int, int]]) -> bool:
    for k, j, low, high in apart:  # noqa: SIM110, as a generator takes twice as long
        if low < words[j] - words[k] < high:
            return True
    return False


def _reader(signature: Signature, slot: Slot) -> Callable[[Any], int]:
    """`signature.number` as a word, but quicker for the usual kinds of number."""

    def read(value: Any) -> int:
        return signature.number(slot, value) % WORD

    if slot.scalar in ("f32", "f64"):
        pack = struct.Struct("<f" if slot.scalar == "f32" else "<d").pack
        bits = int.from_bytes
        return lambda value: bits(pack(value), "little") if type(value) in _FLOATS else read(value)
    if slot.scalar[0] in "iu":
        end = 256 ** SCALAR_BYTES[slot.scalar] // 2
        return lambda v: n if type(v) in _INTEGERS and 0 <= (n := int(v)) < end else read(v)
    return read
