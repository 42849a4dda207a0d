"""Lanes that walk one list, but skip entries or stop early, sum their terms for each entry.

    Before:  for k < my count { if hit(k) { a[id[k]] += u;  b[id[k]] += v } }
    After:   for k < the warp's count { u, v, id = if k < my count and hit(k) { ... } else { 0 }
                 if any lane has a term { lane 0: a[id] += sum(u);  lane 16: b[id] += sum(v) } }

Each lane keeps its own iterations and their order, and an addition only moves to the end of its
iteration, which is legal if the loop does not read that buffer. The run checks that the lanes agree
on what the addresses are computed from, so the guess that they do can cost only time.
"""

from __future__ import annotations

from collections import defaultdict
from functools import reduce

from xdsl.dialects import arith, gpu, math, scf
from xdsl.dialects.builtin import IntegerType, i1, i32, i64
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.dialects.simt import WARP
from adlir.passes.analysis.memory import Memory, space_of
from adlir.passes.analysis.uniformity import Level, Uniformity
from adlir.passes.reduce_atomics.across_blocks import NAME, add_unless_zero
from adlir.passes.support.builder import Builder, Renaming, Values
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop, body_ops, erase, keep_rolled, yielded
from adlir.passes.support.remarks import remark
from adlir.passes.support.tapes import expose, iteration_values, saves_of
from adlir.passes.support.values import (
    WAITS,
    ancestors,
    base_of,
    bits,
    constant,
    contains,
    home,
    is_computable,
    is_float,
    is_integer,
    is_pointer,
    is_pure,
    is_speculatable,
    is_within,
    loops_around,
    split_constant,
    walk,
)


def sum_in_lockstep(launch: Launch, finished: set[Operation]) -> None:
    if launch.block_size is None or launch.block_size % WARP:
        return
    memory, uniformity = Memory(launch.body), Uniformity(launch)
    guess = _Guess(memory, uniformity)
    by_loop: dict[Operation, list[Operation]] = defaultdict(list)
    for op in memory.accesses:
        if type(op) is ad.AccumulateOp and op not in finished and (loops := loops_around(op)):
            root = base_of(op.operands[0])
            is_shared = root is memory.only_root(root) and space_of(root) != "local"
            if is_shared and guess.is_common(op.operands[0]) and _is_suited(loops[0], root, memory):
                by_loop[loops[0]].append(op)
    outer = {around for loop in by_loop for around in loops_around(loop)}
    chosen = []
    for loop, sites in by_loop.items():
        controls = (op for op in ancestors(sites[0]) if loop.is_ancestor(op))
        is_parted = any(uniformity.of_control(op) > Level.WARP for op in controls)
        if loop in outer or not (is_parted or sites[1:]):  # a plain sum over the warp will do
            continue
        for op in sites:
            name = launch.label(base_of(op.operands[0]))
            remark(op, NAME, f"{name} is summed over the warp, whose lanes take this loop in step")
        is_read = any(_readers(base_of(op.operands[0]), memory) for op in sites)
        chosen.append((_Lockstep(Loop(loop), uniformity, finished), sites, is_read))
    # Last first, so that no loop uses a value which is newer than the analysis.
    for lockstep, sites, is_read in reversed(chosen):
        lockstep.rewrite(sites, is_read)


def _readers(root: SSAValue, memory: Memory) -> list[Operation]:
    return [op for op in memory.by_root[root] if type(op) is not ad.AccumulateOp]


def _is_suited(loop: Operation, root: SSAValue, memory: Memory) -> bool:
    if type(loop) is not scf.ForOp or is_within(root, loop):
        return False
    return not (
        contains(loop, *WAITS, simt.WarpOp, simt.ActiveMaskOp, ad.SaveOp)
        or any(map(loop.is_ancestor, _readers(root, memory)))
    )


class _Guess:
    def __init__(self, memory: Memory, uniformity: Uniformity) -> None:
        self.memory = memory
        self.uniformity = uniformity
        self.known: dict[SSAValue, bool] = {}

    def is_common(self, value: SSAValue) -> bool:
        """Whether lanes are likely to agree on `value` in iterations of the same number."""
        if value not in self.known:
            self.known[value] = True  # for a value that a loop carries
            sources = () if self.uniformity[value] <= Level.WARP else self.sources(value)
            self.known[value] = sources is not None and all(map(self.is_common, sources))
        return self.known[value]

    def sources(self, value: SSAValue) -> Values | None:
        if not isinstance(value, OpResult):
            holder = home(value).parent_op()
            assert holder is not None
            if value not in (loop := Loop(holder)).carried:
                return loop.bounds[::2]
            index = loop.carried.index(value)
            return loop.inits[index], loop.when_continuing(loop.nexts[index])
        op = value.op
        if any(value in _iterations(Loop(loop)) for loop in loops_around(op)[:1]):
            return ()
        if type(op) is ad.RestoreOp:
            return [save.operands[1] for save in saves_of(op.operands[0])]
        if type(op) is scf.IfOp:
            return yielded(value)
        is_derived = type(op) is mem.LoadOp or (is_pure(op) and op.operands)
        return op.operands if is_derived else None


