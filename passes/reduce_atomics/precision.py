"""A small float32 gradient that a great many atomics add to is summed in float64."""

from __future__ import annotations

from xdsl.dialects import gpu
from xdsl.dialects.builtin import f32, f64, i64
from xdsl.ir import BlockArgument, Operation, SSAValue

from adlir.dialects import host, mem
from adlir.passes.analysis.memory import Memory
from adlir.passes.reduce_atomics.across_blocks import NAME, only_accumulated
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import Launch, remark
from adlir.passes.support.values import accessed_type, base_of, is_pointer

CROWD = 4096
"""The additions to an element past which float32 loses more than a digit or two."""
_BLOCK = 256


def widen_crowded_buffers(launch: Launch, finished: set[Operation]) -> None:
    """The work is guessed from the threads and from the largest array, since loops hide it."""
    memory = Memory(launch.body)
    for root, accesses in only_accumulated(memory).items():
        result = launch.passed_as(root)
        is_plain = all(
            accessed_type(op) == f32 and base_of(op.operands[0]) is root for op in accesses
        )
        is_all = len(accesses) == len(memory.by_root[root]) and not finished.issuperset(accesses)
        if not (is_plain and is_all and result in launch.returned):
            continue
        extents = [*(launch.grid(k) for k in range(3)), *launch.op.operands[3:6]]
        buffers = [value for value in launch.inputs.values() if is_pointer(value.type)]
        work = [f"4 * {' * '.join(map(launch.name, extents))}"]
        work += [launch.name(launch.size(buffer)) for buffer in buffers]
        size = launch.name(launch.size(result))
        is_sparse = f"max({', '.join(work)}) < {CROWD} * {size}"
        if not launch.fails(is_sparse):
            launch.decide([is_sparse])
            continue
        name = launch.label(root)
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
        b.store(b.add(b.load(element, f32), total), element)

    b.branch(b.compare("slt", index, length), narrow)
