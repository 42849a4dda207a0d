"""Sums that the kernel never reads gather as integers, which a later kernel rounds.

A small buffer's sums are exact. A large one's have few words, scaled to each element's largest term
as a rehearsal finds it.
"""

from __future__ import annotations

from collections import defaultdict

from xdsl.dialects import gpu
from xdsl.dialects.builtin import f64, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from adlir.dialects import host, mem
from adlir.passes.analysis.memory import Memory
from adlir.passes.fix_order.fixed_point import Format, Term, Words, exact_total, scaled_total
from adlir.passes.fix_order.hazards import NAME
from adlir.passes.fix_order.pointers import entry
from adlir.passes.fix_order.rehearsal import Rehearsal, rehearsal
from adlir.passes.support.builder import Builder, Operand
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import erase
from adlir.passes.support.remarks import remark
from adlir.passes.support.values import accessed_type, size_of

EXACT_BYTES = 32 * 2**20
"""The most that one buffer's exact sums may take."""
_BLOCK = 256


def sum_in_integers(launch: Launch, additions: dict[SSAValue, list[Operation]]) -> None:
    if not additions:
        return
    groups: dict[tuple[SSAValue, Attribute], list[Operation]] = defaultdict(list)
    for root, ops in additions.items():
        for op in ops:
            groups[root, accessed_type(op)].append(op)
    accesses = Memory(launch.body).by_root
    tables = [_Sums(launch, root, ops, ops == accesses[root]) for (root, _), ops in groups.items()]
    if any(table.tops for table in tables):
        with rehearsal(launch, "exponents") as copy:
            for table in tables:
                table.note_exponents(copy)
    for table in tables:
        table.add()
        table.round()


def _words(first: SSAValue, count: SSAValue) -> Words:
    """Like words of all elements lie side by side."""

    def word(b: Builder, number: Operand) -> SSAValue:
        return b.offset(first, b.mul(b.resize(b.value(number, i64), i64), count), 8)

    return word


class _Sums:
    """The additions of one type to one buffer. `is_all` if the kernel does nothing else to it."""

    def __init__(self, launch: Launch, root: SSAValue, ops: list[Operation], is_all: bool) -> None:
        self.launch = launch
        self.root = root
        self.ops = ops
        self.is_all = is_all
        self.name = launch.label(root)
        self.format = form = Format(accessed_type(ops[0]))
        self.unit = size_of(form.kind)
        size = launch.bytes_in(root)
        count = f"floor({size}, {self.unit})"
        is_exact = launch.decide([f"{8 * form.exact_words} * {count} <= {EXACT_BYTES}"]) is None
        words = form.exact_words if is_exact else form.scaled_words
        self.words = self.table(f"{8 * words} * {count}", "sums")
        self.tops = None if is_exact else self.table(f"4 * {count}", "exponents")
        """The largest exponent among the terms of each element."""

    def table(self, size: str, name: str) -> SSAValue:
        launch = self.launch
        buffer = launch.host.op(host.ZerosOp, launch.formula(size), to=mem.ptr, label=self.name)
        return launch.add_argument(buffer, name)

    @property
    def size(self) -> str:
        return self.launch.bytes_in(self.root)

    @property
    def count(self) -> SSAValue:
        return self.launch.formula(f"floor({self.size}, {self.unit})")

    def note_exponents(self, copy: Rehearsal) -> None:
        if self.tops is None:
            return
        tops, root = copy.arguments[self.tops], copy.arguments[self.root]
        for op in map(copy.ops.__getitem__, self.ops):
            b = Builder.before(op)
            term = Term(b, op.operands[1])

            def note(b: Builder) -> None:
                top = entry(b, op.operands[0], root, self.unit, tops, 4)
                b.emit(mem.AtomicOp, [top, term.exponent], [i32], kind="max")

            b.branch(term.is_nonzero, note)
            erase(op)

    def add(self) -> None:
        table, tops, count = self.words, self.tops, self.launch.add_argument(self.count, "count")
        how = "scaled to each element by a rehearsal" if tops else "exactly"
        for op in self.ops:
            remark(op, NAME, f"{self.name} is summed in integers, {how}")
            b, pointer = Builder.before(op), op.operands[0]
            term = Term(b, op.operands[1])

            def add(b: Builder) -> None:
                words = _words(entry(b, pointer, self.root, self.unit, table, 8), count)
                if tops:
                    top = b.load(entry(b, pointer, self.root, self.unit, tops, 4), i32)
                    term.add_scaled(b, words, top)
                else:
                    term.add_exactly(b, words)

            b.branch(term.is_nonzero, add)
            erase(op)

    def take_over_fill(self) -> bool:
        """Whether the buffer is zero until it gets these sums, so that they can just be stored."""
        launch, buffer = self.launch, self.launch.passed_as(self.root)
        is_fresh = type(buffer.owner) is host.ZerosOp and not any(
            use.operation.is_before_in_block(launch.op) for use in buffer.uses
        )
        is_whole = f"{self.size} == {self.unit} * {launch.name(self.count)}"
        if self.is_all and is_fresh and launch.decide([is_whole]) is None:
            launch.leave_unfilled(buffer)
            return True
        return False

    def round(self) -> None:
        launch, form, is_fresh = self.launch, self.format, self.take_over_fill()
        blocks = launch.formula(f"max(1, ceil({launch.name(self.count)}, {_BLOCK}))")
        buffers = filter(None, (self.root, self.words, self.tops))
        arguments = [self.count, *map(launch.passed_as, buffers)]
        b = Builder.at_end(launch.follow_with("round", blocks, _BLOCK, arguments))
        count, target, table, *tops = b.block.args
        block, thread = (b.resize(b.id(kind, 0), i64) for kind in (gpu.BlockIdOp, gpu.ThreadIdOp))
        index = b.add(b.mul(block, _BLOCK), thread)

        def finish(b: Builder) -> None:
            words, element = (
                _words(b.offset(table, index, 8), count),
                b.offset(target, index, self.unit),
            )
            if tops:
                total = scaled_total(b, form, words, b.load(b.offset(tops[0], index, 4), i32))
            else:
                total = exact_total(b, form, words)

            def add(b: Builder) -> None:
                old = b.resize(b.load(element, form.kind), f64)
                b.store(b.resize(b.add(old, total), form.kind), element)

            if is_fresh:
                b.store(b.resize(total, form.kind), element)
            else:  # an element that got nothing may be a field of another type
                b.branch(b.compare("une", total, 0), add)

        b.branch(b.compare("slt", index, count), finish)
