"""Math functions that are not a plain call of the target's library."""

from __future__ import annotations

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i32
from xdsl.ir import Operation

from adlir.dialects import simt
from adlir.passes.emit.llvm import Emitter
from adlir.passes.emit.writer import llvm_type
from adlir.passes.support.values import constant, producer

_NVVM_MODES = {"rz": "rz", "ru": "rp", "rd": "rm"}
_C_MODES = {"rz": 0, "ru": 2, "rd": 3}  # as FLT_ROUNDS numbers them


def on_gpu(emitter: Emitter, op: Operation, name: str) -> str | None:
    if name not in simt.DIRECTED:
        return _common(emitter, op, name, "__nv_")
    operation, _, mode = name.partition("_")
    kind = llvm_type(op.results[0].type)
    function = f"llvm.nvvm.{operation.removesuffix('f')}.{_NVVM_MODES[mode]}.{kind[0]}"
    return emitter.call(kind, function, *map(emitter.typed, op.operands))


def high_word(emitter: Emitter, op: Operation) -> str | None:
    """The upper half of a product of two i32. In a loop, LLVM would multiply in 64 bits."""
    is_word = type(op) is arith.TruncIOp and op.results[0].type == i32
    shift = producer(op.operands[0], arith.ShRUIOp) if is_word else None
    product = (
        shift and constant(shift.operands[1]) == 32 and producer(shift.operands[0], arith.MuliOp)
    )
    for kind, suffix in ((arith.ExtSIOp, "i"), (arith.ExtUIOp, "ui")) if product else ():
        assert product
        words = [e.operands[0] for v in product.operands if (e := producer(v, kind))]
        if [word.type for word in words] == [i32, i32]:
            return emitter.call("i32", f"llvm.nvvm.mulhi.{suffix}", *map(emitter.typed, words))
    return None


def on_cpu(emitter: Emitter, op: Operation, name: str) -> str | None:
    if name not in simt.DIRECTED:
        return _common(emitter, op, name, "")
    operation, _, mode = name.partition("_")
    return emitter.call(
        llvm_type(op.results[0].type),
        f"adlir_directed_{operation}_{op.results[0].type}",
        f"i32 {_C_MODES[mode]}",
        *map(emitter.typed, op.operands),
        attributes="memory(none) nounwind",
    )


def _common(emitter: Emitter, op: Operation, name: str, prefix: str) -> str | None:
    if name == "mma_sync":
        kind = op.results[0].type
        return emitter.call(llvm_type(kind), f"llvm.fma.{kind}", *map(emitter.typed, op.operands))
    if name not in ("jn", "yn"):
        return None
    x, order = op.operands  # which the libraries take the other way round
    function = prefix + name + "f" * (x.type == f32)
    return emitter.call(llvm_type(x.type), function, emitter.typed(order), emitter.typed(x))
