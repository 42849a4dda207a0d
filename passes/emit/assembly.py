"""PTX instructions that go to the GPU as text."""

from __future__ import annotations

from xdsl.ir import Operation

from adlir.dialects.ptx import CONSTRAINTS, AsmOp
from adlir.passes.emit.llvm import Emitter
from adlir.passes.emit.writer import llvm_type
from adlir.passes.support.values import place_of, text

APPROXIMATIONS = {
    "fast_exp2": (0, "ex2.approx.f32"),
    "fast_sqrt": (0, "sqrt.approx.f32"),
    "fast_tanh": (75, "tanh.approx.f32"),
}
"""The instruction for a function that CUDA's library lacks, and the oldest GPU that has it."""


def user_code(emitter: Emitter, op: AsmOp) -> str:
    """The operations for the several outputs of one statement are alike, so LLVM merges them."""
    op.verify_()
    kinds = [llvm_type(kind) for kind in op.outputs]
    letters = [f"=&{CONSTRAINTS[kind]}" for kind in op.outputs]
    letters += [CONSTRAINTS[kind] for kind in op.operand_types]
    result = kinds[0] if len(kinds) == 1 else f"{{{', '.join(kinds)}}}"
    arguments = ", ".join(map(emitter.typed, op.operands))
    value = emitter.value(
        f'call {result} asm "{{ {op.code.data} }}", "{",".join(letters)}"({arguments}) '
        "nounwind willreturn memory(none)"
    )
    if len(kinds) == 1:
        return value
    return emitter.value(f"extractvalue {result} {value}, {op.index.value.data}")


def announce(emitter: Emitter, trap: Operation) -> None:
    """Ends the launch as a failed `assert` does, for which the driver prints the cause."""
    file, line, _ = place_of(trap) or ("", 0, 0)
    cause, name, function = (
        f"ptr {emitter.table(words.encode(errors='replace') + bytes(1))}"
        for words in (text(trap, "cause"), file, "adlir")
    )
    emitter.call("void", "__assertfail", cause, name, f"i32 {line}", function, "i64 1")


def approximation(emitter: Emitter, instruction: str, argument: str) -> str:
    attributes = "nounwind willreturn memory(none)"
    return emitter.value(f'call float asm "{instruction} $0, $1;", "=f,f"({argument}) {attributes}')
