"""Gives a gradient that many threads add to in a loop a kernel on a grid of its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.memory import Memory, only_accumulated
from adlir.passes.regrid.nest import Nest
from adlir.passes.regrid.plan import Plan, plan_for
from adlir.passes.regrid.rewrite import add_kernel
from adlir.passes.simplify import simplify
from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.regions import body_ops, erase
from adlir.passes.support.remarks import Unsuited, remark
from adlir.passes.support.values import base_of, contains, loops_around

NAME = "regrid"
MAX_SITES = 32
MAX_KERNELS = 4


@dataclass(frozen=True)
class RegridPass(KernelPass):
    """Trade threads for loop counters, so that each address is one thread's or one warp's.

    Before:  thread (i, j):  for k { ad.accumulate %dc[i, j] * %b[k, j], %da[i, k] }
    After:   warp (i, k):    ad.accumulate (sum over j of %dc[i, j] * %b[k, j]), %da[i, k]

    Additions commute, so they may be made by another kernel, if nothing reads the buffer and each
    term can be computed by itself: from indices, constant memory, and values that the first kernel
    leaves for it, one for each thread. The host must know the loops' lengths.
    """

    name = NAME

    def run(self, launch: Launch) -> None:
        if launch.block_shape is None or launch.blocks or contains(launch.kernel, ad.TapeOp):
            return
        memory, forms = Memory(launch.body), Forms(launch)
        groups: dict[Hashable, list[Operation]] = defaultdict(list)
        for root, accesses in only_accumulated(memory).items():
            for op in accesses:
                if (loops := loops_around(op)) and base_of(op.operands[0]) is root:
                    groups[root, *loops].append(op)
        plans: list[Plan] = []
        for sites in groups.values():
            if len(sites) > MAX_SITES or len(plans) == MAX_KERNELS:
                continue
            try:
                plans.append(plan_for(Nest(forms, memory, sites)))
            except Unsuited:
                continue
        stages: dict[SSAValue, SSAValue] = {}
        for plan in plans:
            name = launch.label(base_of(plan.nest.sites[0].operands[0]))
            how = "gets a kernel of its own, which sums all terms of an element in one place"
            remark(plan.nest.sites[0], NAME, f"{name} {how}")
            add_kernel(plan, stages)
        for op in (op for plan in plans for op in plan.nest.sites):
            erase(op)
        if plans:
            simplify(launch)
            if not body_ops(launch.body):
                for k in range(3):
                    launch.op.operands[k] = launch.formula("1")
