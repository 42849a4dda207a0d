"""The calls that remain after inlining: our headers' primitives and LLVM's intrinsics."""

from __future__ import annotations

import re
from functools import reduce
from math import inf

from xdsl.dialects import arith, gpu, math
from xdsl.dialects.builtin import UnitAttr, i1, i32
from xdsl.ir import SSAValue

from adlir.dialects import mem, simt
from adlir.frontend.llvm.copies import CopyOp
from adlir.frontend.llvm.strings import literal, lower_printf
from adlir.frontend.llvm.syntax import Instruction, ModuleText, Unsupported
from adlir.passes.rules.scalar import MATH_OPS, call
from adlir.passes.support.builder import Builder
from adlir.passes.support.values import bits, constant, type_of

_REGISTERS = {
    "tid": gpu.ThreadIdOp,
    "ctaid": gpu.BlockIdOp,
    "ntid": gpu.BlockDimOp,
    "nctaid": gpu.GridDimOp,
}
_IGNORED = ("lifetime", "assume", "experimental", "invariant", "donothing", "prefetch")
_INTEGER = {
    "smin": arith.MinSIOp,
    "smax": arith.MaxSIOp,
    "umin": arith.MinUIOp,
    "umax": arith.MaxUIOp,
}
_COUNTS = {
    "abs": math.AbsIOp,
    "ctpop": math.CtPopOp,
    "ctlz": math.CountLeadingZerosOp,
    "cttz": math.CountTrailingZerosOp,
}
_RENAMED = {
    "minnum": "fmin",
    "maxnum": "fmax",
    "fmuladd": "fma",
    "nearbyint": "rint",
    "roundeven": "rint",
}


def readable(symbol: str) -> str:
    """The unqualified name in a mangled one."""
    symbol = symbol.removeprefix("@").strip('"')
    rest, name = re.sub(r"^_Z(TV)?[NLK]*(St)?", "", symbol), symbol
    is_nested = symbol.startswith(("_ZN", "_ZTVN"))
    while rest != symbol and (length := re.match(r"\d+", rest)):
        end = length.end() + int(length[0])
        name, rest = rest[length.end() : end], rest[end:] if is_nested else ""
    return name


def lower_call(
    b: Builder, module: ModuleText, instruction: Instruction, callee: str, arguments: list[SSAValue]
) -> tuple[SSAValue, ...]:
    if callee.startswith("@__adlir_"):
        result = _primitive(b, callee.removeprefix("@__adlir_"), instruction, arguments)
    elif readable(callee) == "__adlir_printf":  # a template, so its name is mangled
        lower_printf(b, *arguments)
        result = None
    elif callee.startswith("@llvm."):
        result = _intrinsic(b, callee.split(".")[1:], instruction, arguments)
    elif not callee.startswith("@"):
        cause = "a call through a function pointer or of a virtual function is not supported"
        raise Unsupported(cause, "call the function directly, or pass it as a template argument")
    elif callee in module.functions:
        raise Unsupported(f"'{readable(callee)}' is recursive or variadic, which is not supported")
    else:
        hint = "define it in this file, or in a header that this file includes"
        raise Unsupported(
            f"cannot compile the call of '{readable(callee)}': it has no definition", hint
        )
    return () if result is None else (result,)