def _iterations(loop: Loop) -> Values:
    is_mirror = loop.is_counted and ad.REVERSE in loop.op.attributes
    return (is_mirror and iteration_values(loop)) or ()


class _Lockstep:
    def __init__(self, loop: Loop, uniformity: Uniformity, finished: set[Operation]) -> None:
        self.loop = loop
        self.uniformity = uniformity
        self.finished = finished
        self.is_certain = uniformity.is_reached_together(loop.op)
        self.numbers: set[SSAValue] = set()
        """What the new loop makes for all lanes alike."""

    def is_uniform(self, value: SSAValue) -> bool:
        """Lanes that a branch has parted may meet here from different rounds of an outer loop.

        That includes the loop over blocks which a kernel gets if fewer are launched.
        """
        if value in self.numbers:
            return True
        is_steady = self.is_certain or is_computable(value, gpu.BlockIdOp)
        return is_steady and self.uniformity[value] <= Level.WARP

    def rewrite(self, sites: list[Operation], is_read: bool) -> None:
        """A lane may read an element that it alone added to, so it waits for the lane that adds."""
        old = self.loop.op
        places = [k for k, op in enumerate(_additions(old)) if op in sites]

        def together(b: Builder) -> Values:
            loop = self.in_step(b)
            keep_rolled(loop.op)
            additions = _additions(loop.op)
            self.gather(loop, [additions[k] for k in places])
            for side in (Builder.before(loop.op), b) if is_read else ():
                side.emit(simt.WarpBarrierOp, [side.const(-1, i32)])
            return loop.op.results

        def apart(b: Builder) -> Values:
            results = b.duplicate(old)
            self.finished.update(_additions(b.block))
            assert b.block.last_op is not None
            keep_rolled(b.block.last_op)
            return results

        b = Builder.before(old)
        erase(
            old, *together(b) if self.is_certain else b.branch(b.is_whole_warp(), together, apart)
        )

    def in_step(self, b: Builder) -> Loop:
        """A copy that runs as long in all lanes. A mirror image has their last iterations meet."""
        loop, iterations = self.loop, _iterations(self.loop)
        is_even = all(map(self.is_uniform, loop.bounds))
        most = own = b.op(ad.TripsOp, *loop.bounds, to=i64)
        for distance in () if is_even else (16, 8, 4, 2, 1):
            most = b.op(arith.MaxSIOp, most, b.shuffle("xor", -1, most, distance))

        def body(b: Builder, k: SSAValue, carried: Values) -> Values:
            renaming: Renaming = dict(zip(loop.carried, carried, strict=True))
            self.numbers.add(number := b.sub(b.sub(most, 1), k) if iterations else k)
            renaming |= dict.fromkeys(iterations, number)
            renaming |= b.iteration(loop, k)

            def work(b: Builder) -> Values:
                for op in body_ops(loop.body):
                    if not (op.results and op.results[0] in iterations):
                        b.copy(op, renaming)
                return [renaming.get(value, value) for value in loop.nexts]

            runs = b.const(True, i1) if is_even else b.compare("slt", number, own)
            return b.branch(runs, work, lambda _: carried)

        return Loop(b.loop((0, most, 1), loop.inits, body))

    def gather(self, loop: Loop, sites: list[Operation]) -> None:
        """Replaces the `sites` by sums at the end of the iteration."""
        steps: dict[Operation, None] = {}
        leaves: dict[SSAValue, None] = {}

        def visit(value: SSAValue) -> None:
            op, is_inside = value.owner, is_within(value, loop.op)
            if op in steps or (self.is_uniform(value) and (value in self.numbers or not is_inside)):
                return
            is_repeated = is_inside or not is_integer(value.type) or constant(value) is not None
            if is_repeated and isinstance(op, Operation) and is_speculatable(op):
                for operand in op.operands:
                    visit(operand)
                steps[op] = None
            elif not is_pointer(value.type):
                leaves[value] = None

        for op in sites:
            visit(op.operands[0])
        visible = {loop.body, *(home(leaf) for leaf in leaves if not is_within(leaf, loop.op))}
        own = {leaf: expose(leaf, visible) for leaf in leaves}
        flags = {block: _is_reached(block, visible) for block in dict.fromkeys(map(home, leaves))}
        terms = [expose(_defined_at(op), visible) for op in sites]

        def pointers(b: Builder, renaming: Renaming) -> Values:
            for op in steps:
                b.copy(op, renaming)
            return [renaming.get(op.operands[0], op.operands[0]) for op in sites]

        def apart(b: Builder) -> None:
            for pair in zip(pointers(b, dict(own)), terms, strict=True):
                self.finished.add(add_unless_zero(b, *pair))

        def add(b: Builder) -> None:
            common, agrees = {}, b.const(True, i1)
            for block, flag in flags.items():
                leader = b.op(math.CountTrailingZerosOp, b.or_(b.ballot(-1, flag), 1 << WARP - 1))
                for leaf in (leaf for leaf in leaves if home(leaf) is block):
                    common[leaf], is_same = _broadcast(b, own[leaf], leader)
                    agrees = b.and_(agrees, b.or_(is_same, b.not_(flag)))

            def together(b: Builder) -> None:
                self.finished.update(_add_sums(b, pointers(b, common), terms))

            b.branch(
                b.compare("eq", b.ballot(-1, agrees), -1) if leaves else agrees, together, apart
            )

        b = Builder.at_end(loop.body).at(sites[0])
        has_term = reduce(b.or_, (b.compare("une", term, 0) for term in terms))
        b.branch(b.compare("ne", b.ballot(-1, has_term), 0), add)
        for op in sites:
            erase(op)


