"""Reverse-mode differentiation of a kernel."""

from __future__ import annotations

from dataclasses import dataclass

from adlir.passes.activity_analysis import ACTIVITY, OF, WRT
from adlir.passes.analysis.activity import Activity, Request
from adlir.passes.converge import converge
from adlir.passes.custom import finish_first_derivative, prepare_rules
from adlir.passes.fix_rounding import fix_rounding
from adlir.passes.reverse_diff.selection import Selection
from adlir.passes.reverse_diff.shadows import Shadows
from adlir.passes.reverse_diff.sweep import Sweep
from adlir.passes.rules.hosting import prepare_host
from adlir.passes.rules.legality import check_differentiable
from adlir.passes.simplify import simplify
from adlir.passes.support.launch import OUTPUTS, KernelPass, Launch
from adlir.passes.support.promotion import promote_locals
from adlir.passes.support.values import refusal, text, walk


@dataclass(frozen=True)
class ReverseDiffPass(KernelPass):
    """Replace a kernel by its gradient, in the plainest form that is right.

    Before:  %v = load %x;  store (sin %v), %y
    After:   %v = load %x;  store (sin %v), %y_copy
             %d = ad.take %dy;  ad.accumulate (%d * cos %v), %dx

    Each thread runs the kernel and then its mirror image. Every accumulation is atomic, and every
    value that the mirror image needs is saved. The host function copies what the kernel writes,
    so that the caller's arrays stay as they are. `wrt` and `of` default to those of
    `activity-analysis`, and failing that to all that is read and all that is written.

    For a name in `into`, the host function takes the buffer of the gradient from its caller, and
    returns it with the gradient added. That is only where the sweep does nothing but add to it: of
    an array that is written or seeded, it returns a new buffer as ever, for the caller to add. With
    `primal` it makes no copies, and the kernel's writes land in the caller's arrays. With
    `order=2` custom derivatives and stops stay, for `forward-diff` to follow. With `structural`,
    every slope is one, as there.

    Host code takes all twins from its caller and makes no copies. Without `primal`, what it writes
    to plain arrays may be dropped.
    """

    name = "reverse-diff"

    wrt: tuple[str, ...] | None = None
    of: tuple[str, ...] | None = None
    into: tuple[str, ...] = ()
    primal: bool = False
    order: int = 1
    structural: bool = False

    def run(self, launch: Launch) -> None:
        if launch.read(OUTPUTS) is not None or launch.blocks:
            raise refusal(launch.kernel, "this kernel is a gradient already")
        if self.order not in (1, 2):
            raise refusal(launch.kernel, f"the order must be 1 or 2, not {self.order}")
        wrt = launch.read(WRT) if self.wrt is None else self.wrt
        of = launch.read(OF) if self.of is None else self.of
        request = Request.resolve(launch, wrt, of)
        for name in set(self.into) - {slot.gradient for slot in request.wrt}:
            raise refusal(launch.kernel, f"into has '{name}', which is not in wrt")
        fix_rounding(launch.body)
        has_rules = prepare_rules(launch, request, "vjp" if self.order == 1 else "hvp")
        converge(launch)
        activity = Activity(launch, request)
        check_differentiable(launch, activity)
        if launch.is_host:
            prepare_host(launch, request, activity)
        selection = Selection(launch, request, activity)
        sweep = Sweep(launch, selection, self.order, self.structural)
        sweep.run(Shadows(launch, request, selection, self.into, self.primal))
        for op in walk(launch.body):
            op.attributes.pop(ACTIVITY, None)
        finish_first_derivative(launch, self.order)
        if has_rules:
            promote_locals(launch.body)
            simplify(launch)
        launch.rename(f"{text(launch.kernel, 'sym_name')}_grad")
