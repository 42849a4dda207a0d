"""Has a derivative work in the caller's twins, as one launch among many must."""

from __future__ import annotations

from dataclasses import dataclass

from adlir.dialects import host
from adlir.dialects.signature import INTO
from adlir.passes.analysis.memory import Memory
from adlir.passes.rules.legality import is_ticket
from adlir.passes.simplify import simplify
from adlir.passes.support.halves import WIDE_OUTPUTS, wide_names
from adlir.passes.support.launch import OUTPUTS, KernelPass, Launch
from adlir.passes.support.regions import erase
from adlir.passes.support.remarks import remark
from adlir.passes.support.values import refusal

NAME = "in-place"


@dataclass(frozen=True)
class InPlacePass(KernelPass):
    """Update the caller's buffer for each of these `names`, where a new one was returned.

    Before:  %dx = host.clone %seed;  %dw = host.zeros;  launch (%dx, %dw);  return %dx, %dw
    After:   launch (%seed, %given);  return %seed, %given

    It follows `reverse-diff` or `forward-diff`. In place of zeros the host function takes "gradient
    of NAME", which must be zero wherever the kernel writes NAME. A twin of 16-bit numbers is left
    as it is. With `repeated`, the kernel has run before, and its gradient must go the same way. So
    one that depends on what an atomic returns is refused.
    """

    name = NAME

    names: tuple[str, ...] = ()
    repeated: bool = False

    def run(self, launch: Launch) -> None:
        outputs = dict(zip(launch.read(OUTPUTS) or (), launch.returned, strict=True))
        for name in self.names:
            if name not in outputs:
                raise refusal(launch.kernel, f"no derivative of '{name}' is returned")
            made = outputs[name].owner
            if name in wide_names(launch, WIDE_OUTPUTS):
                remark(launch.kernel, NAME, f"the twin of {name} stays apart: it is wider")
            elif isinstance(made, host.CloneOp):
                erase(made, made.source)
            elif isinstance(made, host.ZerosOp) and self.repeated:
                erase(made, launch.add_input(INTO + name))
        simplify(launch)
        tickets = filter(is_ticket, Memory(launch.body).accesses if self.repeated else ())
        if ticket := next(tickets, None):
            cause = "the gradient depends on what this atomic returned, which thread order decided"
            hint = "store that in an array, and use it in a second kernel"
            raise refusal(ticket, cause, hint)
