"""What a kernel's arguments are in the user's terms."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import lcm
from typing import Any, NamedTuple

SCALAR_BYTES = {
    "bool": 1,
    **{f"{kind}{8 * size}": size for kind in "iu" for size in (1, 2, 4, 8)},
    **{"f16": 2, "bf16": 2, "f32": 4, "f64": 8, "ptr": 8},
}
VECTOR_BYTES = 16
"""The widest access. Compiled code may depend on an address modulo this."""
SHARED_BYTES = 48 * 1024
"""The shared memory that a block has on every device, without asking for more."""

GEOMETRY = (*(f"{part}.{a}" for part in ("gridDim", "blockDim") for a in "xyz"), "shared memory")
"""The first inputs of a host function. The kernel's slots follow, and then a gradient's own."""
SEED = "seed of "
"""With a parameter's name, the name of an input of a gradient."""
INTO = "gradient of "
"""Likewise, for an array of the caller's to which a gradient is added."""
TANGENT = "tangent of "
"""Likewise, for an input of forward mode."""
OFFSET = "offset of "
"""Likewise, for how far into its buffer a pointer is."""
VARIABLES = "adlir.variables"
"""On a kernel: the `Variable` that each of its last parameters stands for."""


def in_direction(name: str, number: int) -> str:
    """The name of an input or output of forward mode, in the direction with that number."""
    return f"{name} #{number}" if number else name


