"""Sums, whose terms may come in any order, and what is linear in them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects import arith, scf
from xdsl.ir import Operation, SSAValue, Use

from adlir.dialects import ad
from adlir.dialects.signature import INTO
from adlir.passes.analysis.memory import Memory
from adlir.passes.support.builder import DERIVED
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop, passed_on
from adlir.passes.support.values import LOOPS, is_float, walk

_LINEAR_IN: dict[type[Operation], tuple[int, ...]] = {
    **dict.fromkeys((arith.AddfOp, arith.SubfOp, arith.MulfOp, ad.UnlessZeroOp), (0, 1)),
    **dict.fromkeys((arith.DivfOp, arith.NegfOp, arith.ExtFOp, arith.TruncFOp), (0,)),
    arith.SelectOp: (1, 2),
}


def is_sum(loop: Loop, index: int) -> bool:
    """Whether each iteration adds to this value, and nothing else in the loop depends on it."""
    start = loop.carried[index]
    partials, pending = {start}, [start]
    while pending:
        for use in pending.pop().uses:
            user = use.operation
            if type(user) is arith.AddfOp or (type(user) is arith.SubfOp and use.index == 0):
                found: list[SSAValue] = list(user.results)
            elif type(user) in (scf.YieldOp, scf.ConditionOp, *LOOPS):
                found = passed_on(use)
            else:
                return False
            if user is loop.body.last_op:
                if start not in found:
                    return False
                continue
            pending += [value for value in found if value not in partials]
            partials.update(found)
    for op in walk(loop.body):
        if type(op) in (arith.AddfOp, arith.SubfOp):
            if partials.issuperset(op.operands):
                return False
        elif type(op) in (scf.YieldOp, scf.ConditionOp, *LOOPS):
            # What is a partial sum on one path must be one on all.
            for use in (use for value in op.operands for use in value.uses if use.operation is op):
                is_partial = not partials.isdisjoint(passed_on(use))
                if is_partial and op.operands[use.index] not in partials:
                    return False
    return is_float(start.type)


def only_sums(loop: Loop) -> bool:
    return all(is_sum(loop, index) for index in range(len(loop.carried)))


def has_kept_sum(launch: Launch, memory: Memory, loop: Loop) -> bool:
    """Whether the caller gets the forward results, whose bits a sum's order here may decide."""
    given = (value for name, value in launch.inputs.items() if not name.startswith(INTO))
    written = {launch.passed_as(root) for root in memory.written if root.owner is launch.body}
    users = (use.operation for value in loop.carried for use in value.uses)
    return not written.isdisjoint(given) and any(
        isinstance(op, arith.AddfOp | arith.SubfOp) and op.fastmath != DERIVED for op in users
    )


def linear_values(
    starts: Sequence[SSAValue], is_end: Callable[[Use], bool]
) -> set[SSAValue] | None:
    """All that depends on `starts`, or None if any of it may not be affine in them."""
    found, pending = set(starts), list(starts)
    while pending:
        for use in pending.pop().uses:
            user = use.operation
            if is_end(use):
                continue
            if type(user) is scf.YieldOp and type(user.parent_op()) is scf.IfOp:
                results = passed_on(use)
            elif use.index in _LINEAR_IN.get(type(user), ()):
                results = list(user.results)
            else:
                return None
            pending += [value for value in results if value not in found]
            found.update(results)
    for op in (value.owner for value in found):
        if type(op) is arith.MulfOp and found.issuperset(op.operands):
            return None
        if type(op) is ad.UnlessZeroOp and op.operands[1] not in found:
            return None
    return found
