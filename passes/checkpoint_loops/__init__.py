"""Bounds the tape of a long loop, by running parts of the loop again."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation

from adlir.dialects import ad
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.checkpoint_loops.replay import Replay
from adlir.passes.checkpoint_loops.segments import Segments
from adlir.passes.lower_tape import trip_bound
from adlir.passes.simplify import simplify
from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.remarks import Unsuited, remark
from adlir.passes.support.values import LOOPS, loops_around, number, walk

NAME = "checkpoint-loops"
SHORT = 64
"""The tape of so few iterations is no larger than the checkpoints would be."""


@dataclass(frozen=True)
class CheckpointLoopsPass(KernelPass):
    """Tape one segment of a loop at a time, and reach its start from a stack of checkpoints.

    Before:  for %k { %x = f(%x);  save %x }    for %k backward { g(restore %x) }
    After:   for %k { %x = f(%x) }
             for each segment, backward {
               run from the top checkpoint to the segment, and push checkpoints on the way
               for %k in it { %x = f(%x);  save %x }    for %k in it backward { g(restore %x) }
             }

    The reverse sweep knows how many iterations there were, even if data ended the loop, so each
    thread follows the binomial schedule for its own count. Legal where the saved values follow from
    what a checkpoint holds and from memory that no longer changes. `lower-tape` chooses how long a
    segment is and how many checkpoints there are. Any choice serves any number of iterations.
    """

    name = NAME

    def run(self, launch: Launch) -> None:
        simplify(launch)
        loops = [op for op in walk(launch.body) if type(op) in LOOPS]
        # An inner loop leaves only its first state on the tape of the loop around it.
        for op in sorted(loops, key=lambda op: -len(loops_around(op))):
            serial = number(op, ad.FORWARD)
            tapes = [t for t in launch.body.ops if isinstance(t, ad.TapeOp)]
            tapes = [tape for tape in tapes if serial in tape.loop_numbers]
            if not tapes or _is_short(launch, op):
                continue
            mirrors = [other for other in loops if number(other, ad.REVERSE) == serial]
            try:
                replay = Replay(launch, op, mirrors, tapes)
            except Unsuited as reason:
                remark(op, NAME, f"this loop keeps its whole tape: {reason}")
                continue
            remark(op, NAME, f"this loop is run again from checkpoints of {replay.nbytes} bytes")
            Segments(launch, replay).apply()
        simplify(launch)


def _is_short(launch: Launch, loop: Operation) -> bool:
    trips = trip_bound(launch, loop, Forms(launch))
    return trips is not None and launch.decide([f"{trips} > {SHORT}"]) is not None
