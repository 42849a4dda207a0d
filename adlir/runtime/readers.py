"""Writes a function that reads a warm call, since a loop over its arguments would cost too much.

For `f(8, 32, (x, 5))` with CuPy's `x`, and a plan that depends on the 5, it is in essence

    def read(grid, block, args, shared_mem, seeds, into, primal):
        args_0, args_1 = args
        if type(args_0) is not cupy.ndarray or type(args_1) is not int: return None
        at_0 = args_0.data.ptr
        key = (grid, block, args_0.shape, args_0.dtype, args_1, at_0 % 16)
        return key, [at_0, *unpack(pack(args_1))]

Nothing of the caller's becomes part of that text.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np

from adlir.dialects.signature import VECTOR_BYTES, Slot
from adlir.runtime.arrays import Array
from adlir.runtime.work import Work

Reader = Callable[..., tuple[Hashable, list[int]] | None]
"""Gives a call's key and its words, if the call is made of the same Python types as the example.

Otherwise, or if a number is out of range, it gives None or raises anything.
"""

_PARAMETERS = ("grid", "block", "args", "shared_mem", "seeds", "into", "primal")
_NUMBERS = (int, float, np.number, np.bool_)
_FORMATS = {
    **{"bool": "?7x", "f16": "e6x", "f32": "f4x", "f64": "d"},
    **{"i8": "b7x", "i16": "h6x", "i32": "i4x", "i64": "q"},
    **{"u8": "B7x", "u16": "H6x", "u32": "I4x", "u64": "Q"},
}
"""A word for each kind of number. `struct` checks its range, but for a bool."""


def write_reader(
    example: Sequence[Any], slots: Sequence[Slot], work: Work, planned: Collection[str]
) -> Reader | None:
    """`example` is the call of `work`, with one argument for each slot. None if it is too unusual.

    The key has the numbers that are `planned`, and all that the checks of the arrays depend on.
    """
    text = _Text()
    grid, block, args, shared_mem, seeds, into, primal = map(text.open, _PARAMETERS, example)
    key = [*grid, *block, *shared_mem, *primal]
    values = [*args, *(name for name in (*seeds, *into) if name not in _PARAMETERS)]
    numbers = {name: slot for name, slot in zip(args, slots, strict=False) if not slot.pointee}
    if not {text.types["seeds"], text.types["into"]} <= {dict, type(None)}:
        return None
    if not all(slot.scalar in _FORMATS for slot in numbers.values()):
        return None
    if not all(issubclass(text.types[name], _NUMBERS) for name in (*key, *numbers)):
        return None
    key += [name for name, s in numbers.items() if s.name in planned or s.scalar == "bool"]
    addresses: list[str] = []
    for name, array in zip(values, work.values.values(), strict=True):
        if isinstance(array, Array):
            if array.library.is_foreign:
                return None
            addresses.append(address := f"at_{len(addresses)}")
            is_variable = text.types[name] is Array
            place = "address" if is_variable else array.library.address
            text.lines.append(f"{address} = {name}.{place}")
            facts = ("library", "device") if is_variable else array.library.facts
            key += (f"{name}.{fact}" for fact in facts)
    if addresses:
        alignment, listed = max(VECTOR_BYTES, *(slot.align for slot in slots)), _listed(addresses)
        remainders = _listed([f"{address} % {alignment}" for address in addresses])
        key.append(f"({' | '.join(addresses)}) % {alignment} and ({remainders})")
        key.append(f"len({{{listed}}}) < {len(addresses)} and {text.name(_firsts)}({listed})")
    pack = struct.Struct("<" + "".join(_FORMATS[slot.scalar] for slot in numbers.values())).pack
    unpack = struct.Struct(f"<{len(numbers)}Q").unpack
    bits = f"*{text.name(unpack)}({text.name(pack)}({_listed([*numbers])}))"
    text.lines.append(f"return ({_listed(key)}), [{_listed([*addresses, bits])}]")
    return text.function()


def _firsts(*addresses: int) -> tuple[int, ...]:
    """Which of them are the same."""
    return tuple(map(addresses.index, addresses))


def _listed(items: Sequence[str]) -> str:
    return "".join(f"{item}, " for item in items)


class _Text:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.types: dict[str, type] = {}
        self._constants: dict[str, Any] = {}

    def name(self, constant: Any) -> str:
        self._constants[name := f"constant_{len(self._constants)}"] = constant
        return name

    def open(self, name: str, example: Any) -> list[str]:
        """Checks a parameter's type, and gives variables for its items, or else just itself."""
        self._check(name, example)
        if type(example) is dict:
            self.lines.append(f"if [*{name}] != {self.name([*example])}: return None")
            source, example = f"{name}.values()", [*example.values()]
        elif isinstance(example, tuple | list):
            source = name
        else:
            return [name]
        items = [f"{name}_{k}" for k in range(len(example))]
        self.lines.append(f"({_listed(items)}) = {source}")
        for item, value in zip(items, example, strict=True):
            self._check(item, value)
        return items

    def _check(self, name: str, example: Any) -> None:
        self.types[name] = type(example)
        self.lines.append(f"if type({name}) is not {self.name(type(example))}: return None")

    def function(self) -> Reader:
        source = "\n    ".join([f"def read({_listed(_PARAMETERS)}):", *self.lines])
        exec(compile(source, "<adlir reader>", "exec"), self._constants)
        reader: Reader = self._constants["read"]
        return reader
