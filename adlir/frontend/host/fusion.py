"""Fuses a Thrust transform into the reduction that reads its result, so that no array is written.

Before:  t = allocate n;  fill t;  launch produce(m, f, t);  launch sum(t)
After:   t = allocate n;  if m == n { launch sum_of_f() } else { fill t;  the two launches }

An array that is never touched takes no memory. This comes before any derivative, which so needs no
array either. The transform may itself read the results of others.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, OpResult, SSAValue

from adlir.dialects import mem
from adlir.dialects.signature import GEOMETRY
from adlir.frontend.host.launches import Device, Kernel
from adlir.frontend.host.pointers import Pointers
from adlir.frontend.host.requests import RequestOp, kind_of
from adlir.passes.analysis.memory import writes
from adlir.passes.support.builder import Builder
from adlir.passes.support.regions import erase
from adlir.passes.support.slices import slice_of
from adlir.passes.support.values import (
    ancestors,
    is_pointer,
    is_speculatable,
    is_within,
    loops_around,
    split_constant,
    text,
    walk,
)

_PRODUCER = "produce_kernel"
_READERS = ("sum_kernel", "fold_kernel", "segments_kernel")
_MOST_PRODUCERS = 8
_HARMLESS = (mem.OffsetOp, mem.AddressOp, arith.CmpiOp)


class _Temporary(NamedTuple):
    """An allocation that one launch writes."""

    allocation: Operation
    fills: list[Operation]
    launch: Operation


def fuse_transforms(body: Block, kernels: list[Kernel], device: Device) -> None:
    """Adds the fused kernels to those that the launches number."""
    names = [kernel.launched.name if kernel.is_ours else "" for kernel in kernels]
    for op in walk(body) if _PRODUCER in names else ():
        if kind_of(op) == "launch" and names[int(text(op, "detail"))] in _READERS:
            _Fusion(body, kernels, device, op).apply()


def _arguments(launch: Operation) -> list[SSAValue]:
    return list(launch.operands)[len(GEOMETRY) :]


class _Fusion:
    def __init__(
        self, body: Block, kernels: list[Kernel], device: Device, reader: Operation
    ) -> None:
        self.kernels, self.device, self.reader = kernels, device, reader
        self.pointers, self.ops = Pointers(body), walk(body)
        self.kernel, self.arguments = self.kernel_of(reader), _arguments(reader)
        self.absorbed: list[_Temporary] = []
        while len(self.absorbed) < _MOST_PRODUCERS and any(map(self.absorb, [*self.arguments])):
            pass

    def kernel_of(self, launch: Operation) -> Kernel:
        return self.kernels[int(text(launch, "detail"))]

    def roots(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        return {root for value in values for root in self.pointers.targets(value)}

    def absorb(self, argument: SSAValue) -> bool:
        root = split_constant(argument)[0]
        if not (is_pointer(root.type) and (found := self.temporary(root)) and self.may_wait(found)):
            return False
        pairs = zip(self.kernel.slots, self.arguments, strict=True)
        given = {slot.name: value for slot, value in pairs if root in self.roots([value])}
        if any(split_constant(value) != (root, 0) for value in given.values()):
            return False
        if fused := self.device.fused(self.kernel, self.kernel_of(found.launch), tuple(given)):
            self.kernel = fused
            self.arguments += _arguments(found.launch)[1:-1]
            self.absorbed.append(found)
        return fused is not None

    def temporary(self, root: SSAValue) -> _Temporary | None:
        """If nothing but the launches that are being fused reads it."""
        ours = [self.reader, *(found.launch for found in self.absorbed)]
        users = [op for op in self.ops if root in self.roots(op.operands)]
        users = [op for op in users if type(op) not in _HARMLESS and kind_of(op) != "release"]
        others = [op for op in users if op not in ours]
        kinds = list(map(kind_of, others))
        if (
            kinds != ["allocate", *["fill"] * (len(kinds) - 2), "launch"]
            or users[: len(others)] != others
        ):
            return None
        allocation, *fills, launch = others
        kernel, (*inputs, out) = self.kernel_of(launch), _arguments(launch)
        is_producer = kernel.is_ours and kernel.launched.name == _PRODUCER
        if (
            not is_producer
            or kernel.written != {kernel.slots[-1].name}
            or root in self.roots(inputs)
        ):
            return None
        is_sure = all(op.parent is allocation.parent for op in fills)
        if (
            split_constant(out) != (root, 0)
            or text(allocation, "detail") != "device"
            or not is_sure
        ):
            return None
        return _Temporary(allocation, fills, launch)

    def may_wait(self, found: _Temporary) -> bool:
        """Whether the producer can run where the reader does, as often, and on the same inputs."""
        launch, reader = found.launch, self.reader
        if launch.parent not in (op.parent for op in (reader, *ancestors(reader))):
            return False
        if loops_around(launch) != loops_around(reader) or not self.is_steady(found):
            return False
        inputs = self.roots(_arguments(launch)[:-1])
        between = self.ops[self.ops.index(launch) + 1 : self.ops.index(reader) + 1]
        changed = self.roots(value for op in between for value in self.changed_by(op))
        # An argument may be another, and so may a variable of the device that is named twice.
        symbols = {op.operands[0] for op in self.ops if kind_of(op) == "symbol"}
        return changed.isdisjoint(inputs | symbols) and all(type(r) is OpResult for r in changed)

    def is_steady(self, found: _Temporary) -> bool:
        """A loop that reuses the array must take the same arm in every turn."""
        loops = [
            loop for loop in loops_around(found.launch) if not loop.is_ancestor(found.allocation)
        ]
        count = _arguments(found.launch)[:1]
        return all(
            slice_of(count, lambda value: not is_within(value, loop), is_speculatable) is not None
            for loop in loops
        )

    def changed_by(self, op: Operation) -> Iterator[SSAValue]:
        if kind_of(op) == "launch":
            kernel = self.kernel_of(op)
            pairs = zip(kernel.slots, _arguments(op), strict=True)
            yield from (value for slot, value in pairs if slot.name in kernel.written)
            yield from self.pointers.roots if kernel.variables else ()
        elif kind_of(op) in ("copy", "fill", "release") or (
            isinstance(op, mem.Access) and writes(op)
        ):
            yield op.operands[0]

    def apply(self) -> None:
        if not self.absorbed:
            return
        b, reader, tests = Builder.before(self.reader), self.reader, []
        for allocation, _, launch in self.absorbed:
            element = self.kernel_of(launch).slots[-1].pointee
            assert element is not None
            nbytes = b.mul(_arguments(launch)[0], element.size)
            tests.append(b.compare("eq", nbytes, allocation.operands[1]))
        moved = {op for found in self.absorbed for op in (*found.fills, found.launch)}
        old = [*filter(moved.__contains__, self.ops), reader]
        self.kernels.append(self.kernel)

        def fused(b: Builder) -> None:
            operands = [*reader.operands[: len(GEOMETRY)], *self.arguments]
            b.emit(RequestOp, operands, kind="launch", detail=str(len(self.kernels) - 1))

        def apart(b: Builder) -> None:
            for op in old:
                b.copy(op, {})

        b.branch(reduce(b.and_, tests), fused, apart)
        for op in old:
            erase(op)
