"""The pure operations on numbers, as C++ expressions.

The IR's integers have no sign, and wrap around unless they are marked `nsw`. So an operand is cast
to the sign that its operation needs, and what may wrap is computed without one.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from adlir.dialects import simt
from adlir.export import syntax
from adlir.export.syntax import SIGNED, UNSIGNED, Expr, binary, c_type, call, choice, unary
from adlir.passes.emit.assembly import APPROXIMATIONS
from adlir.passes.emit.gpu import is_quick_division
from adlir.passes.rules.scalar import function_name
from adlir.passes.support.values import bits, constant, is_float, predicate, producer, refusal

_WRAPPING = {"addi": "+", "subi": "-", "muli": "*", "shli": "<<"}
_BITWISE = {"andi": "&", "ori": "|", "xori": "^"}
_BY_SIGN = {"div": "/", "rem": "%", "shr": ">>", "min": "min", "max": "max"}
_REAL = {"addf": "+", "subf": "-", "mulf": "*", "divf": "/"}
_TESTS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITE = {"ult": ">=", "ule": ">", "ugt": "<=", "uge": "<"}
_COUNTS = {"ctpop": "__popc", "ctlz": "__clz"}
_STEMS = {"__half": "half", "__nv_bfloat16": "bfloat16"}


def literal(value: SSAValue) -> Expr:
    if is_float(value.type):
        return syntax.real(constant(value), c_type(value.type))
    return syntax.integer(constant(value), bits(value.type))


def with_sign(value: Expr, width: int, is_signed: bool) -> Expr:
    return value.to((SIGNED if is_signed else UNSIGNED)[width])


def is_used_with_sign(value: SSAValue) -> bool:
    users = [use.operation for use in value.uses]
    tests = (predicate(user) for user in users if type(user) is arith.CmpiOp)
    return any(user.name.endswith("si") for user in users) or any(t[0] == "s" for t in tests)


def compute(op: Operation, operands: Sequence[Expr]) -> Expr:
    name, kind = function_name(op), c_type(op.results[0].type)
    if name == "select":
        is_narrowed = operands[1].type == "unsigned" and kind != "int"  # as threadIdx.x is
        then = operands[1].to(kind) if is_narrowed else operands[1]
        return choice(operands[0], then, operands[2].to(then.type))
    if name == "bitcast":
        return call(f"adlir::bit_cast<{kind}>", kind, operands[0].to(c_type(op.operands[0].type)))
    if is_float(op.operands[0].type):
        return _on_reals(op, name, kind, operands)
    return _on_integers(op, name, kind, operands)


def _on_integers(op: Operation, name: str, kind: str, operands: Sequence[Expr]) -> Expr:
    width, first = bits(op.operands[0].type), operands[0]
    signed, unsigned = ([with_sign(v, width, sign) for v in operands] for sign in (True, False))
    if width == 1:
        return _on_truths(op, name, kind, operands)
    if name == "index_cast" and (first.type, kind) == ("unsigned", "int"):
        return first  # a thread's or a block's index
    if name in ("extsi", "sitofp", "index_cast", "trunci", "extui", "uitofp"):
        if kind == "bool":
            return binary(binary(first, "&", Expr("1", "int")), "!=", Expr("0", "int"))
        return (first if name == "trunci" else (unsigned if "ui" in name else signed)[0]).to(kind)
    is_alike = first.type in SIGNED.values() or (
        first.number is not None and signed[1:] == operands[1:]
    )
    if name == "cmpi":
        test = predicate(op)
        left, right = signed if test[0] == "s" or (is_alike and test[0] != "u") else unsigned
        return binary(left, _TESTS[test[-2:]], right)
    if name in _WRAPPING:
        flags = op.properties.get("overflowFlags")
        is_exact = isinstance(flags, arith.IntegerOverflowAttr) and "nsw" in str(flags)
        pair, sign = signed if is_exact and name != "shli" else unsigned, _WRAPPING[name]
        if width >= 32 and name != "shli" and pair is unsigned and first.type == pair[0].type:
            pair = [first, operands[1] if operands[1].number is None else pair[1]]  # C++ converts
    elif name in _BITWISE:
        pair, sign = signed if is_alike else unsigned, _BITWISE[name]
    elif name[:3] in _BY_SIGN and name[3:] in ("si", "ui"):
        pair, sign = signed if name[3] == "s" else unsigned, _BY_SIGN[name[:3]]
    else:
        return _count(op, name, width, signed[0], unsigned[0])
    own = pair[0].type
    if width < 32:
        pair = [v.to("int" if own in SIGNED.values() else "unsigned") for v in pair]
    found = call(sign, pair[0].type, *pair) if sign.isalpha() else binary(pair[0], sign, pair[1])
    return found.to(own)


def _count(op: Operation, name: str, width: int, signed: Expr, unsigned: Expr) -> Expr:
    suffix = "ll" * (width == 64)
    if name == "absi":
        return call(f"{suffix}abs", SIGNED[max(width, 32)], signed).to(signed.type)
    if name == "cttz":
        below = binary(unary("~", unsigned), "&", binary(unsigned, "-", Expr("1", "int")))
        name, unsigned = (
            "ctpop",
            below._replace(type="" if width < 32 else below.type).to(unsigned.type),
        )
    if name not in _COUNTS:
        raise refusal(op, f"'{name}' is not supported on {op.operands[0].type}")
    found = call(_COUNTS[name] + suffix, "int", unsigned)
    if name == "ctlz" and width < 32:
        found = binary(found, "-", syntax.integer(32 - width, 32))
    return found.to(signed.type)


def _on_truths(op: Operation, name: str, kind: str, operands: Sequence[Expr]) -> Expr:
    """As a signed number, true is -1."""
    first, last = operands[0], operands[-1]
    if name in ("extui", "uitofp"):
        return first.to(kind)
    if name in ("extsi", "sitofp", "index_cast"):
        return unary("-", first.to("int")).to(kind)
    if name == "xori" and last.text == "true":
        return unary("!", first)
    if name == "cmpi":
        left, right = (last, first) if predicate(op)[0] == "s" else (first, last)
        return binary(left, _TESTS[predicate(op)[-2:]], right)
    signs = dict.fromkeys(("andi", "muli", "minui", "maxsi"), "&&")
    signs |= dict.fromkeys(("ori", "maxui", "minsi"), "||")
    signs |= dict.fromkeys(("xori", "addi", "subi"), "!=")
    if name not in signs:
        raise refusal(op, f"'{name}' is not supported on truth values")
    return binary(first, signs[name], last)


def _may_contract(op: Operation) -> bool:
    flags, allowed = op.properties.get("fastmath"), arith.FastMathFlag.ALLOW_CONTRACT
    return isinstance(flags, arith.FastMathFlagsAttr) and allowed in flags.data


def _must_round(op: Operation) -> bool:
    """nvcc fuses any product with a sum, and the two sweeps could then take different branches."""
    if _may_contract(op) or type(op) is arith.DivfOp:
        return False
    if type(op) is arith.MulfOp:
        users = (use.operation for use in op.results[0].uses)
        return not all(
            type(user) in (arith.MulfOp, arith.DivfOp, arith.CmpfOp) or "math" in user.name
            for user in users
        )
    products = (producer(operand, arith.MulfOp) for operand in op.operands)
    return any(product and _may_contract(product) for product in products)


def _on_reals(op: Operation, name: str, kind: str, operands: Sequence[Expr]) -> Expr:
    first = operands[0]
    letter, suffix = ("f", "f") if first.type == "float" else ("d", "")
    if is_quick_division(op):
        return call("adlir::divide", kind, *operands)
    if name in _REAL:
        if _must_round(op):
            return call(f"__{letter}{name[:3]}_rn", kind, *operands)
        return binary(first, _REAL[name], operands[1])
    if name == "negf":
        return unary("-", first)
    if name == "cmpf":
        return _compare(predicate(op), *operands)
    if name in ("extf", "truncf"):
        if first.type in _STEMS:
            return call(f"__{_STEMS[first.type]}2float", "float", first).to(kind)
        return (
            call(f"__{first.type}2{_STEMS[kind]}", kind, first)
            if kind in _STEMS
            else first.to(kind)
        )
    if name in ("fptosi", "fptoui"):
        return _saturate(first, bits(op.results[0].type), name == "fptosi")
    if name in simt.DIRECTED:
        operation, mode = name.split("_")
        stem = f"fma{suffix}" if operation == "fma" else letter + operation.removesuffix("f")
        return call(f"__{stem}_{mode}", kind, *operands)
    if name in APPROXIMATIONS or name in ("minimumf", "maximumf"):
        return call(f"adlir::{name}", kind, *operands)
    if first.type in _STEMS:
        return call("__hfma", kind, *operands)
    if op.name.startswith("arith.") and name not in ("fmin", "fmax"):
        raise refusal(op, f"'{name}' is not supported on {op.operands[0].type}")
    rest = [v.to(c_type(given.type)) for v, given in zip(operands, op.operands, strict=True)]
    return call(library_name(op), kind, *(rest[::-1] if name in ("jn", "yn") else rest))


def library_name(op: Operation) -> str:
    name = function_name(op).replace("fast_", "__").replace("mma_sync", "fma")
    return name.replace("powi", "pow") + "f" * (c_type(op.operands[0].type) == "float")


def _compare(test: str, left: Expr, right: Expr) -> Expr:
    if test in ("true", "false"):
        return Expr(test, "bool")
    if test in ("ord", "uno") and left == right:
        return binary(left, "==" if test == "ord" else "!=", right)
    if test in ("one", "ueq", "ord", "uno"):
        second = ">" if test in ("one", "ueq") else ">="
        found = binary(binary(left, "<", right), "||", binary(left, second, right))
        return unary("!", found) if test[0] == "u" else found
    if test in _OPPOSITE:
        return unary("!", binary(left, _OPPOSITE[test], right))
    return binary(left, _TESTS[test[1:]], right)


def _saturate(value: Expr, width: int, is_signed: bool) -> Expr:
    """A cast would be undefined out of range."""
    table, stem = SIGNED if is_signed else UNSIGNED, "ll" if width == 64 else "int"
    found = call(f"__{value.type}2{'u' * (not is_signed)}{stem}_rz", table[max(width, 32)], value)
    if width < 32:
        top = syntax.integer(2 ** (width - is_signed) - 1, 32, is_signed)
        found = call("min", found.type, found, top)
        found = call("max", "int", found, str(-(2 ** (width - 1)))) if is_signed else found
    return found.to(table[width])
