"""Memory as C sees it: untyped pointers, byte offsets, typed accesses.

Two pointer arguments of a kernel never overlap unless both are only read.
"""

from xdsl.dialects.builtin import IntegerAttr, StringAttr, UnitAttr, i64
from xdsl.ir import Dialect, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import MemoryAllocEffect, MemoryReadEffect, MemoryWriteEffect, Pure
from xdsl.utils.exceptions import VerifyException


@irdl_attr_definition
class PtrType(ParametrizedAttribute, TypeAttribute):
    name = "mem.ptr"


ptr = PtrType()

ATOMIC_KINDS = (
    *("add", "xchg", "min", "max", "umin", "umax"),
    *("and", "or", "xor", "uinc_wrap", "udec_wrap"),
)


def require_one_of(attribute: StringAttr, choices: tuple[str, ...]) -> None:
    if attribute.data not in choices:
        raise VerifyException(f"expected one of {', '.join(choices)}, got '{attribute.data}'")


@irdl_op_definition
class AllocaOp(IRDLOperation):
    """`size` bytes for each thread ("local") or each block ("shared"), for the whole kernel."""

    name = "mem.alloca"
    space = prop_def(StringAttr)
    size = prop_def(IntegerAttr)
    label = prop_def(StringAttr)
    result = result_def(ptr)
    traits = traits_def(MemoryAllocEffect())
    assembly_format = "$space $label `,` $size attr-dict"

    def verify_(self) -> None:
        require_one_of(self.space, ("local", "shared"))


@irdl_op_definition
class DynamicSharedOp(IRDLOperation):
    """The part of dynamic shared memory that begins at byte `start`. Parts do not overlap."""

    name = "mem.dynamic_shared"
    start = operand_def(i64)
    label = prop_def(StringAttr)
    result = result_def(ptr)
    traits = traits_def(MemoryAllocEffect())
    assembly_format = "$label `at` $start attr-dict"


@irdl_op_definition
class TableOp(IRDLOperation):
    """Read-only bytes."""

    name = "mem.table"
    label = prop_def(StringAttr)
    data = prop_def(StringAttr)  # hexadecimal
    result = result_def(ptr)
    traits = traits_def(Pure())
    assembly_format = "$label `=` $data attr-dict"

    @property
    def contents(self) -> bytes:
        return bytes.fromhex(self.data.data)


@irdl_op_definition
class NullOp(IRDLOperation):
    name = "mem.null"
    result = result_def(ptr)
    traits = traits_def(Pure())
    assembly_format = "attr-dict"


@irdl_op_definition
class OffsetOp(IRDLOperation):
    """`base` plus `bytes`. `at_most` bounds a subscript by the size of its array type."""

    name = "mem.offset"
    base = operand_def(ptr)
    bytes = operand_def(i64)
    at_most = opt_prop_def(IntegerAttr)
    result = result_def(ptr)
    traits = traits_def(Pure())
    assembly_format = "$base `,` $bytes (`at_most` $at_most^)? attr-dict"


@irdl_op_definition
class AddressOp(IRDLOperation):
    """A pointer as a number. There is no way back."""

    name = "mem.address"
    pointer = operand_def(ptr)
    result = result_def(i64)
    traits = traits_def(Pure())
    assembly_format = "$pointer attr-dict"


ACCESS_FLAGS = "(`align` $align^)? (`volatile` $volatile^)? attr-dict"


class Access(IRDLOperation):
    """Operand 0 is the address. `align` is set where it differs from the size of the value."""

    align = opt_prop_def(IntegerAttr)
    volatile = opt_prop_def(UnitAttr)


@irdl_op_definition
class LoadOp(Access):
    name = "mem.load"
    pointer = operand_def(ptr)
    result = result_def()
    traits = traits_def(MemoryReadEffect())
    assembly_format = f"$pointer {ACCESS_FLAGS} `:` type($result)"


@irdl_op_definition
class StoreOp(Access):
    name = "mem.store"
    pointer = operand_def(ptr)
    value = operand_def()
    traits = traits_def(MemoryWriteEffect())
    assembly_format = f"$value `,` $pointer {ACCESS_FLAGS} `:` type($value)"


@irdl_op_definition
class AtomicOp(Access):
    """A relaxed read-modify-write that gives the old value."""

    name = "mem.atomic"
    pointer = operand_def(ptr)
    value = operand_def()
    kind = prop_def(StringAttr)
    result = result_def()
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = (
        f"$kind $value `,` $pointer {ACCESS_FLAGS} `:` type($value) `->` type($result)"
    )

    def verify_(self) -> None:
        require_one_of(self.kind, ATOMIC_KINDS)


@irdl_op_definition
class CompareSwapOp(Access):
    name = "mem.compare_swap"
    pointer = operand_def(ptr)
    value = operand_def()
    expected = operand_def()
    result = result_def()
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = (
        f"$expected `,` $value `,` $pointer {ACCESS_FLAGS} `:` "
        "type($expected) `,` type($value) `->` type($result)"
    )


@irdl_op_definition
class ClearOp(IRDLOperation):
    """Zeroes the first `bytes` of a buffer that the kernel declares, rounded up to whole words.

    All threads of a block must reach it, and clear shared memory together. A barrier must follow.
    """

    name = "mem.clear"
    buffer = operand_def(ptr)
    bytes = operand_def(i64)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$buffer `,` $bytes attr-dict"


Mem = Dialect(
    "mem",
    [
        *(AllocaOp, DynamicSharedOp, TableOp, NullOp, OffsetOp, AddressOp),
        *(LoadOp, StoreOp, AtomicOp, CompareSwapOp, ClearOp),
    ],
    [PtrType],
)
