"""Rewrites what no target has a single instruction for."""

from __future__ import annotations

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i32
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, mem
from adlir.passes.analysis.memory import space_of
from adlir.passes.custom.erasure import drop_markers
from adlir.passes.emit import halves
from adlir.passes.support.builder import Builder
from adlir.passes.support.regions import erase
from adlir.passes.support.values import (
    bits,
    constant,
    number,
    refusal,
    text,
    walk,
)

LOCAL_LIMIT = 512 * 1024
_SHIFTS = (arith.ShLIOp, arith.ShRUIOp, arith.ShRSIOp)


def expand(body: Block, local_limit: int = LOCAL_LIMIT) -> None:
    drop_markers(body)
    ops = walk(body)
    taping = (ad.TapeOp, ad.TripsOp, ad.RecordedOp, ad.ScaleOp)
    if tape := next((op for op in ops if type(op) in taping), None):
        raise refusal(tape, "the gradient's tape has no memory yet", "run lower-tape first")
    local = [op for op in ops if type(op) is mem.AllocaOp and text(op, "space") == "local"]
    if sum(number(op, "size") for op in local) > local_limit:
        largest = max(local, key=lambda op: number(op, "size"))
        cause = f"a thread needs more than {local_limit} bytes of local memory"
        raise refusal(largest, cause)
    for op in ops:
        b = Builder.before(op)
        if type(op) is ad.UnlessZeroOp:
            erase(op, b.select(b.compare("oeq", op.operands[0], 0), 0, op.operands[1]))
        elif type(op) in _SHIFTS and constant(op.operands[1]) not in range(
            bits(op.results[0].type)
        ):
            erase(op, _clamped_shift(b, op))
        elif type(op) is mem.ClearOp:
            _expand_clear(b, *op.operands)
            erase(op)
    halves.compute_in_singles(body)


def _clamped_shift(b: Builder, op: Operation) -> SSAValue:
    """As on a GPU, a shift by the whole width or more shifts every bit out."""
    value, amount = op.operands
    is_short = b.compare("ult", amount, bits(value.type))
    if type(op) is arith.ShRSIOp:
        return b.op(type(op), value, b.select(is_short, amount, bits(value.type) - 1))
    return b.select(is_short, b.op(type(op), value, amount), 0)


def _expand_clear(b: Builder, buffer: SSAValue, size: SSAValue) -> None:
    is_shared = space_of(buffer) == "shared"
    words = b.resize(b.div(b.add(size, 3), 4), i32)
    bounds = (b.thread_rank(), words, b.block_size()) if is_shared else (0, words, 1)
    b.loop(bounds, (), lambda b, k, _: b.store(b.zero(f32), b.offset(buffer, k, 4)).results)
