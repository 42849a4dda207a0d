"""Starts a thread's loads together, so that it waits for memory once."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.passes.analysis.cost import LIBRARY_CALL, cost_of
from adlir.passes.analysis.memory import Memory, space_of, writes
from adlir.passes.analysis.uniformity import Level, Uniformity
from adlir.passes.hoist_loads.batches import batch_loops
from adlir.passes.simplify import simplify
from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.regions import arms, body_ops, erase
from adlir.passes.support.remarks import remark
from adlir.passes.support.slices import is_made_of, move_up
from adlir.passes.support.values import accessed_type, home, is_pure, number, size_of, walk

NAME = "hoist-loads"
IN_FLIGHT = 192
"""The bytes of registers that may wait for loads."""
_PASSABLE = (mem.LoadOp, mem.StoreOp, ad.AccumulateOp, simt.ShuffleOp)


@dataclass(frozen=True)
class HoistLoadsPass(KernelPass):
    """Move loads of memory that never changes above branches and library calls.

    Before:  %a = load %x;  if %a > 0 { ... exp(%a) * load %d } else { ... load %d }
    After:   %a = load %x;  %b = load %d;  if %a > 0 { ... exp(%a) * %b } else { ... %b }

    The seeds are read after the whole forward sweep, and the assembler moves no load past a branch,
    not even the one in a division. Only loads that would run anyway move. A loop that streams
    through memory makes those of a few iterations at once. Nor does the assembler move a load past
    a store, so those of memory that changes go above the stores that cannot meet them. With
    `guarded`, a batch also takes loads in branches, each under its own condition.
    """

    name = NAME

    guarded: bool = False

    def run(self, launch: Launch) -> None:
        hoister = _Hoister(launch)
        for op in reversed(walk(launch.body)):
            if type(op) is scf.IfOp:
                hoister.out_of_both_arms(op)
        for block in dict.fromkeys(op.parent for op in walk(launch.body) if op in hoister.loads):
            assert block is not None
            hoister.within(block)
        for block in dict.fromkeys(op.parent for op in walk(launch.body) if op in hoister.updates):
            assert block is not None
            hoister.past_stores(block)
        if batch_loops(launch, NAME, self.guarded) or hoister.has_changed:
            simplify(launch)


class _Hoister:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.memory, uniformity = Memory(launch.body), Uniformity(launch)
        loads = {
            op
            for op in self.memory.accesses
            if type(op) is mem.LoadOp and "volatile" not in op.properties
            if uniformity[op.operands[0]] == Level.THREAD
            if set(map(space_of, self.memory.targets(op.operands[0]))) == {"global"}
        }
        self.loads = set(filter(self.memory.is_constant, loads))
        self.updates = loads - self.loads
        self.has_changed = False

    def report(self, load: Operation) -> None:
        name = self.launch.label(next(iter(self.memory.targets(load.operands[0]))))
        remark(load, NAME, f"{name} is loaded early, along with the other inputs")
        self.has_changed = True

    def out_of_both_arms(self, branch: Operation) -> None:
        then, otherwise = (self.leading_loads(arm) for arm in arms(branch))
        room = IN_FLIGHT
        for key, op in then.items():
            if key in otherwise and room > 0 and move_up(op, branch):
                room -= size_of(accessed_type(op))
                self.report(op)
                if number(op, "align") > number(otherwise[key], "align"):
                    del op.properties["align"]  # which may be just what the branch tests
                erase(otherwise[key], op.results[0])

    def leading_loads(self, arm: Block) -> dict[Hashable, Operation]:
        """Those that run whenever the arm does, by how their addresses are computed."""
        serials: dict[SSAValue, Hashable] = {}

        def key(value: SSAValue, depth: int = 8) -> Hashable:
            op = value.owner
            if home(value) is not arm or not depth or isinstance(op, Block) or not is_pure(op):
                return value
            inputs = tuple(key(operand, depth - 1) for operand in op.operands)
            return serials.setdefault(value, (type(op), value.type, *op.properties.items(), inputs))

        found: dict[Hashable, Operation] = {}
        for op in body_ops(arm):
            if not _is_passable(op):
                break
            if op in self.loads:
                found[key(op.operands[0]), accessed_type(op)] = op
        return found

    def within(self, block: Block) -> None:
        anchor, room = None, IN_FLIGHT
        for op in body_ops(block):
            if not _is_passable(op):
                anchor, room = None, IN_FLIGHT
            elif op in self.loads:
                room -= size_of(accessed_type(op))
                if anchor and room >= 0 and move_up(op, anchor):
                    self.report(op)
            elif anchor is None and (op.regions or cost_of(op) >= LIBRARY_CALL // 2):
                anchor = op

    def past_stores(self, block: Block) -> None:
        anchor, room, passed = None, IN_FLIGHT, list[Operation]()
        for op in body_ops(block):
            if not _is_passable(op) or room <= 0:
                anchor, room, passed = None, IN_FLIGHT, []
            if op in self.updates:
                is_free = not any(self.memory.may_meet(op, store) for store in passed)
                if anchor and is_free and move_up(op, anchor):
                    room -= size_of(accessed_type(op))
                    self.report(op)
            elif _is_passable(op):
                stores = [o for o in (op, *walk(op)) if isinstance(o, mem.Access) and writes(o)]
                anchor, passed = anchor or (op if stores else None), passed + stores


def _is_passable(op: Operation) -> bool:
    """A loop or a barrier would keep the loaded values waiting, and a trap may guard the load."""
    return is_made_of(op, lambda inner: is_pure(inner) or type(inner) in _PASSABLE)
