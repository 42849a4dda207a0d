"""Unrolls the loops in which a thread takes its share of a row, to keep that in registers."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem
from adlir.passes.analysis.cost import arithmetic_cost
from adlir.passes.analysis.indices.algebra import Digit, Form
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.proofs import Unproved, prove_private
from adlir.passes.analysis.indices.ranges import Unbounded, path_to
from adlir.passes.analysis.memory import Memory, space_of
from adlir.passes.simplify import simplify
from adlir.passes.support.builder import Builder, Renaming, Values
from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.regions import Loop, body_ops, erase
from adlir.passes.support.remarks import remark
from adlir.passes.support.slices import is_made_of, move_up
from adlir.passes.support.tapes import iteration_values
from adlir.passes.support.values import (
    accessed_type,
    captured,
    constant,
    is_pure,
    is_speculatable,
    size_of,
    walk,
)
from adlir.passes.to_be_recorded import report_tapes

NAME = "unroll"
LENGTHS = (4, 8, 12, 16, 24, 32)
"""A trip count is rounded up to one of these, so that few sizes need code of their own."""
MAX_OPS = 8000
MAX_KEPT, REGISTERS, OTHER_REGISTERS = 144, 65536, 40
"""The registers for rows in a thread, for all of a block, and for the rest of a thread's work."""
_PLAIN = (mem.LoadOp, mem.StoreOp, ad.AccumulateOp)
_TAPING = (ad.SaveOp, ad.RestoreOp)
_GUARDED_LOAD = [mem.LoadOp, scf.YieldOp, scf.YieldOp]


