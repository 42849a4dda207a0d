"""A small gradient that a great many atomics add to is summed in shared memory, or in float64."""

from __future__ import annotations

from xdsl.dialects import gpu
from xdsl.dialects.builtin import f32, f64, i32, i64
from xdsl.ir import BlockArgument, Operation, SSAValue

from adlir.dialects import host, mem
from adlir.dialects.signature import SHARED_BYTES
from adlir.passes.analysis.memory import Memory, only_accumulated
from adlir.passes.reduce_atomics.across_blocks import NAME, add_unless_zero
from adlir.passes.support.builder import Builder, Values
from adlir.passes.support.launch import Launch, is_shared
from adlir.passes.support.remarks import remark
from adlir.passes.support.values import (
    accessed_type,
    base_of,
    is_pointer,
    loops_around,
    number,
    size_of,
    walk,
)

CROWD = 4096
"""The additions to an element past which float32 loses more than a digit or two."""
MAX_TABLE = 16 * 1024
SHARED_A_THREAD = 128
"""More than this leaves a multiprocessor too few threads."""
TINY_TABLE = 512
"""Up to this many bytes, even one block adds to an element too often for float32."""
WAVES = 2
_BLOCK = 256


def sum_crowded_buffers(launch: Launch, finished: set[Operation]) -> None:
    """The additions are counted by threads, and if they are in a loop by the largest array."""
    memory = Memory(launch.body)
    for root, accesses in only_accumulated(memory).items():
        result, kinds = launch.passed_as(root), {accessed_type(op) for op in accesses}
        is_plain = len(kinds) == 1 and all(base_of(op.operands[0]) is root for op in accesses)
        is_all = len(accesses) == len(memory.by_root[root]) and finished.isdisjoint(accesses)
        if not is_plain or finished.issuperset(accesses) or result not in launch.returned:
            continue
        extents = [*(launch.grid(k) for k in range(3)), *launch.op.operands[3:6]]
        buffers = [value for value in launch.inputs.values() if is_pointer(value.type)]
        work = [f"4 * {' * '.join(map(launch.name, extents))}"]
        if any(map(loops_around, accesses)):
            work += [launch.name(launch.size(buffer)) for buffer in buffers]
        size = launch.name(launch.size(result))
        is_sparse = f"max(0, {', '.join(work)}) < {CROWD} * {size}"
        if not launch.fails(is_sparse):
            launch.decide([is_sparse])
            continue
        is_table = is_all and launch.block_size and _fits_in_shared(launch, size)
        is_single = kinds == {f32} and len(accesses) == len(memory.by_root[root])
        if is_single and not (is_table and launch.decide([f"{TINY_TABLE} < {size}"]) is None):
            _widen(launch, root, accesses, size)
            size = launch.bytes_in(root)
        if is_table:
            finished.add(_privatise(launch, root, accesses, size))


def _fits_in_shared(launch: Launch, size: str) -> bool:
    static = sum(number(op, "size") for op in walk(launch.body) if is_shared(op))
    room = min(SHARED_BYTES, SHARED_A_THREAD * (launch.block_size or 0))
    total = f"{static} + {launch.name(launch.op.operands[6])} + {size}"
    return launch.decide([f"{size} <= {MAX_TABLE}", f"{total} <= {room}"]) is None


def _privatise(launch: Launch, root: SSAValue, accesses: list[Operation], size: str) -> Operation:
    """Gives each of a few blocks a copy. Returns the atomic that adds the copies up."""
    name, kind = launch.label(root), accessed_type(accesses[0])
    launch.limit_blocks(f"floor({WAVES} * {launch.device('threads')}, {launch.block_size})")
    start, end = Builder.at_start(launch.body), Builder.at_end(launch.body).at(accesses[0])
    table, length = (
        launch.add_shared(start, size, name),
        launch.add_argument(launch.formula(size), "bytes"),
    )
    start.emit(mem.ClearOp, [table, length])
    start.barrier()
    for op in accesses:
        op.operands[0] = Builder.before(op).rebased(op.operands[0], table)
        op.properties.pop("align", None)
        remark(
            op, NAME, f"{name} is summed in shared memory: it is small and many threads add to it"
        )
    end.barrier()
    flushes = []

    def flush(b: Builder, k: SSAValue, _: Values) -> None:
        total = b.load(b.offset(table, k, size_of(kind)), kind)
        flushes.append(add_unless_zero(b, b.offset(root, k, size_of(kind)), total))

    end.loop(
        (end.thread_rank(), end.resize(end.div(length, size_of(kind)), i32), end.block_size()),
        (),
        flush,
    )
    return flushes[0]


def _widen(launch: Launch, root: SSAValue, accesses: list[Operation], size: str) -> None:
    name, result = launch.label(root), launch.passed_as(root)
    wide = launch.host.op(host.ZerosOp, launch.formula(f"2 * {size}"), to=mem.ptr, label=name)
    assert isinstance(root, BlockArgument)
    launch.pass_instead(root, wide)
    for op in accesses:
        b = Builder.before(op)
        op.operands = [b.rebased(op.operands[0], root, 2), b.resize(op.operands[1], f64)]
        op.properties.pop("align", None)
        remark(op, NAME, f"{name} is summed in float64: it is small and many threads add to it")
    _add_narrowing(launch, wide, result, size)


def _add_narrowing(launch: Launch, wide: SSAValue, result: SSAValue, size: str) -> None:
    count = launch.formula(f"floor({size}, 4)")
    blocks = launch.formula(f"max(1, ceil({launch.name(count)}, {_BLOCK}))")
    b = Builder.at_end(launch.follow_with("narrow", blocks, _BLOCK, [wide, result, count]))
    source, target, length = b.block.args
    index = b.resize(b.add(b.mul(b.id(gpu.BlockIdOp, 0), _BLOCK), b.id(gpu.ThreadIdOp, 0)), i64)

    def narrow(b: Builder) -> None:
        total = b.resize(b.load(b.offset(source, index, 8), f64), f32)
        element = b.offset(target, index, 4)
        # Where nothing was added, the caller's array may hold a struct's integer.
        b.branch(
            b.compare("une", total, 0),
            lambda b: b.store(b.add(b.load(element, f32), total), element).results,
        )

    b.branch(b.compare("slt", index, length), narrow)
