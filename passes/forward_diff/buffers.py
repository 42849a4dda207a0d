"""The host function's share of forward mode: where each direction's tangents come from and go."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from xdsl.ir import SSAValue

from adlir.dialects import host, mem
from adlir.dialects.signature import TANGENT, Slot, in_direction
from adlir.passes.analysis.activity import Activity, Request
from adlir.passes.analysis.memory import writes
from adlir.passes.detect_sparsity.marks import independent_inputs, overwritten_outputs
from adlir.passes.support.builder import Builder
from adlir.passes.support.halves import (
    WIDE_OUTPUTS,
    add_wide_input,
    set_wide_names,
    twin_size,
    wide_names,
    widened,
)
from adlir.passes.support.launch import Launch
from adlir.passes.support.remarks import remark
from adlir.passes.support.twins import Twins
from adlir.passes.support.values import is_pointer, type_of

NAME = "forward-diff"


class Direction(Twins):
    """The twin buffers of one direction, and the tangents of the arguments passed by value."""

    def __init__(self, launch: Launch, activity: Activity, number: int) -> None:
        regions = activity.active_regions()
        super().__init__(launch, activity.memory, activity.active_accesses(), regions)
        self.number = number
        self.scalars: dict[SSAValue, SSAValue] = {}

    def name(self, name: str) -> str:
        return in_direction(TANGENT + name, self.number)

    def take_scalars(self, request: Request, loaded: Collection[str]) -> None:
        launch, b = self.launch, Builder.at_start(self.launch.body)
        buffers: dict[str, SSAValue] = {}
        for slot in (slot for slot in request.wrt if not slot.pointee):
            kind, name = type_of(slot.scalar), slot.gradient
            if name not in loaded:
                given = launch.add_input(self.name(slot.name), kind)
                tangent = launch.add_argument(given, f"t_{slot.name}")
            else:
                if name not in buffers:
                    given = launch.add_input(self.name(name))
                    buffers[name] = launch.add_argument(given, f"t_{name}")
                tangent = b.load(b.offset(buffers[name], slot.offset), kind)
            if argument := request.arguments.get(slot.name):
                self.scalars[argument] = widened(b, tangent)


def prepare_directions(
    launch: Launch, request: Request, activity: Activity, count: int, loaded: Collection[str]
) -> list[Direction]:
    arguments = [argument for argument in launch.body.args if is_pointer(argument.type)]
    directions = [Direction(launch, activity, number) for number in range(count)]
    if launch.is_host:  # which works in place, as `dialects.hosted` says
        directions[0].bind_inputs(TANGENT, "t_")
        directions[0].take_scalars(request, loaded)
        directions[0].declare(TANGENT)
        launch.set_outputs({})
        return directions
    buffers = _Buffers(launch, request, activity, directions[0])
    outputs: dict[str, SSAValue] = {}
    for direction in directions:
        direction.take_scalars(request, loaded)
        twins = buffers.of(direction)
        for argument in arguments:
            if argument in direction.roots:
                name = f"t_{launch.label(argument)}"
                direction.bind(argument, twins[launch.passed_as(argument)], name)
        for name, buffer in buffers.outputs.items():
            outputs[in_direction(name, direction.number)] = twins[buffer]
        direction.declare(direction.name(""))
    launch.set_outputs(outputs)
    wide = buffers.wide_outputs.items()
    named = {in_direction(name, k): layout for k in range(count) for name, layout in wide}
    set_wide_names(launch, WIDE_OUTPUTS, named)
    return directions


def copy_written(launch: Launch, activity: Activity) -> None:
    """So that the caller's arrays stay as they are."""
    for argument in launch.body.args:
        passed = launch.passed_as(argument)
        if argument in activity.memory.written and not isinstance(passed.owner, host.Buffer):
            copy = launch.host.op(host.CloneOp, passed, label=launch.label(argument))
            launch.pass_instead(argument, copy)


