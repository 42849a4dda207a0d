"""What a gradient does that its kernel does not, kept apart so that passes can improve on it."""

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, UnitAttr, i64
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
    var_operand_def,
)
from xdsl.traits import MemoryAllocEffect, MemoryReadEffect, MemoryWriteEffect, Pure

from adlir.dialects.mem import ACCESS_FLAGS, Access, ptr

FORWARD = "ad.forward"
"""Numbers a loop or branch of the forward sweep."""
REVERSE = "ad.reverse"
"""Marks the mirror image of the loop or branch with that number."""


@irdl_op_definition
class AccumulateOp(Access):
    """Adds `value` to shadow memory, atomically."""

    name = "ad.accumulate"
    pointer = operand_def(ptr)
    value = operand_def()
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = f"$value `,` $pointer {ACCESS_FLAGS} `:` type($value)"


@irdl_op_definition
class TakeOp(Access):
    """Reads shadow memory and leaves zero, atomically: of many takers, one gets the adjoint."""

    name = "ad.take"
    pointer = operand_def(ptr)
    result = result_def()
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = f"$pointer {ACCESS_FLAGS} `:` type($result)"


@irdl_op_definition
class UnlessZeroOp(IRDLOperation):
    """`value`, or zero if `adjoint` is zero, so that an unused infinity does not become NaN.

    `singular` marks a derivative that can be infinite although the kernel's results are finite.
    """

    name = "ad.unless_zero"
    adjoint = operand_def()
    value = operand_def()
    singular = opt_prop_def(UnitAttr)
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = (
        "$adjoint `,` $value (`singular` $singular^)? attr-dict "
        "`:` type($adjoint) `,` type($value) `->` type($result)"
    )


@irdl_attr_definition
class TapeType(ParametrizedAttribute, TypeAttribute):
    name = "ad.tape"


tape = TapeType()


@irdl_op_definition
class TapeOp(IRDLOperation):
    """Room, private to each thread, for one value for each iteration of the numbered `loops`."""

    name = "ad.tape"
    loops = prop_def(ArrayAttr[IntegerAttr])
    result = result_def(tape)
    traits = traits_def(MemoryAllocEffect())
    assembly_format = "$loops attr-dict"

    @property
    def loop_numbers(self) -> tuple[int, ...]:
        return tuple(number.value.data for number in self.loops)


@irdl_op_definition
class SaveOp(IRDLOperation):
    name = "ad.save"
    record = operand_def(tape)
    value = operand_def()
    iterations = var_operand_def(i64)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$value `,` $record `[` $iterations `]` attr-dict `:` type($value)"


@irdl_op_definition
class RestoreOp(IRDLOperation):
    name = "ad.restore"
    record = operand_def(tape)
    iterations = var_operand_def(i64)
    result = result_def()
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$record `[` $iterations `]` attr-dict `:` type($result)"


@irdl_op_definition
class TripsOp(IRDLOperation):
    """How often an `scf.for` with these bounds runs."""

    name = "ad.trips"
    start = operand_def()
    end = operand_def()
    step = operand_def()
    result = result_def(i64)
    traits = traits_def(Pure())
    assembly_format = (
        "$start `to` $end `step` $step attr-dict `:` type($start) `,` type($end) `,` type($step)"
    )


@irdl_op_definition
class RecordedOp(IRDLOperation):
    """How many of the `trips` iterations of a loop are on tape.

    That is all of them, except in a run whose tape was too short and which will be repeated.
    """

    name = "ad.recorded"
    trips = operand_def(i64)
    loop = prop_def(IntegerAttr)
    result = result_def(i64)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$trips `of` $loop attr-dict"


Ad = Dialect(
    "ad",
    [AccumulateOp, TakeOp, UnlessZeroOp, TapeOp, SaveOp, RestoreOp, TripsOp, RecordedOp],
    [TapeType],
)
