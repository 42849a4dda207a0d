"""Takes the tests for a zero adjoint out of inner loops."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

from xdsl.dialects import arith, math, scf
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.passes.support.builder import Builder, Values
from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.regions import Loop, erase, keep_rolled, passed_on
from adlir.passes.support.remarks import remark
from adlir.passes.support.values import constant, contains, is_float, is_pure, predicate, text, walk

NAME = "hoist-guards"
_HARMLESS = (mem.LoadOp, ad.RestoreOp, scf.IfOp, scf.YieldOp)
_KEEP_NAN = (
    *(arith.AddfOp, arith.SubfOp, arith.MulfOp, arith.DivfOp, arith.NegfOp, math.FmaOp),
    *(arith.ExtFOp, arith.TruncFOp, arith.SelectOp, simt.ShuffleOp, ad.UnlessZeroOp),
)


@dataclass(frozen=True)
class HoistGuardsPass(KernelPass):
    """Run a loop that only computes sums without its `ad.unless_zero`, and again if that matters.

    Before:  %s = for { %s + unless_zero %d, %d * %y }
    After:   %t = for { %t + %d * %y };  %s = if isnan(%t) { the loop as it was } else { %t }

    A guard changes a term only where zero times infinity would make it NaN, and a NaN term shows in
    the sums.
    """

    name = NAME

    def run(self, launch: Launch) -> None:
        for op in walk(launch.body):
            inner = walk(op) if type(op) is scf.ForOp else []
            is_guarded = any(type(o) is ad.UnlessZeroOp for o in inner)
            if (
                is_guarded
                and any(is_float(kind) for kind in op.result_types)
                and not _may_hide_nan(inner)
                and all(_is_repeatable(o) or _is_whole_shuffle(o, op) for o in inner)
            ):
                _speculate(op)


def _may_hide_nan(ops: list[Operation]) -> bool:
    """Whether a guarded term reaches a test, as in a custom derivative that clips."""
    inside, seen = set(ops), set[SSAValue]()
    pending: list[SSAValue] = [op.results[0] for op in ops if type(op) is ad.UnlessZeroOp]
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        for use in (use for use in value.uses if use.operation in inside):
            user = use.operation
            if type(user) in (scf.YieldOp, scf.ForOp):
                pending += passed_on(use)
            elif type(user) in _KEEP_NAN or text(user, "function") in ("fast_fdivide", "ldexp"):
                pending += user.results
            elif not _only_replaces_equal(user, value):
                return True
    return False


def _only_replaces_equal(test: Operation, value: SSAValue) -> bool:
    """As in `value == 0 ? other : value`, which a second derivative has, and which keeps a NaN."""
    if type(test) is not arith.CmpfOp or predicate(test) != "oeq":
        return False
    users = (use.operation for use in test.results[0].uses)
    return all(type(op) is arith.SelectOp and op.operands[2] is value for op in users)


def _is_repeatable(op: Operation) -> bool:
    return is_pure(op) or (type(op) in _HARMLESS and "volatile" not in op.properties)


def _is_whole_shuffle(op: Operation, loop: Operation) -> bool:
    """Whether `op` shows that the whole warp runs `loop`, and so can agree to run it again."""
    is_reached = op.parent_op() is loop and bool(Loop(loop).trips)
    return type(op) is simt.ShuffleOp and constant(op.operands[0]) == -1 and is_reached


def _speculate(loop: Operation) -> None:
    def carefully(b: Builder) -> Values:
        results = b.duplicate(loop)
        assert isinstance(results[0].owner, Operation)
        keep_rolled(results[0].owner)
        return results

    b = Builder.before(loop)
    quick = b.duplicate(loop)
    assert isinstance(quick[0].owner, Operation)
    for op in walk(quick[0].owner):
        if type(op) is ad.UnlessZeroOp:
            erase(op, op.operands[1])
    is_spoilt = reduce(b.or_, (b.compare("uno", v, v) for v in quick if is_float(v.type)))
    if contains(loop, simt.ShuffleOp):
        is_spoilt = b.compare("ne", b.ballot(-1, is_spoilt), 0)
    remark(loop, NAME, "unused infinities are looked for once, after this loop")
    erase(loop, *b.branch(is_spoilt, carefully, lambda _: quick))
