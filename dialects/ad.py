"""What a gradient does that its kernel does not, kept apart so that passes can improve on it."""

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr, UnitAttr, i1, i32, i64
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

from adlir.dialects.mem import ACCESS_FLAGS, Access, ptr, require_one_of

FORWARD = "ad.forward"
"""Numbers a loop or branch of the forward sweep."""
REVERSE = "ad.reverse"
"""Marks the mirror image of the loop or branch with that number."""
SEEDED = "ad.seeded"
"""Marks a load that finds a seed as the caller gave it, in a buffer that is also written."""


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
    """Room, private to each thread, for one value for each iteration of the numbered `loops`.

    With `slots`, a first index runs up to that many times `ad.scale`. With `words`, a last one runs
    up to that many.
    """

    name = "ad.tape"
    slots = opt_prop_def(IntegerAttr)
    loops = prop_def(ArrayAttr[IntegerAttr])
    words = opt_prop_def(IntegerAttr)
    result = result_def(tape)
    traits = traits_def(MemoryAllocEffect())
    assembly_format = "$loops (`slots` $slots^)? (`words` $words^)? attr-dict"

    @property
    def loop_numbers(self) -> tuple[int, ...]:
        return tuple(number.value.data for number in self.loops)


@irdl_op_definition
class ScaleOp(IRDLOperation):
    """A positive number for the whole launch, as large as the memory for tapes allows."""

    name = "ad.scale"
    result = result_def(i64)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "attr-dict"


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


@irdl_op_definition
class StopOp(IRDLOperation):
    """`value`, as a constant. With `once`, only until the first derivative has been taken."""

    name = "ad.stop"
    value = operand_def()
    once = opt_prop_def(UnitAttr)
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$value (`once` $once^)? attr-dict `:` type($value) `->` type($result)"


@irdl_op_definition
class AttachOp(IRDLOperation):
    """`value`, with the derivative of `carrier`. With `once`, only for the first derivative."""

    name = "ad.attach"
    value = operand_def()
    carrier = operand_def()
    once = opt_prop_def(UnitAttr)
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = (
        "$value `,` $carrier (`once` $once^)? attr-dict "
        "`:` type($value) `,` type($carrier) `->` type($result)"
    )


@irdl_op_definition
class OpaqueOp(IRDLOperation):
    """`value`, which `function` stores. Only that function's rules can give it a derivative."""

    name = "ad.opaque"
    value = operand_def()
    function = prop_def(StringAttr)
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$value `in` $function attr-dict `:` type($value) `->` type($result)"


@irdl_op_definition
class CallOp(IRDLOperation):
    """Names one call of a function that has custom derivatives. Its body follows its rules."""

    name = "ad.call"
    function = prop_def(StringAttr)
    result = result_def(i32)
    assembly_format = "$function attr-dict"


@irdl_op_definition
class PortOp(IRDLOperation):
    """Zero, with the derivative that the rules of `call` give one of its results."""

    name = "ad.port"
    call = operand_def(i32)
    result = result_def()
    assembly_format = "$call attr-dict `:` type($result)"


@irdl_op_definition
class RuleOp(IRDLOperation):
    """False. The `scf.if` that tests it holds the rule of `call` for `mode`, "vjp" or "jvp"."""

    name = "ad.rule"
    call = operand_def(i32)
    mode = prop_def(StringAttr)
    result = result_def(i1)
    assembly_format = "$mode `of` $call attr-dict"

    def verify_(self) -> None:
        require_one_of(self.mode, ("vjp", "jvp"))


@irdl_op_definition
class DerivativeOp(IRDLOperation):
    """In a rule: the adjoint of a port, or the tangent of an input."""

    name = "ad.derivative"
    value = operand_def()
    result = result_def()
    assembly_format = "$value attr-dict `:` type($value) `->` type($result)"


@irdl_op_definition
class GiveOp(IRDLOperation):
    """In a rule: adds `amount` to the adjoint of an input, or to the tangent of a port."""

    name = "ad.give"
    value = operand_def()
    amount = operand_def()
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$amount `to` $value attr-dict `:` type($amount) `,` type($value)"


@irdl_op_definition
class UncoveredOp(IRDLOperation):
    """In a rule: its function may read `value`, for which the rule has no derivative."""

    name = "ad.uncovered"
    value = operand_def()
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$value attr-dict `:` type($value)"


Ad = Dialect(
    "ad",
    [
        *(AccumulateOp, TakeOp, UnlessZeroOp, TapeOp, SaveOp, RestoreOp, TripsOp, RecordedOp),
        *(StopOp, AttachOp, OpaqueOp, CallOp, PortOp, RuleOp, DerivativeOp, GiveOp, UncoveredOp),
        ScaleOp,
    ],
    [TapeType],
)
