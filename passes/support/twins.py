"""A twin of each active buffer, of the same layout, and a twin pointer for each active pointer."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects import scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, OpResult, SSAValue

from adlir.dialects import ad, mem
from adlir.dialects.signature import GEOMETRY, Layout
from adlir.passes.analysis.memory import Memory, declared_size, space_of
from adlir.passes.support.builder import Builder, Operand
from adlir.passes.support.halves import has_halves, is_half
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop, add_branch_result, forget_alignment, yielded
from adlir.passes.support.tapes import saves_of
from adlir.passes.support.values import (
    LOOPS,
    accessed_type,
    home,
    is_pointer,
    number,
    size_of,
    text,
    to_attribute,
    walk,
)

_SCALE = "adlir.scale"
"""On a twin in dynamic shared memory: how many times larger it is than the kernel's own."""


class Twins:
    """For the buffers that `accesses` reach. The caller binds the arguments, and then declares.

    A twin pointer is an ordinary value. It is computed beside its pointer, and where the pointer
    is kept in memory or on a tape, it is kept at the same place in their twins.
    """

    def __init__(
        self,
        launch: Launch,
        memory: Memory,
        accesses: Iterable[Operation],
        regions: Iterable[SSAValue] = (),
    ) -> None:
        self.launch = launch
        self.memory = memory
        self.roots = {root for op in accesses for root in memory.targets(op.operands[0])}
        self.roots.update(regions)
        self._twins: dict[SSAValue, SSAValue] = {}
        self._kept = self._pointer_accesses()
        self.wide = set() if launch.is_host else self._wide_roots()
        """The buffers whose twins are wide."""
        if any(type(op) is mem.AddressOp for op in walk(launch.body)):
            # The kernel may adapt to the alignment of its arrays, which their twins do not share.
            forget_alignment(launch.body)

    def _pointer_accesses(self) -> list[Operation]:
        """Those that move pointers to active memory. Adds the buffers that they need twins of."""
        moves = [op for op in self.memory.accesses if is_pointer(accessed_type(op))]
        kept: list[Operation] = []
        count = -1
        while count < len(kept):
            count = len(kept)
            for op in moves:
                pointees = self.memory.targets(op.results[0] if op.results else op.operands[1])
                holders = self.memory.targets(op.operands[0])
                is_needed = not self.roots.isdisjoint(pointees)
                if op not in kept and (is_needed or any(self.memory.may_meet(op, k) for k in kept)):
                    kept.append(op)
                    self.roots |= pointees.keys() | holders.keys()
        return kept

    def _wide_roots(self) -> set[SSAValue]:
        """Those that hold 16-bit numbers, and those that share a pointer with such a one."""
        launch, memory = self.launch, self.memory
        declared = {s.name for s in launch.slots if s.pointee and has_halves(s.pointee)}
        wide: set[SSAValue]
        wide = {a for a in launch.body.args if is_pointer(a.type) and launch.label(a) in declared}
        for root, accesses in memory.by_root.items():
            if any(is_half(accessed_type(op)) for op in accesses):
                wide.add(root)
        results = (result for op in (walk(launch.body) if wide else ()) for result in op.results)
        groups = {frozenset(memory.targets(result)) for result in results}
        while linked := [group for group in groups if not wide.isdisjoint(group)]:
            wide.update(*linked)
            groups.difference_update(linked)
        return wide

    def is_wide(self, pointer: SSAValue) -> bool:
        return not self.wide.isdisjoint(self.memory.targets(pointer))

    def is_wide_array(self, argument: SSAValue | None, layout: Layout) -> bool:
        """For an array of the caller's, which the kernel need not have an argument for."""
        return argument in self.wide or has_halves(layout)

    def alignment(self, access: Operation) -> int | None:
        """The `align` of the same access to the twin."""
        align, pointer = number(access, "align"), access.operands[0]
        if not (align and self.is_wide(pointer)):
            return align or None
        is_global = all(space_of(root) == "global" for root in self.memory.targets(pointer))
        return min(2 * align, 32 if is_global else 16)

    def clear_gap(self, b: Builder, store: Operation, twin: SSAValue) -> None:
        """In a wide twin, only a 16-bit number's derivative fills the room of what is stored."""
        kind = accessed_type(store)
        if type(store) is mem.StoreOp and self.is_wide(store.operands[0]) and not is_half(kind):
            b.store(b.zero(kind), b.offset(twin, size_of(kind)))

    def bind(self, argument: SSAValue, buffer: SSAValue, name: str) -> None:
        """Passes a buffer of the host function as the twin of a kernel's argument."""
        self._twins[argument] = self.launch.add_argument(buffer, name)

    def bind_inputs(self, prefix: str, short: str) -> None:
        """For host code, whose caller passes the twins."""
        for argument in [argument for argument in self.launch.body.args if argument in self.roots]:
            name = self.launch.label(argument)
            self.bind(argument, self.launch.add_input(prefix + name), short + name)

    def declare(self, prefix: str) -> None:
        """Makes and zeroes the twins of the buffers that the kernel declares."""
        launch, b = self.launch, Builder.at_start(self.launch.body)
        declared = [op for op in walk(launch.body) if op.results and op.results[0] in self.roots]
        for op in declared:
            root, label = op.results[0], prefix + text(op, "label")
            size: Operand
            scale = 2 if root in self.wide else 1
            if isinstance(op, mem.DynamicSharedOp):
                scale *= number(op, _SCALE, 1)
                room = f"{16 * scale} * ceil({launch.name(launch.inputs[GEOMETRY[6]])}, 16)"
                size = launch.add_argument(launch.formula(room), "shared_bytes")
                twin = launch.add_shared(b.at(op), room, label)
                if scale > 1 and isinstance(twin.owner, Operation):
                    twin.owner.attributes[_SCALE] = to_attribute(scale)
            else:
                size = scale * declared_size(op)
                twin = b.at(op).alloca(
                    "shared" if space_of(root) == "shared" else "local", size, label
                )
            self._twins[root] = twin
            b.at(op).emit(mem.ClearOp, [twin, b.value(size, i64)])
        if any(space_of(op.results[0]) == "shared" for op in declared):
            b.barrier()
        for op in self._kept:
            if type(op) is mem.StoreOp:
                value, pointer = self.of(op.operands[1]), self.of(op.operands[0])
                Builder.before(op).store(value, pointer)

    def tape(self, record: SSAValue) -> SSAValue:
        """A second tape of the same shape."""
        if record not in self._twins:
            assert isinstance(record.owner, Operation)
            (self._twins[record],) = Builder.after(record.owner).duplicate(record.owner)
        return self._twins[record]

    def of(self, pointer: SSAValue) -> SSAValue:
        pending = [pointer]  # a chain of offsets can be as long as an unrolled loop
        while pending[-1] not in self._twins and type(pending[-1].owner) is mem.OffsetOp:
            pending.append(pending[-1].owner.operands[0])
        for value in reversed(pending):
            if value not in self._twins:
                self._derive(value)
        return self._twins[pointer]

    def _derive(self, pointer: SSAValue) -> None:
        op = pointer.owner if isinstance(pointer, OpResult) else home(pointer).parent_op()
        assert op is not None
        if self.roots.isdisjoint(self.memory.targets(pointer)):
            self._twins[pointer] = Builder.at_start(self.launch.body).zero(mem.ptr)
        elif type(op) in LOOPS:
            loop = Loop(op)
            k = pointer.index if isinstance(pointer, OpResult) else loop.carried.index(pointer)
            twin = loop.carry(self.of(loop.inits[k]))
            self._twins[loop.carried[k]] = loop.carried[twin]
            self._twins[op.results[k]] = op.results[twin]
            loop.set_next(twin, self.of(loop.nexts[k]))
        elif type(op) is scf.IfOp:
            assert isinstance(pointer, OpResult)
            self._twins[pointer] = add_branch_result(op, *map(self.of, yielded(pointer)))
        elif type(op) is ad.RestoreOp:
            record, *iterations = op.operands
            saves = [] if record in self._twins else saves_of(record)
            restore = Builder.after(op).emit(
                ad.RestoreOp, [self.tape(record), *iterations], [mem.ptr]
            )
            self._twins[pointer] = restore.results[0]
            for save in saves:
                _, value, *iterations = save.operands
                Builder.after(save).emit(
                    ad.SaveOp, [self.tape(record), self.of(value), *iterations]
                )
        elif isinstance(op, mem.OffsetOp) and self.is_wide(pointer):
            b, at_most = Builder.after(op), 2 * number(op, "at_most") or None
            amount = b.mul(op.bytes, 2)
            self._twins[pointer] = b.op(mem.OffsetOp, self.of(op.base), amount, at_most=at_most)
        else:
            renaming = {v: self.of(v) for v in op.operands if is_pointer(v.type)}
            Builder.after(op).copy(op, renaming)
            self._twins[pointer] = renaming[pointer]
