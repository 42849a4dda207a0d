"""Whether every iteration of a loop fills the same elements of a tile."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from functools import cache

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from adlir.passes.support.regions import Loop, arms
from adlir.passes.support.values import (
    accessed_type,
    is_pure,
    is_within,
    loops_around,
    walk,
)


def fills_alike(loop: Operation, stores: Collection[Operation]) -> bool:
    """A store that only some iterations make needs a twin, which the others make."""
    outermost = [loop, *loops_around(loop)][-1]

    @cache
    def is_steady(value: SSAValue) -> bool:
        """Whether it takes the same values in each iteration of `loop`, and of those around."""
        if not is_within(value, outermost):
            return True
        if isinstance(op := value.owner, Operation):
            return is_pure(op) and all(map(is_steady, op.operands))
        inner = op.parent_op()
        if type(inner) is not scf.ForOp or inner is loop or not loop.is_ancestor(inner):
            return False
        return value is op.args[0] and all(map(is_steady, Loop(inner).bounds))

    @cache
    def key(value: SSAValue) -> Hashable:
        op = value.owner
        if not isinstance(op, Operation) or not is_pure(op) or not is_within(value, outermost):
            return value
        return type(op), value.type, *map(key, op.operands), *sorted(op.properties.items())

    def place(store: Operation) -> Hashable:
        return key(store.operands[0]), accessed_type(store)

    def surely_filled(block: Block) -> set[Hashable]:
        found = {place(op) for op in block.ops if op in stores}
        for op in block.ops:
            if type(op) is scf.IfOp:
                found |= set.intersection(*map(surely_filled, arms(op)))
        return found

    def is_alike(block: Block, filled: set[Hashable]) -> bool:
        filled = filled | surely_filled(block)
        for op in block.ops:
            inner = [store for store in walk(op) if store in stores]
            controls = op.operands[:1] if type(op) is scf.IfOp else op.operands[:3]
            if inner and type(op) is not scf.WhileOp and all(map(is_steady, controls)):
                if not all(is_alike(region.block, filled) for region in op.regions):
                    return False
            elif not filled.issuperset(map(place, inner)):
                return False
        return True

    return all(is_steady(op.operands[0]) for op in stores) and is_alike(Loop(loop).body, set())
