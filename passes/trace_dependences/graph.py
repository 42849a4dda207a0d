"""The graph that a traced kernel writes, and the sets of its nodes that floats stand for.

A node is a 32-bit word: 0 for none, `LEAF` plus a column, or the position of a record in the log.
A record is a header and then words, as adlir/sparse/c/closure.h describes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import IntEnum
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import SSAValue

from adlir.dialects import host, mem
from adlir.dialects.trace import COUNT_BITS, LEAF, SITES
from adlir.errors import Place
from adlir.passes.support.builder import Builder, Operand, Values
from adlir.passes.support.launch import Launch
from adlir.passes.support.values import constant, place_at

_MAX_MEMBERS, _MAX_CROSSES, _MAX_GATED = 96, 48, 4


class Kind(IntEnum):
    UNION = 0
    UPDATE = 1
    """Its first word is the node that it replaces in a cell."""
    CYCLE = 2
    """An update that the earlier ones of its cell depend on too. Its second word is spare."""
    RANGE = 3
    """The first column, how many there are, and the step."""
    CROSS = 4


class Cross(NamedTuple):
    """Second derivatives with respect to a leaf of `left` and one of `right`."""

    left: int
    right: int
    site: int

    def covers(self, other: Cross) -> bool:
        return any(
            not (first & ~self.left or second & ~self.right)
            for first, second in (other[:2], other[1::-1])
        )


class Sources(NamedTuple):
    """What a float depends on. Each bit of a set of members stands for a node in a register."""

    members: int = 0
    crosses: tuple[Cross, ...] = ()

    def without(self, other: Sources) -> Sources:
        rest = tuple(cross for cross in self.crosses if cross not in other.crosses)
        return Sources(self.members & ~other.members, rest)

    def shared_with(self, other: Sources) -> Sources:
        return self.without(self.without(other))


NONE = Sources()


class Graph:
    """Straight-line code needs no records: they are made only where a set must fit in one word."""

    def __init__(self, launch: Launch, b: Builder, order: int) -> None:
        self.order = order
        self.has_cycles = False
        self.reserved = 1
        """The words at the start of the log that the host fills."""
        log = launch.add_input("trace log")
        status = launch.host.op(host.ZerosOp, launch.formula("16"), to=mem.ptr, label="status")
        self.outputs = {"trace status": status}
        self._log = launch.add_argument(log, "log")
        self._room = launch.add_argument(
            launch.formula(f"floor({launch.name(launch.size(log))}, 4)"), "room"
        )
        self._used = launch.add_argument(status, "status")
        self._fault = b.offset(self._used, 8)
        self._nodes: list[SSAValue] = []
        self._bits: dict[SSAValue, int] = {}
        self._made: dict[Hashable, SSAValue] = {}
        self._sites: dict[Place, int] = {}
        self._faults: dict[tuple[Place, str, str], int] = {}

    def findings(self) -> dict[str, Any]:
        return {
            "reserved": self.reserved,
            "cycles": self.has_cycles,
            "sites": list(self._sites),
            "faults": list(self._faults),
        }

    def reserve(self) -> int:
        """A node for all threads, which is empty until a `CYCLE` names it. Comes before others."""
        self.reserved += 2
        return self.reserved - 2

    def of(self, node: SSAValue) -> Sources:
        if constant(node) == 0:
            return NONE
        if node not in self._bits:
            self._bits[node] = 1 << len(self._nodes)
            self._nodes.append(node)
        return Sources(self._bits[node])

    def union(self, b: Builder, sets: Iterable[Sources], *more: Cross) -> Sources:
        sets = list(sets)
        sets.sort(key=lambda s: -len(s.crosses))
        crosses = list(sets[0].crosses) if sets else []
        for new in (*(cross for s in sets[1:] for cross in s.crosses), *more):
            if new.left and new.right and not any(cross.covers(new) for cross in crosses):
                for old in crosses:
                    if old.left == new.left:
                        new = new._replace(right=new.right | old.right)
                    elif old.right == new.right:
                        new = new._replace(left=new.left | old.left)
                crosses = [*(cross for cross in crosses if not new.covers(cross)), new]
        found = Sources(reduce(or_, (s.members for s in sets), 0), tuple(crosses))
        is_large = found.members.bit_count() > _MAX_MEMBERS or len(crosses) > _MAX_CROSSES
        return self.of(self.node(b, found)) if is_large else found

    def cross(self, b: Builder, left: Sources, right: Sources) -> Cross:
        return Cross(left.members, right.members, self._site(b))

    def gated(self, b: Builder, condition: SSAValue, sources: Sources) -> Sources:
        """Empty where `condition` fails."""
        if constant(condition) is not None or sources == NONE:
            return sources if constant(condition) else NONE
        if sources.crosses or sources.members.bit_count() > _MAX_GATED:
            return self.of(b.branch(condition, lambda b: [self.node(b, sources)])[0])
        return self.union(b, (self.of(b.select(condition, n, 0)) for n in self._members(sources)))

    def _members(self, sources: Sources) -> Iterator[SSAValue]:
        rest = sources.members
        while rest:
            yield self._nodes[(rest & -rest).bit_length() - 1]
            rest &= rest - 1

    def children(self, b: Builder, sources: Sources) -> list[SSAValue]:
        found = list(self._members(sources))
        for cross in sources.crosses:
            if (key := (b.block, cross)) not in self._made:
                sides = [self.node(b, Sources(side)) for side in cross[:2]]
                self._made[key] = self.record(b, Kind.CROSS, lambda _: sides, 2, cross.site)
            found.append(self._made[key])
        return found

    def node(self, b: Builder, sources: Sources) -> SSAValue:
        if (key := (b.block, "set", sources)) not in self._made:
            words = self.children(b, sources) or [b.const(0, i32)]
            self._made[key] = words[0] if len(words) == 1 else self.fresh(b, Kind.UNION, words)
        return self._made[key]

    def fresh(self, b: Builder, kind: Operand, words: Values) -> SSAValue:
        return self.record(b, kind, lambda _: words, len(words))

    def record(
        self,
        b: Builder,
        kind: Operand,
        words: Callable[[SSAValue], Values],
        count: int,
        site: int | None = None,
    ) -> SSAValue:
        """`words` gets the new node, and gives what follows its header."""

        def fill(b: Builder, start: SSAValue) -> None:
            for k, word in enumerate(found, 1):
                b.store(word, b.offset(start, 4 * k))

        position, node = self._allocate(b, b.const(count, i64))
        found = words(node)
        self._write(b, position, kind, b.const(count, i64), fill, site)
        return node

    def collect(
        self, b: Builder, count: SSAValue, word: Callable[[Builder, SSAValue], SSAValue]
    ) -> SSAValue:
        """The union of `count` nodes, fewer than 2**20."""

        def fill(b: Builder, start: SSAValue) -> None:
            def put(b: Builder, k: SSAValue, _: Values) -> None:
                b.store(word(b, k), b.offset(start, b.add(k, 1), 4))

            b.loop((0, count, 1), (), put)

        position, node = self._allocate(b, count)
        self._write(b, position, Kind.UNION, count, fill, None)
        return node

    def _allocate(self, b: Builder, count: SSAValue) -> tuple[SSAValue, SSAValue]:
        taken = b.emit(mem.AtomicOp, [self._used, b.add(count, 1)], [i64], kind="add").results[0]
        position = b.add(taken, self.reserved)
        return position, b.resize(position, i32)

    def _write(
        self,
        b: Builder,
        position: SSAValue,
        kind: Operand,
        count: SSAValue,
        fill: Callable[[Builder, SSAValue], None],
        site: int | None,
    ) -> None:
        """Past the end of the log, the kernel only counts."""

        def write(b: Builder) -> None:
            start = b.offset(self._log, position, 4)
            label = b.add(b.mul(b.value(kind, i32), SITES), self._site(b) if site is None else site)
            b.store(b.add(b.mul(label, 1 << COUNT_BITS), b.resize(count, i32)), start)
            fill(b, start)

        b.branch(b.compare("slt", b.add(position, count), self._room), write)

    def _site(self, b: Builder) -> int:
        """The source line, for the message about a pattern that is too dense."""
        place = place_at(b.location) or Place("")
        if (line := Place(place.file, place.line)) not in self._sites and len(self._sites) < SITES:
            self._sites[line] = len(self._sites)
        return self._sites.get(line, 0)

    def fail_if(self, b: Builder, condition: SSAValue, cause: str, hint: str) -> None:
        """The launch goes on, and the host raises the error."""

        def report(b: Builder) -> None:
            key = (place_at(b.location) or Place(""), cause, hint)
            number = b.const(self._faults.setdefault(key, len(self._faults) + 1), i64)
            b.emit(mem.CompareSwapOp, [self._fault, number, b.const(0, i64)], [i64])

        if constant(condition) != 0:
            b.branch(condition, report)

    def is_hopeless(self, b: Builder) -> SSAValue:
        """Whether some thread has failed, or the log has outgrown what a node can name."""
        used, fault = (
            b.emit(mem.AtomicOp, [word, b.const(0, i64)], [i64], kind="or").results[0]
            for word in (self._used, self._fault)
        )
        return b.or_(b.compare("sge", used, LEAF), b.compare("ne", fault, 0))


def leaf(b: Builder, column: SSAValue) -> SSAValue:
    return b.op(arith.OrIOp, b.resize(column, i32), LEAF)