@dataclass(frozen=True)
class UnrollPass(KernelPass):
    """Unroll loops that the launch shows to be short, where that keeps memory in registers.

    Before:  for %c = %lane to %n step 32 { load %x[%c] }  ...  for (the same) { load %x[%c] }
    After:   %x0 = if 0 < %trips { load %x[%lane] };  %x1 = ...;  and both loops use those

    It pays where loops read the same row again, or add to elements that are the same in every
    block, since `reduce-atomics` then sums those in registers. The host assumes the bound on the
    trip count. Loads move only if nothing writes their buffer.
    """

    name = NAME

    def run(self, launch: Launch) -> None:
        if launch.block_size is None:
            return
        forms, memory = Forms(launch), Memory(launch.body)
        families: dict[Hashable, list[Loop]] = defaultdict(list)
        for op in walk(launch.body):
            if type(op) is scf.ForOp and _is_plain(Loop(op)) and (counting := forms.counting(op)):
                families[op.parent, counting.counter].append(Loop(op))
        plans = [
            _Family(forms, memory, loops) for loops in map(_closed, families.values()) if loops
        ]
        room = min(MAX_KEPT, REGISTERS // launch.block_size - OTHER_REGISTERS)
        chosen = []
        for family in plans:
            if length := family.length(room):
                room -= length * family.registers
                chosen.append((family, length))
        loads = {load for family, length in chosen for load in family.unroll(length)}
        if chosen:
            simplify(launch)
            _share([op for op in walk(launch.body) if op in loads])
            simplify(launch)
            report_tapes(launch.body)


def _is_plain(loop: Loop) -> bool:
    def is_allowed(op: Operation) -> bool:
        return is_pure(op) or (type(op) in _PLAIN and "volatile" not in op.properties)

    def is_taping(op: Operation) -> bool:
        tape = op.operands[0].owner if type(op) in _TAPING else None
        if not isinstance(tape, ad.TapeOp) or tape.slots is not None or tape.words is not None:
            return False
        return len(tape.loop_numbers) == 1

    is_numbered = ad.REVERSE not in loop.op.attributes or iteration_values(loop) is not None
    ops = body_ops(loop.body)
    return is_numbered and all(is_taping(op) or is_made_of(op, is_allowed) for op in ops)


def _closed(loops: list[Loop]) -> list[Loop]:
    """Without those whose tape another loop uses."""
    bodies = {loop.body for loop in loops}

    def is_closed(loop: Loop) -> bool:
        tapes = (op.operands[0] for op in loop.body.ops if type(op) in _TAPING)
        return all(use.operation.parent in bodies for tape in tapes for use in tape.uses)

    kept = list(filter(is_closed, loops))
    return kept if len(kept) == len(loops) else _closed(kept)


class _Family:
    """Loops side by side with the same trip count."""

    def __init__(self, forms: Forms, memory: Memory, loops: list[Loop]) -> None:
        self.forms = forms
        self.memory = memory
        self.loops = loops
        counting = forms.counting(loops[0].op)
        assert counting is not None
        self.counting = counting
        self.sure = 0
        """How many iterations every thread has."""
        places: dict[Operation, Hashable] = {}
        for op in (op for loop in loops for op in body_ops(loop.body)):
            if isinstance(op, mem.Access) and self.is_kept(op):
                places[op] = forms.address(op.operands[0]), size_of(accessed_type(op))
        counts = Counter(places.values())
        self.streams = {op for op in places if op.results}
        """The loads of the thread's own row."""
        kept = {places[op]: op for op in places if counts[places[op]] > 1 or not op.results}
        self.registers = sum(-(-size_of(accessed_type(op)) // 4) for op in kept.values())
        ops = [op for loop in loops for op in body_ops(loop.body)]
        self.cells: dict[Operation, Hashable] = {
            o: o.operands[0] for o in ops if type(o) in _TAPING
        }
        """The accesses to what later loops read back: tapes, and sums in the thread's own row."""
        self.held: dict[tuple[Hashable, int], SSAValue] = {}
        self.last_stores: set[Operation] = set()
        if self.registers:
            self.find_sums(set(ops))
        sizes = {cell: size_of(accessed_type(op)) for op, cell in self.cells.items()}
        self.registers += max((-(-size // 4) for size in sizes.values()), default=0)

    def find_sums(self, ops: set[Operation]) -> None:
        for root, accesses in self.memory.by_root.items():
            is_plain = {type(op) for op in accesses} == {mem.LoadOp, mem.StoreOp}
            is_plain &= len(set(map(accessed_type, accesses))) == 1
            if not (is_plain and space_of(root) == "global" and ops.issuperset(accesses)):
                continue
            try:
                parts = prove_private(self.forms, root, accesses)
            except Unproved:
                continue
            for part, first in ((p, op) for p in parts for op in p.leaders):
                peers = part.peers(first)
                if self.counting.counter in part.known and type(first) is mem.StoreOp:
                    self.cells |= dict.fromkeys(peers, first)
                    self.last_stores.add([op for op in peers if not op.results][-1])

    def is_kept(self, op: Operation) -> bool:
        root, offset = self.forms.address(op.operands[0])
        digits = _digits(offset)
        if space_of(root) != "global" or root is not self.memory.only_root(root):
            return False
        if self.counting.counter not in digits or digits.isdisjoint(self.forms.threads):
            return False
        is_common = not offset.is_opaque and digits <= {self.counting.counter, *self.forms.threads}
        return type(op) is ad.AccumulateOp if is_common else self.memory.is_constant(op)

    def is_ragged(self) -> bool:
        """Whether rows differ in length, as under a causal mask. Most would waste registers."""
        divided = (d for d in self.counting.span.digits if d.kind in ("quotient", "remainder"))
        return any(not _digits(d.parts[0]).isdisjoint(self.forms.blocks) for d in divided)

    def length(self, room: int) -> int:
        """How many iterations to make, which the launch then assumes to be enough. Or zero."""
        ops = [op for loop in self.loops for op in walk(loop.op)]
        size = len(ops) + arithmetic_cost(ops)
        lengths = [n for n in LENGTHS if 0 < n * self.registers <= room and n * size <= MAX_OPS]
        if not lengths or self.counting.span.is_opaque or self.is_ragged():
            return 0
        launch, ranges = self.forms.launch, path_to(self.loops[0].op, self.forms).ranges
        try:
            for loop in self.loops:
                counting = self.forms.counting(loop.op)
                ranges.require_fits(counting.span.fits if counting else ())
            trips = ranges.of(Form.of(self.counting.counter))[1] + 1
            least = ranges.of(self.counting.span)[0]
        except Unbounded:
            return 0
        if launch.decide([*ranges.conditions, f"{trips} <= {lengths[-1]}"]) is not None:
            return 0
        if trips.number is not None:
            lengths = [max(trips.number - 1, 0), max(trips.number, 1)]
        while len(lengths) > 1 and launch.fails(f"{lengths[-2]} < {trips}"):
            lengths.pop()
        shorter = [0, *lengths][-2]
        launch.decide([f"{trips} <= {lengths[-1]}", *[f"{shorter} < {trips}"] * bool(shorter)])
        if shorter and launch.decide([f"{self.counting.step * (shorter - 1)} < {least}"]) is None:
            self.sure = shorter
        return lengths[-1]

    def unroll(self, length: int) -> list[Operation]:
        """Returns the loads of the thread's row, or the branches that guard them."""
        loads: list[Operation] = []
        for loop in self.loops:
            remark(loop.op, NAME, f"unrolled {length} times, which keeps its elements in registers")
            b, values = Builder.before(loop.op), loop.inits
            iterations = iteration_values(loop) if ad.REVERSE in loop.op.attributes else None
            count = b.op(ad.TripsOp, *loop.bounds, to=i64) if iterations is None else loop.bounds[1]
            start, _, step = loop.bounds
            for k in range(length) if iterations is None else reversed(range(length)):
                renaming: Renaming = dict(zip(loop.carried, values, strict=True))
                if iterations is None:
                    renaming[loop.body.args[0]] = b.add(start, b.mul(step, k))
                renaming |= {value: b.const(k, value.type) for value in iterations or ()}
                runs = (
                    b.compare("sgt", b.resize(count, i32), k)
                    if k >= self.sure
                    else b.const(True, i1)
                )
                loads += self.iterate(b, loop, k, runs, renaming)
                nexts = (renaming.get(value, value) for value in loop.nexts)
                values = [b.select(runs, *pair) for pair in zip(nexts, values, strict=True)]
            erase(loop.op, *values)
        return loads

    def iterate(
        self, b: Builder, loop: Loop, k: int, runs: SSAValue, renaming: Renaming
    ) -> list[Operation]:
        loads = []
        for op in body_ops(loop.body):
            if any(result in renaming for result in op.results):
                continue
            if op in self.cells and op.results:
                renaming[op.results[0]] = self.held[self.cells[op], k]
                continue
            if op in self.cells:
                self.held[self.cells[op], k] = renaming.get(op.operands[1], op.operands[1])
                if op not in self.last_stores:
                    continue

            def repeat(b: Builder) -> Values:
                b.copy(op, renaming)
                return [renaming[result] for result in op.results]

            is_safe = is_speculatable(op) or constant(runs)
            results = repeat(b) if is_safe else b.at(op).branch(runs, repeat)
            renaming.update(zip(op.results, results, strict=True))
            if op in self.streams:
                assert isinstance(results[0].owner, Operation)
                loads.append(results[0].owner)
        return loads


def _digits(form: Form) -> set[Digit]:
    """Those that `form` is made of, through divisions and choices."""
    inner = (_digits(p) for d in form.digits if d.kind not in ("index", "counter") for p in d.parts)
    return {d for d in form.digits if d.kind in ("index", "counter", "data")}.union(*inner)


def _share(loads: list[Operation]) -> None:
    """Makes each load once, and as early as its operands allow, so that they overlap.

    `loads` are in program order.
    """
    firsts: dict[Hashable, Operation] = {}
    anchors: dict[Hashable, Operation] = {}
    for op in loads:
        inputs = [*op.operands, *captured(op)]
        if len(op.results) != 1 or (op.regions and [*map(type, walk(op))] != _GUARDED_LOAD):
            continue
        first = firsts.setdefault((op.parent, *inputs, *op.result_types), op)
        if first is not op:
            erase(op, first.results[0])
            continue
        if (anchor := anchors.setdefault(op.parent, op)) is not op:
            move_up(op, anchor)
