"""Views of `scf` operations, and edits of their results in place.

Kernels are in a normal form: an `scf.if` has both arms, and an `scf.while` is a do-while loop whose
"before" region is the whole body and whose "after" region hands its arguments back.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import pairwise

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue, SSAValues, Use

from adlir.dialects import mem
from adlir.passes.support.values import (
    accessed_type,
    ancestors,
    constant,
    is_within,
    number,
    producer,
    size_of,
    walk,
)

ROLLED = "adlir.rolled"
"""On a loop that the back end is not to unroll."""


def terminator(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def arms(branch: Operation) -> tuple[Block, Block]:
    return branch.regions[0].block, branch.regions[1].block


def branches_around(op: Operation) -> list[tuple[Operation, bool]]:
    """Innermost first, each with whether `op` is in its first arm."""
    pairs = pairwise([op, *ancestors(op)])
    return [(out, inner.parent is arms(out)[0]) for inner, out in pairs if type(out) is scf.IfOp]


def keep_rolled(loop: Operation) -> None:
    loop.attributes[ROLLED] = UnitAttr()


def body_ops(block: Block) -> list[Operation]:
    """The operations of `block` but for its terminator."""
    return list(block.ops)[:-1]


def yielded(result: OpResult) -> tuple[SSAValue, SSAValue]:
    """What each arm of a branch gives for `result`."""
    then, otherwise = (terminator(arm).operands[result.index] for arm in arms(result.op))
    return then, otherwise


def append_operand(op: Operation, value: SSAValue) -> None:
    op.operands = [*op.operands, value]


def drop_operands(op: Operation, indices: Collection[int], start: int = 0) -> None:
    op.operands = [v for k, v in enumerate(op.operands) if k - start not in indices]


def _append_result(op: Operation, kind: Attribute) -> OpResult:
    result = OpResult(kind, op, len(op.results))
    op.results = SSAValues((*op.results, result))
    return result


def _drop_results(op: Operation, indices: Collection[int]) -> None:
    op.results = SSAValues(tuple(r for r in op.results if r.index not in indices))
    for index, result in enumerate(op.results):
        result.index = index


def add_branch_result(branch: Operation, then: SSAValue, otherwise: SSAValue) -> OpResult:
    for arm, value in zip(arms(branch), (then, otherwise), strict=True):
        append_operand(terminator(arm), value)
    return _append_result(branch, then.type)


def drop_branch_results(branch: Operation, indices: Collection[int]) -> None:
    for arm in arms(branch):
        drop_operands(terminator(arm), indices)
    _drop_results(branch, indices)


def replace(value: SSAValue, by: SSAValue) -> None:
    """Like xDSL's `replace_all_uses_with`, but `by` does not take over the name."""
    for use in tuple(value.uses):
        use.operation.operands[use.index] = by


def erase(op: Operation, *replacements: SSAValue) -> None:
    for result, replacement in zip(op.results, replacements, strict=False):
        replace(result, replacement)
    op.detach()
    op.drop_all_references()


def move_before(op: Operation, anchor: Operation) -> None:
    assert anchor.parent is not None
    op.detach()
    anchor.parent.insert_op_before(op, anchor)


def inline_before(block: Block, anchor: Operation) -> list[SSAValue]:
    """Moves the body of `block` before `anchor`, and returns what it yields."""
    for op in body_ops(block):
        move_before(op, anchor)
    return list(terminator(block).operands)


