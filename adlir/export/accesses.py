"""Pointers and accesses in C++.

The IR's pointers have no type. A buffer that is accessed as one type gets that type here, so that
its accesses read `x[i]`. Any other is bytes, and is read and written by `memcpy`.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.ir import Attribute, Operation, SSAValue

from adlir.dialects import ad, mem
from adlir.export import syntax
from adlir.export.arithmetic import with_sign
from adlir.export.syntax import ATOM, SUM, UNARY, Expr, binary, c_type, call
from adlir.passes.analysis.memory import Memory, space_of
from adlir.passes.emit.gpu import check_atomic
from adlir.passes.support.values import (
    accessed_type,
    bits,
    constant,
    is_float,
    is_pointer,
    number,
    producer,
    refusal,
    size_of,
    text,
)

_ATOMICS = {
    **{"add": "Add", "xchg": "Exch", "min": "Min", "max": "Max", "umin": "Min", "umax": "Max"},
    **{"and": "And", "or": "Or", "xor": "Xor", "uinc_wrap": "Inc", "udec_wrap": "Dec"},
}


class Accesses:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self._elements: dict[SSAValue, Attribute | None] = {}
        for root, ops in memory.by_root.items():
            kinds = {accessed_type(op) for op in ops}
            kind = kinds.pop() if len(kinds) == 1 else None
            is_packed = kind and any(number(op, "align", 16) < size_of(kind) for op in ops)
            self._elements[root] = None if not kind or is_packed or is_pointer(kind) else kind

    def element(self, pointer: SSAValue) -> Attribute | None:
        kinds = {self._elements.get(root) for root in self.memory.targets(pointer)}
        return kinds.pop() if len(kinds) == 1 else None

    def type_of(self, pointer: SSAValue) -> str:
        kind, roots = self.element(pointer), self.memory.targets(pointer)
        is_const = all(root not in self.memory.written for root in roots) and all(
            space_of(root) in ("global", "table") for root in roots
        )
        return f"{'const ' * (is_const and bool(roots))}{c_type(kind) if kind else 'char'}*"

    def subscript(self, op: Operation) -> tuple[SSAValue | None, int, str]:
        """An offset as a value times a number of elements, and that value's sign if it is narrow.

        With no elements, the value is in bytes.
        """
        amount, kind = op.operands[1], self.element(op.results[0])
        size = size_of(kind) if kind else 1
        if constant(amount) is not None and not constant(amount) % size:
            return None, constant(amount) // size, ""
        scaling, factor = producer(amount, arith.MuliOp), size if size == 1 else 0
        if scaling and (step := constant(scaling.operands[1])) and not step % size:
            amount, factor = scaling.operands[0], step
        widening = producer(amount, arith.ExtSIOp, arith.ExtUIOp)
        if factor and widening and bits(widening.operands[0].type) == 32:
            return widening.operands[0], factor // size, widening.name[-2]
        return amount, factor // size, ""

    def offset(self, op: Operation, base: Expr, index: Expr | None) -> Expr:
        (_, count, sign), base = self.subscript(op), base.to(self.type_of(op.results[0]))
        if index is None:
            index = syntax.integer(count, 32 if abs(count) < 2**31 else 64)
        elif not count:
            return call("adlir::at", base.type, base, index)
        else:
            index = with_sign(index, 32 if sign else 64, sign != "u")
            if count != 1:
                index = binary(index, "*", syntax.integer(count, 64), "long long")
        found = binary(base, "+", index)
        return found._replace(place=f"{base.within(ATOM)}[{index.text}]", level=SUM)

    def load(self, op: Operation, pointer: Expr) -> Expr:
        kind = c_type(accessed_type(op))
        if place := self._place(op, pointer):
            return Expr(place, kind, UNARY)
        found = call(f"adlir::load<{kind}{self._alignment(op)}>", kind, pointer)
        return found.to(self.type_of(op.results[0])) if kind[-1] == "*" else found

    def store(self, op: Operation, pointer: Expr, value: Expr) -> str:
        kind = c_type(accessed_type(op))
        if place := self._place(op, pointer):
            return f"{place} = {value.to(kind).text if kind[-1] == '*' else value.text};"
        return f"adlir::store<{kind}{self._alignment(op)}>({pointer.text}, {value.to(kind).text});"

    def _alignment(self, op: Operation) -> str:
        return f", {number(op, 'align')}" if "align" in op.properties else ""

    def _place(self, op: Operation, pointer: Expr) -> str:
        kind = c_type(accessed_type(op))
        if "volatile" in op.properties and not kind.startswith("__"):
            return f"*({kind} volatile*){pointer.within(UNARY)}"
        if not self.element(op.operands[0]):
            return ""
        pointer = pointer.to(self.type_of(op.operands[0]))
        if "align" in op.properties and number(op, "align") > size_of(accessed_type(op)):
            return f"adlir::aligned<{number(op, 'align')}>({pointer.text})"
        return pointer.place or f"*{pointer.within(UNARY)}"

    def is_private(self, op: Operation) -> bool:
        return {space_of(root) for root in self.memory.targets(op.operands[0])} == {"local"}

    def add_privately(self, op: Operation, pointer: Expr, term: Expr) -> str:
        if place := self._place(op, pointer):
            return f"{place} += {term.text};"
        return self.store(op, pointer, binary(self.load(op, pointer), "+", term))

    def atomic(self, op: Operation, operands: Sequence[Expr]) -> Expr:
        kind, (pointer, *values) = accessed_type(op), operands
        update = "xchg" if type(op) is ad.TakeOp else text(op, "kind") or "add"
        function = "atomicCAS" if type(op) is mem.CompareSwapOp else f"atomic{_ATOMICS[update]}"
        if is_float(kind):
            own, values = c_type(kind), values or [syntax.real(0.0, c_type(kind))]
            is_native = update == "add" or (update, own) == ("xchg", "float")
            function = function if is_native else f"adlir::atomic_{update}"
        elif is_pointer(kind) or bits(kind) < (16 if type(op) is mem.CompareSwapOp else 32):
            raise refusal(op, f"CUDA C++ has no such atomic on {size_of(kind)} bytes")
        else:
            own = (syntax.SIGNED if update in ("min", "max") else syntax.UNSIGNED)[bits(kind)]
        spaces = {space_of(root) for root in self.memory.targets(op.operands[0])}
        if spaces != {"local"}:
            check_atomic(op, self.memory)
        if "local" in spaces and not op.name.startswith("mem."):
            function = f"adlir::{update}_anywhere"
        return call(function, own, pointer.to(f"{own}*"), *(v.to(own) for v in reversed(values)))
