"""What may decide which requests a host function makes, and with which integers and addresses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, OpResult, SSAValue

from adlir.dialects import mem, rt
from adlir.passes.analysis.memory import Memory, writes
from adlir.passes.support.regions import Loop, terminator, yielded
from adlir.passes.support.values import LOOPS, ancestors, is_float, is_pointer, walk


def steering(body: Block, memory: Memory) -> set[SSAValue]:
    """Numbers, and the buffers and regions whose contents do. A launch's reals decide nothing."""
    ops = walk(body)
    writers: dict[SSAValue, list[Operation]] = defaultdict(list)
    for op in ops:
        if isinstance(op, rt.CopyOp | rt.FillOp) or (isinstance(op, mem.Access) and writes(op)):
            for root in memory.targets(op.operands[0]):
                writers[root].append(op)

    def contents(pointer: SSAValue) -> Iterator[SSAValue]:
        for root in memory.targets(pointer).keys() - held:
            held.add(root)
            for op in writers[root]:
                yield from (*op.operands, *_control(op))
                if isinstance(op, rt.CopyOp):
                    yield from contents(op.source_region)

    requests = [op for op in ops if isinstance(op, rt.Request)]
    pending = [v for op in requests for v in (*op.operands, *_control(op)) if not is_float(v.type)]
    found, held = set[SSAValue](), set[SSAValue]()
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += _sources(value)
            if isinstance(value.owner, mem.Access):
                pending += contents(value.owner.operands[0])
    return {value for value in found if not is_pointer(value.type)} | held


def measured(values: Iterable[SSAValue], memory: Memory) -> set[SSAValue]:
    """The buffers whose addresses are among these values."""
    taken = (value.owner for value in values if isinstance(value.owner, mem.AddressOp))
    return {root for op in taken for root in memory.targets(op.pointer)}


def _control(op: Operation) -> list[SSAValue]:
    return [value for holder in ancestors(op) for value in _decided_by(holder)]


def _decided_by(holder: Operation) -> list[SSAValue]:
    if type(holder) is scf.WhileOp:
        return [terminator(holder.regions[0].block).operands[0]]
    return list(holder.operands[: {scf.IfOp: 1, scf.ForOp: 3}.get(type(holder), 0)])


def _sources(value: SSAValue) -> list[SSAValue]:
    op = value.op if isinstance(value, OpResult) else value.owner.parent_op()
    assert op is not None
    if type(op) in LOOPS:
        loop = Loop(op)
        ends = zip(loop.carried, op.results, loop.inits, loop.nexts, strict=True)
        return [*_decided_by(op), *(v for end in ends if value in end[:2] for v in end[2:])]
    if isinstance(value, OpResult):
        return [*op.operands, *(yielded(value) if type(op) is scf.IfOp else ())]
    return []
