"""An address that a loop keeps, or that a warp shares, gets one atomic for the lot."""

from __future__ import annotations

from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.passes.analysis.indices.algebra import Digit
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.memory import Memory, space_of
from adlir.passes.analysis.uniformity import Level, Uniformity
from adlir.passes.reduce_atomics.across_blocks import NAME, add_unless_zero
from adlir.passes.rules.shuffle_rule import group_sum
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import erase
from adlir.passes.support.remarks import remark
from adlir.passes.support.values import (
    BARRIERS,
    accessed_type,
    ancestors,
    contains,
    is_within,
    loops_around,
    size_of,
)


def _atomic_additions(memory: Memory) -> list[tuple[Operation, SSAValue]]:
    return [
        (op, root)
        for op in memory.accesses
        if type(op) is ad.AccumulateOp and (root := memory.only_root(op.operands[0]))
        if space_of(root) != "local"
    ]


def sum_over_loops(launch: Launch) -> None:
    memory = Memory(launch.body)
    for op, root in _atomic_additions(memory):
        pointer, kind = op.operands[0], accessed_type(op)
        readers = [other for other in memory.by_root[root] if type(other) is not ad.AccumulateOp]
        holders = {parent for reader in readers for parent in ancestors(reader)}
        outermost = None
        for loop in loops_around(op):
            is_watched = loop in holders or (
                readers and contains(loop, *BARRIERS, simt.WarpBarrierOp)
            )
            if is_watched or is_within(pointer, loop):
                break
            outermost = loop
        if outermost is None:
            continue
        register = Builder.at_start(launch.body).alloca("local", size_of(kind), "sum")
        before, after = Builder.before(outermost), Builder.after(outermost).at(op)
        before.store(before.zero(kind), register)
        add_unless_zero(after, pointer, after.load(register, kind))
        op.operands[0] = register
        op.properties.pop("align", None)
        remark(
            op, NAME, f"{launch.label(root)} is summed in a register: the loop keeps one address"
        )


def sum_over_warps(launch: Launch, finished: set[Operation]) -> None:
    if launch.block_size is None or launch.block_size < simt.WARP:
        return
    uniformity, forms = Uniformity(launch), Forms(launch)
    is_whole = launch.block_size % simt.WARP == 0
    chosen = []
    for op, root in _atomic_additions(Memory(launch.body)):
        is_uniform = uniformity[op.operands[0]] <= Level.WARP
        if op not in finished and (is_uniform or _changes_slowly(op, forms)):
            is_certain = is_whole and is_uniform and uniformity.is_reached_together(op)
            chosen.append((op, is_certain))
            how = "summed over the warp where its lanes share the address, then one atomic"
            remark(op, NAME, f"{launch.label(root)} is {how}")
    for op, is_certain in chosen:
        _merge_lanes(op, is_certain)


def _changes_slowly(op: Operation, forms: Forms) -> bool:
    """Whether neighbouring threads are likely to share the address, as with `i / columns`."""
    digits = forms.address(op.operands[0])[1].digits

    def is_slow(digit: Digit) -> bool:
        if digit.kind == "quotient":
            return digit.divisor.number is None or digit.divisor.number >= simt.WARP
        if digit.kind == "remainder":
            return all(map(is_slow, digit.parts[0].digits))
        return digit.kind == "counter" or (digit.kind == "index" and digit is not forms.threads[0])

    return all(map(is_slow, digits))


def _merge_lanes(op: Operation, is_certain: bool) -> None:
    b, (pointer, value) = Builder.before(op), op.operands

    def together(b: Builder) -> None:
        total = group_sum(b, value)
        b.branch(
            b.compare("eq", b.lane(), 0),
            lambda b: b.emit(ad.AccumulateOp, [pointer, total]).results,
        )

    def agree(b: Builder) -> list[SSAValue]:
        address = b.op(mem.AddressOp, pointer, to=i64)
        is_same = b.compare("eq", address, b.shuffle("idx", -1, address, 0))
        return [b.compare("eq", b.ballot(-1, is_same), -1)]

    if is_certain:
        together(b)
    else:
        (is_shared,) = b.branch(b.is_whole_warp(), agree)
        b.branch(is_shared, together, lambda b: b.emit(ad.AccumulateOp, [pointer, value]).results)
    erase(op)
