"""Which loads of memory that the kernel writes can be repeated in the reverse sweep."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise, takewhile

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.dialects.signature import SHARED_BYTES
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.freshness import freshness_conditions
from adlir.passes.analysis.memory import Memory, declared_size, writes
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import Launch, is_shared
from adlir.passes.support.regions import Loop, arms, erase
from adlir.passes.support.remarks import remark
from adlir.passes.support.tapes import Recorder, enclosing_loops, mirrored_iterations
from adlir.passes.support.values import (
    BARRIERS,
    LOOPS,
    ancestors,
    base_of,
    contains,
    home,
    is_pure,
    is_within,
    loops_around,
    number,
    offsets_of,
    text,
    walk,
)
from adlir.passes.to_be_recorded.fills import fills_alike
from adlir.passes.to_be_recorded.snapshots import suits, take_snapshots

NAME = "to-be-recorded"
MAX_PAIRS = 256


class Rereading:
    """A load can be repeated if no write comes after it, or if its tile is filled again first."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.body = launch.body
        self.memory = Memory(self.body)
        self.ops = walk(self.body)
        self.position = {op: k for k, op in enumerate(self.ops)}
        self.is_fenced = any(type(op) is simt.FenceOp for op in self.ops)
        restores = (self.position[op] for op in self.ops if type(op) is ad.RestoreOp)
        end = max(restores, default=0)
        self.requests = [op for op in self.memory.requests if self.position[op] < end]
        self.refilled: dict[Operation, SSAValue] = {}
        """For a load from a tile, the copy of the tile that the reverse sweep fills."""

    def is_repeatable(self, load: Operation) -> bool:
        if self.memory.is_constant(load) or load in self.refilled:
            return True
        if type(load) is not mem.LoadOp or "volatile" in load.properties or self.is_fenced:
            return False
        if load not in self.position:  # of a snapshot
            return False
        start = self.position[[load, *loops_around(load)][-1]]
        later = [op for op in self.requests if self.position[op] > start]
        if not self.memory.changed_in(later).isdisjoint(self.memory.targets(load.operands[0])):
            return False
        return not any(
            writes(op) and self.position[op] > start and self.memory.may_meet(op, load)
            for root in self.memory.targets(load.operands[0])
            for op in self.memory.by_root[root]
        )

    def refill_tiles(self, recorder: Recorder) -> None:
        """Repeats, at the start of a reverse iteration, the stores that the forward one began with.

        If each iteration stores to the same addresses before any load, or to all that it loads, no
        load sees an earlier iteration's value.
        Stores that a barrier kept apart get one again.
        """
        tiles = [op for op in self.ops if type(op) is mem.AllocaOp and is_shared(op)]
        room = SHARED_BYTES - sum(map(declared_size, tiles))
        fills: dict[Operation, dict[Operation, SSAValue]] = defaultdict(dict)
        snapshots = defaultdict(list)
        mirrors = {number(op, ad.REVERSE, -1): op for op in self.ops}
        for tile in tiles:
            root, size = tile.results[0], declared_size(tile)
            accesses = self.memory.by_root.get(root, [])
            if size > room or not (loop := _filling_loop(root, accesses)):
                continue
            if not (mirror := mirrors.get(number(loop, ad.FORWARD))):
                continue
            is_repeated = self._can_fill_again(loop, accesses)
            if not is_repeated and (self.is_fenced or not suits(self.launch, tile, loop, accesses)):
                continue
            room -= size
            copy = Builder.at_start(self.body).at(tile).alloca("shared", size, text(tile, "label"))
            self.refilled |= {op: copy for op in accesses if not writes(op)}
            if is_repeated:
                fills[mirror] |= dict.fromkeys(filter(writes, accesses), copy)
            else:
                snapshots[loop, mirror].append((root, copy, accesses))
            how = "filled again" if is_repeated else "saved whole"
            remark(
                accesses[0], NAME, f"{text(tile, 'label')} is {how}, so what is read is not saved"
            )
        for mirror, copies in fills.items():
            b, is_apart, done = Builder.at_start(Loop(mirror).body), True, set[Operation]()
            for op in self.ops[: max(self.position[store] for store in copies) + 1]:
                is_apart |= type(op) in (*BARRIERS, simt.WarpBarrierOp)
                if op in copies and (first := _outermost_filling(op)) not in done:
                    if is_apart:
                        b.barrier()
                    _repeat(b.at(op), first, copies, recorder)
                    done.add(first)
                    is_apart = False
            b.barrier()
        # These go in front of the fills, which may read them.
        for (loop, mirror), saved in snapshots.items():
            take_snapshots(self.launch, recorder, loop, mirror, saved)

    def _can_fill_again(self, loop: Operation, ops: list[Operation]) -> bool:
        stores, loads = list(filter(writes, ops)), [op for op in ops if not writes(op)]
        for filling in map(_outermost_filling, stores):
            if type(filling) is scf.WhileOp or not all(map(self._can_repeat, walk(filling))):
                return False
        is_reused = len(loads) > len(stores) or any(loops_around(op)[0] is not loop for op in loads)
        return is_reused and (fills_alike(loop, stores) or self._are_fresh(loads, stores))

    def _are_fresh(self, loads: list[Operation], stores: list[Operation]) -> bool:
        """Whether the loads keep to the part of the tile that this iteration has filled."""
        if len(loads) * len(stores) > MAX_PAIRS:
            return False
        forms, conditions = Forms(self.launch), []
        singles = [store for store in stores if _outermost_filling(store) is store]
        for load in loads:
            proofs = (freshness_conditions(forms, store, load) for store in singles)
            if (proof := next((found for found in proofs if found is not None), None)) is None:
                return False
            conditions += proof
        return self.launch.decide(conditions) is None

    def _can_repeat(self, op: Operation) -> bool:
        """Whether a copy of a filling loop may keep `op`, or else can do without it."""
        is_plain = type(op) in (scf.IfOp, scf.ForOp, scf.YieldOp, mem.StoreOp, ad.SaveOp)
        return is_plain or is_pure(op) or self.memory.is_constant(op)


