"""Kernels as LLVM IR for the CPU: a function for one thread, which the CPU runtime schedules."""

from __future__ import annotations

from typing import Any, ClassVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32
from xdsl.ir import Operation, SSAValue

from adlir.dialects import mem, simt
from adlir.dialects.signature import padded
from adlir.passes.analysis.memory import declared_size, space_of
from adlir.passes.emit import functions, printing
from adlir.passes.emit.llvm import Emitter, symbol
from adlir.passes.emit.writer import Unit, llvm_type
from adlir.passes.rules.shuffle_rule import source_lane
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import Launch, is_shared
from adlir.passes.support.values import (
    BARRIERS,
    DIVISIONS,
    ID_OPS,
    accessed_type,
    bits,
    is_pointer,
    is_speculatable,
    number,
    place_of,
    size_of,
    text,
    walk,
)

# These agree with cpu_runtime/threads.h.
_WAITS: dict[type[Operation], int] = {
    **dict.fromkeys(BARRIERS, 1),
    **{simt.WarpBarrierOp: 2, simt.BallotOp: 3, simt.ShuffleOp: 4, simt.ActiveMaskOp: 5},
}
_READ, _WRITE, _ATOMIC = range(3)
_USES: dict[type[Operation], int] = {mem.LoadOp: _READ, mem.StoreOp: _WRITE}
_SHARED_FIELD, _RESULT_FIELD = 48, 56

_OURS = {"exp10", "erfcx", "erfinv", "erfcinv", "normcdf", "normcdfinv", "sinpi", "cospi"}
_OURS |= {"rsqrt", "rcbrt", "powi", "fdivide", "cyl_bessel_i0", "cyl_bessel_i1"}
"""Functions that C's library lacks. The runtime has them in double precision."""


