"""C++ expressions with their types, and the names and comments around them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from xdsl.ir import Attribute

from adlir.passes.support.values import bits, is_float, is_pointer

ATOM, UNARY, PRODUCT, SUM, COMPARISON, BITWISE, CHOICE = range(7)
"""How loosely an expression binds. Shifts and logic count as bitwise, and always get brackets."""
SIGNED = {1: "bool", 8: "signed char", 16: "short", 32: "int", 64: "long long"}
UNSIGNED = {1: "bool", 8: "unsigned char", 16: "unsigned short", 32: "unsigned", 64: "uint64"}
REALS = {"f16": "__half", "bf16": "__nv_bfloat16", "f32": "float", "f64": "double"}
_LEVELS = {"*": PRODUCT, "/": PRODUCT, "%": PRODUCT, "+": SUM, "-": SUM}
_LEVELS |= dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), COMPARISON)
_TAKEN = """
alignas alignof and asm auto bool break case catch char class const constexpr continue decltype
default delete do double else enum explicit export extern false float for friend goto if inline int
long mutable namespace new noexcept not nullptr operator or private protected public register return
short signed sizeof static struct switch template this throw true try typedef typename union
unsigned using virtual void volatile while xor linux unix errno stdin stdout stderr size_t dim3
uint64 threadIdx blockIdx blockDim gridDim warpSize min max abs llabs sincos sincosf adlir
"""


class Expr(NamedTuple):
    text: str
    type: str
    level: int = ATOM
    number: int | None = None
    """If it is an integer constant: its value, as a signed one."""
    place: str = ""
    """If it is a pointer: a shorter way to write what it points to."""
    sign: str = ""
    """Its outermost operator, if that has two operands."""

    def within(self, level: int) -> str:
        return self.text if self.level <= level else f"({self.text})"

    def to(self, kind: str) -> Expr:
        if kind == self.type or kind == f"const {self.type}":
            return self
        widths = {name: width for table in (SIGNED, UNSIGNED) for width, name in table.items()}
        if self.number is not None and widths.get(kind) == widths[self.type]:
            return integer(self.number, widths[kind], kind in SIGNED.values())
        return Expr(f"({kind}){self.within(UNARY)}", kind, UNARY)


def c_type(kind: Attribute) -> str:
    if is_pointer(kind):
        return "char*"
    return REALS[str(kind)] if is_float(kind) else SIGNED[bits(kind)]


def scalar_type(scalar: str) -> str:
    """That of a scalar of a `Layout`."""
    if scalar in REALS or scalar == "bool":
        return REALS.get(scalar, scalar)
    found = (SIGNED if scalar[0] == "i" else UNSIGNED)[int(scalar[1:])]
    return "unsigned long long" if found == "uint64" else found


def integer(number: int, width: int, is_signed: bool = True) -> Expr:
    if width == 1:
        return Expr("true" if number else "false", "bool")
    kind, value = (SIGNED[width], number) if is_signed else (UNSIGNED[width], number % 2**width)
    suffix = ("" if is_signed or width < 32 else "u") + "ll" * (width == 64)
    if value == -(2 ** (width - 1)):
        return Expr(f"{value + 1}{suffix} - 1", kind, SUM, number)
    digits = hex(value) if value >= 2**31 else str(value)
    return Expr(digits + suffix, kind, UNARY if value < 0 else ATOM, number)


def real(number: float, kind: str) -> Expr:
    if kind not in ("float", "double"):
        convert = "__float2half_rn" if kind == "__half" else "__float2bfloat16_rn"
        return call(convert, kind, real(number, "float"))
    if not math.isfinite(number):
        digits = "NAN" if math.isnan(number) else "-" * (number < 0) + "INFINITY"
        return Expr(digits, "float", UNARY).to(kind)
    digits = f"{np.float32(number)!s}f" if kind == "float" else repr(number)
    return Expr(digits, kind, UNARY if digits[0] == "-" else ATOM)


def call(function: str, kind: str, *arguments: Expr | str) -> Expr:
    listed = ", ".join(a if isinstance(a, str) else a.text for a in arguments)
    return Expr(f"{function}({listed})", kind)


def unary(sign: str, value: Expr) -> Expr:
    return Expr(sign + value.within(ATOM), value.type, UNARY)


def binary(left: Expr, sign: str, right: Expr, kind: str = "") -> Expr:
    level = _LEVELS.get(sign, BITWISE)
    tighter = COMPARISON if sign in ("&&", "||") else UNARY if level == BITWISE else level - 1
    is_chain = level <= SUM or (level == BITWISE and left.sign == sign)
    first = left.within(level if is_chain else tighter)
    kind = kind or ("bool" if level == COMPARISON else left.type)
    return Expr(f"{first} {sign} {right.within(tighter)}", kind, level, sign=sign)


def choice(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    parts = (part.within(BITWISE) for part in (condition, then, otherwise))
    return Expr("{} ? {} : {}".format(*parts), then.type, CHOICE)


def comment(text: str) -> str:
    """One line, whatever is in the text. A backslash at its end would swallow the next."""
    line = "".join(c if c.isprintable() else " " for c in text).replace("??", "? ?")
    return "// " + line.rstrip("\\ ")


def string(text: str) -> str:
    plain = re.compile(rb"[ !#->@-\[\]-~]")
    data = (bytes([byte]) for byte in text.encode(errors="replace"))
    return '"' + "".join(b.decode() if plain.match(b) else f"\\{b[0]:03o}" for b in data) + '"'


class Names:
    """Hands out identifiers, each once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {*_TAKEN.split(), *taken}
        self._counts: dict[str, int] = {}

    def new(self, wanted: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", wanted).strip("_")
        stem = stem.lower() if stem.isupper() and stem != wanted else stem  # M.PI is not M_PI
        stem = name = stem if stem[:1].isalpha() else f"v{stem}"
        while name in self._taken or name == "t":
            count = self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"t{count}" if stem == "t" else f"{stem}_{count}"
        self._taken.add(name)
        return name
