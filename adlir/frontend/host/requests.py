"""What host code asks of its run time, while its pointers are still pointers."""

from __future__ import annotations

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, var_operand_def

from adlir.passes.support.values import text


@irdl_op_definition
class RequestOp(IRDLOperation):
    """Stands for the `rt` operation `kind`, with the space or the number in `detail`.

    The first operand of "allocate" and "symbol" is an `alloca` that stands for what they give, so
    that the analyses have a root for it.
    """

    name = "frontend.request"
    arguments = var_operand_def()
    kind = prop_def(StringAttr)
    detail = prop_def(StringAttr)


def kind_of(op: Operation) -> str:
    """Empty for an operation that is no request."""
    return text(op, "kind") if type(op) is RequestOp else ""
