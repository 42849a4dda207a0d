"""Repeats as much of the work at one position as some of its effects need."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial

from xdsl.dialects import gpu, scf
from xdsl.dialects.builtin import i1, i32
from xdsl.ir import Block, Operation, OpResult, SSAValue

from adlir.dialects import ad
from adlir.passes.analysis.indices.algebra import Digit, Form
from adlir.passes.analysis.indices.ranges import Ranges
from adlir.passes.scatter_to_gather.frame import Frame, Point
from adlir.passes.scatter_to_gather.positions import Linear, extent, is_window
from adlir.passes.scatter_to_gather.staging import guards_of, reach
from adlir.passes.scatter_to_gather.stencil import Stencil
from adlir.passes.support.builder import Builder, Renaming, Values
from adlir.passes.support.regions import Loop, arms, terminator
from adlir.passes.support.remarks import Unsuited
from adlir.passes.support.values import (
    ID_OPS,
    ancestors,
    axis,
    bits,
    constant,
    is_integer,
    is_speculatable,
    walk,
)

Leaf = Callable[[Frame, Builder, Point], SSAValue]
"""Makes a value without its operands."""
Leaves = Callable[[SSAValue], Leaf | None]
Addition = Callable[[Builder, Operation, SSAValue, SSAValue], None]
"""Takes a site, its term, and whether that counts."""


def assume(stencil: Stencil, op: Operation, *forms: Form) -> bool:
    """Has the launch assume that the forms do not wrap at `op`, unless its example says they do."""
    if not (fits := [fit for form in forms for fit in form.fits]):
        return True
    path = stencil.path(op).ranges
    trial = Ranges(stencil.forms, path.facts)
    if not trial.admits(fits) or any(map(stencil.launch.fails, path.conditions)):
        return False
    return stencil.launch.decide(trial.conditions + path.conditions) is None


def windows_around(stencil: Stencil, op: Operation) -> list[Digit]:
    counters = map(stencil.positions.counter_of, stencil.windows(op))
    return [counter for counter in counters if counter and is_window(counter)]


def iteration_test(stencil: Stencil, loop: Operation) -> Form:
    """What is not negative at the positions that an opened loop gets to."""
    counting = stencil.forms.counting(loop)
    assert counting is not None
    return counting.span - Form.of(counting.counter) * counting.step - Form(1)


class Indices:
    """The leaves that follow from the position and the kernel's arguments."""

    def __init__(self, stencil: Stencil) -> None:
        self.stencil = stencil
        self.is_invariant = cache(self._is_invariant)
        self.leaf = cache(self._leaf)

    def _is_invariant(self, value: SSAValue) -> bool:
        if not isinstance(op := value.owner, Operation):
            return op is self.stencil.launch.body
        is_safe = is_speculatable(op) and type(op) not in ID_OPS
        return is_safe and all(map(self.is_invariant, op.operands))

    def _leaf(self, value: SSAValue) -> Leaf | None:
        stencil, op, forms = self.stencil, value.owner, self.stencil.forms
        if self.is_invariant(value):
            return lambda frame, b, point: frame.invariant(value)
        if not isinstance(op, Operation) or not is_integer(value.type) or bits(value.type) < 32:
            return None
        if type(op) in ID_OPS:
            is_thread = type(op) in (gpu.ThreadIdOp, gpu.BlockDimOp)
            digit = (forms.threads if is_thread else forms.blocks)[axis(op)]
            if type(op) in (gpu.BlockDimOp, gpu.GridDimOp):
                return lambda frame, b, _: b.resize(frame.number(extent(digit), i32), value.type)
            if digit not in stencil.positions.indices and extent(digit) != 1:
                return None  # all positions share it
            return lambda frame, b, point: b.resize(frame.digit(b, point, digit), value.type)
        form = forms.of(value)
        found = stencil.positions.match(form, windows_around(stencil, op))
        if found is None or not assume(stencil, op, form):
            return None
        k, sign, rest = found

        def linear(frame: Frame, b: Builder, point: Point) -> SSAValue:
            coordinate = b.mul(b.resize(point.coordinates[k], value.type), sign)
            return frame.plus(b, coordinate, rest, point.counters)

        return linear


class Replay:
    """The `effects` are sites, or else writes, which are repeated as they are.

    `is_entered` says whether an opened loop is sure to get to the position.
    """

    def __init__(
        self,
        stencil: Stencil,
        effects: Collection[Operation],
        leaves: Leaves,
        is_entered: Callable[[Operation], bool] = lambda _: False,
    ) -> None:
        self.stencil = stencil
        self.effects = effects
        self.leaves = leaves
        roots = [value for op in effects for value in op.operands[stencil.is_summed(op) :]]
        roots += [guard for op in effects for guard in guards_of(op, stencil)]
        self.values = set(reach(roots, lambda value: leaves(value) is not None))
        self.inner = {v for v in self.values if isinstance(v, OpResult) and not self.is_free(v)}
        needed = {*effects, *(value.op for value in self.inner)}
        needed |= {parent for op in needed for parent in ancestors(op)}
        self.ops: dict[Block | None, list[Operation]] = defaultdict(list)
        self.tests: dict[Operation, Linear] = {}
        for op in walk(stencil.launch.body):
            if op in needed:
                self.ops[op.parent].append(op)
        for loop in {loop for op in effects for loop in stencil.loops(op)}:
            if type(Loop(loop).bounds[1].owner) is ad.RecordedOp:
                raise Unsuited("a loop around an addition has a tape")
            if stencil.positions.counter_of(loop) in stencil.positions.opened:
                if (test := stencil.positions.linear(iteration_test(stencil, loop), ())) is None:
                    raise Unsuited("a loop's length is not linear in the thread's index")
                self.tests |= {} if is_entered(loop) else {loop: test}

    def is_free(self, value: SSAValue) -> bool:
        """Whether `value` is a leaf that can be made wherever it is used."""
        return self.leaves(value) is not None and not isinstance(self.leaves(value), Load)

    def __len__(self) -> int:
        return sum(map(len, self.ops.values()))

    def run(
        self,
        frame: Frame,
        b: Builder,
        point: Point,
        add: Addition,
        counts: SSAValue | None = None,
    ) -> None:
        """With `counts`, both arms of each branch run, and a term counts only if that holds."""
        _Run(self, frame, point, add).block(b, self.stencil.launch.body, {}, counts)


