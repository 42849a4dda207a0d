"""Writes a kernel as LLVM IR text. A subclass supplies what differs between targets."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from xdsl.dialects import arith, gpu, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, host, mem, simt
from adlir.dialects.ptx import AsmOp
from adlir.dialects.signature import padded
from adlir.passes.analysis.memory import Memory, space_of
from adlir.passes.emit import halves
from adlir.passes.emit.expansion import LOCAL_LIMIT, expand
from adlir.passes.emit.writer import Unit, Writer, literal, llvm_type
from adlir.passes.rules.scalar import function_name
from adlir.passes.support.builder import Builder
from adlir.passes.support.halves import is_half
from adlir.passes.support.launch import Launch, launches
from adlir.passes.support.regions import ROLLED, Loop, arms, body_ops, erase, terminator
from adlir.passes.support.values import (
    ID_OPS,
    accessed_type,
    axis,
    bits,
    constant,
    is_float,
    number,
    predicate,
    refusal,
    size_of,
    text,
    walk,
)

_BINARY = {
    **{"addi": "add", "subi": "sub", "muli": "mul", "andi": "and", "ori": "or", "xori": "xor"},
    **{"divsi": "sdiv", "divui": "udiv", "remsi": "srem", "remui": "urem"},
    **{"shli": "shl", "shrsi": "ashr", "shrui": "lshr"},
    **{"addf": "fadd", "subf": "fsub", "mulf": "fmul", "divf": "fdiv"},
}
_CASTS = {
    **{"extsi": "sext", "extui": "zext", "trunci": "trunc", "extf": "fpext", "truncf": "fptrunc"},
    **{name: name for name in ("sitofp", "uitofp", "fptosi", "fptoui", "bitcast")},
}
_INTRINSICS = {
    **{"minsi": "smin", "maxsi": "smax", "minui": "umin", "maxui": "umax", "ctpop": "ctpop"},
    **{"fmin": "minnum", "fmax": "maxnum", "minimumf": "minimum", "maximumf": "maximum"},
    **{
        name: name for name in ("sqrt", "fma", "fabs", "floor", "ceil", "trunc", "rint", "copysign")
    },
}
_FLAGGED_INTRINSICS = {"absi": "abs", "ctlz": "ctlz", "cttz": "cttz"}


def symbol(launch: Launch) -> str:
    """The kernel's name in the code, which PTX allows few characters."""
    return "adlir_" + re.sub(r"[^A-Za-z0-9_]", "_", text(launch.kernel, "sym_name"))


def replace_by_code(module: ModuleOp, target: str, make: Callable[[Launch, Unit], Emitter]) -> None:
    unit, found = Unit(walk(module)), launches(module)
    details = {
        text(k.kernel, "sym_name"): make(k, unit).emit() | {"symbol": symbol(k)} for k in found
    }
    lines = [*unit.declarations.values(), *unit.lines]
    for op in list(module.ops):
        if isinstance(op, gpu.ModuleOp):
            erase(op)
    Builder.at_start(module.body.block).emit(
        host.CodeOp, target=target, lines=lines, kernels=details
    )


