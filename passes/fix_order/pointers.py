"""From a pointer to its buffer and its element."""

from __future__ import annotations

from functools import reduce

from xdsl.dialects import arith
from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from adlir.dialects import mem
from adlir.passes.analysis.memory import Memory, declared_size, space_of
from adlir.passes.support.builder import Builder, Values
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import erase
from adlir.passes.support.values import offsets_of


def is_atomic(op: Operation) -> bool:
    return type(op) not in (mem.LoadOp, mem.StoreOp)


def distance(b: Builder, pointer: SSAValue, root: SSAValue) -> SSAValue:
    """The bytes from `root` to `pointer`."""
    base, amounts = offsets_of(pointer)
    if base is root:
        return reduce(b.add, amounts, b.const(0, i64))
    return b.sub(*(b.op(mem.AddressOp, end, to=i64) for end in (pointer, root)))


def entry(
    b: Builder, pointer: SSAValue, root: SSAValue, unit: int, table: SSAValue, size: int
) -> SSAValue:
    """Into a `table` that has `size` bytes for each `unit` bytes of `root`."""
    index = b.op(arith.ShRUIOp, distance(b, pointer, root), unit.bit_length() - 1)
    return b.offset(table, index, size)


def split_by_buffer(launch: Launch) -> None:
    """Gives each access to a global buffer with atomics a pointer into that buffer alone."""
    memory = Memory(launch.body)
    contested = {
        root
        for root, accesses in memory.by_root.items()
        if space_of(root) == "global" and any(map(is_atomic, accesses))
    }
    sizes: dict[SSAValue, SSAValue] = {}
    for op in memory.accesses:
        roots = list(memory.targets(op.operands[0]))
        if len(roots) < 2 or contested.isdisjoint(roots):
            continue
        roots.sort(key=lambda root: type(root.owner) is mem.DynamicSharedOp)  # of no known size
        for root in roots[:-1]:
            if space_of(root) == "global" and root not in sizes:
                sizes[root] = launch.add_argument(launch.size(launch.passed_as(root)), "size")
        erase(op, *_dispatch(Builder.before(op), op, roots, sizes))


def _dispatch(
    b: Builder, op: Operation, roots: list[SSAValue], sizes: dict[SSAValue, SSAValue]
) -> Values:
    root, *others = roots
    offset = distance(b, op.operands[0], root)

    def access(b: Builder) -> Values:
        renaming = {op.operands[0]: b.offset(root, offset)}
        b.copy(op, renaming)
        return [renaming[result] for result in op.results]

    if not others:
        return access(b)
    size = declared_size(root.owner) if isinstance(root.owner, Operation) else sizes[root]
    is_inside = b.compare("ult", offset, size)
    return b.branch(is_inside, access, lambda b: _dispatch(b, op, others, sizes))
