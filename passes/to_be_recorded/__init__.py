"""Chooses between saving and recomputing."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import Block, OpResult, SSAValue

from adlir.dialects import ad, mem, rt
from adlir.passes.simplify import simplify
from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.regions import erase
from adlir.passes.support.remarks import remark, withdraw
from adlir.passes.support.tapes import Recorder
from adlir.passes.support.values import (
    LOOPS,
    is_pure,
    loops_around,
    number,
    size_of,
    walk,
)
from adlir.passes.to_be_recorded.overwrites import drop_unread_stores
from adlir.passes.to_be_recorded.planner import Planner, saved_value
from adlir.passes.to_be_recorded.releases import postpone_releases
from adlir.passes.to_be_recorded.rereading import NAME, Rereading
from adlir.passes.to_be_recorded.trimming import trim_tapes


@dataclass(frozen=True)
class ToBeRecordedPass(KernelPass):
    """Save only what the reverse sweep cannot recompute, at the narrowest place.

    Before:  for { %v = load %x[%k];  %e = exp %v;  save %e }  ...  for { restore %e }
    After:   for { %v = load %x[%k];  %e = exp %v }  ...  for { exp (load %x[%k]) }

    Arithmetic and counters can be repeated, and so can loads of memory that nothing overwrites or
    that can be filled again. Carried values, other loads and what comes from other threads cannot,
    so a minimum cut between those and the values needed goes on tape. Outside loops a value simply
    stays in its register.
    """

    name = NAME

    def run(self, launch: Launch) -> None:
        simplify(launch)
        if drop_unread_stores(launch):
            simplify(launch)
        if launch.is_host:
            postpone_releases(launch)
        recorder, rereading = Recorder(launch.body), Rereading(launch)
        rereading.refill_tiles(recorder)
        restores = [op for op in walk(launch.body) if type(op) is ad.RestoreOp]
        if restores:
            planner = Planner(restores, recorder, rereading)
            for restore in restores:
                erase(restore, planner.fetch(saved_value(restore), restore))
            simplify(launch)
            if trim_tapes(launch.body, launch.is_host):
                simplify(launch)
        report_tapes(launch.body)


def report_tapes(body: Block) -> None:
    """Says what is saved, in place of what was said before."""
    ops = walk(body)
    withdraw(ops[0], NAME, ("on tape", "this loop"))
    saved = Counter[int]()
    for op in ops:
        if type(op) is ad.SaveOp:
            loop = loops_around(op)[:1]
            saved[number(loop[0], ad.FORWARD) if loop else 0] += size_of(op.operands[1].type)
            remark(op, NAME, f"on tape: {_why_saved(op.operands[1])}")
    for op in ops:
        if type(op) is scf.ForOp and ad.REVERSE in op.attributes:
            size = saved[number(op, ad.REVERSE)]
            outcome = f"saves {size} bytes an iteration" if size else "needs no tape of its own"
            remark(op, NAME, f"this loop {outcome}")


def _why_saved(value: SSAValue) -> str:
    if not isinstance(value, OpResult):
        return "a value that the loop overwrites"
    if type(value.op) in LOOPS:
        return "a result of this loop, which the loop around it would have to run again"
    if isinstance(value.op, mem.Access):
        return "a value read from memory that the kernel also writes"
    if isinstance(value.op, rt.Request):
        return "an address or a ticket that the run time gives out"
    if value.op.regions or is_pure(value.op):
        return "a value that is no larger than what it is computed from, which is lost"
    return "a value from other threads"
