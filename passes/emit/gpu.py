"""What holds for a kernel on a GPU, in whichever language it is written out."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import f32
from xdsl.ir import Operation

from adlir.dialects import mem, simt
from adlir.dialects.signature import SHARED_BYTES, padded
from adlir.passes.analysis.cost import arithmetic_cost
from adlir.passes.analysis.memory import Memory
from adlir.passes.support.builder import DERIVED, Builder
from adlir.passes.support.launch import Launch, is_shared
from adlir.passes.support.regions import ROLLED, Loop, body_ops, erase
from adlir.passes.support.values import (
    BARRIERS,
    accessed_type,
    is_computable,
    is_pure,
    number,
    refusal,
    size_of,
    text,
    walk,
)

_TINY_BODY, _SHORT_BODY = 32, 100
_LONG_KERNEL = 1500


def place_shared(launch: Launch) -> int:
    """Arrays that together pass the static limit become dynamic. Gives the static bytes."""
    arrays = [op for op in walk(launch.body) if type(op) is mem.AllocaOp and is_shared(op)]
    if (static := sum(padded(number(op, "size")) for op in arrays)) <= SHARED_BYTES:
        return static
    for op in arrays:
        size = str(padded(number(op, "size")))
        erase(op, launch.add_shared(Builder.before(op), size, text(op, "label")))
    return 0


def is_alone(launch: Launch) -> bool:
    """Whether threads never wait. Otherwise `restrict` would keep a value across a barrier."""
    waits = (*BARRIERS, simt.WarpBarrierOp, simt.FenceOp)
    return not any(isinstance(op, waits) for op in walk(launch.thread_body))


def is_long(launch: Launch) -> bool:
    """Unless told that one block may take all registers, ptxas can give such a kernel only 32."""
    return arithmetic_cost(walk(launch.body)) > _LONG_KERNEL


def check_atomic(op: Operation, memory: Memory) -> None:
    """Refuses one that promises no alignment, if its offsets show that it has none."""
    size = size_of(accessed_type(op))
    offsets = (at.unbounded() for at in memory.targets(op.operands[0]).values())
    is_off = any(at.period != 1 and gcd(at.start, at.period) % size for at in offsets)
    if is_off and number(op, "align", size) < size:
        cause = "a GPU cannot add atomically to a member of a packed struct"
        raise refusal(op, cause, "align the members whose derivatives you need")


def unroll_count(loop: Loop) -> int:
    """A few iterations of a sum side by side hide the latency where warps are few."""
    ops = body_ops(loop.body)
    is_sum = all(is_pure(op) or type(op) in (mem.LoadOp, simt.ShuffleOp) for op in ops)
    is_tiny = len(ops) < _TINY_BODY
    has_many = (loop.trips or 0) >= 32 + is_tiny and len(ops) <= _SHORT_BODY
    if loop.is_counted and loop.trips is None:  # lengths from data tend to be short
        may_split = not any(type(op) is simt.ShuffleOp for op in ops)  # LLVM would refuse, and warn
        has_many = is_tiny and may_split and is_computable(loop.bounds[1])
    return int(ROLLED in loop.op.attributes) or (8 if is_tiny else 4) * (is_sum and has_many)


def is_quick_division(op: Operation) -> bool:
    """A derivative's own float32 division is good to two ulps, at a third of the cost."""
    return type(op) is arith.DivfOp and op.results[0].type == f32 and op.fastmath == DERIVED


def has_sine_and_cosine(ops: Sequence[Operation]) -> bool:
    """Both cost little more than one. All sines then come in pairs, so that they round alike."""
    angles = [{op.operands[0] for op in ops if type(op) is k} for k in (math.SinOp, math.CosOp)]
    return not angles[0].isdisjoint(angles[1])
