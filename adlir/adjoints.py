"""Checks the seeds and the `into` arrays of a call of a gradient, and says what becomes of each."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from adlir.dialects.signature import INTO, SEED, Slot
from adlir.runtime import dtypes
from adlir.runtime.arguments import Call, Groups, Signature
from adlir.runtime.arrays import CPU, Array, place_name
from adlir.runtime.runner import Runner
from adlir.runtime.work import Fresh, Operands, Placed, Result, Work


class Adjoints:
    """Builds the `work` of a call. Its seeds come first, and then `into`."""

    def __init__(
        self, signature: Signature, call: Call, runner: Runner, inputs: Sequence[Slot]
    ) -> None:
        self.signature = signature
        self.call = call
        self.runner = runner
        self.slots = {slot.gradient: slot for slot in inputs}
        self.results: dict[str, Result] = {
            name: self._fresh(slot) for name, slot in self.slots.items()
        }
        self.sums: dict[str, Operands] = {}
        self.work = Work(call.geometry, dict(call.values), self.results, self.sums)
        self._seeds: dict[str, Array] = {}
        self._into: dict[str, Array] = {}

    def _fresh(self, slot: Slot) -> Fresh | None:
        if slot.pointee:
            if array := self.call.arrays.get(slot.name):
                self.signature.require_reals(f"'{slot.name}'", slot, array)
            return array and Fresh(array.library, array.shape, array.dtype)
        if cell := self.signature.cells.get(slot.parameter):
            return Fresh(self.runner.library, cell.shape, cell.dtype)
        if not slot.whole:
            return Fresh(self.runner.library, (), self._scalar_type(slot))
        dtype: Any = getattr(self.call.given[slot.parameter], "dtype", None)
        members = self.signature.parameters[slot.parameter]
        is_record = dtype is not None and dtype.names  # and not a row of its numbers
        return Fresh(self.runner.library, (), dtype if is_record else dtypes.struct_dtype(members))

    def _scalar_type(self, slot: Slot) -> dtypes.DType:
        """A bfloat16 comes back in the caller's own type for it, if the call shows one."""
        given = (self.call.given[slot.parameter], *self.call.arrays.values())
        kinds = (getattr(value, "dtype", None) for value in given if slot.scalar == "bf16")
        own = (kind for kind in kinds if isinstance(kind, np.dtype) and dtypes.is_bfloat16(kind))
        return next(own, dtypes.dtype_of(slot.scalar))

    def take_seeds(self, seeds: Any, outputs: Sequence[Slot], same: Groups) -> None:
        error, of = self.signature.error, tuple(slot.name for slot in outputs)
        if not isinstance(seeds, Mapping):
            example = ", ".join(f'"{name}": ...' for name in of)
            raise error(f"seeds must be a dict with an array for each output: {{{example}}}")
        for name in seeds:
            if name not in of:
                raise error(f"there is a seed for {name!r}, which is not in of={of}")
            self.work.values[SEED + name] = None
        for slot in outputs:
            if (output := self.call.arrays.get(slot.name)) is None:
                continue
            self.signature.require_reals(f"'{slot.name}'", slot, output)
            what, layout = f"the seed of '{slot.name}'", slot.pointee
            if (given := seeds.get(slot.name)) is None:
                raise error(f"{what} is missing")
            seed = self.array(what, slot, given, output.shape, output.dtype)
            self.work.values[SEED + slot.name] = self._seeds[what] = seed
            group = next((group for group in same if slot.name in group), (slot.name,))
            terms = tuple(SEED + name for name in of if name in group)
            assert layout is not None
            # A gradient that starts as a copy of the seed must have zeros in its integer fields.
            if len(terms) > 1 or not layout.is_all_real:
                self.sums[terms[0]] = Operands(terms, layout)

    def take_into(self, into: Any, is_placed: bool) -> tuple[str, ...]:
        """Returns the names to whose arrays a kernel may add: one for each array."""
        error = self.signature.error
        if not isinstance(into, Mapping):
            raise error(f"into must be a dict of arrays by name, not {type(into).__name__}")
        for name, given in into.items():
            if name not in self.slots:
                raise error(f"into has {name!r}, which is not in wrt={tuple(self.slots)}")
            self.work.values[INTO + name] = None
            if given is None:
                continue
            what, fresh, slot = f"into[{name!r}]", self.results[name], self.signature.buffer(name)
            if not isinstance(fresh, Fresh):
                raise error(f"{what} is an array, and '{name}' is null")
            array = self.array(what, slot, given, fresh.shape, fresh.dtype)
            if not array.is_mutable:
                raise error(f"{what} is read-only")
            others = {f"'{other}'": a for other, a in self.call.arrays.items()} | self._seeds
            others |= {
                f"into[{other!r}]": a
                for other, a in self._into.items()
                if (a.address, a.nbytes, a.dtype) != (array.address, array.nbytes, array.dtype)
            }
            self._require_apart(what, array, others, "pass an array of its own")
            assert slot.pointee is not None
            self.work.values[INTO + name] = self._into[name] = array
            added = Operands((INTO + name,), slot.pointee)
            self.results[name] = Placed(INTO + name) if is_placed else added
        firsts: dict[int, str] = {}
        for name in filter(self._into.__contains__, self.slots):
            firsts.setdefault(self._into[name].address, name)
        return () if is_placed else tuple(firsts.values())

    def let_write(self, written: Collection[str]) -> None:
        """For a gradient that leaves the kernel's results in its arguments."""
        arrays = {name: array for name, array in self.call.arrays.items() if name in written}
        for name, array in arrays.items():
            if not array.is_mutable:
                raise self.signature.error(f"'{name}' is read-only, and primal=True writes it")
            hint = "primal=True writes there: pass a copy as the seed"
            self._require_apart(f"'{name}'", array, self._seeds, hint)
        self.work.written = tuple(arrays)

    def array(
        self, what: str, slot: Slot, given: Any, shape: tuple[int, ...], dtype: dtypes.DType
    ) -> Array:
        assert slot.pointee is not None
        array = self.signature.array(what, slot, given, self.call.first, slot.pointee.alignment)
        self.signature.require_reals(what, slot, array)
        if array.shape != shape or array.dtype.itemsize != dtype.itemsize:
            found, wanted = f"{array.dtype}{list(array.shape)}", f"{dtype}{list(shape)}"
            given = self.call.arrays.get(slot.name)
            like = f"'{slot.name}' is" if shape == (given.shape if given else ()) else "must be"
            raise self.signature.error(f"{what} is {found}, and {like} {wanted}")
        self.require_device(what, slot, array)
        return array

    def require_device(self, what: str, slot: Slot, array: Array) -> None:
        if array.device != self.runner.device:
            where = (
                f"{place_name(array.device)}, and a call with no arrays runs on {place_name(CPU)}"
            )
            raise self.signature.error(f"{what} is on {where}")

    def _require_apart(
        self, what: str, array: Array, others: Mapping[str, Array], hint: str
    ) -> None:
        for other, a in others.items():
            if array.overlaps(a):
                raise self.signature.error(f"{what} overlaps {other}", hint)
