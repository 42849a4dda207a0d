"""A call that has passed its checks: its inputs, and where its results are to go."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from adlir.dialects.signature import GEOMETRY, Layout
from adlir.runtime.arrays import Array, Library
from adlir.runtime.dtypes import DType
from adlir.runtime.program import Program
from adlir.runtime.runner import WORD


class Fresh(NamedTuple):
    """A result that is a new array."""

    library: Library
    shape: tuple[int, ...]
    dtype: DType


class Operands(NamedTuple):
    """Some arrays among a call's values, whose floating-point fields take part in a sum."""

    names: tuple[str, ...]
    layout: Layout


class Placed(NamedTuple):
    """A result that overwrites the array of this name among a call's values."""

    name: str


Result = Fresh | Operands | Placed | None


@dataclass
class Work:
    geometry: tuple[int, ...]
    values: dict[str, Array | int | None]
    """Its inputs by name: the kernel's slots, and then the seeds and `into` as they were given."""
    results: Mapping[str, Result] = field(default_factory=dict)
    """For each derivative: a new array, an array to add or write it to, or None if it is null."""
    sums: Mapping[str, Operands] = field(default_factory=dict)
    """The inputs for which the program gets a sum of values."""
    written: tuple[str, ...] = ()
    """The arguments that the program changes, and that a run which fails must put back."""
    echoes: dict[str, str] = field(default_factory=dict)
    """The results that the program does not make, since they are copies of others."""

    def number(self, name: str) -> int:
        """An integer's value, or an array's size."""
        value = self.values.get(name)
        return value.nbytes if isinstance(value, Array) else value or 0

    def numbers(self, program: Program) -> list[int]:
        return [*self.geometry, *map(self.number, program.inputs[len(GEOMETRY) :])]

    def named_words(self) -> dict[str, int]:
        """The addresses of its arrays, and then its numbers."""
        values = self.values.items()
        addresses = {name: v.address for name, v in values if isinstance(v, Array)}
        return addresses | {name: v % WORD for name, v in values if isinstance(v, int)}

    def words(self) -> list[int]:
        return list(self.named_words().values())
