"""Which of a loop's carried values are sums, whose terms may come in any order."""

from __future__ import annotations

from xdsl.dialects import arith, scf
from xdsl.ir import SSAValue

from adlir.passes.support.regions import Loop, passed_on
from adlir.passes.support.values import LOOPS, is_float, walk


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
