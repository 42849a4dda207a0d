"""`rt.push` and `rt.pop`: a compare, a few moves and an add, until a slab ends."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from xdsl.ir import SSAValue

from adlir.dialects.protocol import NEXT_SLAB, PREVIOUS_SLAB
from adlir.passes.emit.writer import llvm_type
from adlir.passes.support.values import size_of

if TYPE_CHECKING:
    from adlir.passes.emit.hosted import HostEmitter


class Stack:
    """The bounds of the current slab are variables, so that LLVM keeps them in registers."""

    def __init__(self, emitter: HostEmitter) -> None:
        self.emitter = emitter
        self.largest = 0
        """The bytes of the largest frame."""
        self.bounds = {name: emitter.variable("ptr", "null") for name in ("base", "cursor", "end")}
        self._fetch()

    def push(self, values: Sequence[SSAValue]) -> None:
        e, size = self.emitter, self._size(values)
        is_full = e.value(f"icmp ugt ptr {self._moved(size)}, {self._get('end')}")
        e.rarely(is_full, lambda: self._change(NEXT_SLAB))
        for value, place in self._frame(values):
            e.line(f"store {e.typed(value)}, {place}")
        self._set("cursor", self._moved(size))

    def pop(self, values: Sequence[SSAValue]) -> list[str]:
        e, size = self.emitter, self._size(values)
        is_empty = e.value(f"icmp ult ptr {self._moved(-size)}, {self._get('base')}")
        e.rarely(is_empty, lambda: self._change(PREVIOUS_SLAB))
        self._set("cursor", self._moved(-size))
        return [e.value(f"load {llvm_type(v.type)}, {place}") for v, place in self._frame(values)]

    def _size(self, values: Sequence[SSAValue]) -> int:
        size = sum(size_of(value.type) for value in values)
        self.largest = max(self.largest, size)
        return size

    def _frame(self, values: Sequence[SSAValue]) -> Iterator[tuple[SSAValue, str]]:
        offset = 0
        for value in values:
            yield value, f"ptr {self._moved(offset)}, align 1"
            offset += size_of(value.type)

    def _moved(self, offset: int) -> str:
        return self.emitter.value(f"getelementptr i8, ptr {self._get('cursor')}, i64 {offset}")

    def _get(self, name: str) -> str:
        return self.emitter.value(f"load ptr, ptr {self.bounds[name]}")

    def _set(self, name: str, value: str) -> None:
        self.emitter.line(f"store ptr {value}, ptr {self.bounds[name]}")

    def _fetch(self) -> None:
        for name in self.bounds:
            self._set(name, self.emitter.member("ptr", name))

    def _change(self, chore: int) -> None:
        e = self.emitter
        e.line(f"store ptr {self._get('cursor')}, ptr {e.place_of_member('cursor')}")
        e.attempt("ask", f"i32 {chore}")
        self._fetch()
