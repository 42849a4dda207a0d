"""What `detect-sparsity` has marked, worked out for the sizes of one call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from adlir.dialects import formula
from adlir.errors import AdlirError
from adlir.job import NO_CODE
from adlir.runtime.work import Work
from adlir.sparse.problem import Problem
from adlir.sparse.routines import routine

_MOST_OFFSETS = 2**16


@dataclass(frozen=True)
class Block:
    """The derivative of one name by another."""

    kind: Literal["zero", "banded", "column", "unknown"]
    offsets: tuple[int, ...] = ()
    """Column minus row, within the block and ascending. Every entry of a band is on one of them."""
    is_exact: bool = False
    """Whether every row has all that `kind` and `offsets` allow."""
    reason: str = ""
    """Why it is unknown."""
    watched: frozenset[str] = frozenset()
    """The integer scalars that it may depend on, besides the launch and the arrays' sizes."""


Blocks = dict[tuple[str, str], Block]


def blocks(problem: Problem) -> Blocks:
    """By the names in `of` and in `wrt`. Nothing runs on the device."""
    entry, work = problem.entry, Work(problem.call.geometry, problem.call.values)
    program = entry.program(problem.job("structure", NO_CODE), work, problem.runner)
    numbers = work.numbers(program)
    if (plan := problem.runner.plan(program, numbers)) and plan.fault:
        refusal = AdlirError(*plan.fault)
        entry.quote(refusal)
        raise refusal
    findings, inputs = program.data["findings"], dict(zip(program.inputs, numbers, strict=True))
    variables = {name: inputs[label] for name, label in findings["variables"].items()}
    scalars = {slot.name for slot in entry.signature.slots if slot.scalar != "ptr"}
    watched = frozenset(scalars & {*program.relevant_inputs, *findings["variables"].values()})
    return {
        (mark["of"], mark["wrt"]): replace(_block(problem, mark, variables), watched=watched)
        for mark in findings["structure"]
    }


def _block(problem: Problem, mark: Mapping[str, Any], variables: Mapping[str, int]) -> Block:
    rows, columns = problem.count(mark["of"]), problem.count(mark["wrt"])
    if not rows or not columns:
        return Block("zero", is_exact=True)
    if mark["kind"] != "banded":
        return Block(mark["kind"], (), bool(mark["exact"]), mark.get("reason", ""))
    found: set[int] = set()
    for band in mark["offsets"]:
        offsets = _offsets([formula.evaluate(part, variables) for part in band])
        if offsets is None or len(found := found | offsets) > _MOST_OFFSETS:
            return Block("unknown", reason="it has too many diagonals")
    # A full diagonal that leaves the block is a read out of bounds, which is for a run to report.
    is_exact = bool(mark["exact"]) and all(0 <= offset <= columns - rows for offset in found)
    return Block("banded", tuple(sorted(k for k in found if -rows < k < columns)), is_exact)


def _offsets(band: Sequence[int]) -> set[int] | None:
    found = {band[0]}
    for step, count in zip(band[1::2], band[2::2], strict=True):
        if len(found) * count > _MOST_OFFSETS:
            return None
        found = {offset + k * step for offset in found for k in range(count)}
    return found


def pattern(problem: Problem, blocks: Blocks) -> Any:
    """The whole pattern as a canonical CSR matrix, or None unless every block is exact."""
    from scipy.sparse import csr_matrix

    rows, columns = problem.spans(problem.of), problem.spans(problem.wrt)
    if not all(blocks[of, wrt].is_exact for of in rows for wrt in columns):
        return None
    shape = sum(map(len, rows.values())), sum(map(len, columns.values()))
    firsts = {
        of: _first_row({span: blocks[of, wrt] for wrt, span in columns.items() if span})
        for of in rows
    }
    entries = sum(len(span) * len(firsts[of]) for of, span in rows.items())
    if max(entries, *shape) >= 2**31:
        cause = f"a matrix of {shape[0]} x {shape[1]} with {entries} entries is too large"
        raise AdlirError(cause, problem.entry.place, "each must be below 2**31")
    starts, indices = np.zeros(shape[0] + 1, np.int32), np.empty(entries, np.int32)
    for of, span in rows.items():
        first, slopes = np.array(firsts[of], np.int32).reshape(-1, 2).T.copy()
        repeat = routine("bands.c", "repeat_row")
        repeat(len(span), first.size, first, slopes, starts[span.start :], indices)
    matrix = csr_matrix((np.ones(entries, bool), indices, starts), shape)
    matrix.has_canonical_format = True
    return matrix


def _first_row(blocks: Mapping[range, Block]) -> list[tuple[int, bool]]:
    """Each entry's column, and whether it moves on by one from row to row."""
    return [
        (span.start + offset, block.kind == "banded")
        for span, block in blocks.items()
        for offset in ((0,) if block.kind == "column" else block.offsets)
    ]
