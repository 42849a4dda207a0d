"""Forward-mode differentiation of a kernel, or of its gradient."""

from __future__ import annotations

from dataclasses import dataclass

from adlir.dialects import host, rt
from adlir.dialects.signature import TANGENT
from adlir.passes.analysis.activity import Activity, Request
from adlir.passes.converge import converge
from adlir.passes.custom import FIRST_ORDER, prepare_rules
from adlir.passes.custom.erasure import drop_markers
from adlir.passes.fix_rounding import fix_rounding
from adlir.passes.forward_diff.buffers import copy_written, prepare_directions
from adlir.passes.forward_diff.sweep import Sweep
from adlir.passes.rules.hosting import prepare_host
from adlir.passes.rules.legality import check_differentiable
from adlir.passes.simplify import simplify
from adlir.passes.support.launch import OUTPUTS, KernelPass, Launch
from adlir.passes.support.remarks import REMARKS
from adlir.passes.support.values import contains, from_attribute, refusal, text

MAX_DIRECTIONS = 64
_LATER_PASSES = (
    *("scatter-to-gather", "regrid", "tabulate", "split-loop"),
    *("reduce-atomics", "hoist-guards", "fix-order"),
)
"""These add kernels, or branch on an adjoint's value, which says nothing of its tangent."""


@dataclass(frozen=True)
class ForwardDiffPass(KernelPass):
    """Have a kernel compute the tangents of its outputs, in some `directions` at once.

    Before:  %v = load %x;  store (sin %v), %y
    After:   %v = load %x;  %t = load %tx;  store (%t * cos %v), %ty

    The directions share the kernel's own values and each partial derivative. The host function
    takes a tangent of each name in `wrt` and returns one of each in `of`. That of a parameter
    which is passed by value is passed by value too, unless its name is in `loaded`. With `primal`
    the kernel's own writes land in the caller's arrays. With `structural` every slope is one, so
    that a tangent says what a value depends on, whatever the values are.

    After `reverse-diff` the outputs are the gradients, so the result is a product with the Hessian.
    """

    name = "forward-diff"

    wrt: tuple[str, ...] | None = None
    of: tuple[str, ...] | None = None
    directions: int = 1
    loaded: tuple[str, ...] = ()
    primal: bool = False
    structural: bool = False

    def run(self, launch: Launch) -> None:
        if not 1 <= self.directions <= MAX_DIRECTIONS:
            raise refusal(launch.kernel, f"directions must be from 1 to {MAX_DIRECTIONS}")
        if launch.is_host and self.directions > 1:
            raise refusal(launch.kernel, "a host function takes one direction at a time")
        if is_first := launch.read(OUTPUTS) is None:
            request = Request.resolve(launch, self.wrt, self.of)
            fix_rounding(launch.body)
            prepare_rules(launch, request, "jvp")
            converge(launch)
        else:
            _check_gradient(launch)
            request = Request.of_gradient(launch, self.wrt, self.of)
        activity = Activity(launch, request)
        check_differentiable(launch, activity)
        if launch.is_host and is_first:
            prepare_host(launch, request, activity)
        directions = prepare_directions(launch, request, activity, self.directions, self.loaded)
        if not (self.primal or launch.is_host):
            copy_written(launch, activity)
        Sweep(activity, directions, self.structural).run(launch.body)
        drop_markers(launch.body)
        launch.rename(f"{text(launch.kernel, 'sym_name')}_jvp")
        simplify(launch)


def _check_gradient(launch: Launch) -> None:
    if any(name.startswith(TANGENT) for name in launch.inputs):
        raise refusal(launch.kernel, "this kernel has been through forward-diff already")
    if FIRST_ORDER in launch.kernel.attributes:
        cause = "this gradient had custom derivatives or stops: make it with reverse-diff{order=2}"
        raise refusal(launch.kernel, cause)
    if contains(launch.kernel, rt.PushOp):
        raise refusal(launch.kernel, "forward-diff must come before lower-tape")
    module = launch.kernel.get_toplevel_object()
    for _, _, source, _ in from_attribute(getattr(module, "attributes", {}).get(REMARKS)) or ():
        if source in _LATER_PASSES:
            raise refusal(launch.kernel, f"forward-diff must come before {source}")
    if not all(isinstance(buffer.owner, host.Buffer) for buffer in launch.returned):
        raise refusal(launch.kernel, "forward-diff does not take a gradient that has 'into'")
