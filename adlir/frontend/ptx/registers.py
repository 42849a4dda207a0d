"""The registers of one `asm` statement, as values, and one instruction's view of them."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects import arith, gpu
from xdsl.dialects.builtin import IntegerType, bf16, f16, f32, f64, i1, i32, i64
from xdsl.ir import Attribute, SSAValue

from adlir.dialects import mem, simt
from adlir.frontend.ptx.statements import Statement, malformed
from adlir.passes.support.builder import Builder
from adlir.passes.support.values import bits, constant, is_float, is_integer, is_pointer

TYPES: dict[str, Attribute] = {"pred": i1, "f16": f16, "bf16": bf16, "f32": f32, "f64": f64}
TYPES |= {f"{sign}{n}": IntegerType(n) for sign in "bus" for n in (8, 16, 32, 64)}
_INDICES = {"tid": gpu.ThreadIdOp, "ctaid": gpu.BlockIdOp}
_INDICES |= {"ntid": gpu.BlockDimOp, "nctaid": gpu.GridDimOp}


class Unknown(Exception):
    """An instruction, or a form of one, whose meaning we do not spell out."""


@dataclass(eq=False)
class Register:
    type: Attribute
    value: SSAValue | None = None
    """In the type that it was made with, so that a float or a pointer stays one through moves."""


def special(b: Builder, name: str) -> SSAValue | None:
    """A special register that follows from the thread's indices."""
    if index := re.fullmatch(r"%(n?tid|n?ctaid)\.([xyz])", name):
        return b.id(_INDICES[index[1]], "xyz".index(index[2]))
    if mask := re.fullmatch(r"%lanemask_(eq|lt|le|ge|gt)", name):
        bit = b.op(arith.ShLIOp, b.const(1, i32), b.lane())
        below = b.sub(bit, 1) if mask[1] in ("lt", "ge") else b.or_(b.sub(bit, 1), bit)
        return bit if mask[1] == "eq" else below if mask[1][0] == "l" else b.not_(below)
    if name == "%warpid":
        return b.div(b.thread_rank(), simt.WARP)
    if name == "WARP_SZ":
        return b.const(simt.WARP, i32)
    return b.lane() if name == "%laneid" else None


def as_type(b: Builder, value: SSAValue, kind: Attribute, signed: bool = False) -> SSAValue:
    """The same bits, cut or extended at the top."""
    if value.type == kind:
        return value
    if is_pointer(value.type):
        value = b.op(mem.AddressOp, value, to=i64)
    elif is_float(value.type):
        value = b.op(arith.BitcastOp, value, to=IntegerType(bits(value.type)))
    value = b.resize(value, IntegerType(bits(kind)), signed)
    return b.op(arith.BitcastOp, value, to=kind) if is_float(kind) else value


def _literal(text: str, kind: Attribute) -> float:
    if match := re.fullmatch(r"([-+]?)0(?:[fF]([\da-fA-F]{8})|[dD]([\da-fA-F]{16}))", text):
        raw = bytes.fromhex(match[2] or match[3])
        if not is_float(kind):
            return int.from_bytes(raw, "big")
        return float(struct.unpack(">f" if match[2] else ">d", raw)[0]) * int(f"{match[1]}1")
    if is_float(kind):
        return float(text)
    return int(text.removesuffix("U"), 8 if re.fullmatch(r"-?0\d+U?", text) else 0)


class Step:
    """An instruction being translated. Each of its modifiers must be taken, or it is `Unknown`."""

    def __init__(
        self,
        b: Builder,
        statement: Statement,
        registers: dict[str, Register],
        pointer_from: Callable[[Builder, SSAValue], SSAValue],
    ) -> None:
        self.b = b
        self.statement = statement
        self.opcode, *self.modifiers = statement.name.split(".")
        self.registers = registers
        self.pointer_from = pointer_from
        self.results: dict[Register, SSAValue] = {}

    def take(self, *choices: str) -> str:
        """The first modifier that matches one of these patterns, or ""."""
        found = next((m for m in self.modifiers if re.fullmatch("|".join(choices), m)), "")
        if found:
            self.modifiers.remove(found)
        return found

    def take_type(self) -> tuple[Attribute, bool]:
        """And whether it is signed."""
        if not (name := self.take(*TYPES)):
            raise Unknown
        return TYPES[name], name[0] == "s"

    def operands(self, count: int) -> list[str]:
        if self.modifiers:
            raise Unknown
        if len(self.statement.operands) != count:
            raise malformed(self.statement, f"needs {count} operands")
        return self.statement.operands

    def register(self, name: str) -> Register:
        if name not in self.registers:
            name = re.sub(r"^\$", "%", name)
            raise malformed(
                self.statement, f"uses '{name}', which is not declared or not supported"
            )
        return self.registers[name]

    def raw(self, text: str, kind: Attribute) -> SSAValue:
        """An operand of at least the size of `kind`, in its own type."""
        if text.startswith("!"):
            return self.b.not_(self.read(text[1:], i1))
        if re.match(r"[-+.\d]", text):
            try:
                if (number := _literal(text, kind)) != number and len(text) == 2 + bits(kind) // 4:
                    kind = IntegerType(bits(kind))  # as a float, a NaN would lose its bits
                return self.b.const(_literal(text, kind), kind)
            except (ValueError, OverflowError):
                raise malformed(self.statement) from None
        if text not in self.registers and (value := special(self.b, text)):
            return value
        register = self.register(text)
        value = register.value or self.b.zero(register.type)
        if is_integer(value.type) and is_integer(kind) and constant(value) is not None:
            return self.b.const(constant(value), kind)
        self._check_size(register, kind)
        return value

    def read(self, text: str, kind: Attribute) -> SSAValue:
        return as_type(self.b, self.raw(text, kind), kind)

    def write(self, text: str, value: SSAValue, signed: bool = False) -> None:
        if text == "_":
            return
        register = self.register(text)
        if not is_pointer(value.type):
            self._check_size(register, value.type)
            if bits(value.type) < bits(register.type):
                value = as_type(self.b, value, IntegerType(bits(register.type)), signed)
        self.results[register] = value

    def _check_size(self, register: Register, kind: Attribute) -> None:
        have, need = bits(register.type), bits(kind)
        may_be_wider = need > 1 and self.opcode in ("ld", "ldu", "st", "cvt")
        if have < need or (have > need and not may_be_wider):
            raise malformed(self.statement, f"has an operand of {have} bits where it needs {need}")


def members(text: str) -> list[str]:
    """Those of a vector such as `{a,b}`."""
    return text.strip("{}").split(",")
