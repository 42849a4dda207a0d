"""Computes values again where keeping them would spill registers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from adlir.passes.analysis.memory import Memory
from adlir.passes.rematerialize.blocks import Hider, Model
from adlir.passes.rematerialize.cuts import improved
from adlir.passes.simplify.dead_code import remove_dead_code
from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.remarks import remark
from adlir.passes.support.values import walk

NAME = "rematerialize"


@dataclass(frozen=True)
class RematerializePass(KernelPass):
    """Repeat cheap operations and loads, where a block holds more than `registers` at once.

    Before:  %s = addf %x, %y;  f(%s);  ...much else, which keeps %x and %y...;  g(%s)
    After:   %s = addf %x, %y;  f(%s);  ...;  %t = addf hidden(%x), %y;  g(%t)

    The reverse of long straight code starts with all of the forward sweep's values alive. A minimum
    cut chooses the few to keep, and the rest follow from those just before they are used. `hidden`
    mixes in a zero that only the host knows, or the back ends would merge the copies again.
    """

    name = NAME
    registers: int = 200

    def run(self, launch: Launch) -> None:
        blocks = dict.fromkeys(op.parent for op in walk(launch.body) if op.parent)
        hider, is_changed = Hider(launch), False
        memory = cache(lambda: Memory(launch.body))
        for block in (block for block in blocks if len(block.ops) > self.registers // 2):
            model = Model(launch, block, memory())
            if (better := improved(model.order, self.registers)) is not model.order:
                peaks = f"{max(model.order.pressure())} registers to {max(better.pressure())}"
                remark(launch.kernel, NAME, f"values are computed again, which cuts {peaks}")
                model.follow(better, hider)
                memory.cache_clear()
                is_changed = True
        if is_changed:
            remove_dead_code(launch)