def padded(size: int, multiple: int = VECTOR_BYTES) -> int:
    return -(-size // multiple) * multiple


def is_real(scalar: str) -> bool:
    return scalar.startswith(("f", "bf"))


class Field(NamedTuple):
    """`length` adjacent scalars of one type."""

    scalar: str
    offset: int = 0
    length: int = 1


@dataclass(frozen=True)
class Layout:
    """The scalars in one element of a buffer. A `void*` has none."""

    size: int
    fields: tuple[Field, ...]

    @staticmethod
    def of(scalar: str) -> Layout:
        return Layout(SCALAR_BYTES[scalar], (Field(scalar),))

    @staticmethod
    def from_scalars(size: int, scalars: Iterable[tuple[int, str]]) -> Layout:
        fields: list[Field] = []
        for offset, scalar in scalars:
            last = fields[-1] if fields else None
            if (
                last
                and last.scalar == scalar
                and offset == last.offset + last.length * SCALAR_BYTES[scalar]
            ):
                fields[-1] = last._replace(length=last.length + 1)
            else:
                fields.append(Field(scalar, offset))
        return Layout(size, tuple(fields))

    def scalars(self) -> Iterator[tuple[int, str]]:
        """The offset and type of each scalar."""
        for scalar, offset, length in self.fields:
            for k in range(length):
                yield offset + k * SCALAR_BYTES[scalar], scalar

    @property
    def only_scalar(self) -> str | None:
        """The type of every scalar, if they are all alike."""
        kinds = {field.scalar for field in self.fields}
        return kinds.pop() if len(kinds) == 1 else None

    @property
    def alignment(self) -> int:
        return max(SCALAR_BYTES[field.scalar] for field in self.fields)

    @property
    def is_all_real(self) -> bool:
        return all(is_real(field.scalar) for field in self.fields)

    @property
    def has_reals(self) -> bool:
        return any(is_real(field.scalar) for field in self.fields)


class Overlay(NamedTuple):
    """A bit-field, or a member of a union, that lies in the bytes of other slots."""

    path: str
    scalar: str
    start: int
    bits: int


ANY = "any"
"""In `Slot.also`: the pointer is declared with no type, or with that of bytes."""
_FLAGS = ("is_variable", "is_optional", "is_tested", "is_pool")


@dataclass(frozen=True)
class Slot:
    """One argument of the kernel in the IR.

    A struct passed by value takes a slot for each of its scalars and pointers, named by its path
    (`p.weights`, `p.bias[2]`); `offset` and `whole` then place it within the struct. A dynamic
    extent of a memref or a tensor accessor takes a slot whose `axis` is set.

    A pointer to pointers is a *table*, whose `members` are the slots of one element. For each
    pointer among those a *pool* follows (`rows[]`, `nodes[].weights`): one buffer with all the
    arrays that it points to. The table holds their positions there.
    """

    name: str
    scalar: str
    pointee: Layout | None = None
    align: int = 1
    shape: tuple[int, ...] | None = None  # of a memref or an accessor; -1 is dynamic
    offset: int = 0
    whole: int = 0
    axis: int = -1
    members: tuple[Slot, ...] = ()
    overlays: tuple[Overlay, ...] = ()
    """On the first slot of a struct."""
    also: tuple[str, ...] = ()
    """Other scalars that the array may hold, as long as no derivative is asked of it."""
    is_variable: bool = False
    """Whether it is, or is part of, a variable of the module. Those follow the parameters."""
    is_optional: bool = False
    """Whether it is in `wrt` or `of` only where it is named."""
    is_tested: bool = False
    """Whether the kernel compares it with null."""
    is_pool: bool = False

    @property
    def parameter(self) -> str:
        """The name of the source parameter that this slot is, or is part of."""
        return self.name.partition(".")[0].partition("[")[0]

    @property
    def path(self) -> str:
        """Within that parameter."""
        return self.name.removeprefix(self.parameter).removeprefix(".")

    @property
    def measured(self) -> str:
        """The name of the array whose extent this slot is."""
        return self.name.rpartition(".")[0]

    @property
    def is_differentiable(self) -> bool:
        return self.pointee.has_reals if self.pointee else is_real(self.scalar)

    @property
    def gradient(self) -> str:
        """The name under which this slot's gradient is returned."""
        return self.name if self.pointee else self.parameter

    @property
    def pool_unit(self) -> int:
        """Each array in a pool starts at a multiple of so many bytes."""
        assert self.pointee is not None
        return lcm(16, self.align, self.pointee.size)

    def to_data(self) -> dict[str, Any]:
        data: dict[str, Any] = {"name": self.name, "type": self.scalar}
        if self.pointee:
            fields = [list(field) for field in self.pointee.fields]
            data |= {"size": self.pointee.size, "fields": fields, "align": self.align}
        if self.shape is not None:
            data["shape"] = list(self.shape)
        if self.whole:
            data |= {"offset": self.offset, "whole": self.whole}
        if self.axis >= 0:
            data["axis"] = self.axis
        more = {
            "members": [member.to_data() for member in self.members],
            "overlays": [list(overlay) for overlay in self.overlays],
            "also": list(self.also),
            **{flag: int(getattr(self, flag)) for flag in _FLAGS},
        }
        return data | {key: value for key, value in more.items() if value}

    @staticmethod
    def from_data(data: dict[str, Any]) -> Slot:
        fields = tuple(Field(*field) for field in data.get("fields", ()))
        return Slot(
            data["name"],
            data["type"],
            Layout(data["size"], fields) if "size" in data else None,
            data.get("align", 1),
            tuple(data["shape"]) if "shape" in data else None,
            data.get("offset", 0),
            data.get("whole", 0),
            data.get("axis", -1),
            tuple(map(Slot.from_data, data.get("members", ()))),
            tuple(Overlay(*overlay) for overlay in data.get("overlays", ())),
            tuple(data.get("also", ())),
            *(flag in data for flag in _FLAGS),
        )


POOL_BITS = 16
"""A pointer in a table is 0 for null. Otherwise its low bits count the slots up to its pool's,
and the others hold its position there, in units."""


def layout_of(slots: Sequence[Slot]) -> Layout:
    """Of the value that these slots make up. Its pointers count as integers."""
    own = [slot for slot in slots if not slot.is_pool]
    scalars = ((slot.offset, "u64" if slot.pointee else slot.scalar) for slot in own)
    return Layout.from_scalars(own[0].whole or SCALAR_BYTES[own[0].scalar], scalars)


@dataclass(frozen=True)
class Variable:
    """A `__constant__` or `__device__` variable that is not const."""

    name: str
    symbol: str
    """What tells it from all others in the module."""
    shape: tuple[int, ...]
    element: tuple[Slot, ...]
    """The slots that one element would take as a parameter."""
    initial: str = ""
    """Its first bytes, in hexadecimal. The rest are zero."""
    is_defined: bool = True
    """Otherwise it is `extern`, and its initial value is in another file."""

    def to_data(self) -> dict[str, Any]:
        return vars(self) | {"element": [slot.to_data() for slot in self.element]}

    @staticmethod
    def from_data(data: dict[str, Any]) -> Variable:
        element = tuple(map(Slot.from_data, data["element"]))
        name, symbol, shape = data["name"], data["symbol"], tuple(data["shape"])
        return Variable(name, symbol, shape, element, data["initial"], bool(data["is_defined"]))
