"""Makes explicit which threads take part in each barrier and each warp operation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from xdsl.dialects import scf
from xdsl.dialects.builtin import UnitAttr, i1, i32
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import simt
from adlir.passes.analysis.memory import Memory, space_of
from adlir.passes.analysis.uniformity import Level, Uniformity
from adlir.passes.support.builder import Builder, Renaming
from adlir.passes.support.launch import CONVERGED, KernelPass, Launch
from adlir.passes.support.regions import (
    Loop,
    add_branch_result,
    arms,
    body_ops,
    erase,
    inline_before,
    move_before,
    terminator,
)
from adlir.passes.support.values import (
    BARRIERS,
    LOOPS,
    ancestors,
    contains,
    is_speculatable,
    is_within,
    walk,
)

_WARP_OPS = (simt.WarpOp, simt.ActiveMaskOp)


@dataclass(frozen=True)
class ConvergePass(KernelPass):
    """Have all threads reach every barrier, and name in each warp mask only lanes that come.

    Before:  if %alive { A; barrier; B; shuffle mask -1 }
    After:   if %alive { A };  barrier;  %m = ballot %alive;  if %alive { B; shuffle mask %m }

    The hardware excuses a thread that has returned, but in a gradient that thread lives on for the
    reverse sweep. Code that counts on a warp's lockstep, which it shows by volatile accesses, gets
    the warp barriers that it leaves out.
    """

    name = "converge"

    def run(self, launch: Launch) -> None:
        converge(launch)


def converge(launch: Launch) -> None:
    if CONVERGED in launch.kernel.attributes or launch.is_host:
        return
    gather_barriers(launch, launch.thread_body)
    launch.kernel.attributes[CONVERGED] = UnitAttr()
    lockstep = _spell_out_lockstep(launch.thread_body, Memory(launch.body))
    if any(isinstance(op, _WARP_OPS) for op in walk(launch.thread_body)):
        lanes = _all_lanes(launch, launch.thread_body)
        _Masks(Uniformity(launch), lockstep, _WARP_OPS).narrow(launch.thread_body, lanes)


def pin_active_masks(launch: Launch) -> bool:
    """Has each active mask name all lanes that take its path. Returns whether there were any."""
    if found := contains(launch.kernel, simt.ActiveMaskOp):
        lanes = _all_lanes(launch, launch.body)
        _Masks(Uniformity(launch), set(), (simt.ActiveMaskOp,)).narrow(launch.body, lanes)
    return found


def _all_lanes(launch: Launch, block: Block) -> SSAValue:
    b = Builder.at_start(block)
    is_whole = launch.block_size is not None and launch.block_size % simt.WARP == 0
    return b.const(-1, i32) if is_whole else b.ballot(-1, b.const(True, i1))


def gather_barriers(launch: Launch, block: Block) -> None:
    """Those that are added to a converged kernel may be in both arms of a branch."""
    uniformity = cache(lambda: Uniformity(launch))

    def visit(block: Block) -> None:
        for op in body_ops(block):
            if not (op.regions and contains(op, *BARRIERS)):
                continue
            if uniformity().of_control(op) > Level.BLOCK:
                _predicate(launch, [op], Builder.before(op).const(True, i1))
                uniformity.cache_clear()
            else:
                for region in op.regions:
                    visit(region.block)

    visit(block)


def _predicate(launch: Launch, ops: list[Operation], alive: SSAValue) -> None:
    """Restricts `ops` to the threads for which `alive` holds, but for the barriers among them."""
    guard: Operation | None = None
    for op in ops:
        b = Builder.before(op)
        if contains(op, *BARRIERS):
            _close(guard)
            guard = None
            if type(op) is simt.BarrierCountOp:
                op.operands[0] = b.and_(alive, op.operands[0])
            elif type(op) is scf.IfOp:
                _flatten_branch(launch, op, alive)
            elif type(op) in LOOPS:
                _predicate_loop(launch, Loop(op), alive)
        elif guard and is_speculatable(op) and not any(is_within(v, guard) for v in op.operands):
            move_before(op, guard)
        elif guard or not is_speculatable(op):
            guard = guard or b.branch_of(alive, (b.nested(), ()), (b.nested(), ()))
            move_before(op, terminator(arms(guard)[0]))
    _close(guard)


def _close(guard: Operation | None) -> None:
    """Turns the values that are made under `guard` and used after it into its results."""
    for op in body_ops(arms(guard)[0]) if guard else ():
        assert guard is not None
        for value in op.results:
            if outside := [use for use in value.uses if guard not in ancestors(use.operation)]:
                result = add_branch_result(guard, value, Builder.before(guard).zero(value.type))
                for use in outside:
                    use.operation.operands[use.index] = result


def _flatten_branch(launch: Launch, op: Operation, alive: SSAValue) -> None:
    b, condition = Builder.before(op), op.operands[0]
    sides = [b.and_(alive, condition), b.and_(alive, b.not_(condition))]
    both_wait = all(any(type(inner) in BARRIERS for inner in walk(arm)) for arm in arms(op))
    if both_wait and CONVERGED not in launch.kernel.attributes:
        _trap_if(b, b.and_(*(_any(b, side) for side in sides)), "a barrier whose threads")
    for arm, inner in zip(arms(op), sides, strict=True):
        ops = body_ops(arm)
        inline_before(arm, op)
        _predicate(launch, ops, inner)
    ends = zip(*(terminator(arm).operands for arm in arms(op)), strict=True)
    erase(op, *(b.select(condition, then, otherwise) for then, otherwise in ends))


def _predicate_loop(launch: Launch, loop: Loop, alive: SSAValue) -> None:
    b = Builder.before(loop.op)
    if loop.is_counted and Uniformity(launch).of_control(loop.op) <= Level.BLOCK:
        # Where no thread is alive, the bounds mean nothing.
        start, end, _ = loop.bounds
        loop.op.operands[1] = b.select(_any(b, alive), end, start)
        _predicate(launch, body_ops(loop.body), alive)
        return

    # The block goes round until its last thread is done.
    counter = loop.bounds[:1] if loop.is_counted else ()
    first = b.and_(alive, b.compare("slt", *loop.bounds[:2])) if loop.is_counted else alive
    inits = [first, *counter, *loop.inits]
    body = b.nested(init.type for init in inits)
    live, *state = body.block.args
    renaming: Renaming = dict(zip(loop.body.args, state, strict=True))
    nexts = body.copy_body(loop.body, renaming)
    work = list(body.block.ops)
    if loop.is_counted:
        nexts.insert(0, body.add(state[0], loop.bounds[2]))
        again = body.and_(live, body.compare("slt", nexts[0], loop.bounds[1]))
    else:
        again = body.and_(live, nexts.pop(0))
    nexts = [body.select(live, new, old) for new, old in zip(nexts, state, strict=True)]
    results = b.repeat_of(inits, body, _any(body, again), [again, *nexts]).results
    erase(loop.op, *results[1 + len(counter) :])
    _predicate(launch, work, live)


def _trap_if(b: Builder, is_split: SSAValue, subject: str) -> None:
    """Nearly every branch with such arms is taken by all alike, but only the run can tell."""
    cause = f"cannot differentiate {subject} are in both arms of a branch"
    b.branch(is_split, lambda b: b.emit(simt.TrapOp, cause=cause).results)


def _any(b: Builder, vote: SSAValue) -> SSAValue:
    return b.compare("ne", b.emit(simt.BarrierCountOp, [vote], [i32]).results[0], 0)


def _spell_out_lockstep(body: Block, memory: Memory) -> set[Operation]:
    """Puts warp barriers around volatile accesses and what holds them, and returns the barriers."""
    volatile = [
        op
        for op in memory.accesses
        if "volatile" in op.properties
        and any(
            space_of(r) != "local" for r in memory.written & memory.targets(op.operands[0]).keys()
        )
    ]
    holders = {parent for op in volatile for parent in ancestors(op)}
    barriers = set()
    for op in walk(body):
        if op in holders or op in volatile:
            for b in (Builder.before(op), Builder.after(op)):
                barriers.add(b.emit(simt.WarpBarrierOp, [b.const(-1, i32)]))
    return barriers


class _Masks:
    def __init__(
        self, uniformity: Uniformity, lockstep: set[Operation], kinds: tuple[type[Operation], ...]
    ) -> None:
        self.uniformity = uniformity
        self.lockstep = lockstep
        self.kinds = kinds
        """Of the operations whose masks are to be narrowed."""

    def is_users(self, op: Operation) -> bool:
        return simt.WarpOp in self.kinds and isinstance(op, simt.WarpOp) and op not in self.lockstep

    def narrow(self, block: Block, lanes: SSAValue, busy: SSAValue | None = None) -> None:
        """`lanes` run `block`, while the `busy` ones are in another arm with warp operations."""
        for op in body_ops(block):
            if type(op) is simt.ActiveMaskOp:
                erase(op, lanes)
            elif isinstance(op, self.kinds) and op is not lanes.owner:
                b = Builder.before(op)
                if busy and self.is_users(op):
                    is_split = b.compare("ne", b.and_(op.operands[0], busy), 0)
                    _trap_if(b, is_split, "a warp operation whose lanes")
                op.operands[0] = b.and_(op.operands[0], lanes)
            elif op.regions and contains(op, *self.kinds):
                if self.uniformity.of_control(op) <= Level.WARP:
                    for region in op.regions:
                        self.narrow(region.block, lanes, busy)
                elif type(op) is scf.IfOp:
                    self.narrow_branch(op, lanes, busy)
                else:
                    self.narrow_loop(Loop(op), lanes, busy)

    def narrow_branch(self, op: Operation, lanes: SSAValue, busy: SSAValue | None) -> None:
        b = Builder.before(op)
        taken = b.ballot(lanes, op.operands[0])
        sides = [taken, b.and_(lanes, b.not_(taken))]
        both_wait = all(any(map(self.is_users, walk(arm))) for arm in arms(op))
        for arm, mine, theirs in zip(arms(op), sides, sides[::-1], strict=True):
            self.narrow(arm, mine, b.or_(theirs, busy or 0) if both_wait else busy)

    def narrow_loop(self, loop: Loop, lanes: SSAValue, busy: SSAValue | None) -> None:
        b = Builder.before(loop.op)
        if loop.is_counted:
            lanes = b.ballot(lanes, b.compare("slt", *loop.bounds[:2]))
        index = loop.carry(lanes)
        self.narrow(loop.body, loop.carried[index], busy)
        b = Builder.at_end(loop.body)
        if loop.is_counted:
            again = b.compare("slt", b.add(loop.body.args[0], loop.bounds[2]), loop.bounds[1])
        else:
            again = loop.condition
        loop.set_next(index, b.ballot(loop.carried[index], again))
