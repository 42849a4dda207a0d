"""Lowers LLVM's instructions one by one. A struct or vector becomes a tuple of its scalars."""

from __future__ import annotations

from math import gcd
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType, UnitAttr, i64
from xdsl.ir import Attribute, SSAValue

from adlir.dialects import mem
from adlir.dialects.signature import is_real
from adlir.errors import AdlirError
from adlir.frontend.llvm.addresses import pointer_from
from adlir.frontend.llvm.buffers import Buffers
from adlir.frontend.llvm.calls import lower_call
from adlir.frontend.llvm.debug_info import DebugInfo
from adlir.frontend.llvm.markers import lower_marker
from adlir.frontend.llvm.syntax import CASTS, Instruction, ModuleText, Type, Unsupported, Value
from adlir.frontend.ptx import lower_asm
from adlir.passes.rules.scalar import call
from adlir.passes.support.builder import CONTRACT, DERIVED, Builder
from adlir.passes.support.values import (
    constant,
    is_pointer,
    location,
    place_at,
    size_of,
    type_of,
)

Scalars = tuple[SSAValue, ...]
Variables = dict[str, Scalars]

_BINARY = {
    **{"add": arith.AddiOp, "sub": arith.SubiOp, "mul": arith.MuliOp, "shl": arith.ShLIOp},
    **{"sdiv": arith.DivSIOp, "udiv": arith.DivUIOp, "srem": arith.RemSIOp, "urem": arith.RemUIOp},
    **{"and": arith.AndIOp, "or": arith.OrIOp, "xor": arith.XOrIOp},
    **{"ashr": arith.ShRSIOp, "lshr": arith.ShRUIOp},
    **{"fadd": arith.AddfOp, "fsub": arith.SubfOp, "fmul": arith.MulfOp, "fdiv": arith.DivfOp},
}
_CASTS = {
    **{"trunc": arith.TruncIOp, "zext": arith.ExtUIOp, "sext": arith.ExtSIOp},
    **{"fptrunc": arith.TruncFOp, "fpext": arith.ExtFOp, "bitcast": arith.BitcastOp},
    **{"fptoui": arith.FPToUIOp, "fptosi": arith.FPToSIOp},
    **{"uitofp": arith.UIToFPOp, "sitofp": arith.SIToFPOp},
}
_NO_SIGNED_WRAP = arith.IntegerOverflowAttr([arith.IntegerOverflowFlag.NSW])


def _types(kind: Type) -> list[Attribute]:
    return [type_of(scalar) for _, scalar in kind.scalars()]


class Lowering:
    def __init__(self, module: ModuleText, debug: DebugInfo, buffers: Buffers) -> None:
        self.module = module
        self.debug = debug
        self.buffers = buffers

    def located(self, b: Builder, debug: str) -> Builder:
        place = self.debug.place(debug)
        return Builder(b.block, b.anchor, location(place)) if place else b

    def lower(self, b: Builder, instruction: Instruction, variables: Variables) -> None:
        b = self.located(b, instruction.debug)
        try:
            variables[instruction.name] = self.compute(b, instruction, variables)
        except Unsupported as problem:
            raise AdlirError(problem.args[0], place_at(b.location), *problem.args[1:]) from None

    def operand(self, b: Builder, value: Value, variables: Variables) -> Scalars:
        data = value.data
        if isinstance(data, str):
            try:
                return variables[data] if data[0] == "%" else (self.buffers.variable(b, data),)
            except Unsupported as problem:
                raise AdlirError(problem.args[0], place_at(b.location), *problem.args[1:]) from None
        if isinstance(data, Instruction):
            return self.compute(b, data, variables)
        if isinstance(data, int) and value.type.scalar == "ptr":  # the number of a function
            return (b.offset(b.zero(mem.ptr), data),)
        if isinstance(data, int) and is_real(value.type.scalar):
            word = b.const(data, IntegerType(8 * value.type.size))
            return (b.op(arith.BitcastOp, word, to=type_of(value.type.scalar)),)
        if isinstance(data, tuple):
            return tuple(scalar for member in data for scalar in self.operand(b, member, variables))
        return tuple(
            b.zero(kind) if data is None else b.const(data, kind) for kind in _types(value.type)
        )

    def compute(self, b: Builder, instruction: Instruction, variables: Variables) -> Scalars:
        opcode, kind, words = instruction.opcode, instruction.type, instruction.words
        if opcode == "call":
            callee, *rest = instruction.operands
            arguments = [scalar for value in rest for scalar in self.operand(b, value, variables)]
            if (results := lower_marker(b, str(callee.data), arguments, _types(kind))) is not None:
                return results
            return lower_call(b, self.module, instruction, str(callee.data), arguments)
        operands = [self.operand(b, value, variables) for value in instruction.operands]
        if opcode == "asm":
            arguments = [scalar for scalars in operands for scalar in scalars]
            return lower_asm(b, words[0], words[1], arguments, _types(kind), pointer_from)
        if opcode == "alloca":
            if operands:
                raise Unsupported("an array whose size is not a constant is not supported")
            return (self.buffers.local(b, kind, instruction.name),)
        if opcode in ("load", "store"):
            return _access(b, instruction, *operands)
        if opcode == "getelementptr":
            return (_address(b, kind, *(scalars[0] for scalars in operands)),)
        if opcode in ("extractvalue", "insertvalue", "extractelement", "insertelement"):
            path = [int(word) for word in words] or [constant(operands.pop()[0])]
            if None in path:
                raise Unsupported("a vector's element must be chosen by a constant")
            start, end = _span(kind, path)
            whole = operands[0]
            return (
                whole[start:end]
                if len(operands) == 1
                else whole[:start] + operands[1] + whole[end:]
            )
        if opcode == "select" and len(operands[0]) == 1:
            return tuple(b.select(operands[0][0], x, y) for x, y in zip(*operands[1:], strict=True))
        if opcode in CASTS:
            return _cast(b, opcode, operands[0], _types(kind))
        return tuple(_scalar(b, opcode, words, *scalars) for scalars in zip(*operands, strict=True))


