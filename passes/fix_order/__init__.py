"""Makes a gradient's bits independent of the order in which threads run."""

from __future__ import annotations

from dataclasses import dataclass

from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.values import refusal


@dataclass(frozen=True)
class FixOrderPass(KernelPass):
    """Refuse every kernel."""

    name = "fix-order"

    def run(self, launch: Launch) -> None:
        raise refusal(launch.kernel, "deterministic gradients are not supported")
