"""The requests of the `rt` dialect, as calls of the run time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from xdsl.ir import SSAValue

from adlir.dialects import protocol, rt
from adlir.passes.emit.writer import llvm_type
from adlir.passes.support.values import bits, is_float, is_pointer, number, text

if TYPE_CHECKING:
    from adlir.passes.emit.hosted import HostEmitter


class Requests:
    def __init__(self, emitter: HostEmitter) -> None:
        self.emitter = emitter
        self.served: list[list[Any]] = []
        """For each site that may ask Python: its number, its kind, and what is known of it."""
        self.copies: dict[int, rt.CopyOp] = {}
        self.most_words = protocol.FEWEST_WORDS

    def emit(self, op: rt.Request) -> list[str]:
        e = self.emitter
        site = e.site(op, text(op, "space"))
        numbers = [self._word(value) for value in op.operands if not is_pointer(value.type)]
        known: list[Any] = []
        if isinstance(op, rt.AllocateOp | rt.ReleaseOp):
            space = f"i32 {rt.SPACES.index(op.space.data)}"
            e.attempt(op.name.removeprefix("rt."), site, space, *numbers)
        elif isinstance(op, rt.CopyOp):
            e.attempt("copy", site, *numbers)
            known, self.copies[int(site.split()[1])] = [int(op.active is not None)], op
        elif isinstance(op, rt.FillOp):
            e.attempt("fill", site, numbers[0], numbers[2], numbers[1])
        elif isinstance(op, rt.ReverseCopyOp):
            e.attempt("reverse_copy", site, *numbers)
        elif isinstance(op, rt.ReverseAllocateOp | rt.ReverseFillOp):
            e.attempt("forget", site, *numbers[:2])
            return []
        else:
            for k, word in enumerate(numbers):
                e.line(f"store {word}, ptr {self._place(k)}")
            known = _known(op)
            e.attempt("ask", site)
        self.served.append([int(site.split()[1]), op.name.removeprefix("rt."), *known])
        if isinstance(op, rt.ReverseLaunchOp):
            return self._adjoints(op.adjoints)
        return [e.value(f"load i64, ptr {self._place(0)}") for _ in op.results]

    def _place(self, k: int) -> str:
        e, self.most_words = self.emitter, max(self.most_words, k + 1)
        return e.value(f"getelementptr i64, ptr {e.member('ptr', 'words')}, i64 {k}")

    def _word(self, value: SSAValue) -> str:
        """A signed integer, or the bits of a real."""
        e = self.emitter
        if is_float(value.type) or bits(value.type) in (1, 64):
            return f"i64 {e.word(value)}"
        return f"i64 {e.value(f'sext {e.typed(value)} to i64')}"

    def _adjoints(self, values: Sequence[SSAValue]) -> list[str]:
        """They all come as doubles."""
        e, found = self.emitter, []
        for k, value in enumerate(values):
            wide, kind = e.value(f"load double, ptr {self._place(k)}"), llvm_type(value.type)
            found.append(wide if kind == "double" else e.value(f"fptrunc double {wide} to {kind}"))
        return found


def _known(op: rt.Request) -> list[Any]:
    if isinstance(op, rt.LaunchOp):
        return [number(op, "kernel"), len(op.arguments), list(op.active_numbers), len(op.tangents)]
    if isinstance(op, rt.ReverseLaunchOp):
        return [len(op.adjoints), int(op.tangent is not None)]
    return [number(op, "variable")]
