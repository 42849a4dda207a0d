"""One forward walk that folds, merges equal values, forwards stores and hoists out of loops."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable

from xdsl.dialects import arith, gpu, scf
from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, mem, rt, simt
from adlir.passes.analysis.memory import Memory, reads, writes
from adlir.passes.simplify.branches import simplify_branch, split_selected_access
from adlir.passes.simplify.loops import (
    collapse_barriers,
    count_loop,
    drop_unchanging,
    hoist_guarded,
)
from adlir.passes.simplify.retries import add_at_once
from adlir.passes.support.builder import Builder
from adlir.passes.support.folding import fold
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop, arms, conjuncts, erase, move_before
from adlir.passes.support.values import (
    BARRIERS,
    ID_OPS,
    LOOPS,
    accessed_type,
    ancestors,
    axis,
    constant,
    contains,
    is_float,
    is_pure,
    is_speculatable,
    is_within,
    size_of,
    split_constant,
    walk,
)

_SYNCHRONISING = (
    *(*BARRIERS, simt.WarpBarrierOp, simt.FenceOp),
    *(mem.AtomicOp, mem.CompareSwapOp, rt.Request),
)
_REMEMBERED = 64

Available = ChainMap[Hashable, SSAValue]
Contents = dict[SSAValue, Operation]
"""For a pointer, the last load or store through it, while that still tells what is there."""


def rewrite(launch: Launch) -> bool:
    """Returns whether anything changed."""
    rewriter = _Rewriter(launch)
    rewriter.visit(launch.body, ChainMap(), {}, {})
    return rewriter.changed


class _Rewriter:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.memory = Memory(launch.body)
        self.changed = False
        self.constants: dict[Hashable, SSAValue] = {}

    def replace(self, op: Operation, *values: SSAValue) -> None:
        erase(op, *values)
        self.changed = True

    def visit(
        self, block: Block, available: Available, truths: dict[SSAValue, bool], contents: Contents
    ) -> None:
        unread: Contents = {}
        for op in list(block.ops):
            if truths:
                for index, operand in enumerate(op.operands):
                    if operand in truths and constant(operand) is None:
                        op.operands[index] = Builder.before(op).const(truths[operand], i1)
                        self.changed = True
            if type(op) is arith.ConstantOp:
                self.pool(op)
            elif is_pure(op):
                self.visit_pure(op, available)
            elif op.regions:
                unread.clear()
                self.visit_regions(op, available, truths, contents)
            elif type(op) is gpu.BarrierOp and _follows_barrier(op):
                self.replace(op)
            elif isinstance(op, _SYNCHRONISING) or "volatile" in op.properties:
                contents.clear()
                unread.clear()
            elif type(op) is rt.ExpectOp:
                unread.clear()
            elif isinstance(op, mem.Access):
                self.visit_access(op, available, contents, unread)

    def pool(self, op: Operation) -> None:
        """Constants stand once, at the top of the kernel."""
        result = op.results[0]
        first = self.constants.setdefault((repr(constant(result)), result.type), result)
        if first is not result:
            erase(op, first)
        elif op is not (top := self.launch.body.first_op) and top is not None:
            is_placed = op.parent is top.parent and type(op.prev_op) is arith.ConstantOp
            if not (is_placed and self.is_in_prefix(op)):
                move_before(op, top)

    @staticmethod
    def is_in_prefix(op: Operation | None) -> bool:
        while op is not None and type(op) is arith.ConstantOp:
            op = op.prev_op
        return op is None

    def merge(self, op: Operation, available: Available) -> bool:
        result = op.results[0]
        key = (type(op), tuple(op.operands), result.type, *sorted(op.properties.items()))
        first = available.setdefault(key, result)
        if first is not result:
            self.replace(op, first)
        return first is not result

    def visit_pure(self, op: Operation, available: Available) -> None:
        b, result = Builder.before(op), op.results[0]
        if type(op) in ID_OPS:
            simpler = self.known_id(op)
        else:
            simpler = fold(b, type(op), tuple(op.operands), result.type, op.properties)
        if simpler:
            self.replace(op, simpler)
        elif not self.merge(op, available) and is_speculatable(op):
            for parent in list(ancestors(op)):
                if type(parent) in LOOPS:
                    if any(is_within(operand, parent) for operand in op.operands):
                        break
                    move_before(op, parent)
                    self.changed = True

    def known_id(self, op: Operation) -> SSAValue | None:
        """An extent that the launch fixes, or an index along an axis of extent 1."""
        is_grid = type(op) in (gpu.BlockIdOp, gpu.GridDimOp)
        extent = constant(
            self.launch.grid(axis(op)) if is_grid else self.launch.op.operands[3 + axis(op)]
        )
        if extent is None or (type(op) in (gpu.BlockIdOp, gpu.ThreadIdOp) and extent != 1):
            return None
        is_extent = type(op) in (gpu.BlockDimOp, gpu.GridDimOp)
        return Builder.before(op).const(extent * is_extent, op.results[0].type)

    def visit_access(
        self, op: Operation, available: Available, contents: Contents, unread: Contents
    ) -> None:
        pointer, kind = op.operands[0], accessed_type(op)
        if split_selected_access(op, self.memory):
            self.changed = True
            contents.clear()
            unread.clear()
            return
        if self.memory.is_constant(op):
            if value := _table_entry(op):
                self.replace(op, value)
            else:
                self.merge(op, available)
            return
        last = contents.get(pointer)
        if type(op) is mem.LoadOp and last and accessed_type(last) == kind:
            self.replace(op, last.results[0] if last.results else last.operands[1])
            return
        if type(op) is not mem.StoreOp:
            self.forget(unread, op)
        elif (last := unread.pop(pointer, None)) and accessed_type(last) == kind:
            del contents[pointer]
            self.replace(last)
        if writes(op):
            self.forget(contents, op)
            for stale in unread.keys() - contents.keys():
                del unread[stale]
        if type(op) in (mem.LoadOp, mem.StoreOp) and len(contents) < _REMEMBERED:
            contents[pointer] = op
            if not reads(op):
                unread[pointer] = op

    def forget(self, known: Contents, op: Operation) -> None:
        for pointer in [p for p, other in known.items() if self.memory.may_meet(other, op)]:
            del known[pointer]

    def visit_regions(
        self, op: Operation, available: Available, truths: dict[SSAValue, bool], contents: Contents
    ) -> None:
        before = dict(contents)
        for inner in walk(op) if contents else ():
            if isinstance(inner, _SYNCHRONISING):
                contents.clear()
            elif isinstance(inner, mem.Access) and writes(inner):
                self.forget(contents, inner)
        if type(op) is scf.IfOp:
            for arm, truth in zip(arms(op), (True, False), strict=True):
                known = truths | conjuncts(op.operands[0], truth)
                self.visit(arm, available.new_child(), known, dict(before))
            self.changed |= simplify_branch(op)
            return
        is_grid = type(op) is simt.BlocksOp  # which gives `blockIdx` a new meaning
        self.visit(
            op.regions[0].block, ChainMap() if is_grid else available.new_child(), truths, {}
        )
        if not is_grid:
            loop = Loop(op)
            is_host = self.launch.is_host
            self.changed |= drop_unchanging(loop) | hoist_guarded(loop, self.memory, is_host)
            if is_host and contains(op, ad.SaveOp):  # a frame is pushed in one place
                return
            is_recounted = count_loop(self.launch, loop)
            self.changed |= is_recounted or collapse_barriers(loop) or add_at_once(loop)


def _follows_barrier(op: Operation) -> bool:
    earlier = op.prev_op
    while earlier is not None and is_pure(earlier):
        earlier = earlier.prev_op
    return type(earlier) in BARRIERS


def _table_entry(load: Operation) -> SSAValue | None:
    """The constant that a load from a table at a constant offset gives."""
    (pointer, offset), kind = split_constant(load.operands[0]), load.results[0].type
    if not isinstance(pointer.owner, mem.TableOp) or offset < 0:
        return None
    data = pointer.owner.contents[offset : offset + size_of(kind)]
    if len(data) < size_of(kind):
        return None
    number = kind.unpack(data, 1)[0] if is_float(kind) else int.from_bytes(data, "little")
    if number != number:  # as a constant, it would lose its bits
        return None
    b = Builder.before(load)
    return b.offset(b.zero(kind), number) if kind == mem.ptr else b.const(number, kind)
