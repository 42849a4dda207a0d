"""Gives each thread the work of several, so that it can move 16 bytes at a time."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects import gpu
from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.dialects.signature import VECTOR_BYTES
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.ranges import no_wrap_conditions
from adlir.passes.analysis.memory import Memory, space_of
from adlir.passes.simplify import simplify
from adlir.passes.support.builder import INDEX, Builder, Renaming, Values
from adlir.passes.support.launch import POOLED, KernelPass, Launch
from adlir.passes.support.regions import (
    arms,
    body_ops,
    branches_around,
    erase,
    keep_rolled,
    move_before,
    terminator,
)
from adlir.passes.support.remarks import Unsuited, remark
from adlir.passes.support.values import (
    BARRIERS,
    LOOPS,
    accessed_type,
    axis,
    is_computable,
    size_of,
    walk,
)

NAME = "coarsen"
IN_FLIGHT = 64
"""Bytes of loads a thread that hide the latency. More only cost registers."""
MAX_OPS = 600


@dataclass(frozen=True)
class CoarsenPass(KernelPass):
    """Merge neighbouring threads whose accesses are neighbours too.

    Before:  if %i < %n { store f(load %x[%i]), %y[%i] }
    After:   if all four are in range and aligned { 16-byte load;  f four times;  16-byte store }
             else { the original, four times }

    Threads that never wait for each other may run in any order, so also in one thread.
    """

    name = NAME

    def run(self, launch: Launch) -> None:
        try:
            coarsener = _Coarsener(launch)
        except Unsuited as reason:
            remark(launch.kernel, NAME, f"accesses are not vectorised: {reason}")
            return
        for op in coarsener.vectors:
            remark(op, NAME, f"vectorised: each thread handles {coarsener.factor} elements")
        coarsener.apply()
        simplify(launch)


class _Coarsener:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.vectors: list[Operation] = []
        self.guards: dict[Operation, bool] = {}
        """The branches around the vectorised accesses, and the arm that holds them."""
        ops = walk(launch.thread_body)
        waits = (*BARRIERS, simt.WarpOp, simt.ActiveMaskOp, simt.FenceOp)
        if any(isinstance(op, waits) for op in ops):
            raise Unsuited("its threads work together")
        if len(ops) > MAX_OPS or any(type(op) in (*LOOPS, ad.SaveOp) for op in ops):
            raise Unsuited("each thread has enough to do")
        if launch.block_shape is None or launch.block_shape[0] % 4:
            raise Unsuited("the block's width is no known multiple of 4")
        memory, forms, conditions = Memory(launch.body), Forms(launch), []
        for op in ops:
            if isinstance(op, mem.Access):
                conditions += self.classify(op, memory, forms)
        if not self.vectors:
            raise Unsuited("no access moves with threadIdx.x")
        if launch.decide(conditions) is not None:
            raise Unsuited("the index arithmetic may wrap around")
        sizes = [size_of(accessed_type(op)) for op in self.vectors]
        loaded = sum(size for size, op in zip(sizes, self.vectors, strict=True) if op.results)
        self.factor = 4 if min(sizes) <= 4 and 4 * loaded <= IN_FLIGHT else 2

    def classify(self, op: Operation, memory: Memory, forms: Forms) -> list[str]:
        """Notes whether `op` is to be vectorised, and returns the conditions for that."""
        spaces = {space_of(root) for root in memory.targets(op.operands[0])}
        owners = (root.owner for root in memory.targets(op.operands[0]))
        is_pooled = all(isinstance(o, Operation) and POOLED in o.attributes for o in owners)
        if spaces == {"table"} or (spaces == {"local"} and is_pooled):
            return []
        base, offset = forms.address(op.operands[0])
        if (
            spaces != {"global"}
            or base is not memory.only_root(base)
            or "volatile" in op.properties
        ):
            raise Unsuited("it keeps arrays or pointers of its own")
        if any(digit.kind != "index" for digit in offset.digits):
            raise Unsuited("an address is not linear in the thread's index")
        if forms.threads[0] not in offset.digits:
            return []
        size = size_of(accessed_type(op))
        if offset.digits[forms.threads[0]] != size or type(op) not in (mem.LoadOp, mem.StoreOp):
            raise Unsuited(
                "neighbouring threads do not make plain accesses to neighbouring elements"
            )
        if offset.base.terms.get((), 0) % min(VECTOR_BYTES, 4 * size):
            raise Unsuited("an access is shifted off alignment")
        for branch, is_then in branches_around(op):
            is_one_arm = self.guards.setdefault(branch, is_then) == is_then
            if not (is_one_arm and is_computable(branch.operands[0])):
                raise Unsuited("an access depends on a branch that is no bounds test")
        if (conditions := no_wrap_conditions(op, forms)) is None:
            raise Unsuited("an address depends on data")
        if not is_computable(op.operands[0]):
            raise Unsuited("an address is not linear in the thread's index")
        self.vectors.append(op)
        return conditions

    def apply(self) -> None:
        launch, factor = self.launch, self.factor
        assert launch.block_shape is not None
        width = launch.block_shape[0]
        blocks = launch.detach_grid()
        body, grid = blocks.body.block, blocks.x
        fewer = launch.formula(f"ceil({launch.name(launch.grid(0))}, {factor})", i32)
        blocks.operands[0] = launch.add_argument(fewer, "coarse_grid")
        launched = launch.name(launch.op.operands[0])
        launch.op.operands[0] = launch.formula(f"min({launched}, {launch.name(fewer)})")

        old = body_ops(body)
        ids = [
            op for op in walk(body) if type(op) in (gpu.ThreadIdOp, gpu.BlockIdOp, gpu.GridDimOp)
        ]
        b = Builder.at_end(body).nested()
        first = b.mul(b.id(gpu.ThreadIdOp, 0), factor)
        block = b.add(b.mul(b.id(gpu.BlockIdOp, 0), factor), b.div(first, width))
        thread = b.rem(first, width)

        def impersonate(b: Builder, k: SSAValue | int) -> Renaming:
            new: dict[type[Operation], SSAValue]
            new = {gpu.ThreadIdOp: b.add(thread, k), gpu.BlockIdOp: block, gpu.GridDimOp: grid}
            return {op.results[0]: b.resize(new[type(op)], INDEX) for op in ids if axis(op) == 0}

        def together(b: Builder) -> None:
            self.jam(b, body, [impersonate(b, k) for k in range(factor)])

        def one_by_one(b: Builder) -> None:
            def single(b: Builder, k: SSAValue, _: Values) -> None:
                b.copy_body(body, impersonate(b, k))

            keep_rolled(b.loop((0, b.const(factor, i32), 1), (), single))

        def work(b: Builder) -> None:
            b.branch(
                self.is_regular(b, [impersonate(b, k) for k in range(factor)]), together, one_by_one
            )

        b.branch(b.compare("ult", block, grid), work)
        for op in reversed(old):
            erase(op)
        for op in list(b.block.ops):
            move_before(op, terminator(body))

    def is_regular(self, b: Builder, threads: list[Renaming]) -> SSAValue:
        """Whether all the merged threads reach every vectorised access, and those are aligned."""
        holds = b.const(True, i1)
        for branch, is_then in self.guards.items():
            for renaming in threads:
                condition = b.recompute(branch.operands[0], renaming)
                holds = b.and_(holds, condition if is_then else b.not_(condition))
        stray = b.const(0, i64)
        for op in self.vectors:
            address = b.op(mem.AddressOp, b.recompute(op.operands[0], threads[0]), to=i64)
            stray = b.or_(stray, b.and_(address, self.alignment(op) - 1))
        return b.and_(holds, b.compare("eq", stray, 0))

    def alignment(self, op: Operation) -> int:
        return min(VECTOR_BYTES, self.factor * size_of(accessed_type(op)))

    def jam(self, b: Builder, block: Block, threads: list[Renaming]) -> None:
        """Interleaves the threads. The back end joins adjacent accesses whose first is aligned."""
        for op in body_ops(block):
            if op in self.guards:
                arm = arms(op)[not self.guards[op]]
                self.jam(b, arm, threads)
                for renaming in threads:
                    ends = [renaming.get(value, value) for value in terminator(arm).operands]
                    renaming.update(zip(op.results, ends, strict=True))
            elif op in self.vectors:
                size, start = size_of(accessed_type(op)), threads[0][op.operands[0]]
                for k, renaming in enumerate(threads):
                    align = None if k * size % self.alignment(op) else self.alignment(op)
                    pointer = b.offset(start, k * size)
                    if op.results:
                        renaming[op.results[0]] = b.at(op).load(
                            pointer, accessed_type(op), align=align
                        )
                    else:
                        b.at(op).store(
                            renaming.get(op.operands[1], op.operands[1]), pointer, align=align
                        )
            else:
                for renaming in threads:
                    b.copy(op, renaming)
