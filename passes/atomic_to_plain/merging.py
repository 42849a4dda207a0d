"""Has loops side by side, which add to the same elements, do so once, in the last of them."""

from __future__ import annotations

from itertools import pairwise

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.ranges import no_wrap_conditions
from adlir.passes.analysis.memory import Memory
from adlir.passes.support.builder import Builder, Renaming
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop, erase
from adlir.passes.support.remarks import remark
from adlir.passes.support.values import accessed_type, is_pure, is_within

MAX_OPS, MAX_LOADS = 48, 4
"""What a term may cost to compute again."""


def merge_across_loops(launch: Launch, source: str) -> None:
    """Legal where nothing reads the buffer, and the term comes from memory that never changes."""
    while _merge_one(launch, source):
        pass


def _merge_one(launch: Launch, source: str) -> bool:
    memory, forms = Memory(launch.body), Forms(launch)
    for root, accesses in memory.by_root.items():
        if any(type(op) is not ad.AccumulateOp for op in accesses):
            continue
        # A pointer that is chosen at run time may lead to another buffer, which is read.
        for early, late in pairwise(op for op in accesses if memory.only_root(op.operands[0])):
            first, second = early.parent_op(), late.parent_op()
            if type(first) is not scf.ForOp or type(second) is not scf.ForOp or first is second:
                continue
            is_alike = first.parent is second.parent and Loop(first).bounds == Loop(second).bounds
            is_alike &= (ad.REVERSE in first.attributes) == (ad.REVERSE in second.attributes)
            if not (
                is_alike and forms.counting(first) and accessed_type(early) == accessed_type(late)
            ):
                continue
            ops = _slice(early.operands[1], Loop(first), memory)
            if ops is None or not _prove_same_address(forms, early, late):
                continue
            b = Builder.before(late)
            renaming: Renaming = {Loop(first).body.args[0]: Loop(second).body.args[0]}
            for op in ops:
                b.copy(op, renaming)
            term = renaming.get(early.operands[1], early.operands[1])
            late.operands[1] = b.add(term, late.operands[1])
            remark(early, source, f"{launch.label(root)} gets this term along with another loop's")
            erase(early)
            return True
    return False


def _prove_same_address(forms: Forms, early: Operation, late: Operation) -> bool:
    if forms.address(early.operands[0]) != forms.address(late.operands[0]):
        return False
    first, second = (no_wrap_conditions(op, forms) for op in (early, late))
    return first is not None and second is not None and forms.launch.decide(first + second) is None


def _slice(term: SSAValue, loop: Loop, memory: Memory) -> list[Operation] | None:
    """The operations of `loop` that make `term` from its counter, if they are few."""
    ops: dict[Operation, None] = {}

    def visit(value: SSAValue) -> bool:
        op = value.owner
        if value is loop.body.args[0] or op in ops or not is_within(value, loop.op):
            return True
        if not isinstance(op, Operation):
            return False
        is_repeatable = is_pure(op) or memory.is_constant(op)
        return is_repeatable and all(map(visit, op.operands)) and ops.setdefault(op) is None

    if not visit(term) or len(ops) > MAX_OPS:
        return None
    return list(ops) if sum(type(op) is mem.LoadOp for op in ops) <= MAX_LOADS else None
