"""Merges a loop of the forward sweep with its mirror image, so that it needs no tape."""

from __future__ import annotations

from dataclasses import dataclass

from adlir.dialects import ad
from adlir.passes.fuse_sweeps.pair import Pair
from adlir.passes.fuse_sweeps.rewrite import fuse
from adlir.passes.simplify import simplify
from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.remarks import Unsuited, remark
from adlir.passes.support.values import LOOPS, number, walk
from adlir.passes.to_be_recorded import report_tapes

NAME = "fuse-sweeps"


@dataclass(frozen=True)
class FuseSweepsPass(KernelPass):
    """Reverse each iteration of a loop as soon as it has run.

    Before:  for %k { %v = ...;  save %v }    for %k backward { ad.accumulate g(restore %v) }
    After:   for %k { %v = ...;  ad.accumulate g(%v) }

    Legal where the reverse loop needs nothing that follows the forward one, and its iterations may
    come in any order. If they hand a few adjoints to each other, each is a linear map of those, and
    the fused loop carries the product of these maps instead: the loop's Jacobian.
    """

    name = NAME

    def run(self, launch: Launch) -> None:
        seen: set[int] = set()
        while self.fuse_one(launch, seen):
            simplify(launch)
            report_tapes(launch.body)

    @staticmethod
    def fuse_one(launch: Launch, seen: set[int]) -> bool:
        """Outer loops first, since only that brings inner ones side by side."""
        loops = [op for op in walk(launch.body) if type(op) in LOOPS]
        mirrors = {number(op, ad.REVERSE): op for op in loops if ad.REVERSE in op.attributes}
        for op in loops:
            mirror = mirrors.get(serial := number(op, ad.FORWARD))
            if mirror is None or mirror.parent is not op.parent or serial in seen:
                continue
            seen.add(serial)
            try:
                pair = Pair(launch, op, mirror)
            except Unsuited as reason:
                remark(op, NAME, f"this loop is reversed apart: {reason}")
                continue
            how = "carries its Jacobian" if pair.state else "reverses each iteration at once"
            remark(op, NAME, f"this loop {how}, and needs no tape of its own")
            fuse(pair)
            return True
        return False
