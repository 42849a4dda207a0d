"""Pointers to pointers: the caller's lists and dicts of arrays, as tables and pools.

Each call copies the arrays into their pool. So any number of them runs the same code, and their
derivatives are one buffer too.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from adlir.dialects.signature import POOL_BITS, Slot, is_real
from adlir.errors import AdlirError
from adlir.runtime import dtypes
from adlir.runtime.arguments import Call, Signature, Spread
from adlir.runtime.arrays import CPU, NUMPY, Array, from_numpy
from adlir.runtime.devices import runner_for
from adlir.runtime.runner import on_device
from adlir.runtime.structs import Keys, Struct, keys_of

Copy = tuple[int, int, int]
"""The address to copy to, that to copy from, and the bytes."""


class Leaf(NamedTuple):
    """An array in a pool, or a floating-point member in a table."""

    keys: Keys
    """The way to it, from the name of the outermost table."""
    start: int
    value: Array | Slot | None
    is_repeat: bool = False
    """Whether an earlier leaf is the same array, and has the same place."""


def label(keys: Keys) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)[1:]


class TableSignature(Signature):
    def spread(self, args: Any) -> Spread:
        return args if isinstance(args, Spread) else Packing(self, args).spread


class Packing:
    """The tables and pools of one call."""

    def __init__(self, signature: Signature, args: Any) -> None:
        self.signature = signature
        self.slots = {slot.name: slot for slot in signature.slots}
        self.leaves: dict[str, list[Leaf]] = defaultdict(list)
        self.lists: dict[Keys, tuple[str, int]] = {}
        """The table and the length of each."""
        self.sizes: dict[str, int] = defaultdict(int)
        self.first: Array | None = None
        self._numbers = {name: k for k, name in enumerate(self.slots)}
        self._images: dict[str, bytearray] = defaultdict(bytearray)
        self._starts: dict[tuple[str, int, int], int] = {}
        self._arrays: dict[str, tuple[str, Array]] = {}
        """By the caller's name for each: its slot's name, and itself."""
        values = signature.split(args)
        for slot, value in zip(signature.slots, values, strict=True):
            if slot.members and not slot.is_pool:
                self._add(slot, value, (slot.name,))
            elif slot.pointee and value is not None:
                self._check(slot, value, slot.name)
        self._require_apart()
        library = self.first.library if self.first else NUMPY
        device = self.first.device if self.first else CPU
        self.runner = runner_for(getattr(library, "inner", library), device, signature.place)
        self.buffers = {
            slot.name: self._fill(slot)
            for slot, value in zip(signature.slots, values, strict=True)
            if slot.is_pool or (slot.members and value is not None)
        }
        values = [self.buffers.get(name, v) for name, v in zip(self.slots, values, strict=True)]
        self.spread = Spread(signature.settle(values), args)

    def _check(self, slot: Slot, value: Any, name: str) -> Array:
        array = self.signature.array(f"'{name}'", slot, value, self.first)
        self.first, self._arrays[name] = self.first or array, (slot.name, array)
        return array

    def _add(self, slot: Slot, given: Any, keys: Keys) -> int:
        """Gives what stands for the pointer in a table."""
        start = self.sizes[slot.name]
        if given is None:
            for name in self.slots:
                if name == slot.name or name.startswith(f"{slot.name}[]"):
                    self.leaves[name].append(Leaf(keys, 0, None))
            return 0
        if slot.members:
            self._add_table(slot, given, keys)
        else:
            array = self._check(slot, given, label(keys))
            key = (slot.name, array.address, array.nbytes)
            is_repeat = slot.name in self.signature.written and key in self._starts
            if is_repeat:
                start = self._starts[key]
            else:
                self._starts[key] = start
                self.sizes[slot.name] += array.nbytes + -array.nbytes % slot.pool_unit
            self.leaves[slot.name].append(Leaf(keys, start, array, is_repeat))
        return start // slot.pool_unit << POOL_BITS | self._numbers[slot.name] + 1

    def _add_table(self, slot: Slot, given: Any, keys: Keys) -> None:
        if isinstance(given, tuple | list):
            self.lists[keys] = slot.name, len(given)
            items = [((*keys, k), item) for k, item in enumerate(given)]
        elif isinstance(given, Mapping) and slot.members[0].whole:
            items = [(keys, given)]
        else:
            kinds = "a dict, or a list of dicts" if slot.members[0].whole else "a list of arrays"
            cause = f"'{label(keys)}' points to pointers, so it must be {kinds}"
            raise self.signature.error(f"{cause}, not {type(given).__name__}")
        struct, image = (
            Struct(self.signature, slot.members, f"{slot.name}[]"),
            self._images[slot.name],
        )
        for way, item in items:
            data, pointers = struct.encode(item)
            for member, path in zip(slot.members, struct.paths, strict=True):
                if member.pointee:
                    word = self._add(self.slots[member.name], pointers[member], way + keys_of(path))
                    data[member.offset : member.offset + 8] = word.to_bytes(8, "little")
                elif is_real(member.scalar):
                    leaf = Leaf(way + keys_of(path), len(image) + member.offset, member)
                    self.leaves[slot.name].append(leaf)
            image += data
        image += bytes(-len(image) % slot.pool_unit)
        self.sizes[slot.name] = len(image)

    def _require_apart(self) -> None:
        """A write to a copy would not show in another name for the same memory."""
        arrays = {name: array for name, (_, array) in self._arrays.items()}
        written = {n for n, (slot, _) in self._arrays.items() if slot in self.signature.written}
        same, partial = Call((), {}, arrays, {}).aliases(written)
        for group in (*same, *partial):
            slots = {self._arrays[name][0] for name in group}
            is_copied = any(self.slots[slot].is_pool for slot in slots)
            if is_copied and (len(slots) > 1 or group in partial):
                cause = f"'{group[0]}' and '{group[1]}' share memory, and the kernel writes there"
                hint = "an array in a list or a dict may recur only as the same member of it"
                raise self.signature.error(cause, hint)

    def _fill(self, slot: Slot) -> Array:
        if slot.members:
            return self.upload(slot, self._images[slot.name].ljust(self.nbytes(slot), b"\0"))
        pool = self.zeros(slot)
        self.copy(
            (pool.address + leaf.start, leaf.value.address, leaf.value.nbytes)
            for leaf in self.leaves[slot.name]
            if isinstance(leaf.value, Array) and not leaf.is_repeat
        )
        return pool

    def nbytes(self, slot: Slot) -> int:
        return max(self.sizes[slot.name], slot.pool_unit)

    def zeros(self, slot: Slot, front: tuple[int, ...] = ()) -> Array:
        """A buffer like that of `slot`, with more axes in `front`."""
        pool = self.allocate(self.runner.library, (*front, self.nbytes(slot)), np.dtype("u1"))
        self.run((step, [pool.address]) for step in self.runner.fill([(0, pool.nbytes)]))
        return _typed(pool, slot)

    def upload(self, slot: Slot, data: bytes | bytearray, front: tuple[int, ...] = ()) -> Array:
        host = np.frombuffer(data, np.uint8).reshape(*front, -1).copy()
        runner = self.runner
        if self.first is None or runner.device == CPU:
            return _typed(NUMPY.view(host)._replace(library=runner.library), slot)
        with on_device(runner):
            if runner.is_capturing(runner.stream()):
                raise self.signature.error("a CUDA graph cannot capture a pointer to pointers")
            copy = from_numpy(host, self.first._replace(library=runner.library))
        return _typed(runner.library.view(copy), slot)

    def allocate(self, library: Any, shape: tuple[int, ...], dtype: dtypes.DType) -> Array:
        try:
            with on_device(self.runner):
                owner, address = library.allocator(shape, dtype, self.runner.device)()
        except MemoryError:
            raise AdlirError("out of memory", self.signature.place) from None
        nbytes = int(np.prod(shape)) * dtype.itemsize
        return Array(owner, library, address, nbytes, shape, dtype, self.runner.device, True, True)

    def run(self, steps: Iterable[tuple[Any, list[int]]]) -> None:
        with on_device(self.runner):
            stream = self.runner.stream()
            for step, words in steps:
                step(words, stream)

    def copy(self, copies: Iterable[Copy]) -> None:
        self.run((self.runner.copy(0, 1, n), [to, source]) for to, source, n in copies if n)

    def require_writable(self) -> None:
        for name, (slot, array) in self._arrays.items():
            if slot in self.signature.written and not array.is_mutable and self.slots[slot].is_pool:
                raise self.signature.error(f"'{name}' is read-only, and the kernel writes it")

    def write_back(self) -> None:
        self.copy(
            (leaf.value.address, pool.address + leaf.start, leaf.value.nbytes)
            for name, pool in self.buffers.items()
            if name in self.signature.written
            for leaf in self.leaves[name]
            if isinstance(leaf.value, Array)
        )


def _typed(array: Array, slot: Slot) -> Array:
    """Bytes as the elements of `slot`."""
    layout = slot.pointee
    assert layout is not None
    members: Sequence[Slot] = [
        Slot(f".at{at}", scalar, offset=at, whole=layout.size) for at, scalar in layout.scalars()
    ]
    is_plain = layout.only_scalar or not members
    dtype = (
        dtypes.dtype_of(layout.only_scalar or "u8") if is_plain else dtypes.struct_dtype(members)
    )
    return array._replace(dtype=dtype, shape=(*array.shape[:-1], array.shape[-1] // dtype.itemsize))
