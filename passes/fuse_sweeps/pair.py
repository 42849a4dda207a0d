"""Decides whether a loop and its mirror image may, and should, become one."""

from __future__ import annotations

from itertools import takewhile

from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem, rt
from adlir.passes.analysis.cost import arithmetic_cost
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.proofs import Unproved, prove_private
from adlir.passes.analysis.memory import Memory, space_of, writes
from adlir.passes.analysis.sums import has_kept_sum, is_sum, linear_values
from adlir.passes.support.hosting import regions_of
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop
from adlir.passes.support.remarks import Unsuited
from adlir.passes.support.slices import slice_of
from adlir.passes.support.tapes import iteration_values, saves_of
from adlir.passes.support.values import (
    WAITS,
    is_pure,
    is_speculatable,
    is_within,
    number,
    size_of,
    walk,
)

MAX_STATE = 4
MAX_JACOBIAN = 256
"""The bytes of registers that a Jacobian may take."""
SAVE_COST = 80
"""The multiply-adds that take as long as writing a value to a tape and reading it back."""
SHORT_LOOP = 16
"""The tape of so few iterations stays in the cache."""


class Pair:
    """A forward loop and, later in the same block, its mirror image."""

    def __init__(self, launch: Launch, forward: Operation, mirror: Operation) -> None:
        self.launch = launch
        self.forward, self.mirror = Loop(forward), Loop(mirror)
        self.memory = Memory(launch.body)
        self.ops = walk(mirror)
        later = list(takewhile(lambda op: op is not mirror, _from(forward)))
        self.passed = [inner for op in later for inner in (op, *walk(op))]
        """What the mirror image is to overtake: the forward loop, and all between the two."""
        serial = number(forward, ad.FORWARD)
        tapes = (op for op in launch.body.ops if isinstance(op, ad.TapeOp))
        self.tapes = [op for op in tapes if serial in op.loop_numbers]
        if any(type(op) in WAITS for op in (*walk(forward), *self.ops)):
            raise Unsuited("its threads wait for each other")
        self.check_requests()
        if not self.tapes and has_kept_sum(launch, self.memory, self.forward):
            raise Unsuited(
                "the kernel's own sums must keep their order, and its gradient's need not"
            )
        if (iterations := iteration_values(self.mirror)) is None:
            raise Unsuited("it has been rewritten")
        self.iterations = iterations
        self.prelude = self.find_prelude(set(later))
        """What the mirror image needs of the operations between the loops."""
        indices = range(len(self.mirror.carried))
        self.state = [k for k in indices if not is_sum(self.mirror, k)]
        """The adjoints that one iteration hands to another."""
        self.linear: set[SSAValue] = set()
        if self.state:
            self.check_jacobian()
        self.check_memory()

    def check_requests(self) -> None:
        """Freed memory goes to any region, so no access to one overtakes any request."""
        if any(isinstance(op, rt.Request) for op in self.ops):
            raise Unsuited("it allocates, copies or launches")
        if any(isinstance(op, rt.Request) for op in self.passed):
            accesses = (op for op in self.ops if isinstance(op, mem.Access))
            roots = {root for op in accesses for root in self.memory.targets(op.operands[0])}
            if not roots.isdisjoint(regions_of(self.launch)):
                raise Unsuited("memory is allocated, freed or copied after it")

    def find_prelude(self, later: set[Operation]) -> list[Operation]:
        users = (op for op in self.ops if not any(r in self.iterations for r in op.results))
        needed = [v for op in users for v in op.operands if not is_within(v, self.mirror.op)]
        may_fail = any(type(op) is rt.FailOp for op in self.passed)
        is_safe = is_speculatable if may_fail else is_pure
        prelude = slice_of(
            needed,
            lambda value: value.owner not in later,
            lambda op: is_safe(op) or self.memory.is_constant(op),
        )
        if prelude is None:
            raise Unsuited("its derivative needs what comes after it")
        return prelude

    def check_jacobian(self) -> None:
        mirror, rows = self.mirror, len(self.state)
        if any(isinstance(op, mem.Access) and writes(op) for op in self.ops):
            raise Unsuited("it adds to gradients, and those terms depend on later iterations")
        linear = linear_values(mirror.carried, lambda use: use.operation is mirror.body.last_op)
        size = rows * sum(size_of(value.type) for value in mirror.carried)
        kinds = {value.type for value in mirror.carried}
        if linear is None or len(kinds) > 1 or rows > MAX_STATE or size > MAX_JACOBIAN:
            raise Unsuited("it carries too much from one iteration to the next")
        self.linear = linear
        adjoint = arithmetic_cost(op for op in self.ops if not linear.isdisjoint(op.results))
        gain = arithmetic_cost(self.ops) - adjoint + SAVE_COST * len(self.tapes)
        loss = (rows - 1) * adjoint + rows * rows * len(mirror.carried)
        if gain < loss or not self.tapes or (self.forward.trips or SHORT_LOOP + 1) <= SHORT_LOOP:
            raise Unsuited("its Jacobian would cost more than its tape")

    def check_memory(self) -> None:
        """The mirror image's accesses must commute with those they overtake, and each other."""
        inside, passed = set(self.ops), set(self.passed)
        if any(
            type(op) is ad.RestoreOp
            and op.operands[0].owner not in self.tapes
            and not passed.isdisjoint(saves_of(op.operands[0]))
            for op in self.ops
        ):
            raise Unsuited("its derivative needs what comes after it")
        has_waits = any(type(op) in WAITS for op in self.passed)
        for root, accesses in self.memory.by_root.items():
            mine = [op for op in accesses if op in inside]
            if not mine or root not in self.memory.written:
                continue
            if space_of(root) == "global" and _commute(accesses):
                continue
            if has_waits or not all(
                _commute([op, other]) or not self.memory.may_meet(op, other)
                for other in accesses
                if other in passed
                for op in mine
            ):
                raise Unsuited(f"{self.launch.label(root)} is also used after it")
            if not (_commute(mine) or self.is_disjoint(root, accesses)):
                raise Unsuited(f"its iterations may share elements of {self.launch.label(root)}")

    def is_disjoint(self, root: SSAValue, accesses: list[Operation]) -> bool:
        """Whether each address belongs to one iteration of one thread."""
        forms = Forms(self.launch)
        if space_of(root) != "global" or (counting := forms.counting(self.mirror.op)) is None:
            return False
        try:
            parts = prove_private(forms, root, accesses)
        except Unproved:
            return False
        inside = set(self.ops)
        return all(counting.counter in p.known or inside.isdisjoint(p.accesses) for p in parts)


def _from(op: Operation) -> list[Operation]:
    ops = list(op.parent.ops if op.parent else ())
    return ops[ops.index(op) :]


def _commute(accesses: list[Operation]) -> bool:
    return {type(op) for op in accesses} in ({ad.AccumulateOp}, {mem.LoadOp})