def _additions(holder: Operation | Block) -> list[Operation]:
    return [op for op in walk(holder) if type(op) is ad.AccumulateOp]


def _is_reached(block: Block, visible: set[Block]) -> SSAValue:
    return expose(Builder.at_start(block).const(True, i1), visible)


def _defined_at(site: Operation) -> SSAValue:
    """The term of `site`, as a value of its own block, which is zero outside that."""
    term = site.operands[1]
    if home(term) is site.parent:
        return term
    b = Builder.before(site)
    return b.emit(arith.SelectOp, [b.const(True, i1), term, term], [term.type]).results[0]


def _broadcast(b: Builder, value: SSAValue, leader: SSAValue) -> tuple[SSAValue, SSAValue]:
    """What the `leader` has, and whether this lane has the same."""
    if is_float(value.type):  # by its bits, since the sign of a zero can choose an address
        word = b.op(arith.BitcastOp, value, to=IntegerType(bits(value.type)))
        theirs, is_same = _broadcast(b, word, leader)
        return b.op(arith.BitcastOp, theirs, to=value.type), is_same
    wide = b.resize(value, i32 if bits(value.type) <= 32 else i64)
    theirs = b.shuffle("idx", -1, wide, leader)
    return b.resize(theirs, value.type), b.compare("eq", wide, theirs)


def _add_sums(b: Builder, pointers: Values, terms: Values) -> list[Operation]:
    """Each sum ends in a lane of its own, so those for one buffer take one request."""
    kinds: dict[Attribute, list[int]] = defaultdict(list)
    for k, term in enumerate(terms):
        kinds[term.type].append(k)
    made, lane = [], b.lane()
    for batch in (
        ks[first : first + WARP] for ks in kinds.values() for first in range(0, len(ks), WARP)
    ):
        total, holders = _transposed_sums(b, [terms[k] for k in batch])
        by_root: dict[SSAValue, list[tuple[SSAValue, SSAValue]]] = defaultdict(list)
        for k, holder in zip(batch, holders, strict=True):
            by_root[base_of(pointers[k])].append((b.compare("eq", lane, holder), pointers[k]))
        for root, choices in by_root.items():

            def add(b: Builder) -> None:
                made.append(add_unless_zero(b, _chosen(b, root, choices), total))

            b.branch(reduce(b.or_, (is_mine for is_mine, _ in choices)), add)
    return made


def _transposed_sums(b: Builder, values: Values) -> tuple[SSAValue, list[int]]:
    """The warp's sums of up to 32 values, with the lane that has each.

    At each step a lane hands over one of two values and keeps the other, which halves their number.
    """
    holders = [0] * len(values)
    for step, distance in enumerate((16, 8, 4, 2, 1)):
        is_upper, halved = b.compare("ne", b.and_(b.lane(), distance), 0), []
        for k in range(0, len(values), 2):
            first, second = values[k], values[min(k + 1, len(values) - 1)]
            sent = b.shuffle("xor", -1, b.select(is_upper, first, second), distance)
            halved.append(b.add(b.select(is_upper, second, first), sent))
        values = halved
        holders = [holder + distance * (k >> step & 1) for k, holder in enumerate(holders)]
    return values[0], holders


def _chosen(b: Builder, root: SSAValue, choices: list[tuple[SSAValue, SSAValue]]) -> SSAValue:
    """The constant parts are chosen apart, since that can be done before the loop."""
    starts: dict[SSAValue, SSAValue] = {}
    picked: list[SSAValue] = []
    for is_mine, pointer in choices:
        start, shift = split_constant(pointer)
        if start not in starts:
            starts[start] = b.distance(start)
        parts = [starts[start], b.const(shift, i64)]
        picked = [b.select(is_mine, *pair) for pair in zip(parts, picked or parts, strict=True)]
    return reduce(b.offset, picked, root)
