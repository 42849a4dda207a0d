"""Where each pointer may point, and which accesses may therefore meet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from math import gcd
from typing import NamedTuple

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, mem, rt
from adlir.passes.support.launch import is_shared
from adlir.passes.support.regions import Loop, yielded
from adlir.passes.support.tapes import saves_of
from adlir.passes.support.values import (
    LOOPS,
    accessed_type,
    ancestors,
    constant,
    is_pointer,
    number,
    of_kind,
    predicate,
    producer,
    size_of,
    walk,
)

ROOTS = (mem.AllocaOp, mem.DynamicSharedOp, mem.TableOp)
_POINTING = {*ROOTS, mem.OffsetOp, arith.SelectOp, scf.IfOp, *LOOPS, ad.RestoreOp, rt.PopOp}
"""What makes a pointer or passes one on, other than through memory."""


class Offsets(NamedTuple):
    """The offsets `start + k * period + j * grain` for any `k`, where `j * grain <= spread`."""

    start: int = 0
    period: int = 0
    spread: int = 0
    grain: int = 0

    def plus(self, other: Offsets) -> Offsets:
        period, grain = gcd(self.period, other.period), gcd(self.grain, other.grain)
        start = self.start + other.start
        return Offsets(
            start % period if period else start, period, self.spread + other.spread, grain
        )

    def union(self, other: Offsets) -> Offsets:
        period = gcd(self.period, other.period, self.start - other.start)
        start = self.start % period if period else self.start
        return Offsets(start, period, max(self.spread, other.spread), gcd(self.grain, other.grain))

    def unbounded(self) -> Offsets:
        """Without trust in the bounds of inner arrays."""
        return Offsets(self.start).plus(Offsets(0, gcd(self.period, self.grain)))

    def meets(self, size: int, other: Offsets, other_size: int) -> bool:
        """Whether `size` bytes here may overlap `other_size` bytes there."""

        def overlap(gap: int, period: int, mine: int, theirs: int) -> bool:
            if period:
                return gap % period < mine or -gap % period < theirs
            return -theirs < gap < mine

        gap, period = other.start - self.start, gcd(self.period, other.period)
        return overlap(gap, gcd(period, self.grain, other.grain), size, other_size) and overlap(
            gap, period, size + self.spread, other_size + other.spread
        )


Targets = dict[SSAValue, Offsets]
Footprints = dict[SSAValue, tuple[Offsets, int]]
Congruences = dict[tuple[SSAValue, int], Offsets]
"""Those found so far, by the value and the depth."""


def congruence(value: SSAValue, depth: int = 12, known: Congruences | None = None) -> Offsets:
    """`value` as a constant plus a multiple of some period."""
    known = {} if known is None else known
    if (found := known.get(key := (value, depth))) is None:
        found = known[key] = _congruence(value, depth, known)
    return found


def _congruence(value: SSAValue, depth: int, known: Congruences) -> Offsets:
    if constant(value) is not None:
        return Offsets(constant(value))
    op = value.owner
    if isinstance(op, Block) or depth == 0:
        return Offsets(0, 1)
    if type(op) in (arith.ExtSIOp, arith.ExtUIOp, arith.IndexCastOp):
        inner = congruence(op.operands[0], depth - 1, known)
        # The narrow value may have wrapped around, which keeps only small powers of two.
        return inner.plus(Offsets(0, 256)) if type(op) is arith.ExtUIOp else inner
    if type(op) is arith.AddiOp:
        first, second = (congruence(operand, depth // 2, known) for operand in op.operands)
        return first.plus(second)
    if (
        type(op) in (arith.MuliOp, arith.ShLIOp)
        and (factor := constant(op.operands[1])) is not None
    ):
        factor = factor if type(op) is arith.MuliOp else 1 << (factor & 63)
        inner = congruence(op.operands[0], depth - 1, known)
        return Offsets(inner.start * factor, abs(inner.period * factor))
    return Offsets(0, 1)


def displacement_of(op: Operation, known: Congruences | None = None) -> Offsets:
    amount = congruence(op.operands[1], known=known)
    if amount.period and "at_most" in op.properties:
        scaling = producer(op.operands[1], arith.MuliOp)
        grain = (scaling and constant(scaling.operands[1])) or 1
        return Offsets(0, 0, number(op, "at_most") // grain * grain, grain)
    return amount


def space_of(root: SSAValue) -> str:
    """Where a buffer lives: "global", "shared", "local" or "table"."""
    if isinstance(root.owner, Block):
        return "global"
    if is_shared(root.owner):
        return "shared"
    return "table" if type(root.owner) is mem.TableOp else "local"


def declared_size(op: Operation) -> int:
    return len(op.contents) if isinstance(op, mem.TableOp) else number(op, "size")


def reads(op: Operation) -> bool:
    """Whether an access gives a value that it finds in memory."""
    return bool(op.results)


def writes(op: Operation) -> bool:
    return type(op) is not mem.LoadOp


def may_wait(op: Operation) -> bool:
    """Whether `op` may be the read of a loop that waits for another thread."""
    polls = type(op) in (mem.AtomicOp, mem.CompareSwapOp) or "volatile" in op.properties
    if not (polls and reads(op) and op.results[0].first_use):
        return False
    return any(type(parent) is scf.WhileOp for parent in ancestors(op))


def null_tests(body: Block) -> dict[Operation, SSAValue]:
    """The comparisons of a pointer with null, each with that pointer."""
    found: dict[Operation, SSAValue] = {}
    for op in walk(body):
        if type(op) is arith.CmpiOp and predicate(op) in ("eq", "ne"):
            ends = [a.operands[0] for v in op.operands if (a := producer(v, mem.AddressOp))]
            ends.sort(key=lambda end: bool(producer(end, mem.NullOp)))
            is_null = len(ends) == 2 and producer(ends[1], mem.NullOp)
            if is_null or (ends and constant(op.operands[1]) == 0):
                found[op] = ends[0]
    return found


class Memory:
    """A root is a kernel's pointer argument or a buffer that it declares. Roots do not overlap."""

    def __init__(self, body: Block) -> None:
        self._targets: dict[SSAValue, Targets] = defaultdict(dict)
        self._known: dict[Operation, Footprints] = {}
        ops = walk(body)
        self.accesses: list[Operation] = of_kind(ops, mem.Access)
        self._solve(body, ops)
        self.by_root: dict[SSAValue, list[Operation]] = defaultdict(list)
        for op in self.accesses:
            for root in self.targets(op.operands[0]):
                self.by_root[root].append(op)
        self.written = {root for root, found in self.by_root.items() if any(map(writes, found))}
        self.requests = of_kind(ops, rt.Request)
        self._arguments: list[SSAValue] = [a for a in body.args if is_pointer(a.type)]
        self.written.update(root for op in self.requests for root in self.changed_by(op))
        self._mixed = {
            root
            for root, found in self.by_root.items()
            if len({accessed_type(op) for op in found}) > 1
        }

    def _solve(self, body: Block, ops: list[Operation]) -> None:
        # Each flow is (to, from, displacement).
        flows: list[tuple[SSAValue, SSAValue, Offsets]] = []
        roots: list[SSAValue] = [a for a in body.args if is_pointer(a.type)]
        moves = [op for op in self.accesses if is_pointer(accessed_type(op))]
        is_in_order = not moves
        congruences: Congruences = {}
        for op in (op for op in ops if type(op) in _POINTING):
            for result in op.results:
                if not is_pointer(result.type):
                    continue
                is_in_order &= type(op) in (*ROOTS, mem.OffsetOp)
                if type(op) in ROOTS:
                    roots.append(result)
                elif type(op) is mem.OffsetOp:
                    flows.append((result, op.operands[0], displacement_of(op, congruences)))
                elif type(op) is arith.SelectOp:
                    flows += [(result, choice, Offsets()) for choice in op.operands[1:]]
                elif type(op) is scf.IfOp:
                    flows += [(result, choice, Offsets()) for choice in yielded(result)]
                elif type(op) in LOOPS:
                    loop, k = Loop(op), result.index
                    flows += [
                        (loop.carried[k], v, Offsets()) for v in (loop.inits[k], loop.nexts[k])
                    ]
                    flows.append((result, loop.carried[k], Offsets()))
                elif type(op) is ad.RestoreOp:
                    flows += [(result, s.operands[1], Offsets()) for s in saves_of(op.operands[0])]
                elif isinstance(op, rt.PopOp):
                    pushes = (o for o in ops if isinstance(o, rt.PushOp) and o.frame == op.frame)
                    pushed = (v for push in pushes for v in push.values[result.index :][:1])
                    flows += [(result, value, Offsets()) for value in pushed]
        for root in roots:
            self._targets[root] = {root: Offsets()}
        changed = True
        while changed:
            through_memory = [
                (load.results[0], store.operands[1], Offsets())
                for load in moves
                for store in moves
                if reads(load)
                and writes(store)
                and _meet(self._unbounded(load), self._unbounded(store))
            ]
            changed = any([self._flow(*f) for f in flows + through_memory]) and not is_in_order

    def _flow(self, to: SSAValue, source: SSAValue, displacement: Offsets) -> bool:
        changed, known = False, self._targets[to]
        for root, offsets in list(self._targets[source].items()):
            if displacement.start < 0:  # perhaps from one past the end of an array
                offsets = offsets._replace(spread=offsets.spread + offsets.grain)
            offsets = offsets.plus(displacement)
            if root in known:
                offsets = known[root].union(offsets)
                if offsets.spread > known[root].spread:  # it might grow without end
                    offsets = offsets.unbounded()
            if known.get(root) != offsets:
                known[root], changed = offsets, True
        return changed

    def targets(self, pointer: SSAValue) -> Targets:
        return self._targets.get(pointer, {})

    def only_root(self, pointer: SSAValue) -> SSAValue | None:
        targets = self.targets(pointer)
        return next(iter(targets)) if len(targets) == 1 else None

    def changed_by(self, request: rt.Request) -> list[SSAValue]:
        """A request does not name the regions of the tangents that it changes."""
        return self._arguments if request.tangent else request.changed

    def changed_in(self, ops: Iterable[Operation]) -> set[SSAValue]:
        """The roots that `ops` may write. That is all, if a pointer is newer than this analysis."""
        found: set[SSAValue] = set()
        for op in ops:
            if isinstance(op, rt.Request):
                found.update(self.changed_by(op))
            elif type(op) is mem.ClearOp or (isinstance(op, mem.Access) and writes(op)):
                found.update(self.targets(op.operands[0]) or self.by_root)
        return found

    def is_constant(self, load: Operation) -> bool:
        """Whether `load` reads memory that nothing in the kernel writes."""
        if type(load) is not mem.LoadOp or "volatile" in load.properties:
            return False
        targets = self.targets(load.operands[0])
        return bool(targets) and self.written.isdisjoint(targets)

    def footprint(self, op: Operation, root: SSAValue) -> tuple[Offsets, int]:
        """The offsets and size of an access.

        Code that indexes past the end of an inner array is common where all elements have one type,
        so those bounds count only in buffers of mixed types.
        """
        offsets = self.targets(op.operands[0])[root]
        return offsets if root in self._mixed else offsets.unbounded(), size_of(accessed_type(op))

    def may_meet(self, first: Operation, second: Operation) -> bool:
        """True too for an access whose pointer is newer than this analysis."""
        mine, theirs = self._footprints(first), self._footprints(second)
        return not (mine and theirs) or _meet(mine, theirs)

    def _footprints(self, op: Operation) -> Footprints:
        if op not in self._known:
            self._known[op] = {
                root: self.footprint(op, root) for root in self.targets(op.operands[0])
            }
        return self._known[op]

    def _unbounded(self, op: Operation) -> Footprints:
        size = size_of(accessed_type(op))
        return {root: (at.unbounded(), size) for root, at in self.targets(op.operands[0]).items()}


def only_accumulated(memory: Memory) -> dict[SSAValue, list[Operation]]:
    """The global buffers that the kernel only adds to, with the additions to them alone."""
    return {
        root: [op for op in accesses if memory.only_root(op.operands[0])]
        for root, accesses in memory.by_root.items()
        if space_of(root) == "global" and all(type(op) is ad.AccumulateOp for op in accesses)
    }


def _meet(mine: Footprints, theirs: Footprints) -> bool:
    return any(
        root in theirs and at.meets(size, *theirs[root]) for root, (at, size) in mine.items()
    )
