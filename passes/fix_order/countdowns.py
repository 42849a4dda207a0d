"""Has the lanes of a warp be at the same iteration in each round of a reverse loop."""

from __future__ import annotations

from functools import cache

from xdsl.dialects import scf
from xdsl.dialects.builtin import i32
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.passes.analysis.uniformity import Level, Uniformity
from adlir.passes.fix_order.pointers import is_atomic
from adlir.passes.support.builder import Builder, Renaming, Values
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop, erase
from adlir.passes.support.values import contains, walk


def align_countdowns(launch: Launch) -> None:
    """For the loops with warp operations that may get barriers or votes in each round.

    Lanes start a loop together and leave it apart, so they enter its mirror image apart. One with
    few iterations waits at its first warp operation for the others to come down to it, which they
    cannot if they wait for it at the end of their round. So it sits those rounds out.
    """
    uniformity = cache(lambda: Uniformity(launch))
    mirrors = [
        op
        for op in walk(launch.body)
        if type(op) is scf.ForOp and ad.REVERSE in op.attributes and contains(op, simt.WarpOp)
        if any(map(_gets_ordered, walk(op))) and uniformity().of_control(op) > Level.WARP
    ]
    for op in reversed(mirrors):
        _align(Loop(op))


def _gets_ordered(op: Operation) -> bool:
    return type(op) is simt.ActiveMaskOp or (isinstance(op, mem.Access) and is_atomic(op))


def _align(loop: Loop) -> None:
    b, (start, end, step) = Builder.before(loop.op), loop.bounds
    lanes, search = b.emit(simt.ActiveMaskOp, (), [i32]).results[0], b.nested([end.type])
    earlier = search.sub(search.block.args[0], step)
    again = search.compare("ne", search.ballot(lanes, search.compare("sgt", earlier, start)), 0)
    (first,) = b.repeat_of([end], search, again, [earlier]).results

    def body(b: Builder, counter: SSAValue, carried: Values) -> Values:
        renaming: Renaming = dict(zip(loop.body.args, (counter, *carried), strict=True))
        has_begun = b.compare("sge", counter, start)
        return b.branch(has_begun, lambda b: b.copy_body(loop.body, renaming), lambda _: carried)

    erase(loop.op, *b.loop((first, end, step), loop.inits, body).results)