class Loop:
    """An `scf.for` or `scf.while`, as a body that carries values from one iteration to the next."""

    def __init__(self, op: Operation) -> None:
        self.op = op
        self.is_counted = type(op) is scf.ForOp
        self.body = op.regions[0].block

    @property
    def inits(self) -> Sequence[SSAValue]:
        return tuple(self.op.operands)[3 * self.is_counted :]

    @property
    def carried(self) -> Sequence[SSAValue]:
        return self.body.args[self.is_counted :]

    @property
    def nexts(self) -> Sequence[SSAValue]:
        return tuple(terminator(self.body).operands)[not self.is_counted :]

    @property
    def bounds(self) -> Sequence[SSAValue]:
        """The start, end and step of a counted loop."""
        return tuple(self.op.operands)[:3]

    @property
    def condition(self) -> SSAValue:
        """Whether an uncounted loop goes round again."""
        return terminator(self.body).operands[0]

    def carry(self, init: SSAValue) -> int:
        """Adds a carried value, unchanged until `set_next` says otherwise, and gives its index."""
        append_operand(self.op, init)
        for region in self.op.regions:
            block = region.block
            append_operand(terminator(block), block.insert_arg(init.type, len(block.args)))
        return _append_result(self.op, init.type).index

    def set_next(self, index: int, value: SSAValue) -> None:
        terminator(self.body).operands[index + (not self.is_counted)] = value

    def drop(self, indices: Collection[int]) -> None:
        drop_operands(self.op, indices, 3 * self.is_counted)
        for region in self.op.regions:
            block, end = region.block, terminator(region.block)
            drop_operands(end, indices, type(end) is scf.ConditionOp)
            for index in sorted(indices, reverse=True):
                block.erase_arg(block.args[index + self.is_counted], safe_erase=False)
        _drop_results(self.op, indices)

    @property
    def trips(self) -> int | None:
        """How many iterations there are, if the bounds are constants."""
        bounds = [n for n in map(constant, self.bounds if self.is_counted else ()) if n is not None]
        return len(range(*bounds)) if len(bounds) == 3 and bounds[2] > 0 else None

    def is_invariant(self, value: SSAValue) -> bool:
        return constant(value) is not None or not is_within(value, self.op)

    def is_given(self, value: SSAValue) -> bool:
        """Whether `value` is a counted loop's counter, or comes from outside it."""
        return value is self.body.args[0] or not is_within(value, self.op)

    def when_continuing(self, value: SSAValue) -> SSAValue:
        """What `value` is in every iteration that has a successor, seen through branches."""
        return value if self.is_counted else seen_through(value, implied_by(self.condition))

    def step_of(self, index: int) -> tuple[SSAValue, int] | None:
        """`(amount, sign)` if each iteration moves this carried integer or pointer by as much."""
        current = self.carried[index]
        following = self.when_continuing(self.nexts[index])
        update = producer(following, arith.AddiOp, arith.SubiOp, mem.OffsetOp)
        if update is None:
            return None
        first, second = update.operands
        if type(update) is arith.AddiOp and second is current:
            first, second = second, first
        if first is current and self.is_invariant(second):
            return second, -1 if type(update) is arith.SubiOp else 1
        return None


def passed_on(use: Use) -> list[SSAValue]:
    """What a value becomes, given this use of it by a loop or at the end of a region."""
    user = use.operation
    holder = user if user.regions else user.parent_op()
    assert holder is not None
    index = use.index - len(user.operands) + len(holder.results)
    if index < 0:
        return []
    is_branch = type(holder) is scf.IfOp
    return [holder.results[index], *(() if is_branch else [Loop(holder).carried[index]])]


def negated(condition: SSAValue) -> SSAValue | None:
    """`c`, if `condition` is `not c`."""
    flip = producer(condition, arith.XOrIOp)
    return flip.operands[0] if flip and constant(flip.operands[1]) == -1 else None


def conjuncts(condition: SSAValue, truth: bool = True) -> dict[SSAValue, bool]:
    """The truth of `condition` and of its parts, given that it is `truth`."""
    found, pending = {}, [(condition, truth)]
    while pending:
        value, holds = pending.pop()
        if value in found:
            continue
        found[value] = holds
        if inverse := negated(value):
            pending.append((inverse, not holds))
        elif both := producer(value, arith.AndIOp if holds else arith.OrIOp):
            pending += [(part, holds) for part in both.operands]
    return found


def implied_by(condition: SSAValue, truth: bool = True) -> dict[SSAValue, bool]:
    """Like `conjuncts`, but also follows a flag back into the only arm that can have set it."""
    truths = conjuncts(condition, truth)
    pending = list(truths)
    while pending:
        flag = pending.pop()
        if not (isinstance(flag, OpResult) and type(flag.op) is scf.IfOp):
            continue
        for taken, value in zip((True, False), yielded(flag), strict=True):
            if constant(value) is not None and bool(constant(value)) != truths[flag]:
                more = conjuncts(flag.op.operands[0], not taken)
                more |= conjuncts(yielded(flag)[taken], truths[flag])
                pending += [part for part in more if part not in truths]
                truths |= more
    return truths


def seen_through(value: SSAValue, truths: dict[SSAValue, bool]) -> SSAValue:
    """What `value` is where these hold. That may be defined in an arm of a branch."""
    while True:
        if (branch := producer(value, scf.IfOp)) and branch.operands[0] in truths:
            assert isinstance(value, OpResult)
            value = yielded(value)[not truths[branch.operands[0]]]
        elif (select := producer(value, arith.SelectOp)) and select.operands[0] in truths:
            value = select.operands[1 if truths[select.operands[0]] else 2]
        else:
            return value


def forget_alignment(body: Block) -> None:
    for op in walk(body):
        if isinstance(op, mem.Access) and number(op, "align") > size_of(accessed_type(op)):
            del op.properties["align"]
