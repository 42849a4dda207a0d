"""`simt.print` as a call of `vprintf` on a GPU, and of C's `printf` on the CPU."""

from __future__ import annotations

from adlir.dialects.simt import PrintOp
from adlir.passes.emit.llvm import Emitter
from adlir.passes.emit.writer import llvm_type


def _format(emitter: Emitter, op: PrintOp) -> str:
    return f"ptr {emitter.table(op.contents + bytes(1))}"


def on_gpu(emitter: Emitter, op: PrintOp) -> None:
    """The values go in one struct."""
    record, slot = ", ".join(llvm_type(v.type) for v in op.operands), f"%{emitter.fresh('values')}"
    emitter.entry.append(f"  {slot} = alloca {{{record}}}, align 8")
    for k, value in enumerate(op.operands):
        field = emitter.value(f"getelementptr {{{record}}}, ptr {slot}, i32 0, i32 {k}")
        emitter.line(f"store {emitter.typed(value)}, ptr {field}")
    emitter.call("i32", "vprintf", _format(emitter, op), f"ptr {slot if record else 'null'}")


def on_cpu(emitter: Emitter, op: PrintOp) -> None:
    emitter.unit.declarations["printf"] = "declare i32 @printf(ptr, ...) nobuiltin"
    arguments = ", ".join([_format(emitter, op), *map(emitter.typed, op.operands)])
    emitter.value(f"call i32 (ptr, ...) @printf({arguments})")
    emitter.call("i32", "fflush", "ptr null")
