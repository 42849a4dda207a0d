"""Memory that a loop reads and writes, and that its checkpoints must hold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import takewhile

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1, i8, i32, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from adlir.dialects import ad, mem
from adlir.dialects.signature import SHARED_BYTES
from adlir.passes.analysis.memory import declared_size, space_of, writes
from adlir.passes.support.builder import Builder, Values
from adlir.passes.support.launch import Launch, is_shared
from adlir.passes.support.regions import Loop, arms
from adlir.passes.support.remarks import Unsuited
from adlir.passes.support.values import (
    BARRIERS,
    WAITS,
    accessed_type,
    ancestors,
    base_of,
    contains,
    is_pointer,
    is_within,
    offsets_of,
    size_of,
    walk,
)
from adlir.passes.to_be_recorded.rereading import Rereading


@dataclass(eq=False)
class Buffer:
    """A local or shared array, or one element of global memory. A replay works on a `copy`."""

    launch: Launch
    source: SSAValue
    space: str
    nbytes: int
    accesses: list[Operation]

    @cached_property
    def copy(self) -> SSAValue:
        space = "shared" if self.space == "shared" else "local"
        return Builder.at_start(self.launch.body).alloca(space, self.nbytes, "replay")

    @cached_property
    def word(self) -> Attribute:
        kinds = {accessed_type(op) for op in self.accesses}
        choices = [*(kinds if len(kinds) == 1 else ()), i32, i8]
        return next(kind for kind in choices if self.nbytes % size_of(kind) == 0)

    @property
    def threads(self) -> int:
        return (self.launch.block_size or 1) if self.space == "shared" else 1

    @property
    def words(self) -> int:
        """How many of them each thread saves."""
        return -(-self.nbytes // (size_of(self.word) * self.threads))

    def offsets(self, access: Operation) -> Values:
        return [] if self.space == "global" else offsets_of(access.operands[0])[1]

    def save(self, b: Builder, root: SSAValue, tape: SSAValue, indices: Values) -> None:
        def move(b: Builder, pointer: SSAValue, word: SSAValue) -> None:
            b.emit(ad.SaveOp, [tape, b.load(pointer, self.word), *indices, word])

        self._share_out(b, root, move)

    def restore(self, b: Builder, tape: SSAValue, indices: Values) -> None:
        def move(b: Builder, pointer: SSAValue, word: SSAValue) -> None:
            b.store(b.emit(ad.RestoreOp, [tape, *indices, word], [self.word]).results[0], pointer)

        self._share_out(b, self.copy, move)

    def _share_out(
        self, b: Builder, root: SSAValue, move: Callable[[Builder, SSAValue, SSAValue], None]
    ) -> None:
        size = size_of(self.word)

        def turn(b: Builder, word: SSAValue, _: Values) -> None:
            if self.space != "shared":
                return move(b, b.offset(root, word, size), word)
            index = b.add(b.mul(word, self.threads), b.resize(b.thread_rank(), i64))
            is_inside = b.compare("slt", index, self.nbytes // size)
            b.branch(is_inside, lambda b: move(b, b.offset(root, index, size), word))

        if self.space == "shared":
            b.barrier()
        if self.words == 1:
            turn(b, b.const(0, i64), ())
        else:
            b.loop((0, b.const(self.words, i64), 1), (), turn)
        if self.space == "shared":
            b.barrier()

    def may_be_read(self, b: Builder, loop: Loop) -> SSAValue:
        """Before the loop: whether it will touch `source`, which may else be out of bounds."""
        found = b.const(self.space != "global", i1)
        for op in self.accesses if self.space == "global" else ():
            if _is_foreseen(op, loop):
                tests = (_is_entered(b, block) for block in _blocks_around(op, loop))
                found = b.or_(found, reduce(b.and_, tests))
        return found


def _blocks_around(op: Operation, loop: Loop) -> list[Block]:
    inner = takewhile(lambda other: other is not loop.op, (op, *ancestors(op)))
    return [other.parent for other in inner if other.parent]


def _deciding(block: Block) -> Values:
    """The values that say whether the block of a branch or loop runs at all."""
    op = block.parent_op()
    assert op is not None
    return tuple(op.operands)[: 1 if type(op) is scf.IfOp else 2 if type(op) is scf.ForOp else 0]


def _is_foreseen(op: Operation, loop: Loop) -> bool:
    values = (value for block in _blocks_around(op, loop) for value in _deciding(block))
    return not any(is_within(value, loop.op) for value in values)


def _is_entered(b: Builder, block: Block) -> SSAValue:
    op, values = block.parent_op(), _deciding(block)
    if type(op) is scf.IfOp:
        return values[0] if block is arms(op)[0] else b.not_(values[0])
    return b.compare("slt", *values) if values else b.const(True, i1)


class Buffers:
    """Those of one loop."""

    def __init__(self, launch: Launch, rereading: Rereading, loop: Loop) -> None:
        self.launch, self.loop = launch, loop
        self.memory, self.is_fenced = rereading.memory, rereading.is_fenced
        self.accesses = list(filter(loop.op.is_ancestor, self.memory.accesses))
        self.room = SHARED_BYTES - sum(map(declared_size, filter(is_shared, rereading.ops)))
        self.known: dict[SSAValue, Buffer] = {}

    def of(self, load: Operation) -> Buffer:
        """Raises `Unsuited` if no checkpoint can hold what the load reads."""
        pointer = load.operands[0]
        if (root := self.memory.only_root(pointer)) is None:
            raise Unsuited("it reads memory that changes, through a pointer into several arrays")
        source = pointer if space_of(root) == "global" else root
        if source not in self.known:
            buffer = self.element(load) if space_of(root) == "global" else self.array(root)
            if buffer is None or self.is_fenced or not all(map(_is_plain, buffer.accesses)):
                raise Unsuited(f"it reads {self.launch.label(root)}, which the kernel also writes")
            self.known[source] = buffer
        return self.known[source]

    def element(self, load: Operation) -> Buffer | None:
        """With no barrier in the loop, another thread's write to it would be a race."""
        pointer, kind = load.operands[0], accessed_type(load)
        ops = [op for op in self.accesses if self.memory.may_meet(op, load)]
        ops = [op for op in ops if writes(op) or op.operands[0] is pointer]
        is_one = all(op.operands[0] is pointer and accessed_type(op) == kind for op in ops)
        if not is_one or is_within(pointer, self.loop.op) or contains(self.loop.op, *WAITS):
            return None
        # It is saved only if a foreseen access will run, so no other may run without one.
        foreseen = {op.parent for op in ops if _is_foreseen(op, self.loop)}
        if any(foreseen.isdisjoint(_blocks_around(op, self.loop)) for op in ops):
            return None
        return Buffer(self.launch, pointer, "global", size_of(kind), ops)

    def array(self, root: SSAValue) -> Buffer | None:
        if not isinstance(root.owner, mem.AllocaOp) or is_within(root, self.loop.op):
            return None
        ops = [op for op in self.accesses if root in self.memory.targets(op.operands[0])]
        clears = (op for op in walk(self.loop.op) if type(op) is mem.ClearOp)
        if any(base_of(op.operands[0]) is not root for op in ops) or any(
            op.operands[0] is root for op in clears
        ):
            return None
        nbytes = declared_size(root.owner)
        if is_shared(root.owner):
            self.room -= nbytes
            # Only a barrier shows that the whole block comes to the loop.
            if self.room < 0 or not self.launch.block_size or not contains(self.loop.op, *BARRIERS):
                return None
        return Buffer(self.launch, root, space_of(root), nbytes, ops)


def _is_plain(op: Operation) -> bool:
    is_move = type(op) in (mem.LoadOp, mem.StoreOp) and "volatile" not in op.properties
    return is_move and not is_pointer(accessed_type(op))
