"""The host's share of a call: sizes, buffers and assumptions around `gpu.launch_func`.

A buffer lives until the function returns, or longer if it is returned. A function that
returns one of its inputs has added a gradient to it.
"""

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr, i64
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import MemoryAllocEffect, Pure
from xdsl.utils.exceptions import VerifyException

from adlir.dialects import formula
from adlir.dialects.mem import ptr, require_one_of


@irdl_op_definition
class FormulaOp(IRDLOperation):
    """Evaluates `text`, whose variables are the operands in order of first appearance."""

    name = "host.formula"
    text = prop_def(StringAttr)
    values = var_operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$text `(` $values `)` attr-dict `:` functional-type($values, $result)"

    def verify_(self) -> None:
        try:
            names = formula.variables(self.text.data)
        except ValueError as problem:
            raise VerifyException(str(problem)) from None
        if len(names) != len(self.values):
            raise VerifyException(f"the formula has {len(names)} variables")


@irdl_op_definition
class AssumeOp(IRDLOperation):
    """The function serves only calls in which `condition` is not zero."""

    name = "host.assume"
    condition = operand_def(i64)
    assembly_format = "$condition attr-dict"


@irdl_op_definition
class RequireOp(IRDLOperation):
    """A call in which `condition` is zero is an error, and launches nothing."""

    name = "host.require"
    condition = operand_def(i64)
    cause = prop_def(StringAttr)
    assembly_format = "$condition `or` $cause attr-dict"


@irdl_op_definition
class SizeOp(IRDLOperation):
    """The bytes in a buffer that the caller passed."""

    name = "host.size"
    buffer = operand_def(ptr)
    result = result_def(i64)
    traits = traits_def(Pure())
    assembly_format = "$buffer attr-dict"


@irdl_op_definition
class DeviceOp(IRDLOperation):
    """How many `threads` the device runs at once, or the bytes of `memory` that tapes may take."""

    name = "host.device"
    key = prop_def(StringAttr)
    result = result_def(i64)
    traits = traits_def(Pure())
    assembly_format = "$key attr-dict"

    def verify_(self) -> None:
        require_one_of(self.key, ("threads", "memory"))


class Buffer(IRDLOperation):
    label = prop_def(StringAttr)
    result = result_def(ptr)
    traits = traits_def(MemoryAllocEffect())


@irdl_op_definition
class AllocOp(Buffer):
    """A buffer of any contents."""

    name = "host.alloc"
    bytes = operand_def(i64)
    assembly_format = "$label `,` $bytes attr-dict"


@irdl_op_definition
class ZerosOp(Buffer):
    name = "host.zeros"
    bytes = operand_def(i64)
    assembly_format = "$label `,` $bytes attr-dict"


@irdl_op_definition
class CloneOp(Buffer):
    """A copy of a buffer that the caller passed; null if that is null."""

    name = "host.clone"
    source = operand_def(ptr)
    assembly_format = "$label `,` $source attr-dict"


@irdl_op_definition
class CapacityOp(IRDLOperation):
    """A guess at a number that only the kernel finds out.

    A kernel that needs more writes its need to the i64 at `report`. The function is then run again
    with a larger guess, which later calls inherit.
    """

    name = "host.capacity"
    guess = result_def(i64)
    report = result_def(ptr)
    traits = traits_def(MemoryAllocEffect())
    assembly_format = "attr-dict"


@irdl_op_definition
class CodeOp(IRDLOperation):
    """The kernels as lines of LLVM IR for `target`, and what the runtime must know of each."""

    name = "host.code"
    target = prop_def(StringAttr)
    lines = prop_def(ArrayAttr[StringAttr])
    kernels = prop_def(DictionaryAttr)
    assembly_format = "$target $kernels $lines attr-dict"

    @property
    def text(self) -> str:
        return "".join(f"{line.data}\n" for line in self.lines)


Host = Dialect(
    "host",
    [
        FormulaOp,
        AssumeOp,
        RequireOp,
        SizeOp,
        DeviceOp,
        AllocOp,
        ZerosOp,
        CloneOp,
        CapacityOp,
        CodeOp,
    ],
)
