"""xDSL's verifier, and the checks that it leaves out, with errors that name a line."""

from __future__ import annotations

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from adlir.passes.support.regions import terminator
from adlir.passes.support.values import refusal


def verify(op: Operation, visible: set[SSAValue] | None = None) -> None:
    """`visible` holds the values that are defined before `op`."""
    visible = set() if visible is None else visible
    if not visible.issuperset(op.operands):
        raise refusal(op, f"'{op.name}' uses a value before its definition")
    for region in op.regions:
        local = [argument for block in region.blocks for argument in block.args]
        visible.update(local)
        for inner in (inner for block in region.blocks for inner in block.ops):
            verify(inner, visible)
            visible.update(inner.results)
            local += inner.results
        visible.difference_update(local)
    try:
        op.verify(verify_nested_ops=False)
        agree = _yields_agree(op)
    except Exception as problem:  # some of xDSL's verifiers raise a bare Exception
        cause = (str(problem).strip().splitlines() or [type(problem).__name__])[0]
        raise refusal(op, f"'{op.name}' is malformed: {cause}") from None
    if not agree:
        raise refusal(op, f"the regions of '{op.name}' yield values of the wrong types")


def _yields_agree(op: Operation) -> bool:
    if type(op) not in (scf.IfOp, scf.WhileOp):
        return True
    ends = [
        terminator(region.block).operand_types if region.blocks else () for region in op.regions
    ]
    if type(op) is scf.IfOp:
        return ends[0] == ends[1] == op.result_types
    is_tested = type(terminator(op.regions[0].block)) is scf.ConditionOp
    return is_tested and ends[0][1:] == op.result_types and ends[1] == op.operand_types