class Emitter(Writer, ABC):
    GLOBAL_SPACE: ClassVar[str] = ""
    """Only a GPU has one."""
    LOCAL_LIMIT: ClassVar[int] = LOCAL_LIMIT

    def __init__(self, launch: Launch, unit: Unit) -> None:
        super().__init__(unit)
        self.launch = launch
        self.prepare()
        self.halves = (halves.NativeHalves if self.GLOBAL_SPACE else halves.LibraryHalves)(self)
        self.memory = Memory(launch.body)
        self.names: dict[SSAValue, str] = {}
        self.ids: dict[tuple[type[Operation], int], str] = {}
        """Inside `simt.blocks`, the values of `blockIdx` and `gridDim`."""

    def prepare(self) -> None:
        expand(self.launch.body, self.LOCAL_LIMIT)

    @abstractmethod
    def emit(self) -> dict[str, Any]:
        """Adds the function to the unit, and returns what the runtime must know of it."""

    @abstractmethod
    def hardware_id(self, kind: type[Operation], axis: int) -> str: ...

    @abstractmethod
    def shared(self, op: Operation) -> str: ...

    @abstractmethod
    def library(self, op: Operation, name: str) -> str: ...

    @abstractmethod
    def collective(self, op: Operation) -> str | None:
        """Barriers, warp operations, fences and traps."""

    def typed(self, value: SSAValue) -> str:
        return f"{llvm_type(value.type)} {self.names[value]}"

    def block(self, block: Block, arguments: Sequence[str] = ()) -> list[str]:
        if arguments:
            self.names.update(zip(block.args, arguments, strict=True))
        for op in body_ops(block):
            self.names.update(
                (r, name) for r, name in zip(op.results, self.results(op), strict=False) if name
            )
        return [self.names[value] for value in terminator(block).operands]

    def results(self, op: Operation) -> Sequence[str | None]:
        return self.structured(op) if op.regions else [self.simple(op)]

    def structured(self, op: Operation) -> Sequence[str]:
        kinds = [llvm_type(kind) for kind in op.result_types]
        operands = [self.names[operand] for operand in op.operands]
        if type(op) is scf.IfOp:
            then, otherwise = arms(op)
            return self.choose(
                operands[0], kinds, lambda: self.block(then), lambda: self.block(otherwise)
            )
        if type(op) is simt.BlocksOp:
            return self.blocks(op, 2)
        loop = Loop(op)
        if not loop.is_counted:

            def repeated(carried: list[str]) -> tuple[str, list[str]]:
                again, *nexts = self.block(loop.body, carried)
                return again, nexts

            return self.cycle(kinds, operands, repeated)
        (start, end, step), inits = operands[:3], operands[3:]
        counter = llvm_type(loop.bounds[0].type)

        def counted(carried: list[str]) -> tuple[str, list[str]]:
            nexts = self.block(loop.body, carried)
            following = self.value(f"add nsw {counter} {carried[0]}, {step}")
            return self.value(f"icmp slt {counter} {following}, {end}"), [following, *nexts]

        return self.choose(
            self.value(f"icmp slt {counter} {start}, {end}"),
            kinds,
            lambda: self.cycle(
                [counter, *kinds], [start, *inits], counted, self.unroll_count(loop)
            )[1:],
            lambda: inits,
        )

    def unroll_count(self, loop: Loop) -> int:
        """How many copies of the body to ask for. Zero leaves that to LLVM."""
        return int(ROLLED in loop.op.attributes)

    def blocks(self, op: Operation, k: int) -> list[str]:
        """Strides over the grid along axis `k` and those below. No more blocks run than it has."""
        if k < 0:
            self.block(op.regions[0].block)
            return []
        extent = self.ids[gpu.GridDimOp, k] = self.names[op.operands[k]]

        def body(carried: list[str]) -> tuple[str, list[str]]:
            self.ids[gpu.BlockIdOp, k] = carried[0]
            self.blocks(op, k - 1)
            following = self.value(
                f"add nuw i32 {carried[0]}, {self.hardware_id(gpu.GridDimOp, k)}"
            )
            is_single = constant(op.operands[k]) == 1
            return "false" if is_single else self.value(f"icmp ult i32 {following}, {extent}"), [
                following
            ]

        self.cycle(["i32"], [self.hardware_id(gpu.BlockIdOp, k)], body, unroll=1)
        del self.ids[gpu.BlockIdOp, k], self.ids[gpu.GridDimOp, k]
        return []

    def simple(self, op: Operation) -> str | None:
        kind = type(op)
        if kind is arith.ConstantOp:
            return literal(op.results[0])
        if kind in ID_OPS:
            index = self.ids.get((kind, axis(op))) or self.hardware_id(kind, axis(op))
            return self.value(f"zext nneg i32 {index} to i64")
        if isinstance(op, mem.Access):
            return self.access(op)
        if op.name.startswith(("arith.", "math.")) or kind is simt.MathOp:
            return self.arithmetic(op)
        if kind is mem.OffsetOp:
            return self.value(f"getelementptr i8, {', '.join(map(self.typed, op.operands))}")
        if kind is mem.NullOp:
            return "null"
        if kind is mem.AddressOp:
            return self.value(f"ptrtoint {self.typed(op.operands[0])} to i64")
        if isinstance(op, mem.TableOp):
            return self.table(op.contents)
        if kind is mem.AllocaOp and text(op, "space") == "local":
            name = f"%{self.fresh('local')}"
            self.entry.append(f"  {name} = alloca [{padded(number(op, 'size'), 4)} x i8], align 16")
            return name
        if kind in (mem.AllocaOp, mem.DynamicSharedOp):
            return self.shared(op)
        if kind is gpu.BarrierOp or op.name.startswith("simt."):
            return self.collective(op)
        if isinstance(op, AsmOp):
            raise refusal(op, f"{op.description} runs only on a GPU")
        raise refusal(op, f"'{op.name}' cannot be compiled")

    def table(self, contents: bytes) -> str:
        name, escaped = f"@{self.fresh('table')}", "".join(f"\\{byte:02X}" for byte in contents)
        value = f'[{len(contents)} x i8] c"{escaped}", align 16'
        self.unit.declarations[name] = f"{name} = internal {self.GLOBAL_SPACE} constant {value}"
        return self.generic(name, self.GLOBAL_SPACE)

    def generic(self, pointer: str, space: str) -> str:
        return self.value(f"addrspacecast ptr {space} {pointer} to ptr") if space else pointer

    def arithmetic(self, op: Operation) -> str:
        if type(op) in halves.COMPUTED and halves.has_halves(op):
            return self.halves.compute(op)
        name, result = function_name(op), llvm_type(op.results[0].type)
        typed = [self.typed(operand) for operand in op.operands]
        if name in ("andi", "ori") and result == "i1":
            # One side may have overflowed, where the source would not have evaluated it.
            first, second = (self.value(f"freeze {operand}") for operand in typed)
            return self.value(f"{_BINARY[name]} i1 {first}, {second}")
        if name in _BINARY:
            return self.value(
                f"{_BINARY[name]}{_flags(op)} {typed[0]}, {self.names[op.operands[1]]}"
            )
        if name in ("cmpi", "cmpf"):
            test = f"{name[-1]}cmp {predicate(op)}"
            return self.value(f"{test} {typed[0]}, {self.names[op.operands[1]]}")
        if name in ("select", "negf"):
            return self.value(f"{'select' if name == 'select' else 'fneg'} {', '.join(typed)}")
        if name == "index_cast":
            if bits(op.operands[0].type) == bits(op.results[0].type):
                return self.names[op.operands[0]]
            name = "extsi" if result == "i64" else "trunci"
        suffix = str(op.results[0].type) if is_float(op.results[0].type) else result
        if name in ("fptosi", "fptoui"):  # out of range, CUDA saturates
            return self.call(result, f"llvm.{name}.sat.{result}.{op.operands[0].type}", *typed)
        if name in _CASTS:
            return self.value(f"{_CASTS[name]} {typed[0]} to {result}")
        if name in _INTRINSICS:
            return self.call(result, f"llvm.{_INTRINSICS[name]}.{suffix}", *typed)
        if name in _FLAGGED_INTRINSICS:
            return self.call(
                result, f"llvm.{_FLAGGED_INTRINSICS[name]}.{suffix}", *typed, "i1 false"
            )
        if not is_float(op.operands[0].type) or op.name.startswith("arith."):
            raise refusal(op, f"'{name}' is not supported on {op.operands[0].type}")
        return self.library(op, name)

    def alignment(self, op: Operation) -> int:
        return number(op, "align", size_of(accessed_type(op)))

    def access(self, op: Operation) -> str | None:
        if type(op) in (mem.LoadOp, mem.StoreOp):
            return self.plain(op)
        spaces = {space_of(root) for root in self.memory.targets(op.operands[0])}
        is_ours = type(op) in (ad.AccumulateOp, ad.TakeOp)
        return self.plain(op) if is_ours and spaces == {"local"} else self.atomic(op, spaces)

    def plain(self, op: Operation) -> str | None:
        kind = llvm_type(accessed_type(op))
        volatile = " volatile" if "volatile" in op.properties else ""
        place = f"{self.typed(op.operands[0])}, align {self.alignment(op)}"
        old = None if type(op) is mem.StoreOp else self.value(f"load{volatile} {kind}, {place}")
        if type(op) is ad.AccumulateOp:
            new = self.value(f"fadd contract {kind} {old}, {self.names[op.operands[1]]}")
        else:
            new = self.names[op.operands[1]] if type(op) is mem.StoreOp else "0.0"
        if type(op) is not mem.LoadOp:
            self.line(f"store{volatile} {kind} {new}, {place}")
        return old

    def atomic(self, op: Operation, spaces: set[str], scope: str = "") -> str:
        pointer, kind = self.typed(op.operands[0]), llvm_type(accessed_type(op))
        if type(op) is mem.CompareSwapOp:
            operands = f"{self.typed(op.operands[2])}, {self.typed(op.operands[1])}"
            pair = self.value(f"cmpxchg {pointer}, {operands} {scope}monotonic monotonic")
            return self.value(f"extractvalue {{{kind}, i1}} {pair}, 0")
        update = "xchg" if type(op) is ad.TakeOp else text(op, "kind") or "add"
        if is_float(accessed_type(op)) and update != "xchg":
            if is_half(accessed_type(op)):
                if update != "add":
                    raise refusal(op, f"an atomic {update} of 16-bit numbers is not supported")
                return self.halves.atomic_add(op, scope)
            update = f"f{update}"
        operand = f"{kind} 0.0" if type(op) is ad.TakeOp else self.typed(op.operands[1])
        return self.value(f"atomicrmw {update} {pointer}, {operand} {scope}monotonic")


def _flags(op: Operation) -> str:
    fastmath, overflow = op.properties.get("fastmath"), op.properties.get("overflowFlags")
    if isinstance(fastmath, arith.FastMathFlagsAttr):
        return " contract" if arith.FastMathFlag.ALLOW_CONTRACT in fastmath.data else ""
    if isinstance(overflow, arith.IntegerOverflowAttr):
        return "".join(sorted(f" {flag.value}" for flag in overflow.data))
    return ""
