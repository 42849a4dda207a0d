"""The clean-up that runs between the other passes."""

from dataclasses import dataclass

from adlir.passes.simplify.dead_code import remove_dead_code
from adlir.passes.simplify.rewrites import rewrite
from adlir.passes.simplify.zero_guards import drop_zero_guards
from adlir.passes.support.launch import KernelPass, Launch

_ROUNDS = 12


def simplify(launch: Launch) -> None:
    drop_zero_guards(launch)
    for _ in range(_ROUNDS):
        changed = rewrite(launch)
        if not (remove_dead_code(launch) or changed):
            break


@dataclass(frozen=True)
class SimplifyPass(KernelPass):
    """Fold, merge and hoist operations, recognise counted loops, and remove dead code.

    xDSL's `canonicalize`, `cse` and `licm` know nothing of barriers, of warps or of divisions that
    are guarded, so they are unsound on kernels. This pass takes their place.
    """

    name = "simplify"

    def run(self, launch: Launch) -> None:
        simplify(launch)
