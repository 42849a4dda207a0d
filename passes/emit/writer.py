"""LLVM IR as text: types, literals, instructions, branches and loops. It lowers no operation."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from itertools import count

from xdsl.ir import Attribute, Operation, SSAValue

from adlir.passes.support.values import bits, constant, is_float, is_pointer


def llvm_type(kind: Attribute) -> str:
    if is_float(kind):
        return {16: "i16", 32: "float", 64: "double"}[bits(kind)]
    return "ptr" if is_pointer(kind) else f"i{bits(kind)}"


def literal(value: SSAValue) -> str:
    kind, figure = value.type, constant(value)
    if not is_float(kind):
        return ("true" if figure else "false") if bits(kind) == 1 else str(figure)
    if bits(kind) == 16:
        return str(int.from_bytes(kind.pack([figure]), "little", signed=True))
    return f"0x{struct.pack('>d', figure).hex().upper()}"


class Unit:
    """The text of one LLVM module."""

    def __init__(self, ops: list[Operation]) -> None:
        self.ops = ops
        """Those of all its kernels."""
        self.declarations: dict[str, str] = {}
        self.lines: list[str] = []
        self.serials = count()


class Writer:
    """The body of one function. Types and values are their text."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.entry: list[str] = []
        """The lines of the entry block, where stack slots belong."""
        self.lines: list[str] = ["start:"]
        self.label = "start"

    def fresh(self, stem: str = "v") -> str:
        return f"{stem}{next(self.unit.serials)}"

    def line(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def value(self, instruction: str) -> str:
        name = f"%{self.fresh()}"
        self.line(f"{name} = {instruction}")
        return name

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def call(self, result: str, function: str, *arguments: str, attributes: str = "") -> str:
        """Each argument is a type and a value."""
        kinds = ", ".join(argument.partition(" ")[0] for argument in arguments)
        self.unit.declarations[function] = (
            f"declare {result} @{function}({kinds}) {attributes}".strip()
        )
        instruction = f"call {result} @{function}({', '.join(arguments)})"
        if result != "void":
            return self.value(instruction)
        self.line(instruction)
        return ""

    def choose(
        self, condition: str, kinds: Sequence[str], *sides: Callable[[], list[str]]
    ) -> list[str]:
        """An if and an else, each of which emits its code and returns its values."""
        labels, join = [self.fresh("then"), self.fresh("else")], self.fresh("join")
        self.line(f"br i1 {condition}, label %{labels[0]}, label %{labels[1]}")
        ends = []
        for label, side in zip(labels, sides, strict=True):
            self.begin(label)
            ends.append((side(), self.label))
            self.line(f"br label %{join}")
        self.begin(join)
        return [
            self.value(f"phi {kind} " + ", ".join(f"[{vs[k]}, %{label}]" for vs, label in ends))
            for k, kind in enumerate(kinds)
        ]

    def cycle(
        self,
        kinds: Sequence[str],
        inits: Sequence[str],
        body: Callable[[list[str]], tuple[str, list[str]]],
        unroll: int = 0,
    ) -> list[str]:
        """A do-while loop. `body` returns whether to go on, and the next values."""
        head, done, before = self.fresh("loop"), self.fresh("done"), self.label
        self.line(f"br label %{head}")
        self.begin(head)
        position, carried = len(self.lines), [f"%{self.fresh()}" for _ in kinds]
        again, nexts = body(carried)
        self.lines[position:position] = [
            f"  {name} = phi {kind} [{init}, %{before}], [{following}, %{self.label}]"
            for name, kind, init, following in zip(carried, kinds, inits, nexts, strict=True)
        ]
        hint = ""
        if unroll:
            node = f"!{next(self.unit.serials)}"
            how = (
                '!"llvm.loop.unroll.disable"'
                if unroll == 1
                else f'!"llvm.loop.unroll.count", i32 {unroll}'
            )
            self.unit.declarations[node] = f"{node} = distinct !{{{node}, !{{{how}}}}}"
            hint = f", !llvm.loop {node}"
        self.line(f"br i1 {again}, label %{head}, label %{done}{hint}")
        self.begin(done)
        return nexts
