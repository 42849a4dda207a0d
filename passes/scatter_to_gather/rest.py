"""Whether a kernel's other writes can go along with the gather, into threads of another shape."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem
from adlir.passes.analysis.indices.ranges import Unbounded
from adlir.passes.analysis.memory import Memory, space_of, writes
from adlir.passes.scatter_to_gather.replay import assume
from adlir.passes.scatter_to_gather.staging import guards_of, reach
from adlir.passes.scatter_to_gather.stencil import Stencil, Target
from adlir.passes.support.values import accessed_type, is_pure, walk

_SIMPLE = (scf.IfOp, scf.ForOp, scf.YieldOp, mem.LoadOp, mem.StoreOp, ad.AccumulateOp)


def can_move(stencil: Stencil, memory: Memory, rest: Sequence[Operation]) -> bool:
    """They can if each position makes its own, and needs nothing of any other."""
    for op in walk(stencil.launch.body)[:-1]:
        if not (is_pure(op) or type(op) in _SIMPLE) or "volatile" in op.properties:
            return False
    if any(stencil.windows(op) or not stencil.is_positioned(op) for op in rest):
        return False
    loops = {loop for op in rest for loop in stencil.loops(op)}

    def can_repeat(value: SSAValue) -> bool:
        owner = value.owner
        if not isinstance(owner, Operation):
            is_counter = owner.parent_op() in loops and value is owner.args[0]
            return is_counter or owner is stencil.launch.body
        if type(owner) is mem.LoadOp:
            return memory.is_constant(owner) or stencil.is_positioned(owner)
        return type(owner) is not scf.ForOp

    needs = [value for op in rest for value in (*op.operands, *guards_of(op, stencil))]
    if not all(map(can_repeat, reach(needs, lambda _: False))):
        return False
    return not loops or all(
        all(type(op) is ad.AccumulateOp for op in accesses) or _is_private(stencil, root, accesses)
        for root, accesses in memory.by_root.items()
        if root in memory.written
    )


def targets_of(
    stencil: Stencil, root: SSAValue, accesses: Sequence[Operation]
) -> dict[Target, Operation]:
    """What a position touches, each with its first access, if all addresses move alike with it."""
    targets: dict[Target, Operation] = {}
    for op in accesses:
        base, offset = stencil.forms.address(op.operands[0])
        linear = stencil.positions.linear(offset, ())
        if base is not root or linear is None or not assume(stencil, op, offset):
            return {}
        targets.setdefault(Target(root, linear.steps, linear.rest.base, accessed_type(op)), op)
    return targets if len({(target.steps, target.kind) for target in targets}) == 1 else {}


def owned_targets(
    stencil: Stencil, memory: Memory, rest: Sequence[Operation]
) -> dict[Target, Operation]:
    """Of the buffers that the `rest` store to, those in which each owner has elements to itself."""
    found: dict[Target, Operation] = {}
    for root, accesses in memory.by_root.items():
        stores = list(filter(writes, accesses))
        is_stored = stores and all(type(op) is mem.StoreOp and op in rest for op in stores)
        if is_stored and space_of(root) == "global":
            targets = targets_of(stencil, root, accesses)
            apart = stencil.distinctness(list(targets), stencil.owners) if targets else "0"
            found |= targets if stencil.launch.decide([apart]) is None else {}
    return found


def _is_private(stencil: Stencil, root: SSAValue, accesses: Sequence[Operation]) -> bool:
    """Whether no two positions touch one address, as two strides of one thread might."""
    if not (targets := targets_of(stencil, root, accesses)):
        return False
    paths = [stencil.path(op).ranges for op in accesses]
    coordinates = [stencil.positions.coordinates[k] for k in stencil.positions.axes]
    try:
        box = [stencil.hull(path.of(form) for path in paths) for form in coordinates]
    except Unbounded:
        return False
    premises = [condition for path in paths for condition in path.conditions]
    return stencil.launch.decide([stencil.distinctness(list(targets), box), *premises]) is None
