"""A few shifted additions to shared memory take turns, with a barrier after each shift."""

from __future__ import annotations

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue

from adlir.passes.scatter_to_gather.stencil import Shift, Stencil
from adlir.passes.support.builder import Builder
from adlir.passes.support.regions import erase
from adlir.passes.support.tapes import expose
from adlir.passes.support.values import home, is_computable, offsets_of

MAX_TURNS = 32


def can_take_turns(stencil: Stencil) -> bool:
    amounts = [amount for op in stencil.sites for amount in offsets_of(op.operands[0])[1]]
    if stencil.borders or any(map(stencil.loops, stencil.sites)):
        return False
    turns = len({site.shift for site in stencil.sites.values()})
    return turns <= MAX_TURNS and all(map(is_computable, amounts))


def take_turns(stencil: Stencil, last: Operation) -> None:
    """Legal since at one shift different threads have different elements. `last` ends the run."""
    turns: dict[Shift, list[tuple[SSAValue, ...]]] = {}
    b, root = Builder.after(last), stencil.targets[0].root
    for op, site in stencil.sites.items():
        is_made = expose(Builder.before(op).const(True, i1), [stencil.scope])
        term = op.operands[1]
        term = term if home(term).is_ancestor(stencil.scope) else expose(term, [stencil.scope])
        turns.setdefault(site.shift, []).append((op.operands[0], term, is_made))
    for additions in turns.values():
        b.barrier()
        for original, term, is_made in additions:
            pointer = b.recompute(original, {root: root})
            b.branch(
                is_made, lambda b: b.store(b.add(b.load(pointer, term.type), term), pointer).results
            )
    b.barrier()
    for op in stencil.sites:
        erase(op)
