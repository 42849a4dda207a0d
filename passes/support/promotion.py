"""Keeps the elements of local buffers in values."""

from __future__ import annotations

from itertools import pairwise

from xdsl.dialects import arith, scf
from xdsl.ir import Attribute, Block, Operation, SSAValue

from adlir.dialects import mem, simt
from adlir.passes.support.builder import Builder
from adlir.passes.support.regions import (
    Loop,
    add_branch_result,
    arms,
    body_ops,
    erase,
)
from adlir.passes.support.values import (
    LOOPS,
    accessed_type,
    ancestors,
    constant,
    is_float,
    is_pointer,
    size_of,
    text,
    walk,
)

Cell = tuple[SSAValue, int]
"""A local buffer and an offset in it."""


def _fixed_accesses(pointer: SSAValue, offset: int = 0) -> dict[Operation, int] | None:
    """The offset of each access through `pointer`. None if one is unknown or it escapes."""
    found: dict[Operation, int] = {}
    for use in pointer.uses:
        op = use.operation
        if type(op) in (mem.LoadOp, mem.StoreOp) and use.index == 0:
            found[op] = offset
        elif type(op) is mem.OffsetOp and (amount := constant(op.operands[1])) is not None:
            if (more := _fixed_accesses(op.results[0], offset + amount)) is None:
                return None
            found |= more
        else:
            return None
    return found


def promote_locals(body: Block) -> bool:
    """Replaces local buffers that are accessed at constant offsets alone by values."""
    cells: dict[Operation, Cell] = {}
    kinds: dict[Cell, Attribute] = {}
    for op in walk(body):
        if not isinstance(op, mem.AllocaOp) or text(op, "space") != "local":
            continue
        accesses = _fixed_accesses(op.results[0]) or {}
        shapes = sorted(
            {(at, size_of(k := accessed_type(a)), is_pointer(k)) for a, at in accesses.items()}
        )
        is_inside = all(0 <= at <= op.size.value.data - size for at, size, _ in shapes)
        crosses_blocks = any(type(p) is simt.BlocksOp for a in accesses for p in ancestors(a))
        if (
            is_inside
            and not crosses_blocks
            and all(a[0] + a[1] <= b[0] for a, b in pairwise(shapes))
        ):
            for access, offset in accesses.items():
                cell = cells[access] = (op.results[0], offset)
                if not is_float(kinds.setdefault(cell, accessed_type(access))):
                    kinds[cell] = accessed_type(access)
    if cells:
        b = Builder.at_start(body)
        _promote(body, cells, {cell: b.zero(kind) for cell, kind in kinds.items()})
    return bool(cells)


def _promote(block: Block, cells: dict[Operation, Cell], state: dict[Cell, SSAValue]) -> None:
    for op in body_ops(block):
        if op in cells:
            b, cell = Builder.before(op), cells[op]
            if op.results:
                erase(op, _as(b, state[cell], op.results[0].type))
            else:
                state[cell] = _as(b, op.operands[1], state[cell].type)
                erase(op)
        elif op.regions:
            stores = (inner for inner in walk(op) if inner in cells and not inner.results)
            changing = list(dict.fromkeys(cells[store] for store in stores))
            ends = [dict(state) for _ in op.regions]
            if type(op) is scf.IfOp:
                for arm, end in zip(arms(op), ends, strict=True):
                    _promote(arm, cells, end)
                state |= {c: add_branch_result(op, ends[0][c], ends[1][c]) for c in changing}
            elif type(op) in LOOPS:
                loop = Loop(op)
                indices = {cell: loop.carry(state[cell]) for cell in changing}
                ends[0] |= {cell: loop.carried[k] for cell, k in indices.items()}
                _promote(loop.body, cells, ends[0])
                for cell, k in indices.items():
                    loop.set_next(k, ends[0][cell])
                    state[cell] = op.results[k]


def _as(b: Builder, value: SSAValue, kind: Attribute) -> SSAValue:
    return value if value.type == kind else b.op(arith.BitcastOp, value, to=kind)
