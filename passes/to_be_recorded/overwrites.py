"""Drops the forward stores that nothing reads, so that what they overwrite can be read again."""

from __future__ import annotations

from adlir.dialects import mem
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.proofs import Unproved, prove_private
from adlir.passes.analysis.memory import Memory, space_of, writes
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import erase
from adlir.passes.support.values import loops_around


def drop_unread_stores(launch: Launch) -> bool:
    """For `x[i] = f(x[i])` in a loop, where program order cannot tell that no load follows.

    Legal if the buffer is the gradient's own copy, each address belongs to one iteration of one
    thread, and there the loads come first. Returns whether anything changed.
    """
    forms, dead = Forms(launch), []
    for root, accesses in Memory(launch.body).by_root.items():
        if space_of(root) != "global" or launch.is_visible(launch.passed_as(root)):
            continue
        is_plain = {type(op) for op in accesses} == {mem.LoadOp, mem.StoreOp}
        if not is_plain or not any(writes(op) and loops_around(op) for op in accesses):
            continue
        try:
            parts = prove_private(forms, root, accesses)
        except Unproved:
            continue
        for part in parts:
            for op in filter(writes, part.accesses):
                peers = part.peers(op)
                if part.runs_once(op) and all(map(writes, peers[peers.index(op) :])):
                    dead.append(op)
    for op in dead:
        erase(op)
    return bool(dead)
