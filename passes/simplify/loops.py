"""Simplifications of loops. Each returns whether it changed anything."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects import arith, gpu, scf
from xdsl.dialects.builtin import i1, i64
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem, rt
from adlir.passes.analysis.memory import Memory
from adlir.passes.analysis.uniformity import Level, Uniformity, company, is_natural
from adlir.passes.support.builder import Builder, Operand, Renaming, Values
from adlir.passes.support.folding import EXTENSIONS, MIRRORED
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop, body_ops, erase, move_before, replace
from adlir.passes.support.values import (
    bits,
    captured,
    constant,
    contains,
    is_pure,
    is_within,
    predicate,
    producer,
    walk,
)

_HEADER = 32

Counting = tuple[tuple[Operand, SSAValue, Operand], Callable[[Builder, SSAValue], SSAValue]]
"""The bounds of an `scf.for`, and how to get the source's counter from that loop's."""


def drop_unchanging(loop: Loop) -> bool:
    unchanging = {
        k
        for k, (init, carried, following) in enumerate(
            zip(loop.inits, loop.carried, loop.nexts, strict=True)
        )
        if following is carried or following is init
    }
    for k in unchanging:
        replace(loop.carried[k], loop.inits[k])
        replace(loop.op.results[k], loop.inits[k])
    if unchanging:
        loop.drop(unchanging)
    return bool(unchanging)


def hoist_guarded(loop: Loop, memory: Memory, is_host: bool) -> bool:
    """Hoists what is invariant but may fault, such as loads, under a test that the loop runs.

    Host code has one thread, so there it is enough that this loop leaves the memory alone.
    """
    written = memory.changed_in(walk(loop.op)) if is_host else set()

    def is_repeatable(op: Operation) -> bool:
        if is_host and type(op) is mem.LoadOp and "volatile" not in op.properties:
            roots = memory.targets(op.operands[0])
            return bool(roots) and written.isdisjoint(roots)
        return is_pure(op) or type(op) in (scf.IfOp, scf.YieldOp) or memory.is_constant(op)

    changed = False
    for op in body_ops(loop.body):
        if is_host and contains(op, rt.FailOp):
            break
        if not op.results or type(op) is arith.ConstantOp or not is_repeatable(op):
            continue
        if any(is_within(value, loop.op) for value in (*op.operands, *captured(op))):
            continue
        if not all(map(is_repeatable, walk(op))):
            continue
        changed = True
        if not loop.is_counted:
            move_before(op, loop.op)
            continue
        b = Builder.before(loop.op).at(op)
        erase(op, *b.branch(b.compare("slt", *loop.bounds[:2]), lambda b: b.duplicate(op)))
    return changed


def collapse_barriers(loop: Loop) -> bool:
    """Of a loop in which only barriers are left, one iteration does as much as all."""
    ops = body_ops(loop.body)
    if not (loop.is_counted and ops and all(type(op) is gpu.BarrierOp for op in ops)) or loop.inits:
        return False
    b = Builder.before(loop.op)
    b.branch(b.compare("slt", *loop.bounds[:2]), Builder.barrier)
    erase(loop.op)
    return True


def count_loop(launch: Launch, loop: Loop) -> bool:
    """Turns a loop that tests a counter against an invariant bound into `scf.for`.

    The last pass through the body, in which the test fails, follows the new loop. So threads that
    wait for each other in that pass must all make it at once.
    """
    if loop.is_counted or ad.FORWARD in loop.op.attributes:
        return False
    test = producer(loop.condition, arith.CmpiOp)
    if test is None or test.parent is not loop.body:
        return False
    header = [op for op in body_ops(loop.body) if op is not test]
    guarded = [op for op in header if type(op) is scf.IfOp and op.operands[0] is loop.condition]
    repeated = [inner for op in header if op not in guarded for inner in (op, *walk(op))]
    if len(repeated) > _HEADER + 2 * len(loop.inits):
        return False
    name, (counter, bound) = predicate(test), test.operands
    if not loop.is_invariant(bound):
        name, counter, bound = name[:-2] + MIRRORED[name[-2:]], bound, counter
    widening = producer(counter, *EXTENSIONS)
    narrow = widening.operands[0] if widening else counter
    if narrow not in loop.carried or bits(narrow.type) < 32 or is_within(bound, loop.op):
        return False
    index = list(loop.carried).index(narrow)
    if (stride := loop.step_of(index)) is None or is_within(stride[0], loop.op):
        return False
    widest, deciding = company(repeated), (loop.inits[index], bound, stride[0])
    if widest < Level.THREAD and Uniformity(launch).of(*deciding) > widest:
        return False

    b = Builder.before(loop.op)
    start = b.resize(loop.inits[index], bound.type, type(widening) is not arith.ExtUIOp)
    step, sign = stride
    if constant(step) is not None:
        step, sign = (
            b.const(abs(constant(step)), step.type),
            sign * (1 if constant(step) > 0 else -1),
        )
    counting = _counting(b, name, start, bound, b.resize(step, bound.type), sign)
    if counting is None:
        return False

    def one_pass(b: Builder, carried: Values, goes_on: bool) -> Values:
        renaming: Renaming = dict(zip(loop.carried, carried, strict=True))
        renaming[loop.condition] = b.const(goes_on, i1)
        for op in header:
            b.copy(op, renaming)
        return [renaming.get(value, value) for value in loop.nexts]

    def body(b: Builder, iteration: SSAValue, carried: Values) -> Values:
        current = b.resize(counting[1](b, iteration), narrow.type)
        return one_pass(b, [*carried[:index], current, *carried[index + 1 :]], True)

    erase(loop.op, *one_pass(b, b.loop(counting[0], loop.inits, body).results, False))
    return True


def _counting(
    b: Builder, test: str, start: SSAValue, bound: SSAValue, step: SSAValue, sign: int
) -> Counting | None:
    """A signed loop that ends only by overflow is undefined; an unsigned one may mean to wrap."""
    if constant(step) == 0:
        return None
    if test == "ne" and constant(step) == 1:
        distance = b.sub(bound, start) if sign > 0 else b.sub(start, bound)
        return (0, distance, 1), lambda b, k: b.add(start, b.mul(k, sign))
    if test in ("sgt", "sge") and sign < 0:
        # The complement counts up. The negative would too, but the lowest number has none.
        end = b.sub(-int(test == "sgt"), bound)
        return (b.sub(-1, start), end, step), lambda b, k: b.sub(-1, k)
    if test in ("ult", "ule") and sign > 0 and is_natural(step) and (constant(step) or 0) < 2**31:
        if bits(start.type) < 64 and not (is_natural(start) and is_natural(bound)):
            start, bound, step = (b.resize(v, i64, signed=False) for v in (start, bound, step))
        elif not is_natural(start):
            end = b.add(bound, int(test == "ule"))
            distance = b.sub(end, b.op(arith.MinUIOp, start, end))
            return (0, distance, step), lambda b, k: b.add(start, k)
    elif test not in ("slt", "sle") or sign < 0:
        return None
    return (start, b.add(bound, int(test.endswith("le"))), step), lambda b, k: k
