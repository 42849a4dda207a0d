"""A copy of a kernel that runs before it, and leaves nothing behind but what it notes in tables."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.dialects import gpu
from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.ir import Operation, SSAValue

from adlir.dialects import host
from adlir.passes.analysis.memory import Memory
from adlir.passes.simplify import simplify
from adlir.passes.support.launch import Launch
from adlir.passes.support.values import refusal, text, walk


class Rehearsal(Launch):
    def __init__(self, launch: Launch, suffix: str) -> None:
        unit, kernel, op = launch.kernel.parent, launch.kernel.clone(), launch.op.clone()
        assert unit is not None
        name = f"{text(kernel, 'sym_name')}_{suffix}{len(unit.ops)}"
        holder = kernel.attributes if "sym_name" in kernel.attributes else kernel.properties
        holder["sym_name"] = StringAttr(name)
        op.properties["kernel"] = SymbolRefAttr(op.kernel.root_reference, [name])
        unit.add_op(kernel)
        launch.host.insert(op)
        super().__init__(launch.function, op, kernel)
        self.ops = dict(zip(walk(launch.body), walk(self.body), strict=True))
        """The copy of each operation."""
        self.arguments: dict[SSAValue, SSAValue] = dict(
            zip(launch.body.args, self.body.args, strict=True)
        )


@contextmanager
def rehearsal(launch: Launch, suffix: str) -> Iterator[Rehearsal]:
    """The caller adds the notes. Only what they depend on is kept, and writes to stand-ins."""
    copy = Rehearsal(launch, suffix)
    stand_ins: dict[SSAValue, SSAValue] = {}
    written = Memory(copy.body).written
    for argument in copy.body.args:
        buffer = copy.passed_as(argument)
        if argument in written and type(buffer.owner) is not host.CapacityOp:
            stand_ins[buffer] = _stand_in(copy, buffer)
            copy.pass_instead(argument, stand_ins[buffer])
    yield copy
    simplify(copy)
    launch.forget_erased()
    for buffer, stand_in in stand_ins.items():
        users = (use.operation for use in buffer.uses)
        if stand_in.first_use and any(_is_earlier_launch(user, copy.op) for user in users):
            cause = f"cannot fix the order of two kernels that both update '{launch.label(buffer)}'"
            raise refusal(launch.kernel, cause)


def _stand_in(launch: Launch, buffer: SSAValue) -> SSAValue:
    if isinstance(buffer.owner, host.Buffer):
        return launch.host.duplicate(buffer.owner)[0]
    return launch.host.op(host.CloneOp, buffer, label=launch.label(buffer))


def _is_earlier_launch(op: Operation, than: Operation) -> bool:
    return type(op) is gpu.LaunchFuncOp and op.is_before_in_block(than)