class _Buffers:
    """What each buffer of the host function needs for a twin, which is alike in all directions."""

    def __init__(self, launch: Launch, request: Request, activity: Activity, twins: Twins) -> None:
        self.launch = launch
        inputs = launch.inputs

        def buffer(slot: Slot) -> SSAValue:
            argument = request.arguments.get(slot.name)
            return launch.passed_as(argument) if argument else inputs[request.storage(slot)]

        self.outputs = dict(request.gradients)
        for slot in request.of:  # of several names for one array, the caller copies the first's
            if buffer(slot) not in self.outputs.values():
                self.outputs[slot.name] = buffer(slot)
        self.wide = {launch.passed_as(root) for root in twins.wide if root.owner is launch.body}
        self.layouts = {
            slot.name: slot.pointee
            for slot in (*request.wrt, *request.of)
            if slot.pointee and twins.is_wide_array(request.arguments.get(slot.name), slot.pointee)
        }
        """Of the caller's arrays whose tangents are wide."""
        self.wide |= {buffer(s) for s in (*request.wrt, *request.of) if s.name in self.layouts}
        known = wide_names(launch, WIDE_OUTPUTS) if request.gradients else self.layouts
        self.wide_outputs = {name: known[name] for name in self.outputs if name in known}
        self.inputs: dict[SSAValue, str] = {}
        for slot in request.wrt:  # and the first's tangent is the array's
            if slot.pointee:
                self.inputs.setdefault(buffer(slot), slot.name)
        memory = activity.memory
        stores = [op for op in activity.active_accesses() if writes(op)]
        self.written = {
            launch.passed_as(root)
            for op in stores
            for root in memory.targets(op.operands[0])
            if root.owner is launch.body
        }
        is_marked = launch.finding("names") == [
            list(dict.fromkeys(slot.gradient for slot in slots))
            for slots in (request.wrt, request.of)
        ]
        if is_marked and not request.gradients:
            self.skip_inputs(request)
        covered = overwritten_outputs(launch) if is_marked and not request.gradients else set()
        self.unfilled = set(self.find_unfilled(activity, covered))

    def skip_inputs(self, request: Request) -> None:
        """Where no output depends on an array that is written, zeros serve for its tangent."""
        for buffer, name in list(self.inputs.items()):
            is_copied = buffer in self.written or buffer in self.outputs.values()
            if is_copied and name in independent_inputs(self.launch) - request.aliases.keys():
                del self.inputs[buffer]
                remark(self.launch.kernel, NAME, f"no output depends on the old contents of {name}")

    def find_unfilled(self, activity: Activity, covered: Collection[str]) -> Iterator[SSAValue]:
        """The buffers that the kernel fills itself, and so their twins too."""
        launch, active = self.launch, set(activity.active_accesses())
        for argument in launch.body.args:
            passed, name = launch.passed_as(argument), launch.label(argument)
            stores = [op for op in activity.memory.by_root.get(argument, ()) if writes(op)]
            is_covered = name in covered or isinstance(passed.owner, host.AllocOp)
            if is_covered and stores and active.issuperset(stores):
                remark(
                    stores[0], NAME, f"the tangent of {name} needs no fill: all of it is written"
                )
                yield passed

    def of(self, direction: Direction) -> dict[SSAValue, SSAValue]:
        launch, outputs = self.launch, self.outputs.values()
        roots = [launch.passed_as(a) for a in launch.body.args if a in direction.roots]
        twins: dict[SSAValue, SSAValue] = {}
        for buffer in dict.fromkeys([*self.inputs, *roots, *outputs]):
            label = direction.name(launch.label(buffer))
            if buffer in self.inputs and buffer not in self.unfilled:
                name = direction.name(self.inputs[buffer])
                layout = self.layouts.get(self.inputs[buffer])
                twin = add_wide_input(launch, name, layout) if layout else launch.add_input(name)
                if buffer in self.written or buffer in outputs:
                    twin = launch.host.op(host.CloneOp, twin, label=label)
            else:
                kind = host.AllocOp if buffer in self.unfilled else host.ZerosOp
                size = twin_size(launch, buffer, buffer in self.wide)
                twin = launch.host.op(kind, size, to=mem.ptr, label=label)
            twins[buffer] = twin
        return twins
