"""An address that is the same in every block is summed in a register, by blocks that stay."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from functools import reduce
from typing import NamedTuple

from xdsl.dialects import gpu
from xdsl.ir import Attribute, Operation, SSAValue

from adlir.dialects.simt import WARP
from adlir.passes.analysis.memory import Memory, only_accumulated
from adlir.passes.analysis.uniformity import Uniformity
from adlir.passes.reduce_atomics.across_blocks import (
    NAME,
    add_unless_zero,
    choose,
    sum_in_register,
)
from adlir.passes.support.builder import Builder, Renaming
from adlir.passes.support.launch import Launch
from adlir.passes.support.remarks import remark
from adlir.passes.support.slices import slice_of
from adlir.passes.support.values import accessed_type, base_of, captured, is_speculatable, size_of

MAX_SUMS = 320
"""The bytes of registers that they may take."""
BYTES_A_MULTIPROCESSOR = 256 * 1024
STAGE = 16 * 1024
WAVES = 2


class _Column(NamedTuple):
    pointer: SSAValue
    kind: Attribute
    register: SSAValue
    site: Operation


def sum_columns(launch: Launch, finished: set[Operation]) -> None:
    """For a weight that each row of the input uses, at the thread's or the lane's own index."""
    threads = launch.block_size
    if threads is None or threads % WARP:
        return
    uniformity = Uniformity(launch)

    def source(pointer: SSAValue, *banned: type[Operation]) -> list[Operation] | None:
        return slice_of(
            [pointer],
            lambda value: value.owner is launch.body or uniformity.is_lane(value),
            lambda op: (
                is_speculatable(op) and type(op) not in (gpu.BlockIdOp, gpu.GridDimOp, *banned)
            ),
        )

    def is_wide(root: SSAValue, pointer: SSAValue, kind: Attribute) -> bool:
        """Or else many threads of each block share an element, and it is still crowded."""
        is_by_lane = source(pointer, gpu.ThreadIdOp) is not None
        least = size_of(kind) * (WARP if is_by_lane else max(WARP, threads // 4))
        size = launch.bytes_in(root)
        return launch.decide([f"{least} <= {size}"]) is None

    sites: dict[tuple[SSAValue, Attribute], list[Operation]] = defaultdict(list)
    room = min(MAX_SUMS, BYTES_A_MULTIPROCESSOR // threads // 2)
    for root, accesses in only_accumulated(Memory(launch.body)).items():
        for op in accesses:
            key = (op.operands[0], accessed_type(op))
            is_open = op not in finished and base_of(key[0]) is root and (key in sites or room > 0)
            if is_open and source(key[0]) is not None and is_wide(root, *key):
                room -= size_of(key[1]) * (key not in sites)
                sites[key].append(op)
                how = "summed in registers over many blocks: its address is the same in each"
                remark(op, NAME, f"{launch.label(root)} is {how}")
    if not sites:
        return

    # The more sums there are, the fewer threads run at once, and the dearer is each block's end.
    share = 1 if len(sites) <= 8 else 2 if len(sites) <= 32 else 4
    launch.limit_blocks(f"floor({WAVES} * {launch.device('threads')}, {share * threads})")
    end = Builder.at_end(launch.body)
    common: dict[Hashable, list[_Column]] = defaultdict(list)
    for (pointer, kind), ops in sites.items():
        register = sum_in_register(launch, ops)
        steps = source(pointer) or []
        lanes = (v for op in steps for v in (*op.operands, *captured(op)) if uniformity.is_lane(v))
        renaming: Renaming = {lane: end.resize(end.lane(), lane.type) for lane in lanes}
        for op in steps:
            end.copy(op, renaming)
        column = _Column(renaming.get(pointer, pointer), kind, register, ops[0])
        if threads > WARP and source(pointer, gpu.ThreadIdOp) is not None:
            common[base_of(pointer), kind].append(column)
        else:
            finished.add(add_unless_zero(end.at(ops[0]), column.pointer, end.load(register, kind)))
    if common:
        stage = end.alloca("shared", min(STAGE, 8 * threads * threads // WARP), "column sums")
        for columns in common.values():
            finished.update(_sum_over_warps(end, stage, columns, threads))


def _sum_over_warps(
    b: Builder, stage: SSAValue, columns: list[_Column], threads: int
) -> list[Operation]:
    """Equal lanes of all warps share these addresses. Each warp takes the sums of some of them.

    Returns the atomics that it does so with.
    """
    kind, warps, made = columns[0].kind, threads // WARP, []
    size, rank = size_of(kind), b.thread_rank()
    count = min(len(columns), warps, STAGE // (size * threads))
    warp = b.div(rank, WARP)
    for first in range(0, len(columns), count):
        batch = columns[first : first + count]
        for k, column in enumerate(batch):
            slot = b.offset(stage, b.add(rank, k * threads), size)
            b.store(b.load(column.register, kind), slot)
        b.barrier()

        def collect(b: Builder) -> None:
            slots = b.offset(stage, b.add(b.lane(), b.mul(warp, threads)), size)
            terms = (b.load(b.offset(slots, k * WARP * size), kind) for k in range(warps))
            pointer = choose(b, warp, [column.pointer for column in batch])
            made.append(add_unless_zero(b, pointer, reduce(b.add, terms)))

        b.at(batch[0].site).branch(b.compare("ult", warp, len(batch)), collect)
        b.barrier()
    return made
