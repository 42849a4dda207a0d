"""Chooses which coordinates become threads, which become loops, and whether that pays."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from xdsl.ir import Operation

from adlir.dialects import mem
from adlir.dialects.simt import WARP
from adlir.passes.analysis.cost import arithmetic_cost
from adlir.passes.analysis.indices.algebra import Poly
from adlir.passes.analysis.uniformity import Level, Uniformity
from adlir.passes.reduce_atomics.rotation import MAX_STRIDE
from adlir.passes.regrid.nest import Axis, Nest
from adlir.passes.support.remarks import Unsuited
from adlir.passes.support.values import is_within

ATOMIC, SHUFFLED, ROTATED = 120, 24, 4
"""What an addition costs, in multiply-adds: by itself, and in the ways that a warp sums."""
LINE, SCATTERED = 128, 8
"""The bytes that the cache serves at once, and the cost of a load whose lanes lie far apart."""
MIN_TERMS = 8


class Plan(NamedTuple):
    nest: Nest
    owners: list[Axis]
    """The coordinates that the addresses depend on."""
    summed: list[Axis]
    """The others, that of the innermost loop first."""
    lanes: Axis
    """An owner, or the first of those that are summed."""


def plan_for(nest: Nest) -> Plan:
    nest.address_ops()
    used = frozenset().union(*(nest.axes_of(op.operands[0]) for op in nest.sites))
    owners = [leaf for leaf in nest.leaves if leaf in used]
    summed = [leaf for leaf in nest.leaves if leaf not in used]
    counters = set(nest.counters.values())
    if counters.isdisjoint(owners) or counters.issuperset(summed):
        raise Unsuited

    loads: list[Operation] = [op for op in nest.all_ops if type(op) is mem.LoadOp]

    def load_cost(along: Axis) -> int:
        strides = [nest.stride(op.operands[0], along) for op in loads]
        lowest = nest.threads[0].leaves[:1]
        is_apart = along not in counters and [along] != lowest
        strides += [None if is_apart else 0] * len(nest.staged)
        costs = (SCATTERED if s is None else abs(s) * WARP // LINE for s in strides)
        return sum(min(SCATTERED, max(1, cost)) for cost in costs)

    launch = nest.launch
    candidates = sorted(nest.leaves, key=lambda leaf: 2 * load_cost(leaf) + (leaf in summed))
    wide = (a for a in candidates if launch.decide([f"{WARP // 2} <= {a.extent}"]) is None)
    lanes = next(wide, candidates[0])
    inner = [op for op in nest.all_ops if op.results and is_within(op.results[0], nest.loops[0])]
    saved = _present_cost(nest, used, loads) * len(nest.sites)
    terms = prod((leaf.extent for leaf in summed), start=Poly(1))
    elements = prod((leaf.extent + WARP * (leaf is lanes) for leaf in owners), start=Poly(1))
    conditions = [f"{MIN_TERMS} <= {terms}", f"{terms} < {2**31}", f"{elements} < {2**31}"]
    if arithmetic_cost(inner) + 2 * load_cost(lanes) > saved:
        raise Unsuited
    if launch.decide([*nest.ranges.conditions, *conditions]) is not None:
        raise Unsuited
    summed.sort(key=lambda leaf: (leaf is not lanes, load_cost(leaf)))
    return Plan(nest, owners, summed, lanes)


def _present_cost(nest: Nest, used: frozenset[Axis], loads: list[Operation]) -> int:
    """Of an addition once `reduce-atomics` has done what it can."""
    if not used.isdisjoint(nest.threads[0].leaves[:1]):
        return ATOMIC
    counter = nest.counters[nest.loops[-1]]
    strides = [nest.stride(op.operands[0], counter) for op in loads]
    is_near = all(stride is not None and abs(stride) <= MAX_STRIDE for stride in strides)
    is_whole = Uniformity(nest.launch)[nest.sites[0].operands[0]] <= Level.WARP
    return ROTATED if is_near and is_whole else SHUFFLED
