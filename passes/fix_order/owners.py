"""Gives an owner to each element of a global buffer that the kernel does more than add to.

The owner is the last thread, or block, to read or write it in a rehearsal. It alone takes the
element's adjoint, and without a race it alone adds to it. An element that has none is a plain sum.
"""

from __future__ import annotations

from xdsl.dialects import gpu
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from adlir.dialects import ad, host, mem, simt
from adlir.passes.analysis.memory import Memory
from adlir.passes.fix_order.hazards import NAME, Claim, is_sum
from adlir.passes.fix_order.pointers import entry, is_atomic
from adlir.passes.fix_order.rehearsal import Rehearsal, rehearsal
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import erase
from adlir.passes.support.remarks import remark
from adlir.passes.support.values import accessed_type, size_of


def elect_owners(launch: Launch, claims: dict[SSAValue, Claim]) -> dict[SSAValue, list[Operation]]:
    """Returns the additions to elements that have no owner, by buffer."""
    if not claims:
        return {}
    extents = [*(launch.grid(axis) for axis in range(3)), *launch.op.operands[3:6]]
    are_few = launch.decide([f"{' * '.join(map(launch.name, extents))} < {2**32}"]) is None
    accesses = Memory(launch.body).by_root
    tables = [
        _Owners(launch, root, accesses[root], claim, i32 if are_few else i64)
        for root, claim in claims.items()
    ]
    with rehearsal(launch, "owners") as copy:
        for table in tables:
            table.note(copy)
    return {table.root: sums for table in tables if (sums := table.enforce())}


class _Owners:
    def __init__(
        self,
        launch: Launch,
        root: SSAValue,
        accesses: list[Operation],
        claim: Claim,
        kind: Attribute,
    ) -> None:
        self.launch = launch
        self.root = root
        self.accesses = accesses
        self.claim = claim
        self.kind = kind
        self.name = launch.label(root)
        self.unit = min(size_of(accessed_type(op)) for op in accesses if is_atomic(op))
        size = launch.bytes_in(root)
        total = launch.formula(f"{size_of(kind)} * ceil({size}, {self.unit})")
        buffer = launch.host.op(host.ZerosOp, total, to=mem.ptr, label=self.name)
        self.table = launch.add_argument(buffer, "owners")

    def identity(self, b: Builder) -> SSAValue:
        """Never zero, which stands for no owner."""
        number = b.const(0, self.kind)
        for axis in (2, 1, 0):
            extent, index = (b.id(kind, axis) for kind in (gpu.GridDimOp, gpu.BlockIdOp))
            number = b.add(b.mul(number, b.resize(extent, self.kind)), b.resize(index, self.kind))
        if not self.claim.by_block:
            size, rank = (b.resize(value, self.kind) for value in (b.block_size(), b.thread_rank()))
            number = b.add(b.mul(number, size), rank)
        return b.add(number, 1)

    def note(self, copy: Rehearsal) -> None:
        table, size = copy.arguments[self.table], size_of(self.kind)
        for op in (copy.ops[op] for op in self.accesses if not is_sum(op)):
            b = Builder.before(op)
            first = entry(b, op.operands[0], copy.arguments[self.root], self.unit, table, size)
            for k in range(-(-size_of(accessed_type(op)) // self.unit)):
                operands = [b.offset(first, k, size), self.identity(b)]
                b.emit(mem.AtomicOp, operands, [self.kind], kind="umax")

    def enforce(self) -> list[Operation]:
        table, sums = self.table, []
        for op in self.accesses:
            if not (is_sum(op) or (type(op) is ad.TakeOp and self.claim.has_rivals)):
                continue
            remark(op, NAME, f"{self.name} needs a rehearsal, to find the owner of each element")
            b = Builder.before(op)
            place = entry(b, op.operands[0], self.root, self.unit, table, size_of(self.kind))
            owner = b.load(place, self.kind)

            def add_to_unowned(b: Builder) -> None:
                cause = f"threads race on '{self.name}', so its gradient has no fixed value"
                is_taken = b.compare("ne", owner, 0)
                b.branch(is_taken, lambda b: b.emit(simt.TrapOp, cause=cause).results)
                if self.claim.is_visible:
                    sums.append(b.emit(ad.AccumulateOp, op.operands))

            def add(b: Builder) -> None:
                b.duplicate(op)

            is_mine = b.compare("eq", owner, self.identity(b))
            if is_sum(op):
                erase(op, *b.branch(is_mine, add, add_to_unowned))
            else:
                erase(op, *b.branch(is_mine, lambda b: b.duplicate(op)))
        return sums
