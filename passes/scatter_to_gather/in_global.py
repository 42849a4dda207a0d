"""Gathers the additions to global buffers: in place of the kernel if it can, or else after it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, host, mem
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.memory import Memory, space_of, writes
from adlir.passes.scatter_to_gather.positions import NAME, announce
from adlir.passes.scatter_to_gather.replay import Indices, Leaf
from adlir.passes.scatter_to_gather.rest import can_move
from adlir.passes.scatter_to_gather.rewrite import Gatherer
from adlir.passes.scatter_to_gather.stages import Stages
from adlir.passes.scatter_to_gather.staging import Staging
from adlir.passes.scatter_to_gather.stencil import READINGS, Stencil, Tap
from adlir.passes.scatter_to_gather.tiling import room_for
from adlir.passes.scatter_to_gather.weights import MAX_BYTES, WeightSums
from adlir.passes.simplify import simplify
from adlir.passes.support.launch import Launch, launch_of
from adlir.passes.support.regions import erase
from adlir.passes.support.remarks import Unsuited, remark
from adlir.passes.support.values import size_of

MAX_STAGED = 4
USES = 3
"""The atomics that a value left in memory must save, to pay for its store and loads."""
DEAR_LOADS = 8
"""A value that takes more loads is better left in memory than computed by each neighbour."""

Buffers = Mapping[SSAValue, Sequence[Operation]]


def gather_in_global(launch: Launch) -> None:
    memory, forms = Memory(launch.body), Forms(launch)
    buffers = {
        root: accesses
        for root, accesses in memory.by_root.items()
        if space_of(root) == "global" and all(type(op) is ad.AccumulateOp for op in accesses)
    }
    reason = None
    for reading in READINGS if buffers else ():
        stencil = Stencil(forms, launch.body, [*forms.threads, *forms.blocks], reading)
        try:
            if stencil.recognise(buffers):
                _gather(stencil, memory, buffers)
                return
        except Unsuited as problem:
            reason = reason or problem
    if reason:
        remark(launch.kernel, NAME, f"additions are not gathered: {reason}")


def _gather(stencil: Stencil, memory: Memory, buffers: Buffers) -> None:
    launch, indices = stencil.launch, Indices(stencil)
    stencil.taps = _find_taps(stencil, buffers)
    try:
        stages = _choose_stages(stencil, indices, memory)
    except Unsuited:
        stencil.taps = {}
        stages = _choose_stages(stencil, indices, memory)

    def leaves(value: SSAValue) -> Leaf | None:
        return stages.leaf(value) or indices.leaf(value)

    rest = [op for op in memory.accesses if writes(op) and not stencil.is_summed(op)]
    is_fused = not stages.values and can_move(stencil, memory, rest)
    is_fused &= not (rest and stencil.is_summing)
    stencil.prove(rest if is_fused else ())
    boxes = [stencil.owners, *([stencil.box] if stencil.taps else [])]
    if launch.decide(condition for box in boxes for condition in room_for(box)) is not None:
        raise Unsuited("there are more elements than a grid has room for")
    gatherer = Gatherer(stencil, memory, leaves, rest if is_fused else ())
    weights = WeightSums(stencil, memory, leaves) if stencil.taps else None
    _report(gatherer, is_fused)

    for value in stages.values:
        size = launch.formula(str(stages.count * size_of(value.type)))
        stages.provide(value, launch.host.op(host.AllocOp, size, to=mem.ptr, label="stage"))
    targets = [launch]
    if weights:
        targets.append(_follow(launch, "weights"))
        weights.apply(targets[-1])
    if is_fused:
        gatherer.apply(launch)
    else:
        targets.append(_follow(launch, "gather"))
        gatherer.apply(targets[-1])
        stages.store_all()
        for op in (*stencil.sites, *stencil.taps):
            erase(op)
    for target in reversed(targets):
        simplify(target)


def _find_taps(stencil: Stencil, buffers: Buffers) -> dict[Operation, Tap]:
    launch = stencil.launch
    found = [taps for root, ops in buffers.items() if (taps := stencil.taps_of(root, ops))]
    roots = [next(iter(taps.values())).root for taps in found]
    sizes = [launch.bytes_in(root) for root in roots]
    if not found or launch.decide([f"{' + '.join(sizes)} <= {MAX_BYTES}"]) is not None:
        return {}
    return {op: tap for taps in found for op, tap in taps.items()}


def _choose_stages(stencil: Stencil, indices: Indices, memory: Memory) -> Stages:
    staging = Staging(stencil, indices.is_invariant, memory.is_constant)
    values = staging.choose(lambda loads: len(loads) > DEAR_LOADS, MAX_STAGED)
    if not staging.is_repeated and len(staging.groups) < USES * len(values):
        raise Unsuited("the terms cannot be computed again, and are too few to be worth storing")
    return Stages(stencil, values)


def _follow(launch: Launch, suffix: str) -> Launch:
    return launch_of(launch.follow_with(suffix, launch.formula("1"), 1, ()))


def _report(gatherer: Gatherer, is_fused: bool) -> None:
    stencil, launch = gatherer.stencil, gatherer.launch
    how = "a thread repeats its" if is_fused else "a second kernel repeats each element's"
    kinds = dict.fromkeys(border.name for border in stencil.borders.values())
    borders = f", across {' and '.join(kinds)} borders" if kinds else ""
    for op, site in stencil.sites.items():
        fill = ", and the buffer needs no fill" if site.target.root in gatherer.covered else ""
        announce(
            op, launch.label(site.target.root), f"gathered: {how} neighbours' work{borders}{fill}"
        )
    for root in dict.fromkeys(target.root for target in gatherer.blanks):
        remark(launch.kernel, NAME, f"{launch.label(root)} needs no fill: the gather zeroes it")
    for op, tap in stencil.taps.items():
        announce(op, launch.label(tap.root), "summed over all positions by a kernel of its own")
