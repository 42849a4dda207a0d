"""What type the bytes at an address have, for code that moves them without saying."""

from __future__ import annotations

from math import gcd

from xdsl.ir import Attribute, Block, SSAValue

from adlir.dialects import mem
from adlir.dialects.signature import SCALAR_BYTES, VECTOR_BYTES, Layout
from adlir.passes.analysis.memory import Memory, Offsets, space_of
from adlir.passes.support.values import (
    accessed_type,
    is_float,
    is_integer,
    number,
    size_of,
    to_attribute,
    type_of,
    walk,
)

Pieces = list[tuple[int, Attribute]]
"""Offsets and types that cover some bytes."""


class Layouts:
    def __init__(
        self, memory: Memory, declared: dict[SSAValue, Layout], guesses: bool = True
    ) -> None:
        self.memory = memory
        self.layouts = {root: _reduced(layout) for root, layout in declared.items()}
        for root, accesses in memory.by_root.items() if guesses else ():
            # Raw storage is taken to hold the one kind of float that it is used for.
            reals = {str(kind) for kind in map(accessed_type, accesses) if is_float(kind)}
            if len(reals) == 1 and (root not in declared or is_raw(declared[root])):
                self.layouts[root] = Layout.of(reals.pop())

    def is_known(self, pointer: SSAValue) -> bool:
        """Whether `at` holds for every buffer that `pointer` may lead to."""
        targets = self.memory.targets(pointer)
        return bool(targets) and all(
            (layout := self.layouts.get(root)) and layout.fields and not at.period % layout.size
            for root, at in targets.items()
        )

    def at(self, *pointers: SSAValue) -> Layout:
        """What repeats from these addresses on. One with floats or pointers is believed."""
        best, rank = Layout.of("u8"), (False, False, False, 0)
        for pointer in pointers:
            for root, offsets in self.memory.targets(pointer).items():
                if (layout := self.layouts.get(root)) is None or offsets.period % layout.size:
                    continue
                has_pointers = any(field.scalar == "ptr" for field in layout.fields)
                trust = (layout.has_reals, has_pointers, space_of(root) != "shared", layout.size)
                if trust > rank:
                    turned = (((at - offsets.start) % layout.size, s) for at, s in layout.scalars())
                    best, rank = Layout.from_scalars(layout.size, sorted(turned)), trust
        return best


def widen_subscript_bounds(body: Block, declared: dict[SSAValue, Layout], memory: Memory) -> None:
    """Code may index from one row of an array into the next, up to where the type changes."""
    for op in walk(body):
        if not isinstance(op, mem.OffsetOp) or op.at_most is None:
            continue
        for root, offsets in memory.targets(op.base).items():
            layout = declared.get(root, Layout(1, ()))
            for scalar, start, length in layout.fields:
                reach = start + (length - 1) * SCALAR_BYTES[scalar] - offsets.start % layout.size
                if start <= offsets.start % layout.size and reach > number(op, "at_most"):
                    op.properties["at_most"] = to_attribute(reach)


def is_raw(layout: Layout) -> bool:
    return not layout.fields or (layout.only_scalar or "ptr")[0] in "iu"


def _reduced(layout: Layout) -> Layout:
    scalar = layout.only_scalar
    is_packed = scalar and layout.fields[0].length * SCALAR_BYTES[scalar] == layout.size
    return Layout.of(scalar) if scalar and is_packed else layout


def pieces_of(layout: Layout, size: int) -> Pieces:
    """Integers fill the gaps, which may be data to the other side of a copy."""
    known = dict(layout.scalars())
    pieces: Pieces = []
    offset = 0
    while offset < size:
        scalar = known.get(offset % layout.size, "u8")
        if scalar == "bool" or offset + SCALAR_BYTES[scalar] > size:
            scalar = "u8"
        pieces.append((offset, type_of(scalar)))
        offset += SCALAR_BYTES[scalar]
    return pieces


def piece_alignment(align: int, offset: int, kind: Attribute) -> int | None:
    return None if (align := gcd(align, offset)) == size_of(kind) else align


def prove_alignments(memory: Memory, declared: dict[SSAValue, Layout]) -> None:
    """`memcpy` promises no alignment, but the types of the buffers and the offsets may show it."""

    def is_aligned(root: SSAValue, at: Offsets, size: int) -> bool:
        layout = declared.get(root)
        start = layout.alignment if layout and layout.fields else 1
        start = start if space_of(root) == "global" else VECTOR_BYTES
        return not gcd(start, at.start, at.period, at.grain) % size

    for op in memory.accesses:
        kind, targets = accessed_type(op), memory.targets(op.operands[0])
        is_loose = number(op, "align", size := size_of(kind)) < size and not is_integer(kind)
        if is_loose and all(is_aligned(root, at, size) for root, at in targets.items()):
            del op.properties["align"]
