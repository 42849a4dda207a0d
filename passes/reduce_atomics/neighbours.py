"""Where threads scatter to the nodes of their elements, a lane takes over what the one before it
has for the nodes that they share.

Meshes are numbered so that neighbouring elements tend to be in neighbouring lanes. Which nodes they
share is found at run time, so any numbering is right.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from functools import reduce

from xdsl.dialects import math
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.dialects.simt import WARP
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.memory import Memory, only_accumulated
from adlir.passes.analysis.uniformity import Level, Uniformity
from adlir.passes.reduce_atomics.across_blocks import NAME
from adlir.passes.support.builder import Builder, Values
from adlir.passes.support.launch import Launch, is_shared
from adlir.passes.support.regions import erase
from adlir.passes.support.remarks import remark
from adlir.passes.support.slices import slice_of
from adlir.passes.support.values import (
    accessed_type,
    is_float,
    is_pure,
    loops_around,
    offsets_of,
    size_of,
    split_constant,
    walk,
)

NODES = range(2, 11)
MAX_STAGE = 32 * 1024
STAGE_A_THREAD = 256

Node = list[Operation]
"""The additions at one index, such as those to a node's x, y and z."""


def merge_neighbours(launch: Launch, finished: set[Operation]) -> None:
    threads = launch.block_size
    if threads is None or threads % WARP or any(map(is_shared, walk(launch.body))):
        return
    memory, uniformity, forms = Memory(launch.body), Uniformity(launch), Forms(launch)
    nodes: dict[Hashable, dict[Hashable, Operation]] = defaultdict(dict)
    for root, accesses in only_accumulated(memory).items():
        for op in accesses:
            start, shift = split_constant(op.operands[0])
            base, amounts = offsets_of(start)
            is_own = uniformity[start] == Level.THREAD and not loops_around(op)
            if op not in finished and base is root and is_own and _is_listed(amounts, forms):
                nodes[op.parent, *amounts].setdefault((root, shift, accessed_type(op)), op)
    elements: dict[Hashable, list[dict[Hashable, Operation]]] = defaultdict(list)
    for node in nodes.values():
        elements[next(iter(node.values())).parent, frozenset(node)].append(node)
    found = max(elements.values(), key=lambda alike: len(alike) * len(alike[0]), default=[])
    element = [[node[field] for field in found[0]] for node in found]
    if len(element) not in NODES or len(kinds := set(map(accessed_type, element[0]))) > 1:
        return
    room = len(element) * len(element[0]) * size_of(kinds.pop())
    roots = [offsets_of(op.operands[0])[0] for op in element[0]]
    small = (f"{launch.bytes_in(root)} < {2**31}" for root in roots)
    if room > min(STAGE_A_THREAD, MAX_STAGE // threads) or launch.decide(small) is not None:
        return
    for root in roots:
        how = "is merged between neighbouring lanes where they share an element"
        remark(element[0][0], NAME, f"{launch.label(root)} {how}")
    stage = Builder.at_start(launch.body).alloca("shared", room * threads, "shares")
    finished |= _Merger(element, stage, threads).run()


def _is_listed(amounts: Values, forms: Forms) -> bool:
    """Whether an offset comes from one integer in the thread's own row of a table."""
    loads: set[Operation] = set()

    def is_given(value: SSAValue) -> bool:
        if type(value.owner) is mem.LoadOp and not is_float(value.type):
            loads.add(value.owner)
        return value.owner in loads or value.owner is forms.launch.body

    if slice_of(amounts, is_given, is_pure) is None or len(loads) != 1:
        return False
    place = forms.address(loads.pop().operands[0])[1]
    return forms.threads[0] in place.digits and not place.is_opaque


class _Merger:
    def __init__(self, element: list[Node], stage: SSAValue, threads: int) -> None:
        self.element = element
        self.stage = stage
        self.threads = threads
        self.kind = accessed_type(element[0][0])

    def slot(self, b: Builder, rank: SSAValue, node: SSAValue | int, field: int) -> SSAValue:
        row = b.add(b.mul(b.value(node, i32), len(self.element[0])), field)
        return b.offset(self.stage, b.add(b.mul(row, self.threads), rank), size_of(self.kind))

    def run(self) -> set[Operation]:
        """Returns the atomics that take the place of the element's."""
        sites = {op for node in self.element for op in node}
        for k, node in enumerate(self.element):
            for field, op in enumerate(node):
                b = Builder.before(op)
                b.store(op.operands[1], self.slot(b, b.thread_rank(), k, field))
        block = self.element[0][0].parent
        assert block is not None
        b = Builder.after([op for op in block.ops if op in sites][-1])
        is_whole = b.is_whole_warp()
        given, *taken = b.branch(is_whole, self.match)
        made = {op for k in range(len(taken)) for op in self.add(b, k, given, taken[k])}
        b.branch(is_whole, lambda b: b.emit(simt.WarpBarrierOp, [b.const(-1, i32)]).results)
        for op in sites:
            erase(op)
        return made

    def match(self, b: Builder) -> Values:
        """As bits: the nodes that the next lane takes, and what each node takes from the last."""
        b.emit(simt.WarpBarrierOp, [b.const(-1, i32)])
        starts = (offsets_of(split_constant(node[0].operands[0])[0])[1] for node in self.element)
        mine = [b.resize(reduce(b.add, amounts, b.const(0, i64)), i32) for amounts in starts]
        theirs = [b.shuffle("up", -1, offset, 1) for offset in mine]
        everything = b.select(b.compare("eq", b.lane(), 0), b.const(0, i32), -1)
        claimed, taken = b.const(0, i32), []
        for offset in mine:
            equals = (b.compare("eq", offset, other) for other in theirs)
            bits = (b.select(hit, b.const(1 << k, i32), 0) for k, hit in enumerate(equals))
            free = b.and_(reduce(b.or_, bits), b.and_(everything, b.not_(claimed)))
            taken.append(b.and_(free, b.sub(0, free)))
            claimed = b.or_(claimed, taken[-1])
        is_last = b.compare("eq", b.lane(), WARP - 1)
        return [b.select(is_last, 0, b.shuffle("down", -1, claimed, 1)), *taken]

    def add(self, b: Builder, k: int, given: SSAValue, taken: SSAValue) -> list[Operation]:
        node, rank, made = self.element[k], b.thread_rank(), []
        keeps, takes = b.compare("eq", b.and_(given, 1 << k), 0), b.compare("ne", taken, 0)
        source = b.select(takes, b.op(math.CountTrailingZerosOp, taken), k)
        lender = b.select(takes, b.sub(rank, 1), rank)

        def add(b: Builder) -> None:
            for field, op in enumerate(node):
                own = b.select(keeps, b.load(self.slot(b, rank, k, field), self.kind), 0)
                lent = b.select(takes, b.load(self.slot(b, lender, source, field), self.kind), 0)
                made.append(b.at(op).emit(ad.AccumulateOp, [op.operands[0], b.add(own, lent)]))

        b.branch(b.or_(keeps, takes), add)
        return made
