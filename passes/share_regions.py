"""Prepares a host function for one call."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import i64

from adlir.dialects import mem
from adlir.dialects.hosted import HOST, region_name
from adlir.passes.support.builder import Builder
from adlir.passes.support.hosting import hosted_of
from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.regions import replace
from adlir.passes.support.values import refusal, to_attribute


@dataclass(frozen=True)
class ShareRegionsPass(KernelPass):
    """Have a host function run as one thread, and put arrays that share memory in one region.

    Before:  %v = load %x;  store %v, %region1[address %y]              with  groups="x=y"
    After:   %v = load %region1[address %x];  store %v, %region1[address %y]

    A group of plain arrays is left to `specialize`, as in a kernel.
    """

    name = "share-regions"

    groups: tuple[str, ...] = ()

    def run(self, launch: Launch) -> None:
        if (before := hosted_of(launch.kernel)) is None:
            return
        for axis in range(6):
            launch.op.operands[axis] = launch.formula("1")
        buffers = {launch.label(a): a for a in launch.body.args if a.type == mem.ptr}
        groups = [group.split("=") for group in self.groups]
        if unknown := {name for group in groups for name in group} - buffers.keys():
            raise refusal(launch.kernel, f"'{unknown.pop()}' is not a pointer parameter")
        after, b = before.sharing(groups), Builder.at_start(launch.body)
        for placement in after.placements:
            region = buffers[region_name(placement.region)]
            if (old := before.placement(placement.slot)) is not None:
                replace(buffers[region_name(old.region)], region)
                continue
            array = buffers[placement.slot]
            uses = [use for use in array.uses if type(use.operation) is not mem.AddressOp]
            pointer = b.offset(region, b.op(mem.AddressOp, array, to=i64))
            for use in uses:
                use.operation.operands[use.index] = pointer
        launch.kernel.attributes[HOST] = to_attribute(after.to_data())
