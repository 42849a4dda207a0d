"""Kernels as NVVM IR, which is LLVM IR with NVIDIA's intrinsics."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from xdsl.context import Context
from xdsl.dialects import gpu
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from adlir.dialects import mem, ptx, simt
from adlir.dialects.signature import padded
from adlir.passes.emit import assembly, functions, printing, vectors
from adlir.passes.emit.gpu import (
    check_atomic,
    has_sine_and_cosine,
    is_alone,
    is_long,
    is_quick_division,
    place_shared,
    unroll_count,
)
from adlir.passes.emit.llvm import Emitter, replace_by_code, symbol
from adlir.passes.emit.writer import Unit, llvm_type
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import Loop
from adlir.passes.support.values import (
    accessed_type,
    base_of,
    bits,
    deep_recursion,
    is_pointer,
    number,
    text,
)

_SHARED = "addrspace(3)"
_REGISTERS: dict[type[Operation], str] = {
    gpu.ThreadIdOp: "tid",
    gpu.BlockIdOp: "ctaid",
    gpu.BlockDimOp: "ntid",
    gpu.GridDimOp: "nctaid",
}


@dataclass(frozen=True)
class EmitNvvmPass(ModulePass):
    """Replace the kernels by a `host.code` that holds them as NVVM IR.

    `capability` is the GPU's, as 90 for 9.0. `registers` limits those of a thread, unless it is 0.
    """

    name = "emit-nvvm"

    capability: int = 0
    registers: int = 0

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with deep_recursion():
            replace_by_code(op, "nvvm", partial(NvvmEmitter, self))


class NvvmEmitter(Emitter):
    GLOBAL_SPACE = "addrspace(1)"

    def __init__(self, options: EmitNvvmPass, launch: Launch, unit: Unit) -> None:
        self.options = options
        super().__init__(launch, unit)
        self.aligns = {launch.inputs[s.name]: s.align for s in launch.slots if s.is_variable}
        """Of the module's variables."""
        has_vectors = options.capability >= vectors.OLDEST
        self.vectors = vectors.vector_additions(launch, self.memory) if has_vectors else {}

    def prepare(self) -> None:
        super().prepare()
        self.static_shared = place_shared(self.launch)

    def emit(self) -> dict[str, Any]:
        body = self.launch.body
        may_restrict = is_alone(self.launch)
        self.has_sine_and_cosine = has_sine_and_cosine(self.unit.ops)
        self.sines: dict[tuple[SSAValue, Block | None], list[str]] = {}
        parameters = []
        for argument in body.args:
            name = f"%{self.fresh('p')}"
            if is_pointer(argument.type):
                is_written = argument in self.memory.written
                promise = ("noalias" if may_restrict else "") if is_written else "noalias readonly"
                parameters.append(f"ptr {self.GLOBAL_SPACE} {promise} {name}")
                self.names[argument] = self.generic(name, self.GLOBAL_SPACE)
            elif bits(argument.type) == 1:
                parameters.append(f"i8 {name}")
                self.names[argument] = self.value(f"icmp ne i8 {name}, 0")
            else:
                parameters.append(f"{llvm_type(argument.type)} {name}")
                self.names[argument] = name
        self.block(body)
        shape = self.launch.block_shape
        bounds = f' "nvvm.maxntid"="{",".join(map(str, shape))}"' if shape else ""
        if self.options.registers:
            bounds += f' "nvvm.maxnreg"="{self.options.registers}"'
        elif shape and is_long(self.launch):
            bounds += ' "nvvm.minctasm"="1"'
        header = (
            f"define ptx_kernel void @{symbol(self.launch)}({', '.join(parameters)}){bounds} {{"
        )
        self.unit.lines += [header, "entry:", *self.entry, "  br label %start", *self.lines]
        self.unit.lines += ["  ret void", "}"]
        return {"shared": self.static_shared}

    def hardware_id(self, kind: type[Operation], axis: int) -> str:
        return self.call("i32", f"llvm.nvvm.read.ptx.sreg.{_REGISTERS[kind]}.{'xyz'[axis]}")

    def shared(self, op: Operation) -> str:
        if type(op) is mem.DynamicSharedOp:
            self.unit.declarations["@dynamic"] = (
                f"@dynamic = external {_SHARED} global [0 x i8], align 16"
            )
            base = self.generic("@dynamic", _SHARED)
            return self.value(f"getelementptr i8, ptr {base}, {self.typed(op.operands[0])}")
        name, size = f"@{self.fresh('shared')}", padded(number(op, "size"))
        self.unit.declarations[name] = (
            f"{name} = internal {_SHARED} global [{size} x i8] undef, align 16"
        )
        return self.generic(name, _SHARED)

    def unroll_count(self, loop: Loop) -> int:
        return unroll_count(loop)

    def arithmetic(self, op: Operation) -> str:
        if is_quick_division(op):
            return self.call("float", "llvm.nvvm.div.full", *map(self.typed, op.operands))
        return functions.high_word(self, op) or super().arithmetic(op)

    def simple(self, op: Operation) -> str | None:
        return assembly.user_code(self, op) if isinstance(op, ptx.AsmOp) else super().simple(op)

    def library(self, op: Operation, name: str) -> str:
        if name in assembly.APPROXIMATIONS:
            oldest, instruction = assembly.APPROXIMATIONS[name]
            if self.options.capability >= oldest:
                return assembly.approximation(self, instruction, self.typed(op.operands[0]))
            name = name.removeprefix("fast_")
        if result := functions.on_gpu(self, op, name):
            return result
        if name in ("sin", "cos") and self.has_sine_and_cosine:
            key = (op.operands[0], op.parent)
            if key not in self.sines:
                self.sines[key] = self.sine_and_cosine(op.operands[0])
            return self.sines[key][name == "cos"]
        function = f"__nv_{name}{'f' if op.operands[0].type == f32 else ''}"
        return self.call(llvm_type(op.results[0].type), function, *map(self.typed, op.operands))

    def sine_and_cosine(self, angle: SSAValue) -> list[str]:
        kind, slots = llvm_type(angle.type), [f"%{self.fresh('sincos')}" for _ in range(2)]
        self.entry += [f"  {slot} = alloca {kind}" for slot in slots]
        function = f"__nv_sincos{'f' if angle.type == f32 else ''}"
        self.call("void", function, self.typed(angle), *(f"ptr {slot}" for slot in slots))
        return [self.value(f"load {kind}, ptr {slot}") for slot in slots]

    def access(self, op: Operation) -> str | None:
        root = base_of(op.operands[0])
        if root.owner is self.launch.body and (
            align := self.aligns.get(self.launch.passed_as(root))
        ):
            # Here, since LLVM drops an earlier one. It then reads neighbouring constants at once.
            self.unit.declarations["@llvm.assume"] = "declare void @llvm.assume(i1)"
            self.line(f'call void @llvm.assume(i1 true) ["align"({self.typed(root)}, i64 {align})]')
        if op not in self.vectors:
            return super().access(op)
        if elements := self.vectors[op]:
            assert elements[0] is not None
            terms = [self.typed(e.operands[1]) if e else "float -0.0" for e in elements]
            fields = ", ".join(f"${k + 1}" for k in range(len(terms)))
            code = f"red.relaxed.gpu.global.add.v{len(terms)}.f32 [$0], {{{fields}}};"
            kind, pointer = f"ptr {self.GLOBAL_SPACE}", self.typed(elements[0].operands[0])
            place = self.value(f"addrspacecast {pointer} to {kind}")
            operands = ", ".join([f"{kind} {place}", *terms])
            self.line(f'call void asm sideeffect "{code}", "l{",f" * len(terms)}"({operands})')
        return None

    def atomic(self, op: Operation, spaces: set[str], scope: str = "") -> str:
        scope = f'syncscope("{"block" if spaces == {"shared"} else "device"}") '
        if spaces != {"local"}:
            check_atomic(op, self.memory)
        if "local" not in spaces or op.name.startswith("mem."):
            return super().atomic(op, spaces, scope)
        # The hardware has no atomics on a thread's own memory.
        is_local = self.call("i1", "llvm.nvvm.isspacep.local", self.typed(op.operands[0]))
        return self.choose(
            is_local,
            [llvm_type(accessed_type(op))],
            lambda: [str(self.plain(op))],
            lambda: [Emitter.atomic(self, op, spaces, scope)],
        )[0]

    def collective(self, op: Operation) -> str | None:
        operands = list(map(self.typed, op.operands))
        if type(op) is gpu.BarrierOp:
            return self.call("void", "llvm.nvvm.barrier.cta.sync.aligned.all", "i32 0")
        if type(op) is simt.BarrierCountOp:
            return self.call(
                "i32", "llvm.nvvm.barrier.cta.red.popc.aligned.all", "i32 0", *operands
            )
        if type(op) is simt.WarpBarrierOp:
            return self.call("void", "llvm.nvvm.bar.warp.sync", *operands)
        if type(op) is simt.BallotOp:
            return self.call("i32", "llvm.nvvm.vote.ballot.sync", *operands)
        if type(op) is simt.ActiveMaskOp:
            return self.call("i32", "llvm.nvvm.activemask")
        if type(op) is simt.FenceOp:
            level = {"block": "cta", "device": "gl", "system": "sys"}[text(op, "scope")]
            return self.call("void", f"llvm.nvvm.membar.{level}")
        if type(op) is simt.PrintOp:
            printing.on_gpu(self, op)
            return None
        if type(op) is simt.TrapOp:
            if ptx.ANNOUNCED in op.attributes:
                assembly.announce(self, op)
            self.line('call void asm sideeffect "trap;", "~{memory}"()')
            return None
        return self.shuffle(op)

    def shuffle(self, op: Operation) -> str:
        """The instruction moves 32 bits, and takes the width packed with a limit on the lane."""
        mask, value, lane, width = op.operands
        mode, kind = text(op, "mode"), llvm_type(value.type)
        packed = self.value(f"shl i32 {self.value(f'sub i32 32, {self.names[width]}')}, 8")
        packed = self.value(f"or i32 {packed}, {0 if mode == 'up' else 31}")
        function = f"llvm.nvvm.shfl.sync.{'bfly' if mode == 'xor' else mode}.i32"

        def move(word: str) -> str:
            return self.call(
                "i32", function, self.typed(mask), f"i32 {word}", self.typed(lane), f"i32 {packed}"
            )

        if bits(value.type) == 16:
            half = self.value(f"bitcast {self.typed(value)} to i16")
            moved = self.value(f"trunc i32 {move(self.value(f'zext i16 {half} to i32'))} to i16")
            return self.value(f"bitcast i16 {moved} to {kind}")
        if bits(value.type) == 32:
            moved = move(self.value(f"bitcast {self.typed(value)} to i32"))
            return self.value(f"bitcast i32 {moved} to {kind}")
        words, pair = self.value(f"bitcast {self.typed(value)} to <2 x i32>"), "poison"
        for k in (0, 1):
            moved = move(self.value(f"extractelement <2 x i32> {words}, i32 {k}"))
            pair = self.value(f"insertelement <2 x i32> {pair}, i32 {moved}, i32 {k}")
        return self.value(f"bitcast <2 x i32> {pair} to {kind}")
