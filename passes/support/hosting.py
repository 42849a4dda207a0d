"""The regions of a host function."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from adlir.dialects.hosted import HOST, Hosted, is_region
from adlir.passes.support.launch import Launch
from adlir.passes.support.values import from_attribute


def hosted_of(kernel: Operation) -> Hosted | None:
    """None for a kernel that is no host function."""
    data = from_attribute(kernel.attributes.get(HOST))
    return None if data is None else Hosted.from_data(data)


def regions_of(launch: Launch) -> dict[SSAValue, str]:
    """The arguments that are regions, in any plane, with their names."""
    named = {a: launch.label(a) for a in launch.body.args} if launch.is_host else {}
    return {argument: name for argument, name in named.items() if is_region(name)}
