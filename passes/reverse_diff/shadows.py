"""Shadow memory: the twins in which the adjoints of the buffers' contents gather."""

from __future__ import annotations

from collections.abc import Collection

from xdsl.ir import Operation, SSAValue

from adlir.dialects import host, mem
from adlir.dialects.hosted import RETURN, is_region
from adlir.dialects.signature import INTO, SEED, Layout, Slot
from adlir.passes.analysis.activity import Request
from adlir.passes.reverse_diff.selection import Selection
from adlir.passes.support.halves import (
    ADDED,
    WIDE_OUTPUTS,
    add_wide_input,
    derivative_layout,
    set_wide_names,
    twin_size,
)
from adlir.passes.support.launch import GRADIENTS, SCRATCH, Launch
from adlir.passes.support.twins import Twins
from adlir.passes.support.values import is_pointer, loops_around


class Shadows(Twins):
    """Sets up the host function's buffers: seeds, gradients, and copies of what is written."""

    def __init__(
        self,
        launch: Launch,
        request: Request,
        selection: Selection,
        into: Collection[str] = (),
        primal: bool = False,
    ) -> None:
        super().__init__(launch, selection.memory, selection.accesses, selection.regions)
        self.scalars: dict[SSAValue, tuple[SSAValue, int]] = {}
        """For an argument passed by value: the buffer and offset at which its adjoints gather."""
        if launch.is_host:
            self._take_from_caller(request, primal)
        else:
            self._prepare_host(request, into, primal)
        self.declare("gradient of ")

    def _take_from_caller(self, request: Request, primal: bool) -> None:
        """Host code works in place, as `dialects.hosted` says."""
        launch, buffers = self.launch, dict[str, SSAValue]()
        written = [launch.label(a) for a in launch.body.args if a in self.memory.written]
        if not primal:
            launch.write(SCRATCH, [name for name in written if not is_region(name)])
        self.bind_inputs(INTO, "d_")
        for slot in request.wrt:
            if not slot.pointee and (argument := request.arguments.get(slot.name)):
                if slot.gradient not in buffers:
                    given = launch.add_input(INTO + slot.gradient)
                    buffers[slot.gradient] = launch.add_argument(given, f"d_{slot.gradient}")
                self.scalars[argument] = buffers[slot.gradient], slot.offset
        launch.write(GRADIENTS, list(dict.fromkeys(slot.gradient for slot in request.wrt)))
        launch.set_outputs({})

    def is_result(self, store: Operation) -> bool:
        """Whether it is all that host code does to the number that it returns."""
        root = self.memory.only_root(store.operands[0])
        if not (self.launch.is_host and root and self.launch.label(root) == RETURN):
            return False
        return self.memory.by_root[root] == [store] and not loops_around(store)

    def _prepare_host(self, request: Request, into: Collection[str], primal: bool) -> None:
        launch, inputs, slots = self.launch, self.launch.inputs, self.launch.slots
        buffers = [a for a in launch.body.args if is_pointer(a.type)]
        seeds: dict[SSAValue | str, SSAValue] = {}

        def storage(slot: Slot) -> SSAValue | str:
            return request.arguments.get(slot.name, request.storage(slot))

        def is_wide(slot: Slot) -> bool:
            return self.is_wide_array(request.arguments.get(slot.name), layout(slot))

        def layout(slot: Slot) -> Layout:
            return derivative_layout(slot, slots)

        for slot in request.of:
            if storage(slot) not in seeds:  # the caller adds up the seeds of names for one array
                name = SEED + slot.name
                seeds[storage(slot)] = (
                    add_wide_input(launch, name, layout(slot))
                    if is_wide(slot)
                    else launch.add_input(name)
                )

        def shadow_buffer(key: SSAValue | str, name: str, array: SSAValue, wide: bool) -> SSAValue:
            label = f"gradient of {name}"
            if key in seeds:
                return launch.host.op(host.CloneOp, seeds[key], label=label)
            size = twin_size(launch, array, wide)
            return launch.host.op(host.ZerosOp, size, to=mem.ptr, label=label)

        wide = {slot.gradient: layout(slot) for slot in request.wrt if is_wide(slot)}
        set_wide_names(launch, WIDE_OUTPUTS, wide)
        if added := [name for name in wide if name in into]:
            launch.write(ADDED, added)
            into = set(into) - wide.keys()
        outputs: dict[str, SSAValue] = {}
        twins: dict[SSAValue | str, SSAValue] = {}
        for slot in request.wrt:
            scale = 2 if slot.gradient in wide else 1
            if slot.pointee:
                # Of several names for one array, the first gets the whole gradient.
                key = "" if storage(slot) in twins else storage(slot)
                if slot.name in into and key not in seeds and key not in self.memory.written:
                    twins[key] = launch.add_input(INTO + slot.name)
                else:
                    twins[key] = shadow_buffer(key, slot.name, inputs[slot.name], scale > 1)
                outputs[slot.name] = twins[key]
                continue
            if slot.gradient not in outputs:
                if slot.gradient in into:
                    outputs[slot.gradient] = launch.add_input(INTO + slot.gradient)
                else:
                    size = launch.formula(str(scale * layout(slot).size))
                    label = f"gradient of {slot.gradient}"
                    outputs[slot.gradient] = launch.host.op(
                        host.ZerosOp, size, to=mem.ptr, label=label
                    )
                twins[slot.gradient] = launch.add_argument(
                    outputs[slot.gradient], f"d_{slot.gradient}"
                )
            if argument := request.arguments.get(slot.name):
                self.scalars[argument] = twins[slot.gradient], scale * slot.offset
        launch.set_outputs(outputs)

        for argument in buffers:
            name, passed = launch.label(argument), launch.passed_as(argument)
            if argument in self.roots:
                twin = twins.get(argument) or shadow_buffer(
                    argument, name, passed, argument in self.wide
                )
                self.bind(argument, twin, f"d_{name}")
            if argument in self.memory.written and not primal:
                launch.pass_instead(argument, launch.host.op(host.CloneOp, passed, label=name))