class CpuEmitter(Emitter):
    TOLERATES_DIVISION: ClassVar[bool] = True
    """Whether one by zero gives some number, as on a GPU."""

    def __init__(self, launch: Launch, unit: Unit, check: bool) -> None:
        self.sites: list[list[Any]] = []
        """The place of each operation that can fail, and what to call it in a message."""
        self.sizes: dict[SSAValue, SSAValue] = {}
        self.shared_offsets: dict[Operation, int] = {}
        self.static_shared = 0
        super().__init__(launch, unit)
        ops = walk(launch.body)
        self.is_coroutine = any(type(op) in _WAITS for op in ops)
        # Fences order blocks in ways that the detector does not follow.
        self.check = check and not any(type(op) is simt.FenceOp for op in ops)

    def prepare(self) -> None:
        super().prepare()
        launch = self.launch
        for argument in [a for a in launch.body.args if is_pointer(a.type)]:
            self.sizes[argument] = launch.add_argument(
                launch.size(launch.passed_as(argument)), "size"
            )
        self.dynamic_size = launch.add_argument(
            launch.formula(launch.name(launch.op.operands[6])), "size"
        )
        for op in walk(launch.body):
            b = Builder.before(op)
            if type(op) is mem.AllocaOp and is_shared(op):
                self.shared_offsets[op] = self.static_shared
                self.static_shared += padded(number(op, "size"))
            elif type(op) is simt.ShuffleOp:
                op.operands[2] = source_lane(b, text(op, "mode"), b.lane(), *op.operands[2:])
            elif type(op) in DIVISIONS and not is_speculatable(op) and self.TOLERATES_DIVISION:
                op.operands[1] = _safe_divisor(b, op)

    def emit(self) -> dict[str, Any]:
        for k, argument in enumerate(self.launch.body.args):
            slot = self.value(f"getelementptr i64, ptr %arguments, i64 {k}")
            self.names[argument] = self.value(f"load {llvm_type(argument.type)}, ptr {slot}")
        name = symbol(self.launch)
        if self.is_coroutine:
            token = self.call("token", "llvm.coro.id", "i32 16", *["ptr null"] * 3)
            size = self.call("i64", "llvm.coro.size.i64")
            frame = self.call("ptr", "adlir_frame", "ptr %thread", f"i64 {size}")
            self.handle = self.call("ptr", "llvm.coro.begin", f"token {token}", f"ptr {frame}")
        self.block(self.launch.body)
        self.line("br label %exit")
        self.begin("exit")
        if self.is_coroutine:
            self.call("void", "llvm.coro.end", f"ptr {self.handle}", "i1 false", "token none")
        attributes = " presplitcoroutine" if self.is_coroutine else ""
        self.unit.lines += [
            f"define ptr @{name}(ptr %arguments, ptr %thread){attributes} {{",
            *("entry:", *self.entry, "  br label %start", *self.lines),
            *(f"  ret ptr {self.handle if self.is_coroutine else 'null'}", "}"),
        ]
        return {"shared": self.static_shared, "sites": self.sites, "waits": self.is_coroutine}

    def site(self, op: Operation, subject: str = "") -> str:
        self.sites.append([*(place_of(op) or ("", 0, 0)), subject])
        return f"i32 {len(self.sites) - 1}"

    def field(self, kind: str, offset: int) -> str:
        return self.value(
            f"load {kind}, ptr {self.value(f'getelementptr i8, ptr %thread, i64 {offset}')}"
        )

    def hardware_id(self, kind: type[Operation], axis: int) -> str:
        return self.field("i32", 4 * (3 * ID_OPS.index(kind) + axis))

    def shared(self, op: Operation) -> str:
        offset = self.shared_offsets.get(op, self.static_shared)
        pointer = self.value(
            f"getelementptr i8, ptr {self.field('ptr', _SHARED_FIELD)}, i64 {offset}"
        )
        if type(op) is mem.DynamicSharedOp:
            return self.value(f"getelementptr i8, ptr {pointer}, {self.typed(op.operands[0])}")
        return pointer

    def library(self, op: Operation, name: str) -> str:
        if special := functions.on_cpu(self, op, name):
            return special
        name, result = name.removeprefix("fast_"), llvm_type(op.results[0].type)
        is_single = op.operands[0].type == f32
        if name not in _OURS:
            return self.call(result, name + "f" * is_single, *map(self.typed, op.operands))
        arguments = [
            f"double {self.value(f'fpext {self.typed(v)} to double')}"
            if v.type == f32
            else self.typed(v)
            for v in op.operands
        ]
        wide = self.call("double", f"adlir_{name}", *arguments, attributes="memory(none) nounwind")
        return self.value(f"fptrunc double {wide} to float") if is_single else wide

    def alignment(self, op: Operation) -> int:
        return 1

    def is_inside(self, op: Operation, root: SSAValue) -> str:
        if root in self.sizes:
            size = self.names[self.sizes[root]]
        elif isinstance(root.owner, mem.DynamicSharedOp):
            size = self.value(
                f"sub {self.typed(self.dynamic_size)}, {self.names[root.owner.start]}"
            )
        else:
            assert isinstance(root.owner, Operation)
            size = str(padded(declared_size(root.owner), 4))
        here, base = (
            self.value(f"ptrtoint {self.typed(p)} to i64") for p in (op.operands[0], root)
        )
        offset = self.value(f"sub i64 {here}, {base}")
        last = self.value(f"sub i64 {size}, {size_of(accessed_type(op))}")
        tests = (
            self.value(f"icmp sge i64 {offset}, 0"),
            self.value(f"icmp sle i64 {offset}, {last}"),
        )
        return self.value(f"and i1 {tests[0]}, {tests[1]}")

    def any_of(self, tests: list[str]) -> str:
        result = "false"
        for test in tests:
            result = self.value(f"or i1 {result}, {test}")
        return result

    def fail_unless(self, holds: str, site: str, function: str) -> None:
        good, bad = self.fresh("good"), self.fresh("bad")
        self.line(f"br i1 {holds}, label %{good}, label %{bad}")
        self.begin(bad)
        self.call("void", function, "ptr %thread", site, attributes="cold")
        self.line("br label %exit")
        self.begin(good)

    def access(self, op: Operation) -> str | None:
        roots = list(self.memory.targets(op.operands[0]))
        site = self.site(op, " or ".join(self.launch.label(root) for root in roots))
        inside = {root: self.is_inside(op, root) for root in roots}
        self.fail_unless(self.any_of(list(inside.values())), site, "adlir_out_of_bounds")
        if self.check and "align" in op.properties:  # a GPU would fault, and a CPU does not mind
            address = self.value(f"ptrtoint {self.typed(op.operands[0])} to i64")
            rest = self.value(f"and i64 {address}, {min(number(op, 'align'), 16) - 1}")
            misaligned = self.site(op, f"a misaligned access to '{self.sites[-1][-1]}'")
            self.fail_unless(self.value(f"icmp eq i64 {rest}, 0"), misaligned, "adlir_trap")
        watched = [inside[r] for r in roots if r in self.memory.written and space_of(r) != "local"]
        if self.check and watched:
            how = _USES.get(type(op), _ATOMIC)
            stored = self.word(op.operands[1]) if how == _WRITE else "0"
            size = self.value(
                f"select i1 {self.any_of(watched)}, i32 {size_of(accessed_type(op))}, i32 0"
            )
            arguments = (self.typed(op.operands[0]), f"i32 {size}", f"i32 {how}", f"i64 {stored}")
            self.call("void", "adlir_watch", "ptr %thread", site, *arguments)
        return super().access(op)

    def word(self, value: SSAValue) -> str:
        """The bits of `value` in an i64."""
        if is_pointer(value.type):
            return self.value(f"ptrtoint {self.typed(value)} to i64")
        width = bits(value.type)
        raw = self.value(f"bitcast {self.typed(value)} to i{width}")
        return raw if width == 64 else self.value(f"zext i{width} {raw} to i64")

    def collective(self, op: Operation) -> str | None:
        if type(op) is simt.FenceOp:
            self.line("fence seq_cst")
            return None
        if type(op) is simt.PrintOp:
            printing.on_cpu(self, op)
            return None
        if type(op) is simt.TrapOp:
            self.fail_unless("false", self.site(op, text(op, "cause")), "adlir_trap")
            return None
        operands = list(op.operands)
        mask = self.typed(operands.pop(0)) if isinstance(op, simt.WarpOp) else "i32 -1"
        offered = self.word(operands[0]) if operands else "0"
        lane = self.typed(operands[1]) if type(op) is simt.ShuffleOp else "i32 0"
        kind = f"i32 {_WAITS[type(op)]}"
        self.call(
            "void", "adlir_wait", "ptr %thread", self.site(op), kind, mask, f"i64 {offered}", lane
        )
        state, resumed = (
            self.call("i8", "llvm.coro.suspend", "token none", "i1 false"),
            self.fresh("resumed"),
        )
        self.line(f"switch i8 {state}, label %exit [i8 0, label %{resumed}]")
        self.begin(resumed)
        return self.field(llvm_type(op.results[0].type), _RESULT_FIELD) if op.results else None


def _safe_divisor(b: Builder, op: Operation) -> SSAValue:
    """A GPU gives some number where a CPU would end the process."""
    dividend, divisor = op.operands
    is_fatal = b.compare("eq", divisor, 0)
    if type(op) in (arith.DivSIOp, arith.RemSIOp):
        is_least = b.compare("eq", dividend, 1 << (bits(dividend.type) - 1))
        is_fatal = b.or_(is_fatal, b.and_(is_least, b.compare("eq", divisor, -1)))
    return b.select(is_fatal, 1, divisor)
