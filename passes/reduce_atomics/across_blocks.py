"""An address that is the same for the whole grid gets one atomic from each of a few blocks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import groupby

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue

from adlir.dialects import ad
from adlir.dialects.simt import WARP
from adlir.passes.analysis.memory import Memory, only_accumulated
from adlir.passes.rules.shuffle_rule import group_sum
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import POOLED, Launch
from adlir.passes.support.remarks import remark
from adlir.passes.support.values import (
    ID_OPS,
    accessed_type,
    base_of,
    is_computable,
    size_of,
)

NAME = "reduce-atomics"
MAX_SUMS = 64
BYTES_AN_ATOMIC = 16 * 1024
"""Blocks that move this much for each sum are few enough as they are."""
WAVES = 8
"""How many times the blocks fill the device. More even out the load; fewer save atomics."""
SHARE = 32
"""Beyond the first wave, each block takes at least this many of the kernel's own."""


def add_unless_zero(b: Builder, pointer: SSAValue, total: SSAValue) -> Operation:
    """If nothing was added, the address may well be invalid."""
    inner = b.nested()
    addition = inner.emit(ad.AccumulateOp, [pointer, total])
    b.branch_of(b.compare("une", total, 0), (inner, ()), (b.nested(), ()))
    return addition


def sum_in_register(launch: Launch, additions: list[Operation]) -> SSAValue:
    """Has them add to a new local variable, which starts at zero, and returns its address."""
    b, kind = Builder.at_start(launch.body), accessed_type(additions[0])
    register = b.alloca("local", size_of(kind), "sum")
    b.store(b.zero(kind), register)
    for op in additions:
        op.operands[0] = register
        op.properties.pop("align", None)
    return register


def sum_across_blocks(launch: Launch) -> set[Operation]:
    """Returns the atomics that take the blocks' sums."""
    threads = launch.block_size
    if threads is None or launch.blocks:
        return set()
    memory = Memory(launch.body)
    sites: dict[tuple[SSAValue, Attribute], list[Operation]] = defaultdict(list)
    for root, accesses in only_accumulated(memory).items():
        for op in accesses:
            key = (op.operands[0], accessed_type(op))
            if is_computable(key[0], *ID_OPS) and (key in sites or len(sites) < MAX_SUMS):
                sites[key].append(op)
                how = "summed in registers and over the block, then one atomic a block"
                remark(op, NAME, f"{launch.label(root)} is {how}: all threads use one address")
    if not sites:
        return set()

    moved = sum(size_of(accessed_type(op)) for op in memory.accesses)
    if moved * threads < BYTES_AN_ATOMIC * len(sites):
        wave = f"floor({launch.device('threads')}, {threads})"
        blocks = " * ".join(map(launch.name, launch.op.operands[:3]))
        launch.limit_blocks(f"min({WAVES} * {wave}, max({wave}, floor({blocks}, {SHARE})))")
    end = Builder.at_end(launch.body)
    warps = -(-threads // WARP)
    rank = end.thread_rank()
    partials = end.alloca("shared", 8 * warps * len(sites), "partial sums")
    mine = end.offset(partials, end.div(rank, WARP), 8)
    pointers = [end.recompute(pointer, {}) for pointer, _ in sites]
    for k, ((_, kind), ops) in enumerate(sites.items()):
        register = sum_in_register(launch, ops)
        assert isinstance(register.owner, Operation)
        register.owner.attributes[POOLED] = UnitAttr()
        total = _warp_total(end, end.load(register, kind), threads)
        slot = end.offset(mine, 8 * warps * k)
        end.branch(end.compare("eq", end.lane(), 0), lambda b: b.store(total, slot).results)
    end.barrier()

    finished = set()
    places = [(pointer, kind) for pointer, (_, kind) in zip(pointers, sites, strict=True)]
    for first, last in _batches(places, min(threads, WARP)):
        site, kind = list(sites.values())[first][0], places[first][1]

        def collect(b: Builder) -> None:
            slots = b.offset(partials, b.add(rank, first), 8 * warps)
            total = reduce(b.add, (b.load(b.offset(slots, 8 * k), kind) for k in range(warps)))
            finished.add(add_unless_zero(b, choose(b, rank, pointers[first:last]), total))

        end.at(site).branch(end.compare("ult", rank, last - first), collect)
    return finished


def _batches(places: list[tuple[SSAValue, Attribute]], most: int) -> Iterator[tuple[int, int]]:
    """Lanes that add to one buffer together cost one request, where warps would cost one each."""
    first = 0
    for _, group in groupby(places, lambda place: (base_of(place[0]), place[1])):
        end = first + len(list(group))
        yield from ((k, min(k + most, end)) for k in range(first, end, most))
        first = end


def choose(b: Builder, index: SSAValue, pointers: Sequence[SSAValue]) -> SSAValue:
    """`pointers[index]`, where all have one base."""
    offset, *others = map(b.distance, pointers)
    for k, other in enumerate(others, 1):
        offset = b.select(b.compare("eq", index, k), other, offset)
    return b.offset(base_of(pointers[0]), offset)


def _warp_total(b: Builder, value: SSAValue, threads: int) -> SSAValue:
    """The warp's sum, in lane 0. The last warp of a block may lack some lanes."""
    if threads % WARP == 0:
        return group_sum(b, value)
    for distance in (16, 8, 4, 2, 1):
        exists = b.compare("ult", b.add(b.thread_rank(), distance), threads)
        value = b.add(value, b.select(exists, b.shuffle("down", -1, value, distance), 0))
    return value
