"""What host code asks of its run time: memory, copies, launches, and a stack for the tape.

An address is an i64, and comes with its region (see `hosted`). A region operand only tells the
analyses what is touched, and no code reads it. Reverse operations have the regions' adjoints there.

A copy, fill or launch gives a ticket, which its reverse takes. Tickets come back in falling order,
each at most once. One that never comes back has no part in the derivative.

An operation that is marked `tangent` does to the tangents what it does to their values.

Freed memory may go to another region, so regions are apart only between two requests.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr, UnitAttr, i8, i64
from xdsl.ir import Dialect, SSAValue, TypeAttribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect
from xdsl.utils.exceptions import VerifyException

from adlir.dialects.mem import ptr, require_one_of
from adlir.dialects.signature import GEOMETRY

SPACES = ("host", "stack", "device", "managed")
_FLAGS = "(`tangent` $tangent^)? attr-dict"


class Request(IRDLOperation):
    """An operation on regions. Those of a function keep their order, and none is dropped."""

    tangent = opt_prop_def(UnitAttr)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    @property
    def touched(self) -> list[SSAValue]:
        return [operand for operand in self.operands if operand.type == ptr]

    @property
    def changed(self) -> list[SSAValue]:
        """The regions in which a load may find something else afterwards, or nothing."""
        return self.touched[: {SymbolOp: 0, CopyOp: 1}.get(type(self))]


@irdl_op_definition
class AllocateOp(Request):
    """Memory of any contents. With `tangent`, its tangents are zero."""

    name = "rt.allocate"
    region = operand_def(ptr)
    bytes = operand_def(i64)
    space = prop_def(StringAttr)
    address = result_def(i64)
    assembly_format = f"$space $bytes `in` $region {_FLAGS}"

    def verify_(self) -> None:
        require_one_of(self.space, SPACES)


@irdl_op_definition
class ReleaseOp(Request):
    """Frees an allocation, unless `address` is null. It has no reverse."""

    name = "rt.release"
    region = operand_def(ptr)
    address = operand_def(i64)
    space = prop_def(StringAttr)
    assembly_format = f"$space $region `[` $address `]` {_FLAGS}"

    def verify_(self) -> None:
        require_one_of(self.space, SPACES)


@irdl_op_definition
class SymbolOp(Request):
    """The device address of the variable with this number in `Hosted.variables`."""

    name = "rt.symbol"
    region = operand_def(ptr)
    variable = prop_def(IntegerAttr)
    address = result_def(i64)
    assembly_format = f"$variable `in` $region {_FLAGS}"


@irdl_op_definition
class CopyOp(Request):
    """`memmove`, within and between host and device.

    Unless it is `active`, what it moves has no derivative, and its reverse is that of a fill.
    """

    name = "rt.copy"
    region = operand_def(ptr)
    address = operand_def(i64)
    source_region = operand_def(ptr)
    source = operand_def(i64)
    bytes = operand_def(i64)
    active = opt_prop_def(UnitAttr)
    ticket = result_def(i64)
    assembly_format = (
        "$bytes `from` $source_region `[` $source `]` `to` $region `[` $address `]` "
        f"(`active` $active^)? {_FLAGS}"
    )


@irdl_op_definition
class FillOp(Request):
    """`memset`, on the host or the device."""

    name = "rt.fill"
    region = operand_def(ptr)
    address = operand_def(i64)
    bytes = operand_def(i64)
    value = operand_def(i8)
    ticket = result_def(i64)
    assembly_format = f"$bytes `of` $value `to` $region `[` $address `]` {_FLAGS}"


@irdl_op_definition
class LaunchOp(Request):
    """Launches the kernel with this number in `Hosted.kernels`.

    `geometry` is as `GEOMETRY`. There is an argument for each slot of the kernel's parameters, and
    a pointer is its address. `reached` are all regions that the kernel can get to through those.
    `active` numbers the real arguments that have a derivative. With `tangent`, each has one of the
    `tangents`. The derivative of a 16-bit number is an f32.
    """

    name = "rt.launch"
    geometry = var_operand_def(i64)
    arguments = var_operand_def()
    reached = var_operand_def(ptr)
    tangents = var_operand_def()
    kernel = prop_def(IntegerAttr)
    active = opt_prop_def(ArrayAttr[IntegerAttr])
    ticket = result_def(i64)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$kernel `on` ` ` `[` $geometry `]` `(` ($arguments^ `:` type($arguments))? `)` "
        "`in` ` ` `[` $reached `]` (`active` $active^)? (`along` $tangents^ `:` type($tangents))? "
        f"{_FLAGS}"
    )

    @staticmethod
    def of(
        kernel: int,
        geometry: Sequence[SSAValue],
        arguments: Sequence[SSAValue],
        reached: Sequence[SSAValue],
        active: Sequence[int] = (),
        tangents: Sequence[SSAValue] = (),
    ) -> "LaunchOp":
        numbers = ArrayAttr(IntegerAttr(k, i64) for k in active) if active else None
        return LaunchOp.build(
            operands=[geometry, arguments, reached, tangents],
            properties={"kernel": IntegerAttr(kernel, i64), "active": numbers},
            result_types=[i64],
        )

    @property
    def active_numbers(self) -> tuple[int, ...]:
        return tuple(number.value.data for number in self.active or ())

    def verify_(self) -> None:
        if len(self.geometry) != len(GEOMETRY):
            raise VerifyException(f"a launch has {len(GEOMETRY)} values of geometry")
        if any(argument.type == ptr for argument in self.arguments):
            raise VerifyException("a launch takes addresses, not pointers")
        if not all(0 <= k < len(self.arguments) for k in self.active_numbers):
            raise VerifyException("an active argument is not among the arguments")
        if len(self.tangents) != (len(self.active_numbers) if self.tangent else 0):
            raise VerifyException("each active argument takes one tangent, if any does")


@irdl_op_definition
class ReverseAllocateOp(Request):
    """Zeroes the adjoints of an allocation, for whatever had that memory before."""

    name = "rt.reverse_allocate"
    region = operand_def(ptr)
    address = operand_def(i64)
    bytes = operand_def(i64)
    assembly_format = f"$bytes `at` $region `[` $address `]` {_FLAGS}"


@irdl_op_definition
class ReverseCopyOp(Request):
    """Takes the adjoints at `address`, leaving zeros, and then adds them to those at `source`."""

    name = "rt.reverse_copy"
    region = operand_def(ptr)
    address = operand_def(i64)
    source_region = operand_def(ptr)
    source = operand_def(i64)
    bytes = operand_def(i64)
    ticket = operand_def(i64)
    assembly_format = (
        "$ticket `,` $bytes `from` $source_region `[` $source `]` `to` $region `[` $address `]` "
        f"{_FLAGS}"
    )


@irdl_op_definition
class ReverseFillOp(Request):
    """Zeroes the adjoints of what was filled."""

    name = "rt.reverse_fill"
    region = operand_def(ptr)
    address = operand_def(i64)
    bytes = operand_def(i64)
    ticket = operand_def(i64)
    assembly_format = f"$ticket `,` $bytes `to` $region `[` $address `]` {_FLAGS}"


@irdl_op_definition
class ReverseLaunchOp(Request):
    """Gives the adjoint of each active argument of a launch. With `tangent`, theirs follow."""

    name = "rt.reverse_launch"
    ticket = operand_def(i64)
    reached = var_operand_def(ptr)
    adjoints = var_result_def()
    assembly_format = f"$ticket `in` ` ` `[` $reached `]` {_FLAGS} (`:` type($adjoints)^)?"


@irdl_op_definition
class ExpectOp(IRDLOperation):
    """Ends the call with an error if a load of `kind` here would lose a derivative.

    That is so if the bytes hold all or part of a floating-point number, other than one of `kind`.
    """

    name = "rt.expect"
    region = operand_def(ptr)
    address = operand_def(i64)
    kind = prop_def(TypeAttribute)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = "$kind `at` $region `[` $address `]` attr-dict"


@irdl_op_definition
class FailOp(IRDLOperation):
    """Ends the call with an error at this operation's place."""

    name = "rt.fail"
    cause = prop_def(StringAttr)
    assembly_format = "$cause attr-dict"


@irdl_op_definition
class PushOp(IRDLOperation):
    """Puts a frame on the tape's stack. It takes the bytes of its values, with no padding."""

    name = "rt.push"
    values = var_operand_def()
    frame = opt_prop_def(IntegerAttr)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = "$values (`as` $frame^)? attr-dict `:` type($values)"


@irdl_op_definition
class PopOp(IRDLOperation):
    """Takes the top frame off the tape's stack. It was pushed with the same `frame` and types."""

    name = "rt.pop"
    values = var_result_def()
    frame = opt_prop_def(IntegerAttr)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = "(`as` $frame^)? attr-dict `:` type($values)"


Rt = Dialect(
    "rt",
    [
        *(AllocateOp, ReleaseOp, SymbolOp, CopyOp, FillOp, LaunchOp),
        *(ReverseAllocateOp, ReverseCopyOp, ReverseFillOp, ReverseLaunchOp),
        *(ExpectOp, FailOp, PushOp, PopOp),
    ],
)
