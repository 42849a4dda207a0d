"""Turns the pointers to placed buffers into numbers, and requests into operations of `rt`."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation

from adlir.dialects import mem, rt
from adlir.dialects.hosted import region_name
from adlir.dialects.signature import GEOMETRY, Layout
from adlir.frontend.host.regions import Regions
from adlir.frontend.host.requests import RequestOp, kind_of
from adlir.frontend.llvm.copies import CopyOp, split_copy
from adlir.passes.analysis.memory import ROOTS, declared_size
from adlir.passes.support.builder import Builder, Renaming
from adlir.passes.support.launch import identifier
from adlir.passes.support.values import LOOPS, is_pointer, text


class Addressing:
    """Builds `body`, a copy of a function's, with one more argument for each region."""

    def __init__(self, old: Block, regions: Regions, layouts: Mapping[SSAValue, Layout]) -> None:
        self._regions, self._layouts = regions, layouts
        self._new: Renaming = {}
        self._first = len(old.args)
        self.body = Block(arg_types=old.arg_types)
        b = Builder.at_start(old)
        b = Builder(self.body, None, b.location)
        for given, argument in zip(old.args, self.body.args, strict=True):
            argument.name_hint = given.name_hint
            is_placed = regions.is_address(given)
            self._new[given] = b.op(mem.AddressOp, argument, to=i64) if is_placed else argument
            if is_placed:
                self._region(given)
        self._copy(b, old)

    @property
    def count(self) -> int:
        return len(self.body.args) - self._first

    def _numbered(self, number: int) -> SSAValue:
        while self.count <= number:
            name = identifier(region_name(self.count))
            self.body.insert_arg(mem.ptr, len(self.body.args)).name_hint = name.replace("_", "")
        return self.body.args[self._first + number]

    def _region(self, pointer: SSAValue) -> SSAValue:
        return self._numbered(self._regions.of(pointer))

    def _type(self, value: SSAValue) -> Attribute:
        return i64 if self._regions.is_address(value) else value.type

    def _like(self, b: Builder, value: SSAValue, other: SSAValue) -> SSAValue:
        """A pointer that leads nowhere may take the place of a plain one."""
        new = self._new[value]
        return new if new.type == self._type(other) else b.offset(b.zero(mem.ptr), new)

    def _copy(self, b: Builder, block: Block) -> None:
        for op in block.ops:
            if type(op) is RequestOp:
                self._request(b.at(op), op)
            elif op.regions or type(op) in (scf.YieldOp, scf.ConditionOp):
                self._control(b.at(op), op)
            elif any(is_pointer(value.type) for value in (*op.operands, *op.results)):
                self._new.update(zip(op.results, self._on_pointers(b.at(op), op), strict=True))
            else:
                b.copy(op, self._new)

    def _control(self, b: Builder, op: Operation) -> None:
        holder = op if op.regions else op.parent_op()
        assert holder is not None and isinstance(op, IRDLOperation)
        results = () if type(op) is scf.IfOp else holder.results
        start = len(op.operands) - len(results)
        operands = [self._new[value] for value in op.operands[:start]]
        operands += [
            self._like(b, *pair) for pair in zip(op.operands[start:], results, strict=True)
        ]
        blocks = []
        for region in op.regions:
            old = region.block.args
            kinds = [*region.block.arg_types]
            if type(op) in LOOPS:
                kinds[len(old) - len(results) :] = map(self._type, results)
            inner = b.nested(kinds)
            self._new.update(zip(old, inner.block.args, strict=True))
            self._copy(inner, region.block)
            blocks.append(inner.block)
        new = b.emit(type(op), operands, [*map(self._type, op.results)], blocks)
        new.attributes.update(op.attributes)
        self._new.update(zip(op.results, new.results, strict=True))

    def _on_pointers(self, b: Builder, op: Operation) -> list[SSAValue]:
        operands, is_address = [self._new[v] for v in op.operands], self._regions.is_address
        if type(op) is mem.NullOp:
            return [b.const(0, i64)]
        if type(op) in ROOTS and is_address(op.results[0]):
            return [self._place(b, op)]
        if type(op) is mem.OffsetOp and is_address(op.base):
            return [b.add(*operands)]
        if type(op) is mem.AddressOp and is_address(op.pointer):
            return operands
        if type(op) is arith.SelectOp:
            return [b.select(operands[0], *(self._like(b, v, op.result) for v in op.operands[1:]))]
        kinds = [*map(self._type, op.results)]
        if isinstance(op, mem.Access) and not self._regions.pointers.targets(op.operands[0]):
            b.emit(rt.FailOp, cause="this pointer is null, or was never set")
            return [b.zero(kind) for kind in kinds]
        if isinstance(op, mem.Access) and is_address(op.operands[0]):
            operands[0] = b.op(mem.OffsetOp, self._region(op.operands[0]), operands[0])
        assert isinstance(op, IRDLOperation)
        return [*b.emit(type(op), operands, kinds, (), **op.properties).results]

    def _place(self, b: Builder, op: Operation) -> SSAValue:
        root = op.results[0]
        if any(kind_of(use.operation) in ("allocate", "symbol") for use in root.uses):
            return b.const(0, i64)  # until that request, which comes next
        size, region = b.const(declared_size(op), i64), self._region(root)
        address = b.emit(rt.AllocateOp, [region, size], [i64], space="stack").results[0]
        if isinstance(op, mem.TableOp):
            table = b.emit(mem.TableOp, (), [mem.ptr], (), **op.properties).results[0]
            operands = [b.op(mem.OffsetOp, region, address), table, size]
            split_copy(b.emit(CopyOp, operands, kind="memcpy", aligns=[1, 1]), self._layouts[root])
        return address

    def _request(self, b: Builder, op: Operation) -> None:
        kind, detail = kind_of(op), text(op, "detail")
        first, *rest = (self._new[value] for value in op.operands)
        if kind == "launch":
            reached = [*map(self._numbered, self._regions.reached_by(op))]
            values = [first, *rest]
            geometry, arguments = values[: len(GEOMETRY)], values[len(GEOMETRY) :]
            b.insert(
                rt.LaunchOp.of(int(detail), geometry, arguments, reached)
            ).location = b.location
            return
        region = self._region(op.operands[0])
        if kind == "allocate":
            made = b.emit(rt.AllocateOp, [region, *rest], [i64], space=detail)
            self._new[op.operands[0]] = made.results[0]
        elif kind == "symbol":
            made = b.emit(rt.SymbolOp, [region], [i64], variable=int(detail))
            self._new[op.operands[0]] = made.results[0]
        elif kind == "release":
            b.emit(rt.ReleaseOp, [region, first], space=detail)
        elif kind == "copy":
            b.emit(rt.CopyOp, [region, first, self._region(op.operands[1]), *rest], [i64])
        else:
            b.emit(rt.FillOp, [region, first, rest[1], rest[0]], [i64])