def _primitive(
    b: Builder, name: str, instruction: Instruction, arguments: list[SSAValue]
) -> SSAValue | None:
    family, _, rest = name.partition("_")
    detail = rest.rpartition("_")[0]
    if family == "math":
        return call(b, detail, *arguments, to=type_of(instruction.type.scalar))
    if family == "shfl":
        return b.shuffle(detail, *arguments)
    if family == "atomic":
        return b.emit(mem.AtomicOp, arguments, [arguments[1].type], kind=detail).results[0]
    if family == "cas":
        pointer, expected, value = arguments
        return b.emit(mem.CompareSwapOp, [pointer, value, expected], [value.type]).results[0]
    if name == "ballot":
        return b.ballot(arguments[0], b.compare("ne", arguments[1], 0))
    if name == "barrier_count":
        return b.emit(simt.BarrierCountOp, [b.compare("ne", arguments[0], 0)], [i32]).results[0]
    if name == "activemask":
        return b.emit(simt.ActiveMaskOp, (), [i32]).results[0]
    if name == "barrier":
        b.barrier()
    elif name == "partial_barrier":
        b.emit(gpu.BarrierOp).attributes[simt.PARTIAL] = UnitAttr()
    elif name == "syncwarp":
        b.emit(simt.WarpBarrierOp, arguments)
    elif family == "fence":
        b.emit(simt.FenceOp, scope=rest)
    elif name == "trap":
        b.emit(simt.TrapOp, cause=literal(arguments[0]))
    elif name == "assertion":
        b.emit(simt.TrapOp, cause="an assertion failed", assertion=UnitAttr())
    elif name == "refuse":
        raise Unsupported(*map(literal, arguments))
    else:
        raise Unsupported(f"'{rest or name}' is not supported in device code")
    return None


def _intrinsic(
    b: Builder, parts: list[str], instruction: Instruction, arguments: list[SSAValue]
) -> SSAValue | None:
    name = _RENAMED.get(parts[0], parts[0])
    if parts[:4] == ["nvvm", "read", "ptx", "sreg"] and parts[4] in _REGISTERS:
        return b.id(_REGISTERS[parts[4]], "xyz".index(parts[5]))
    if name in ("memcpy", "memmove", "memset"):
        b.emit(CopyOp, arguments[:3], kind=name, aligns=[*instruction.aligns, 1, 1][:2])
    elif (
        parts == ["nvvm", "barrier", "cta", "sync", "aligned", "all"]
        and constant(arguments[0]) == 0
    ):
        b.barrier()
    elif name == "trap":
        b.emit(simt.TrapOp, cause="the kernel trapped")
    elif name == "expect":
        return arguments[0]
    elif name in _INTEGER:
        return b.op(_INTEGER[name], *arguments)
    elif name in _COUNTS:
        return b.op(_COUNTS[name], arguments[0])
    elif name in ("bitreverse", "bswap"):
        return _reversed(b, arguments[0], 1 if name == "bitreverse" else 8)
    elif parts[:2] == ["is", "fpclass"]:
        return _classify(b, arguments[0], constant(arguments[1]))
    elif parts[:2] == ["is", "constant"]:
        return b.const(False, i1)
    elif name in MATH_OPS or name in simt.MATH_FUNCTIONS:
        return call(b, name, *arguments)
    elif name not in _IGNORED:
        raise Unsupported(f"the compiler builtin '{'.'.join(parts)}' is not supported")
    return None


def _reversed(b: Builder, value: SSAValue, unit: int) -> SSAValue:
    """Reverses the order of groups of `unit` bits."""
    width = bits(value.type)
    while unit < width:
        low = sum(((1 << unit) - 1) << start for start in range(0, width, 2 * unit))
        raised = b.op(arith.ShLIOp, b.and_(value, low), unit)
        value = b.or_(raised, b.and_(b.op(arith.ShRUIOp, value, unit), low))
        unit *= 2
    return value


def _classify(b: Builder, x: SSAValue, classes: int) -> SSAValue:
    """`classes` has a bit for each of two NaNs, then for each class from -inf up to inf."""
    smallest = {16: 2.0**-14, 32: 2.0**-126, 64: 2.0**-1022}[bits(x.type)]
    size, tests = call(b, "fabs", x), [b.compare("uno", x, x)] if classes & 3 else []
    kinds = (
        b.compare("oeq", size, inf),
        b.and_(b.compare("oge", size, smallest), b.compare("olt", size, inf)),
        b.and_(b.compare("ogt", size, 0), b.compare("olt", size, smallest)),
        b.compare("oeq", size, 0),
    )
    is_negative = b.compare("olt", call(b, "copysign", 1, x), 0)
    for k, is_kind in enumerate(kinds):
        negative, positive = (b.const(classes >> bit & 1, i1) for bit in (2 + k, 9 - k))
        tests.append(b.and_(is_kind, b.select(is_negative, negative, positive)))
    return reduce(b.or_, tests)
