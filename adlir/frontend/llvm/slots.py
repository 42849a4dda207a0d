"""The slots that a value of some C++ type takes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise, product
from typing import NamedTuple

from adlir.dialects.signature import (
    ANY,
    SCALAR_BYTES,
    Layout,
    Overlay,
    Slot,
    is_real,
    layout_of,
)
from adlir.frontend.llvm.debug_info import POINTERS, DebugInfo, Node
from adlir.frontend.llvm.syntax import Unsupported

MAX_VALUE_BYTES = 4096
_RECORDS = ("structure_type", "class_type", "union_type")


class _Leaf(NamedTuple):
    """A scalar, a pointer or an accessor."""

    path: str
    offset: int
    size: int
    scalar: str
    node: Node
    bit_field: tuple[int, int] | None = None
    """Its first bit, counted from `offset`, and its width."""


class Slots:
    def __init__(self, debug: DebugInfo) -> None:
        self.debug = debug
        self._open: list[Node] = []
        """The types of the tables whose members are being worked out."""

    def of(self, name: str, node: Node, limit: int = MAX_VALUE_BYTES) -> list[Slot]:
        is_whole = node.get("tag", "").endswith((*_RECORDS, "array_type"))
        is_array = self.is_accessor(node) or self.is_device_ptr(node)
        whole = self.debug.size(node) if is_whole and not is_array else 0
        if whole > limit:
            raise Unsupported(f"'{name}' is larger than {limit} bytes")
        leaves, overlays = _disjoint(_told_apart(self.leaves(node, name, 0)), name)
        slots = [
            replace(slot, offset=leaf.offset + slot.offset, whole=whole)
            for leaf in leaves
            for slot in self.of_leaf(leaf)
        ]
        if not slots:
            return [Slot(f"{name}.", "u8", whole=1)]
        return [replace(slots[0], overlays=overlays), *slots[1:]]

    def of_leaf(self, leaf: _Leaf) -> list[Slot]:
        if self.is_accessor(leaf.node):
            return self.of_accessor(leaf.path, leaf.node)
        if leaf.scalar == "ptr":
            return self.of_pointer(leaf.path, self.debug.resolve(leaf.node.get("baseType", "")))
        return [Slot(leaf.path, leaf.scalar)]

    def of_pointer(self, name: str, target: Node) -> list[Slot]:
        leaves, overlays = _disjoint(list(self.leaves(target, name, 0)), name)
        layout = Layout.from_scalars(
            max(1, self.debug.size(target)), ((leaf.offset, leaf.scalar) for leaf in leaves)
        )
        sizes = [SCALAR_BYTES[field.scalar] for field in layout.fields]
        align = max(1, int(target.get("align", 0)) // 8, *sizes)
        if any(leaf.scalar == "ptr" for leaf in leaves):
            return self.of_table(name, target, align)
        scalars = {(8 * at, scalar, 8 * SCALAR_BYTES[scalar]) for at, scalar in layout.scalars()}
        also = sorted({o.scalar for o in overlays if (o.start, o.scalar, o.bits) not in scalars})
        return [Slot(name, "ptr", layout, align, also=tuple(also) if target else (ANY,))]

    def of_table(self, name: str, target: Node, align: int) -> list[Slot]:
        if any(target is other for other in self._open):
            cause = f"'{target.get('name', name)}' points to others of its own type"
            raise Unsupported(f"{cause}, which is not supported", "link them by indices")
        self._open.append(target)
        slots = self.of(f"{name}[]", target)
        self._open.pop()
        if any(slot.shape for slot in slots):
            raise Unsupported(f"'{name}' points to accessors", "pass them by value")
        members = tuple(slot for slot in slots if not slot.is_pool)
        pools = [
            replace(slot, offset=0, whole=0, overlays=(), is_pool=True)
            for slot in slots
            if slot.pointee
        ]
        return [Slot(name, "ptr", layout_of(members), align, members=members), *pools]

    def is_accessor(self, node: Node) -> bool:
        return self.debug.library_template(node) == "GenericPackedTensorAccessor"

    def is_device_ptr(self, node: Node) -> bool:
        """It is passed as the pointer that it holds is."""
        return self.debug.library_template(node) == "device_ptr"

    def of_accessor(self, name: str, node: Node) -> list[Slot]:
        """Its pointer and its sizes. The strides follow from those."""
        members = {member.get("name"): member for member in self.elements(node)}
        data, *pools = self.of(name, self.debug.resolve(members["data_"]["baseType"]))
        if pools:
            raise Unsupported(f"the elements of '{name}' hold pointers, which is not supported")
        start = int(members["sizes_"]["offset"]) // 8
        sizes = list(self.leaves(self.debug.resolve(members["sizes_"]["baseType"]), "", start))
        return [replace(data, shape=(-1,) * len(sizes))] + [
            Slot(f"{name}.shape{k}", size.scalar, offset=size.offset, axis=k)
            for k, size in enumerate(sizes)
        ]

    def elements(self, node: Node) -> list[Node]:
        return [self.debug.node(e) for e in self.debug.members(node.get("elements", ""))]

    def array(self, node: Node) -> tuple[tuple[int, ...], Node]:
        """The shape and the element of an array. Any other type is its own element."""
        if node.get("tag") != "DW_TAG_array_type":
            return (), node
        inner, element = self.array(self.debug.resolve(node["baseType"]))
        return (*(max(0, int(e.get("count", 0))) for e in self.elements(node)), *inner), element

    def leaves(self, node: Node, path: str, offset: int) -> Iterator[_Leaf]:
        """They overlap where there are unions and bit-fields."""
        tag, size = node.get("tag", ""), self.debug.size(node)
        if tag == "DW_TAG_array_type":
            shape, element = self.array(node)
            for k, index in enumerate(product(*map(range, shape))):
                inner = path + "".join(f"[{n}]" for n in index)
                yield from self.leaves(element, inner, offset + k * self.debug.size(element))
        elif self.is_accessor(node) or tag in POINTERS:
            yield _Leaf(path, offset, size or 8, "ptr", node)
        elif tag.endswith(_RECORDS):
            listed = self.debug.members(node.get("elements", ""))
            if len(set(listed)) < len(listed):  # LLVM has merged the members of one name
                cause = "a lambda that captures a parameter pack cannot be passed to a kernel"
                raise Unsupported(cause, "capture a tuple of the pack")
            for part in self.elements(node):
                is_data = part.get("tag") in ("DW_TAG_member", "DW_TAG_inheritance")
                if is_data and "Static" not in part.get("flags", ""):
                    for leaf in self.member(part, path, offset):
                        yield leaf._replace(path=path) if self.is_device_ptr(node) else leaf
        elif node:
            yield _Leaf(path, offset, size, self.debug.scalar(node), node)

    def member(self, part: Node, path: str, offset: int) -> Iterator[_Leaf]:
        inner = f"{path}.{part['name']}" if "name" in part else path
        start, bit = divmod(int(part.get("offset", 0)), 8)
        for leaf in self.leaves(self.debug.resolve(part["baseType"]), inner, offset + start):
            if "BitField" in part.get("flags", ""):
                width = int(part["size"])
                leaf = leaf._replace(size=-(-(bit + width) // 8), bit_field=(bit, width))
            yield leaf


def _told_apart(leaves: Iterable[_Leaf]) -> list[_Leaf]:
    """Members of different bases may have one name, as those of a tuple do."""
    seen, found = Counter[str](), []
    for leaf in leaves:
        seen[leaf.path] += 1
        is_first = seen[leaf.path] == 1
        found.append(leaf if is_first else leaf._replace(path=f"{leaf.path}__{seen[leaf.path]}"))
    return found


def _disjoint(leaves: list[_Leaf], name: str) -> tuple[list[_Leaf], tuple[Overlay, ...]]:
    """Leaves that cover each byte once, and the others. Floats win, so that each has a gradient."""
    if all(a.offset + a.size <= b.offset for a, b in pairwise(leaves)) and not any(
        leaf.bit_field for leaf in leaves
    ):
        return leaves, ()
    kept, others, taken = [], [], set[int]()
    for leaf in sorted(leaves, key=lambda x: (x.scalar != "ptr", not is_real(x.scalar), -x.size)):
        span = range(leaf.offset, leaf.offset + leaf.size)
        if leaf.bit_field or not taken.isdisjoint(span):
            others.append(leaf)
        else:
            kept.append(leaf)
            taken.update(span)
    if pointer := next((leaf for leaf in others if leaf.scalar == "ptr"), None):
        raise Unsupported(f"'{pointer.path}' shares a union with another pointer")
    rest = {at for leaf in others for at in range(leaf.offset, leaf.offset + leaf.size)} - taken
    kept += (_Leaf(f"{name}.{at}", at, 1, "u8", {}) for at in rest)
    overlays = []
    for leaf in others:
        bit, width = leaf.bit_field or (0, 8 * leaf.size)
        path = leaf.path.removeprefix(name).removeprefix(".")
        overlays.append(Overlay(path, leaf.scalar, 8 * leaf.offset + bit, width))
    return sorted(kept, key=lambda leaf: leaf.offset), tuple(overlays)
