"""A parser for as much of LLVM's text as clang emits for kernels."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import isnan, nan
from typing import Any

from adlir.dialects.signature import SCALAR_BYTES

_TOKEN = re.compile(r'[%@]"[^"]*"|c?"[^"]*"|[%@!#]?[-+\w.$]+|\S')
_SCALARS = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64", "ptr": "ptr"}
_TYPE_START = re.compile(r"i\d+|[\[{<]|%.*|void|half|bfloat|float|double|ptr|fp128|metadata|label")
_CONSTANT_START = re.compile(
    r'[-+\d%@\[{<].*|c".*|true|false|null|undef|poison|zeroinitializer|splat'
)
CASTS = {"trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp"}
CASTS |= {"ptrtoint", "inttoptr", "bitcast", "addrspacecast"}
_EXPRESSIONS = CASTS | {"getelementptr", "add", "sub", "xor"}
FIRST_FUNCTION = 0xF7F0_0000_0000
"""The numbers from here on stand for the addresses of functions."""


class Unsupported(Exception):
    """Its arguments are a cause and perhaps a hint. Whoever knows the place makes the refusal."""


@dataclass(frozen=True)
class Type:
    """A scalar, named as in a `Layout`; `length` of one member; or a struct of several."""

    size: int
    align: int
    scalar: str = ""
    members: tuple[Type, ...] = ()
    offsets: tuple[int, ...] = ()
    length: int | None = None

    def member(self, index: int) -> tuple[int, Type]:
        if self.length is not None:
            return index * self.members[0].size, self.members[0]
        return self.offsets[index], self.members[index]

    def scalars(self, start: int = 0) -> Iterator[tuple[int, str]]:
        if self.scalar:
            yield start, self.scalar
        for index in range(len(self.members) if self.length is None else self.length):
            offset, member = self.member(index)
            yield from member.scalars(start + offset)


@dataclass(frozen=True)
class Value:
    """`data` is a name, a number, a tuple of members, an `Instruction`, or None for all zeros.

    An integer for a float is its bits.
    """

    type: Type
    data: Any


@dataclass(eq=False)
class Instruction:
    opcode: str
    type: Type
    """Of the result; for `alloca` and `getelementptr`, of the memory."""
    operands: list[Value] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    """Flags and predicates."""
    labels: list[str] = field(default_factory=list)
    aligns: list[int] = field(default_factory=list)
    name: str = ""
    debug: str = ""


VOID = Type(0, 1)
BOOL = Type(1, 1, "i1")
POINTER = Type(8, 8, "ptr")


def unescape(quoted: str) -> bytes:
    def byte(match: re.Match[bytes]) -> bytes:
        return b"\\" if match[1] == b"\\" else bytes.fromhex(match[1].decode())

    return re.sub(rb"\\(\\|[0-9A-Fa-f]{2})", byte, quoted.encode())


class ModuleText:
    """Finds the parts of a module. Each is parsed when it is needed."""

    def __init__(self, text: str) -> None:
        self.text = text
        name = r'(?:"[^"]*"|[-\w.$]+)'
        self.definitions = dict(re.findall(rf"^([%@!]{name}) = (.*)$", text, re.MULTILINE))
        self.functions = {
            match[1]: match
            for match in re.finditer(
                rf"^define [^@]*(@{name})(\(.*)\n((?:.*\n)*?)}}$", text, re.MULTILINE
            )
        }
        self._types: dict[str, Type] = {}

    def named_type(self, name: str) -> Type:
        if name not in self._types:
            body = self.definitions[name].removeprefix("type ")
            self._types[name] = VOID if body == "opaque" else Parser(self, body).type()
        return self._types[name]

    def blocks(self, function: str) -> dict[str, list[str]]:
        return blocks_of(self.functions[function][3])


def blocks_of(body: str) -> dict[str, list[str]]:
    """The lines of each basic block, the entry first."""
    blocks: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in re.sub(r"\n    (?=\S)|\n  (?=\])", " ", body).splitlines():
        if label := re.match(r'("[^"]*"|[-\w.$]+):', line):
            lines = blocks.setdefault(f"%{label[1]}", [])
        elif line.strip():
            lines = lines if blocks else blocks.setdefault("%entry", [])
            lines.append(line)
    return blocks


class Parser:
    """Reads one line."""

    def __init__(self, module: ModuleText, line: str) -> None:
        self.module = module
        self.tokens = [*_TOKEN.findall(line), ""]
        self.position = 0
        self.aligns: list[int] = []

    def peek(self) -> str:
        return str(self.tokens[self.position])

    def next(self) -> str:
        if not (token := self.peek()):
            raise Unsupported("this construct is not supported")
        self.position += 1
        return token

    def accept(self, token: str) -> bool:
        return self.peek() == token and bool(self.next())

    def skip_parentheses(self) -> None:
        depth = int(self.accept("("))
        while depth:
            depth += {"(": 1, ")": -1}.get(self.next(), 0)

    def words(self, end: re.Pattern[str] = _TYPE_START) -> list[str]:
        """Flags and attributes, up to a type."""
        found = []
        while not end.fullmatch(self.peek()) and self.peek() not in ("", *_EXPRESSIONS):
            found.append(self.next())
            if found[-1] == "align":
                self.aligns.append(int(self.next()))
            self.skip_parentheses()
        return found

    def listed(self, item: Any, end: str) -> list[Any]:
        found = []
        while not self.accept(end):
            found.append(item())
            self.accept(",")
        return found

    def type(self) -> Type:
        token = self.next()
        if token[0] == "%":
            return self.module.named_type(token)
        if token == "{" or (token == "<" and self.accept("{")):
            members = self.listed(self.type, "}")
            return _struct(members, is_packed=token == "<" and self.accept(">"))
        if token in "[<":
            length, _, member, _ = int(self.next()), self.next(), self.type(), self.next()
            size = length * member.size
            if token == "<":
                size = 1 << (size - 1).bit_length()
            return Type(size, member.align if token == "[" else size, "", (member,), (), length)
        if token in _SCALARS:
            if self.accept("addrspace"):
                self.skip_parentheses()
            return Type(size := SCALAR_BYTES[_SCALARS[token]], size, _SCALARS[token])
        if token in ("void", "metadata"):
            return VOID
        if not re.fullmatch(r"i\d+", token) or int(token[1:]) > 64:
            raise Unsupported("numbers wider than 64 bits are not supported")
        size = 1 << ((int(token[1:]) + 7) // 8 - 1).bit_length()
        return Type(size, size, token)

    def typed(self) -> Value:
        kind = self.type()
        self.words(_CONSTANT_START)
        return self.value(kind)

    def value(self, kind: Type) -> Value:
        token = self.next()
        if token[0] in "%@":
            return Value(kind, token)
        if token in ("null", "undef", "poison", "zeroinitializer"):
            return Value(kind, None)
        if token in ("true", "false"):
            return Value(kind, int(token == "true"))
        if token.startswith('c"'):
            return Value(kind, tuple(Value(kind.members[0], b) for b in unescape(token[2:-1])))
        if token == "splat":
            self.next()
            return Value(kind, tuple(self.listed(self.typed, ")")) * (kind.length or 0))
        if token in "[{<":
            is_packed = token == "<" and self.accept("{")
            members = self.listed(
                self.typed, "}" if is_packed else {"[": "]", "{": "}", "<": ">"}[token]
            )
            self.position += is_packed
            return Value(kind, tuple(members))
        if token in _EXPRESSIONS:
            while not self.accept("("):
                if self.next() == "inrange":
                    self.skip_parentheses()
            expression = self.operation(token, is_constant=True)
            self.next()
            number = expression.operands[0].data
            is_function = isinstance(number, int) and 0 <= number - FIRST_FUNCTION < 2**20
            return Value(kind, number if token == "inttoptr" and is_function else expression)
        return Value(kind, int(token) if kind.scalar.startswith("i") else _real(token, kind))

    def instruction(self) -> Instruction:
        name = self.next() if self.tokens[1] == "=" else ""
        self.accept("=")
        while (opcode := self.next()) in ("tail", "musttail", "notail"):
            pass
        found = self.operation(opcode)
        found.name = name
        while self.peek():
            if self.next() == "align":
                self.aligns.append(int(self.next()))
        found.aligns = self.aligns
        return found

    def operation(self, opcode: str, is_constant: bool = False) -> Instruction:
        """A constant expression gives the type of each operand."""
        if opcode in ("ret", "unreachable"):
            return Instruction(opcode, VOID)
        if opcode in ("br", "switch"):
            return self.jump(opcode)
        if opcode in ("fence", "atomicrmw", "cmpxchg", "va_arg", "indirectbr", "shufflevector"):
            raise Unsupported(f"the compiler builtin behind '{opcode}' is not supported")
        words = self.words()
        kind = self.type()
        if opcode == "call":
            return self.call(kind, words)
        if opcode == "phi":
            found = Instruction(opcode, kind)
            while self.accept("["):
                found.operands.append(self.value(kind))
                found.labels.append((self.next(), self.next(), self.next(), self.accept(","))[1])
            return found
        operands = [] if opcode in ("alloca", "load", "getelementptr") else [self.value(kind)]
        if opcode in CASTS:
            self.next()
            return Instruction(opcode, self.type(), operands, words)
        while self.accept(",") and self.peek() != "align" and not self.peek().startswith("!"):
            if opcode in ("extractvalue", "insertvalue") and self.peek().isdecimal():
                words.append(self.next())
            else:
                is_typed = _TYPE_START.fullmatch(self.peek()) and (
                    is_constant or opcode in _TYPED_OPERANDS
                )
                operands.append(self.typed() if is_typed else self.value(kind))
        return Instruction(opcode, kind, operands, words)

    def jump(self, opcode: str) -> Instruction:
        found = Instruction(opcode, VOID)
        while self.peek() and not self.peek().startswith("!"):
            if self.accept("label"):
                found.labels.append(self.next())
            elif not any(map(self.accept, ",[]")):
                found.operands.append(self.typed())
        return found

    def call(self, kind: Type, words: list[str]) -> Instruction:
        """The callee is the first operand."""
        self.skip_parentheses()
        if self.accept("asm"):
            return self.assembly(kind)
        callee = self.value(POINTER)
        if str(callee.data).startswith("@llvm.experimental.noalias"):
            return Instruction("call", kind, [callee])
        self.next()
        return Instruction("call", kind, [callee, *self.listed(self.typed, ")")], words)

    def assembly(self, kind: Type) -> Instruction:
        """Its words are the code and the constraints."""
        texts = []
        while not self.accept("("):
            if (token := self.next()).startswith('"'):
                texts.append(unescape(token[1:-1]).decode(errors="replace"))
        return Instruction("asm", kind, self.listed(self.typed, ")"), texts)


_TYPED_OPERANDS = {"alloca", "load", "store", "getelementptr", "select", "insertvalue"}
_TYPED_OPERANDS |= {"extractelement", "insertelement"}


def _struct(members: list[Type], is_packed: bool) -> Type:
    offsets, size = [], 0
    for member in members:
        size += 0 if is_packed else -size % member.align
        offsets.append(size)
        size += member.size
    align = 1 if is_packed else max((member.align for member in members), default=1)
    return Type(size + -size % align, align, "", tuple(members), tuple(offsets))


def _real(token: str, kind: Type) -> float:
    """An unusual NaN stays bits: it may be an integer in disguise, which a float would lose."""
    if not token.startswith("0x"):
        return float(token)
    if token[2] in "HR":
        layout, digits = (">e", token[3:]) if token[2] == "H" else (">f", f"{token[3:]}0000")
    else:
        layout, digits = ">d", token[2:].zfill(16)
    number = float(struct.unpack(layout, raw := bytes.fromhex(digits))[0])
    if not isnan(number) or raw == struct.pack(layout, nan):
        return number
    bits = int(token[2:].lstrip("HR"), 16)
    is_widened = kind.scalar == "f32"  # LLVM writes it as a double
    return (bits >> 63 << 31) | (bits >> 29) % 2**31 if is_widened else bits
