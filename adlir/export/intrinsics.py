"""Barriers, warp operations and the other things for which CUDA C++ has a function of its own."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from xdsl.dialects import gpu
from xdsl.ir import Operation

from adlir.dialects import ptx, simt
from adlir.export.syntax import Expr, c_type, call, string
from adlir.passes.support.values import refusal, text

if TYPE_CHECKING:
    from adlir.export.kernels import KernelWriter

_FUNCTIONS: dict[type[Operation], tuple[str, str]] = {
    gpu.BarrierOp: ("__syncthreads", "void"),
    simt.BarrierCountOp: ("__syncthreads_count", "int"),
    simt.WarpBarrierOp: ("__syncwarp", "void"),
    simt.BallotOp: ("__ballot_sync", "unsigned"),
    simt.ActiveMaskOp: ("__activemask", "unsigned"),
    simt.TrapOp: ("__trap", "void"),
}


def collective(op: Operation, operands: Sequence[Expr]) -> Expr:
    if isinstance(op, simt.WarpOp):
        operands = [operands[0].to("unsigned"), *operands[1:]]
    if type(op) in _FUNCTIONS:
        return call(*_FUNCTIONS[type(op)], *operands)
    if type(op) is simt.FenceOp:
        return call(f"__threadfence_{text(op, 'scope')}".removesuffix("_device"), "void")
    if type(op) is not simt.ShuffleOp:
        raise refusal(op, f"'{op.name}' cannot be written as C++")
    mask, value, lane, width = operands
    moved = value.to("int") if "short" in value.type else value
    function = f"__shfl_{text(op, 'mode')}_sync".replace("_idx", "")
    return call(function, moved.type, mask, moved, lane, *[width] * (width.number != 32)).to(
        value.type
    )


def sine_and_cosine(writer: KernelWriter, angle: Expr) -> list[Expr]:
    sine, cosine = (writer.names.new(name) for name in ("sine", "cosine"))
    writer.line(f"{angle.type} {sine}, {cosine};")
    writer.line(f"sincos{'f' * (angle.type == 'float')}({angle.text}, &{sine}, &{cosine});")
    return [Expr(name, angle.type) for name in (sine, cosine)]


def assembly(writer: KernelWriter, op: ptx.AsmOp, operands: Sequence[Expr]) -> Expr:
    results = [Expr(writer.names.new("t"), c_type(kind)) for kind in op.outputs]
    for result in results:
        writer.line(f"{result.type} {result.text};")
    pairs = zip(op.outputs, results, strict=True)
    outputs = ", ".join(f'"=&{ptx.CONSTRAINTS[kind]}"({value.text})' for kind, value in pairs)
    pairs = zip(op.operand_types, operands, strict=True)
    inputs = ", ".join(f'"{ptx.CONSTRAINTS[kind]}"({v.to(c_type(kind)).text})' for kind, v in pairs)
    code = re.sub(r"\$(\d)", r"%\1", op.code.data.replace("%", "%%"))
    writer.line(f"asm({string(f'{{ {code} }}')} : {outputs} : {inputs});".replace('"=&', '"='))
    return results[op.index.value.data]