class Load:
    """A leaf that reads memory, and so is made where its value is defined, under its guards."""

    def __init__(self, make: Leaf) -> None:
        self.make = make

    def __call__(self, frame: Frame, b: Builder, point: Point) -> SSAValue:
        return self.make(frame, b, point)


class _Run:
    def __init__(self, replay: Replay, frame: Frame, point: Point, add: Addition) -> None:
        self.replay = replay
        self.stencil = replay.stencil
        self.frame = frame
        self.point = point
        self.add = add

    def get(self, b: Builder, values: Sequence[SSAValue], known: Renaming) -> list[SSAValue]:
        for value in values:
            if value not in known:
                leaf = self.replay.leaves(value)
                assert leaf is not None
                known[value] = leaf(self.frame, b, self.point)
        return [known[value] for value in values]

    def block(self, b: Builder, block: Block, known: Renaming, counts: SSAValue | None) -> None:
        replay, scope = self.replay, self.stencil.scope
        for op in replay.ops[block]:
            at = b.at(op)
            if op.is_ancestor(scope):
                inner = next(r.block for r in op.regions if r.is_ancestor(scope))
                self.block(b, inner, known, counts)
            elif type(op) is scf.IfOp:
                self.branch(at, op, known, counts)
            elif self.stencil.is_summed(op):
                (term,) = self.get(at, op.operands[1:], known)
                self.add(at, op, term, counts or b.const(True, i1))
            elif op.regions and replay.ops[op.regions[0].block]:
                self.loop(at, op, known, counts)
            elif not op.regions and not any(map(replay.leaves, op.results)):
                self.get(at, op.operands, known)
                b.copy(op, known)
            self.get(at, [value for value in op.results if value in replay.inner], known)

    def branch(self, b: Builder, op: Operation, known: Renaming, counts: SSAValue | None) -> None:
        replay = self.replay
        results = [r for r in op.results if r in replay.inner and not replay.leaves(r)]
        if not (results or any(replay.ops[arm] for arm in arms(op))):
            return
        (condition,) = self.get(b, op.operands, known)

        def side(b: Builder, is_then: bool) -> Values:
            arm, inner = arms(op)[not is_then], dict(known)
            taken = counts and b.and_(counts, condition if is_then else b.not_(condition))
            self.block(b, arm, inner, taken)
            return self.get(b, [terminator(arm).operands[r.index] for r in results], inner)

        if counts is None or constant(condition) is not None:
            values = b.branch(condition, partial(side, is_then=True), partial(side, is_then=False))
        else:
            pairs = zip(side(b, True), side(b, False), strict=True)
            values = [b.select(condition, *pair) for pair in pairs]
        known.update(zip(results, values, strict=True))

    def loop(self, b: Builder, op: Operation, known: Renaming, counts: SSAValue | None) -> None:
        """One iteration: the one that the point has."""
        counting, loop = self.stencil.forms.counting(op), Loop(op)
        assert counting is not None

        def iteration(b: Builder, counts: SSAValue | None) -> None:
            inner, index = dict(known), loop.body.args[0]
            if index in self.replay.values:
                count = b.resize(self.frame.digit(b, self.point, counting.counter), index.type)
                if counting.is_reversed:
                    inner[index] = b.sub(b.sub(self.get(b, loop.bounds[1:2], inner)[0], 1), count)
                else:
                    start, step = self.get(b, loop.bounds[::2], inner)
                    inner[index] = b.add(start, b.mul(count, step))
            self.block(b, loop.body, inner, counts)

        if (test := self.replay.tests.get(op)) is None:
            iteration(b, counts)
            return
        exists = b.compare("sge", self.frame.evaluate(b, self.point, test), 0)
        if counts is None:
            b.branch(exists, partial(iteration, counts=None))
        else:
            iteration(b, b.and_(counts, exists))


def by_window(
    stencil: Stencil, leaves: Leaves, is_entered: Callable[[Operation], bool] = lambda _: False
) -> Mapping[tuple[Operation, ...], Mapping[tuple[Form, ...], Replay]]:
    """A replay for each shift, in each nest of windows."""
    groups: dict[tuple[Operation, ...], dict[tuple[Form, ...], list[Operation]]] = {}
    for op, site in stencil.sites.items():
        groups.setdefault(site.windows, {}).setdefault(site.shift, []).append(op)
    return {
        windows: {shift: Replay(stencil, ops, leaves, is_entered) for shift, ops in shifts.items()}
        for windows, shifts in groups.items()
    }
