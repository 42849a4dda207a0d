"""Shadow memory: a twin of each active buffer, in which the adjoints of its contents gather."""

from __future__ import annotations

from collections.abc import Collection

from xdsl.dialects import scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, OpResult, SSAValue

from adlir.dialects import host, mem
from adlir.dialects.signature import INTO, SCALAR_BYTES, SEED, Slot
from adlir.passes.analysis.activity import Request
from adlir.passes.analysis.memory import declared_size, space_of
from adlir.passes.reverse_diff.selection import Selection
from adlir.passes.specialize import forget_alignment
from adlir.passes.support.builder import Builder, Operand
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop, add_branch_result, yielded
from adlir.passes.support.values import (
    LOOPS,
    accessed_type,
    home,
    is_pointer,
    text,
    walk,
)


class Shadows:
    """Sets up the host function's buffers, and gives each active pointer its shadow pointer.

    A shadow pointer is an ordinary value. It is computed beside its pointer in the forward sweep,
    and where the pointer is kept in memory, it is kept at the same place in that memory's shadow.
    """

    def __init__(
        self,
        launch: Launch,
        request: Request,
        selection: Selection,
        into: Collection[str] = (),
        primal: bool = False,
    ) -> None:
        self.launch = launch
        self.memory = selection.memory
        self.scalars: dict[SSAValue, tuple[SSAValue, int]] = {}
        """For an argument passed by value: the buffer and offset at which its adjoints gather."""
        self._shadows: dict[SSAValue, SSAValue] = {}
        self._roots = {r for op in selection.accesses for r in self.memory.targets(op.operands[0])}
        kept = self._pointer_accesses()
        if any(type(op) is mem.AddressOp for op in walk(launch.body)):
            # The kernel may adapt to the alignment of its arrays, which their twins do not share.
            forget_alignment(launch.body)
        self._prepare_host(request, into, primal)
        self._declare()
        for op in kept:
            if type(op) is mem.StoreOp:
                value, pointer = self.of(op.operands[1]), self.of(op.operands[0])
                Builder.before(op).store(value, pointer)

    def _pointer_accesses(self) -> list[Operation]:
        """Those that move pointers to active memory. Adds the buffers that they need shadowed."""
        moves = [op for op in self.memory.accesses if is_pointer(accessed_type(op))]
        kept: list[Operation] = []
        count = -1
        while count < len(kept):
            count = len(kept)
            for op in moves:
                pointees = self.memory.targets(op.results[0] if op.results else op.operands[1])
                holders = self.memory.targets(op.operands[0])
                is_needed = not self._roots.isdisjoint(pointees)
                if op not in kept and (is_needed or any(self.memory.may_meet(op, k) for k in kept)):
                    kept.append(op)
                    self._roots |= pointees.keys() | holders.keys()
        return kept

    def _prepare_host(self, request: Request, into: Collection[str], primal: bool) -> None:
        launch, inputs = self.launch, self.launch.inputs
        buffers = [a for a in launch.body.args if is_pointer(a.type)]
        seeds: dict[SSAValue | str, SSAValue] = {}

        def storage(slot: Slot) -> SSAValue | str:
            return request.arguments.get(slot.name, request.storage(slot))

        for slot in request.of:
            if storage(slot) not in seeds:  # the caller adds up the seeds of names for one array
                seeds[storage(slot)] = launch.add_input(SEED + slot.name)

        def shadow_buffer(key: SSAValue | str, name: str, array: SSAValue) -> SSAValue:
            label = f"gradient of {name}"
            if key in seeds:
                return launch.host.op(host.CloneOp, seeds[key], label=label)
            return launch.host.op(host.ZerosOp, launch.size(array), to=mem.ptr, label=label)

        outputs: dict[str, SSAValue] = {}
        twins: dict[SSAValue | str, SSAValue] = {}
        for slot in request.wrt:
            if slot.pointee:
                # Of several names for one array, the first gets the whole gradient.
                key = "" if storage(slot) in twins else storage(slot)
                if slot.name in into and key not in seeds and key not in self.memory.written:
                    twins[key] = launch.add_input(INTO + slot.name)
                else:
                    twins[key] = shadow_buffer(key, slot.name, inputs[slot.name])
                outputs[slot.name] = twins[key]
                continue
            if slot.gradient not in outputs:
                if slot.gradient in into:
                    outputs[slot.gradient] = launch.add_input(INTO + slot.gradient)
                else:
                    size = launch.formula(str(slot.whole or SCALAR_BYTES[slot.scalar]))
                    label = f"gradient of {slot.gradient}"
                    outputs[slot.gradient] = launch.host.op(
                        host.ZerosOp, size, to=mem.ptr, label=label
                    )
                twins[slot.gradient] = launch.add_argument(
                    outputs[slot.gradient], f"d_{slot.gradient}"
                )
            if argument := request.arguments.get(slot.name):
                self.scalars[argument] = twins[slot.gradient], slot.offset
        launch.set_outputs(outputs)

        for argument in buffers:
            name, passed = launch.label(argument), launch.passed_as(argument)
            if argument in self._roots:
                twin = twins.get(argument) or shadow_buffer(argument, name, passed)
                self._shadows[argument] = launch.add_argument(twin, f"d_{name}")
            if argument in self.memory.written and not primal:
                launch.pass_instead(argument, launch.host.op(host.CloneOp, passed, label=name))

    def _declare(self) -> None:
        """Makes and zeroes the twins of the buffers that the kernel declares."""
        launch, b = self.launch, Builder.at_start(self.launch.body)
        declared = [op for op in walk(launch.body) if op.results and op.results[0] in self._roots]
        for op in declared:
            root, label = op.results[0], f"gradient of {text(op, 'label')}"
            size: Operand
            if isinstance(op, mem.DynamicSharedOp):
                room = f"16 * ceil({launch.name(launch.op.operands[6])}, 16)"
                size = launch.add_argument(launch.formula(room), "shared_bytes")
                twin = launch.add_shared(b.at(op), room, label)
            else:
                size = declared_size(op)
                twin = b.at(op).alloca(
                    "shared" if space_of(root) == "shared" else "local", size, label
                )
            self._shadows[root] = twin
            b.at(op).emit(mem.ClearOp, [twin, b.value(size, i64)])
        if any(space_of(op.results[0]) == "shared" for op in declared):
            b.barrier()

    def of(self, pointer: SSAValue) -> SSAValue:
        pending = [pointer]  # a chain of offsets can be as long as an unrolled loop
        while pending[-1] not in self._shadows and type(pending[-1].owner) is mem.OffsetOp:
            pending.append(pending[-1].owner.operands[0])
        for value in reversed(pending):
            if value not in self._shadows:
                self._derive(value)
        return self._shadows[pointer]

    def _derive(self, pointer: SSAValue) -> None:
        op = pointer.owner if isinstance(pointer, OpResult) else home(pointer).parent_op()
        assert op is not None
        if self._roots.isdisjoint(self.memory.targets(pointer)):
            self._shadows[pointer] = Builder.at_start(self.launch.body).zero(mem.ptr)
        elif type(op) in LOOPS:
            loop = Loop(op)
            k = pointer.index if isinstance(pointer, OpResult) else loop.carried.index(pointer)
            twin = loop.carry(self.of(loop.inits[k]))
            self._shadows[loop.carried[k]] = loop.carried[twin]
            self._shadows[op.results[k]] = op.results[twin]
            loop.set_next(twin, self.of(loop.nexts[k]))
        elif type(op) is scf.IfOp:
            assert isinstance(pointer, OpResult)
            self._shadows[pointer] = add_branch_result(op, *map(self.of, yielded(pointer)))
        else:
            renaming = {v: self.of(v) for v in op.operands if is_pointer(v.type)}
            Builder.after(op).copy(op, renaming)
            self._shadows[pointer] = renaming[pointer]
