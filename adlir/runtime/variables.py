"""The values of a module's `__constant__` and `__device__` variables, on each device."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from math import prod
from threading import Lock
from typing import Any

import numpy as np

from adlir.dialects.signature import Slot, Variable, layout_of
from adlir.errors import AdlirError, Place
from adlir.runtime import dtypes
from adlir.runtime.arguments import Signature
from adlir.runtime.arrays import CPU, CUPY, NUMPY, Array, Library, cupy
from adlir.runtime.structs import Struct, decode


class Cell:
    """One variable. Its copies never move, so that a CUDA graph may hold their addresses."""

    def __init__(self, variable: Variable, place: Place) -> None:
        self.variable = variable
        self._checks = Signature((), (), place)
        self._struct = Struct(self._checks, element := variable.element, variable.name)
        self._layout = layout = layout_of(element)
        self.is_all_real = layout.is_all_real
        self.has_pointers = any(slot.pointee for slot in element)
        self.shape, self.dtype = variable.shape, dtypes.dtype_of(element[0].scalar)
        if self.has_pointers:
            self.dtype = dtypes.struct_dtype(element) if element[0].whole else self.dtype
        elif element[0].whole:
            self.dtype = dtypes.struct_dtype(element)
            if (
                layout.only_scalar
                and len(element) * np.dtype(self.dtype[0]).itemsize == layout.size
            ):
                self.shape, self.dtype = (*self.shape, len(element)), self.dtype[0]
        try:
            self._bytes = np.zeros(prod(variable.shape) * layout.size, np.uint8)
        except (MemoryError, ValueError):
            raise self._checks.error(f"out of memory for '{variable.name}'") from None
        initial = np.frombuffer(bytes.fromhex(variable.initial), np.uint8)
        self._bytes[: initial.size] = initial
        self._copies = {CPU: NUMPY.view(np.ndarray(self.shape, self.dtype, self._bytes))}
        self._current = [CPU]
        """The devices whose copies are up to date. A kernel may have written the first's."""
        self._pointers: dict[int, Any] = {}
        """By their offsets."""
        self._members: list[Any] | None = None
        self._is_known = variable.is_defined
        self.version = 0
        """How often it has been set, or may have been written."""
        self._lock = Lock()
        self.origin: tuple[Library, int] = NUMPY, CPU
        """Where it was last set from, and so where a call that has no other array runs."""

    def on(self, library: Library, device: int, is_written: bool) -> Array:
        """The copy that a call there is to use."""
        self._require_known()
        with self._lock:
            if device not in self._current:
                if device not in self._copies:
                    self._copies[device] = self._allocate(device)
                self._move(self._copies[device], self._copies[self._current[0]])
                self._current.append(device)
            if is_written:
                self._current, self._members = [device], None
                self.version += 1
            return self._copies[device]._replace(library=library)

    def members(self, slots: Sequence[Slot]) -> list[Any]:
        """The value of each slot, for a variable that is passed by value."""
        with self._lock:
            if self._members is None:
                if CPU not in self._current:  # host code has written it on a GPU
                    self._move(self._copies[CPU], self._copies[self._current[0]])
                    self._current.append(CPU)
                data = self._bytes.tobytes()
                self._members = [self._member(slot, data, 0) for slot in slots]
            return self._members

    def _member(self, slot: Slot, data: bytes, start: int) -> Any:
        if slot.is_pool or slot.axis >= 0:
            return None
        if slot.pointee:
            return self._pointers.get(start + slot.offset)
        return decode(slot, data[start:])

    def _require_known(self) -> None:
        if not self._is_known:
            cause = f"'{self.variable.name}' is extern, so its initial value is not known"
            raise self._checks.error(cause, "give it one with set_global")

    def get(self) -> Any:
        self._require_known()
        if self.has_pointers:
            return self._get_pointers()
        found = np.empty(self.shape, self.dtype)
        with self._lock:
            self._move(NUMPY.view(found), self._copies[self._current[0]])
        return found

    def _get_pointers(self) -> Any:
        named = [*zip(self._struct.paths, self.variable.element, strict=True)]
        with self._lock:
            data = self._bytes.tobytes()
            found = [
                {p: self._member(s, data, at) for p, s in named if not s.is_pool and s.axis < 0}
                for at in range(0, len(data), self._layout.size)
            ]
        items = [item.get("", item) for item in found]
        return items if self.variable.shape else items[0]

    def set(self, given: Any) -> None:
        name, pointers = self.variable.name, dict[int, Any]()
        is_number = isinstance(given, np.ndarray) and not given.shape and not given.dtype.names
        if hasattr(given, "__dlpack_device__") and not (self.has_pointers or is_number):
            also = tuple(overlay.scalar for overlay in self.variable.element[0].overlays)
            slot = Slot(name, "ptr", self._layout, also=also)
            source = self._checks.array(f"'{name}'", slot, given, None)
        else:
            data, pointers = self._encode(given)
            source = NUMPY.view(np.frombuffer(data, np.uint8))
        if source.nbytes > self._bytes.size:
            counts = source.nbytes // self._layout.size, prod(self.variable.shape)
            raise self._checks.error(f"'{name}' has {counts[1]} elements, and got {counts[0]}")
        with self._lock:
            for device in self._current:
                self._move(self._copies[device], source)
            self._pointers |= pointers
            self._is_known = True
            self.version += 1
            self._members, self.origin = None, (source.library, source.device)

    def _encode(self, given: Any) -> tuple[bytearray, dict[int, Any]]:
        """From numbers, dicts and lists of them. The arrays that pointers get are not copied."""
        name, shape, items = self.variable.name, self.variable.shape, [given]
        is_single = prod(shape) == 1 and not isinstance(given, tuple | list)
        for axis, extent in enumerate(() if is_single else shape):
            if not all(
                isinstance(v, tuple | list) and (not axis or len(v) == extent) for v in items
            ):
                kinds = "a list" if self.has_pointers else "an array or a list"
                raise self._checks.error(f"'{name}' has the shape {shape}: pass {kinds}")
            items = [inner for item in items for inner in item]
        data, pointers = bytearray(), {}
        for item in items:
            part, found = self._struct.encode(item)
            for slot, value in found.items():
                if value is not None and not slot.members:
                    self._checks.array(f"'{slot.name}'", slot, value, None)
                pointers[len(data) + slot.offset] = value
            data += part
        return data, pointers

    def _allocate(self, device: int) -> Array:
        try:
            with cupy().cuda.Device(device):
                return CUPY.view(cupy().ndarray(self.shape, self.dtype))
        except MemoryError:
            raise self._checks.error(f"out of memory for '{self.variable.name}'") from None

    def _move(self, target: Array, source: Array) -> None:
        """After all earlier work on their devices, and before any later."""
        gpus = {target.device, source.device} - {CPU}
        if not gpus:
            ctypes.memmove(target.address, source.address, source.nbytes)
        elif source.nbytes:
            cuda = cupy().cuda
            try:
                for device in gpus:
                    cuda.Device(device).synchronize()
                with cuda.Device(max(gpus)):
                    kind = cuda.runtime.memcpyDefault
                    cuda.runtime.memcpy(target.address, source.address, source.nbytes, kind)
                for device in gpus:
                    cuda.Device(device).synchronize()
            except cuda.runtime.CUDARuntimeError as problem:
                cause = f"cannot copy '{self.variable.name}': CUDA reports {problem}"
                raise AdlirError(cause, self._checks.place) from None


class Variables:
    """Those of one module. Its kernels and their derivatives share them."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self._cells: dict[str, Cell] = {}
        self.setters: dict[str, str] = {}
        """For a global variable of the host, a function that has run and may have set it."""

    def cell(self, data: dict[str, Any]) -> Cell:
        variable = Variable.from_data(data)
        if variable.symbol not in self._cells:
            self._cells.setdefault(variable.symbol, Cell(variable, self._place))
        cell = self._cells[variable.symbol]
        if (cell.variable.shape, layout_of(cell.variable.element)) != (
            variable.shape,
            layout_of(variable.element),
        ):
            cause = f"the type of '{variable.name}' has changed since this module first used it"
            raise AdlirError(cause, self._place, "load the file again")
        return cell
