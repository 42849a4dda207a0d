"""The body of a reverse loop as an affine map of the adjoints that it carries."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, SSAValue

from adlir.passes.support.builder import Builder, Renaming
from adlir.passes.support.regions import arms, body_ops, terminator
from adlir.passes.support.values import constant

Entry = SSAValue | None
"""None is an exact zero."""
Column = list[Entry]
"""An adjoint's coefficient for each carried one, and last the part that depends on none."""

_SUMS = (arith.AddfOp, arith.SubfOp)


class Evaluator:
    """Copies a block, with a `Column` in place of each linear value."""

    def __init__(self, linear: Collection[SSAValue], rows: int, renaming: Renaming) -> None:
        self.linear = linear
        self.rows = rows
        self.renaming = renaming
        self.columns: dict[SSAValue, Column] = {}

    def plain(self, value: SSAValue) -> SSAValue:
        return self.renaming.get(value, value)

    def column(self, value: SSAValue) -> Column:
        if value in self.linear:
            return self.columns[value]
        return [*[None] * self.rows, None if constant(value) == 0 else self.plain(value)]

    def copy(self, b: Builder, block: Block) -> None:
        for op in body_ops(block):
            if not any(result in self.linear for result in op.results):
                if not any(result in self.renaming for result in op.results):
                    b.copy(op, self.renaming)
            elif type(op) is scf.IfOp:
                self.branch(b.at(op), op)
            else:
                rows = zip(*map(self.column, op.operands), strict=True)
                self.columns[op.results[0]] = [self.entry(b.at(op), op, row) for row in rows]

    def entry(self, b: Builder, op: Operation, row: Sequence[Entry]) -> Entry:
        kind, result = type(op), op.results[0].type
        if kind in _SUMS:
            subtrahend = kind is arith.SubfOp and row[1]
            return total(b, [row[0], b.op(arith.NegfOp, subtrahend) if subtrahend else row[1]])
        if kind is arith.SelectOp:
            choices = (entry or b.zero(result) for entry in row[1:])
            return b.select(self.plain(op.operands[0]), *choices) if any(row[1:]) else None
        operands = [
            entry if value in self.linear else self.plain(value)
            for value, entry in zip(op.operands, row, strict=True)
        ]
        if None in operands:
            return None
        return b.op(kind, *filter(None, operands), to=result, **op.properties)

    def branch(self, b: Builder, op: Operation) -> None:
        sides, ends = [b.nested(), b.nested()], []
        for side, arm in zip(sides, arms(op), strict=True):
            self.copy(side, arm)
            pairs = zip(op.results, terminator(arm).operands, strict=True)
            ends.append([self.column(v) if r in self.linear else [self.plain(v)] for r, v in pairs])
        kept = [
            (k, row)
            for k, columns in enumerate(zip(*ends, strict=True))
            for row, entries in enumerate(zip(*columns, strict=True))
            if any(entries)
        ]
        yields = [[end[k][row] or b.zero(op.results[k].type) for k, row in kept] for end in ends]
        copy = b.branch_of(self.plain(op.operands[0]), *zip(sides, yields, strict=True))
        found = dict(zip(kept, copy.results, strict=True))
        for k, result in enumerate(op.results):
            if result in self.linear:
                self.columns[result] = [found.get((k, row)) for row in range(self.rows + 1)]
            else:
                self.renaming[result] = found[k, 0]


def total(b: Builder, terms: Sequence[Entry]) -> Entry:
    found: Entry = None
    for term in terms:
        if term and constant(term) != 0:
            found = b.add(found, term) if found else term
    return found