def _scalar(b: Builder, opcode: str, words: list[str], *operands: SSAValue) -> SSAValue:
    if opcode in _BINARY:
        flags: dict[str, Any] = {"fastmath": CONTRACT} if "contract" in words else {}
        if "arcp" in words:
            flags["fastmath"] = DERIVED
        if "nsw" in words:
            flags["overflowFlags"] = _NO_SIGNED_WRAP
        return b.op(_BINARY[opcode], *operands, **flags)
    if opcode in ("icmp", "fcmp"):
        x, y = (b.op(mem.AddressOp, v, to=i64) if is_pointer(v.type) else v for v in operands)
        return b.compare(words[-1], x, y)
    if opcode == "both":  # of the flow graph; a word of "1" negates its condition
        return b.and_(*(b.not_(c) if w == "1" else c for c, w in zip(operands, words, strict=True)))
    if opcode == "select":
        return b.select(*operands)
    if opcode == "fneg":
        return b.op(arith.NegfOp, *operands)
    if opcode == "frem":
        return call(b, "fmod", *operands)
    if opcode == "freeze":
        return operands[0]
    raise Unsupported("this construct is not supported")


def _cast(b: Builder, opcode: str, source: Scalars, kinds: list[Attribute]) -> Scalars:
    if opcode == "inttoptr":
        return (pointer_from(b, source[0]),)
    if opcode == "ptrtoint":
        return (b.resize(b.op(mem.AddressOp, source[0], to=i64), kinds[0]),)
    if [value.type for value in source] == kinds:
        return source
    if len(source) != len(kinds):
        raise Unsupported("a cast between vectors of different lengths is not supported")
    return tuple(b.op(_CASTS[opcode], v, to=kind) for v, kind in zip(source, kinds, strict=True))


def _span(kind: Type, path: list[int]) -> tuple[int, int]:
    """Which of the scalars of `kind` make up the member at `path`."""
    start = 0
    for index in path:
        start += sum(len(_types(kind.member(k)[1])) for k in range(index))
        kind = kind.member(index)[1]
    return start, start + len(_types(kind))


def _address(b: Builder, kind: Type, pointer: SSAValue, *indices: SSAValue) -> SSAValue:
    pointer = b.offset(pointer, indices[0], kind.size) if indices else pointer
    for index in indices[1:]:
        if kind.length is None or constant(index) is not None:
            offset, kind = kind.member(constant(index))
            pointer = b.offset(pointer, offset)
            continue
        length, kind = kind.length, kind.members[0]
        at_most = (length - 1) * kind.size if length > 1 else None
        pointer = b.op(
            mem.OffsetOp, pointer, b.mul(b.resize(index, i64), kind.size), at_most=at_most
        )
    return pointer


def _access(b: Builder, instruction: Instruction, *operands: Scalars) -> Scalars:
    if "atomic" in instruction.words:
        raise Unsupported("C++ atomics are not supported", "use CUDA's atomic functions")
    volatile = UnitAttr() if "volatile" in instruction.words else None
    loaded = []
    for k, (offset, scalar) in enumerate(instruction.type.scalars()):
        pointer, kind = b.offset(operands[-1][0], offset), type_of(scalar)
        align = gcd(instruction.aligns[0], offset)
        flags = {"align": None if align == size_of(kind) else align, "volatile": volatile}
        if len(operands) == 1:
            loaded.append(b.load(pointer, kind, **flags))
        else:
            b.store(operands[0][k], pointer, **flags)
    return tuple(loaded)