def _filling_loop(root: SSAValue, ops: list[Operation]) -> Operation | None:
    """The loop in each iteration of which all stores to a tile come before all loads from it."""
    stores, loads = list(takewhile(writes, ops)), [op for op in ops if not writes(op)]
    if not stores or not loads or stores + loads != ops:
        return None
    loop = _sweep_around(stores[0])
    if loop is None or _outermost_filling(stores[-1]).is_ancestor(loads[0]):
        return None
    for op in ops:
        is_plain = type(op) in (mem.LoadOp, mem.StoreOp) and "volatile" not in op.properties
        if not is_plain or base_of(op.operands[0]) is not root or loop not in ancestors(op):
            return None
    return loop if all(_sweep_around(store) is loop for store in stores) else None


def _sweep_around(store: Operation) -> Operation | None:
    """The innermost loop around `store` that has a barrier."""
    return next((loop for loop in loops_around(store) if contains(loop, *BARRIERS)), None)


def _outermost_filling(store: Operation) -> Operation:
    """`store`, or the outermost loop without a barrier in which a thread makes it."""
    return [store, *takewhile(lambda loop: not contains(loop, *BARRIERS), loops_around(store))][-1]


def _repeat(
    b: Builder, filling: Operation, copies: Mapping[Operation, SSAValue], recorder: Recorder
) -> None:
    """Makes the stores in `filling`, under its branches, to the copies of their tiles."""
    iterations = mirrored_iterations(b)

    def again(b: Builder, value: SSAValue) -> SSAValue:
        return recorder.record(value, b, iterations[: len(enclosing_loops(home(value)))])

    path = [filling, *takewhile(lambda op: type(op) not in LOOPS, ancestors(filling))]
    for inner, branch in reversed(list(pairwise(path))):
        sides = [b.nested(), b.nested()]
        repeated = b.branch_of(again(b, branch.operands[0]), *((side, ()) for side in sides))
        b = Builder.at_end(arms(repeated)[inner.parent is not arms(branch)[0]]).at(filling)
    twin = b.insert(filling.clone())
    for original, op in zip((filling, *walk(filling)), (twin, *walk(twin)), strict=True):
        op.location = original.location
        op.attributes.pop(ad.FORWARD, None)
        if original in copies:
            pointer, amounts = copies[original], offsets_of(op.operands[0])[1]
            for amount in amounts:
                amount = amount if is_within(amount, twin) else again(Builder.before(twin), amount)
                pointer = Builder.before(op).offset(pointer, amount)
            op.operands[0] = pointer
        elif type(op) in (mem.StoreOp, ad.SaveOp):
            erase(op)
    forward = {value for op in (filling, *walk(filling)) for value in op.operands}
    for op in (twin, *walk(twin)):
        for k, value in enumerate(op.operands):
            if value in forward and home(value) is not recorder.body:
                op.operands[k] = again(Builder.before(twin), value)
