"""Lowers the instructions, the calls and the variables that only host code has."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType, i64
from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import mem, rt
from adlir.dialects.signature import Variable
from adlir.errors import AdlirError
from adlir.frontend.host.failures import CHECK, FAIL
from adlir.frontend.host.launches import LAUNCH, Device, Kernel
from adlir.frontend.host.parameters import HELD
from adlir.frontend.host.requests import RequestOp
from adlir.frontend.llvm.buffers import Buffers
from adlir.frontend.llvm.calls import readable
from adlir.frontend.llvm.copies import CopyOp
from adlir.frontend.llvm.debug_info import DebugInfo
from adlir.frontend.llvm.instructions import Lowering, Scalars, Variables
from adlir.frontend.llvm.strings import literal
from adlir.frontend.llvm.syntax import (
    FIRST_FUNCTION,
    Instruction,
    ModuleText,
    Parser,
    Type,
    Unsupported,
    Value,
)
from adlir.frontend.llvm.variables import contents_of
from adlir.passes.rules.scalar import call
from adlir.passes.support.builder import Builder
from adlir.passes.support.values import bits, constant, place_of, split_constant, type_of

MAX_LOCAL_BYTES = 2**14
"""A larger array of the function's own lies in the arena, and not on the C stack."""
_UNUSED = re.compile(r"@(_ZT[IS].*|_ZNSt3__14c(out|err|log)E|_ZSt7nothrow|std(out|err))")
_NAMED = FIRST_FUNCTION + 2**19
"""From here on, the numbers of functions whose addresses are only passed around."""
_HINTS = {
    r"cu(blas|solver|sparse|fft|rand|dnn|tensor)\w+|nccl\w+": "a closed library has no derivative",
    r"f?(open|close|read|write|scanf)|basic_(file|i?o?f?)stream|basic_filebuf": (
        "read and write files in Python, and pass the arrays"
    ),
    r"s?(rand|random|rand48)|[dl]rand48": "draw the numbers in Python, or with <random>",
    r"cudaGraph\w+|cudaStream\w+Capture": "launch the kernels directly",
}


class HostBuffers(Buffers):
    """A global variable is a local one here, which each call starts anew."""

    def __init__(self, module: ModuleText, debug: DebugInfo, body: Block, device: Device) -> None:
        super().__init__(module, debug, body, ())
        self.device = device
        self.shadows: dict[SSAValue, str] = {}
        """What stands for each variable of the device that host code names, and its symbol."""
        self.checked: set[SSAValue] = set()
        """The buffers that belong in the arena whatever is done with them."""
        self.pending: list[tuple[Builder, Value]] = []
        """Each pointer in a global's initial value, and a builder that ends in its address."""
        self.globals: dict[SSAValue, str] = {}
        self.initialisers: set[Operation] = set()
        self._functions: dict[str, int] = {}

    def local(self, b: Builder, kind: Type, name: str) -> SSAValue:
        label = name.strip('%"').partition(".")[0]
        return self._buffer(self._declarer(b), kind, label, name.startswith(HELD))

    def _buffer(self, b: Builder, kind: Type, name: str, is_checked: bool = False) -> SSAValue:
        root = b.alloca("local", kind.size, name)
        if is_checked or kind.size > MAX_LOCAL_BYTES:
            self.checked.add(root)
        while kind.length is not None:
            kind = kind.members[0]
        return self._typed(root, kind, name) if kind.size <= MAX_LOCAL_BYTES else root

    def variable(self, b: Builder, symbol: str) -> SSAValue:
        if _UNUSED.fullmatch(symbol):
            return b.zero(mem.ptr)
        if symbol not in self.module.definitions:
            number = self._functions.setdefault(symbol, _NAMED + len(self._functions))
            return b.offset(b.zero(mem.ptr), number)
        return super().variable(b, symbol)

    def _declare(self, b: Builder, symbol: str) -> SSAValue:
        definition = self.module.definitions[symbol]
        name = self.debug.variable(definition).get("name") or readable(symbol).rpartition(".")[2]
        if self.device.is_variable(symbol):
            self.shadows[root := b.alloca("local", 0, name)] = symbol
            return root
        parser = Parser(self.module, definition)
        words, kind = parser.words(), parser.type()
        if "external" in words:
            raise Unsupported(f"'{name}' is only declared", "define it in this file")
        pointers = list[tuple[int, Value]]()
        initial = _without_pointers(parser.value(kind), 0, pointers)
        if "constant" in words and not pointers:
            return super()._declare(b, symbol)
        root = self._variables[symbol] = self._buffer(b, kind, name)
        contents = b"" if initial.data is None else contents_of(initial, name)
        source, action = b.const(0, type_of("u8")), "memset"
        if any(contents):
            table = b.op(mem.TableOp, to=mem.ptr, label=name, data=contents.hex())
            source, action = self._typed(table, kind, name), "memcpy"
        operands, self.globals[root] = [root, source, b.const(kind.size, i64)], readable(symbol)
        self.initialisers.add(b.emit(CopyOp, operands, kind=action, aligns=[kind.align] * 2))
        for offset, value in pointers:
            store = b.store(b.zero(mem.ptr), b.offset(root, offset))
            self.pending.append((Builder.before(store), value))
            self.initialisers.add(store)
        return root


def _without_pointers(value: Value, offset: int, found: list[tuple[int, Value]]) -> Value:
    if isinstance(value.data, tuple):
        members = enumerate(value.data)
        inner = (_without_pointers(m, offset + value.type.member(k)[0], found) for k, m in members)
        return Value(value.type, tuple(inner))
    if value.data is not None and value.type.scalar == "ptr":
        found.append((offset, value))
        return Value(value.type, None)
    return value


class HostLowering(Lowering):
    buffers: HostBuffers

    def __init__(self, buffers: HostBuffers, causes: Sequence[str]) -> None:
        super().__init__(buffers.module, buffers.debug, buffers)
        self._causes = causes
        self.kernels: list[Kernel] = []
        self.variables: list[Variable] = []

    def finish(self) -> None:
        """Fills in the pointers that globals start with, which may lead to more globals."""
        while self.buffers.pending:
            b, value = self.buffers.pending.pop()
            assert b.anchor is not None
            b.anchor.operands[1] = self.operand(b, value, {})[0]

    def compute(self, b: Builder, instruction: Instruction, variables: Variables) -> Scalars:
        def scalars(start: int) -> Iterator[SSAValue]:
            for value in instruction.operands[start:]:
                yield from self.operand(b, value, variables)

        opcode = instruction.opcode
        if opcode == CHECK:
            condition, cause = scalars(0)
            failed = condition if instruction.words == ["1"] else b.not_(condition)
            b.branch(failed, lambda b: self._call(b, FAIL, [cause]))
            return ()
        if opcode == "alloca" and instruction.operands:
            size = b.mul(b.resize(next(scalars(0)), i64), instruction.type.size)
            return (_allocate(b, size, "stack"),)
        if opcode == "asm":
            raise Unsupported("inline assembly is not supported in host code")
        if opcode == "call":
            callee = str(instruction.operands[0].data)
            if (results := self._call(b, callee, list(scalars(1)))) is not None:
                return results
        return super().compute(b, instruction, variables)

    def _call(self, b: Builder, callee: str, arguments: list[SSAValue]) -> Scalars | None:
        name = callee.removeprefix("@__adlir_")
        if callee == FAIL:
            b.emit(rt.FailOp, cause=self._causes[constant(arguments[0])])
        elif name == "trap":
            b.emit(rt.FailOp, cause=literal(arguments[0]))
        elif name == "allocate":
            return (_allocate(b, arguments[0], literal(arguments[1]) or ""),)
        elif name == "release":
            b.emit(RequestOp, arguments[:1], kind=name, detail=literal(arguments[1]))
        elif name in ("copy", "fill"):
            b.emit(RequestOp, arguments, kind=name, detail="")
        elif name == "symbol":
            return (self._symbol(b, arguments[0]),)
        elif name == "unknown":
            cause = f"{literal(arguments[0])} may only be printed: no result can depend on it"
            raise Unsupported(cause, "pass the value as an argument")
        elif callee == LAUNCH:
            self._launch(b, self.buffers.device.kernels[constant(arguments[0])], arguments[1:])
        elif callee.startswith("@llvm."):
            return _intrinsic(b, callee.split(".")[1:], arguments)
        elif (
            callee.startswith("@")
            and "__adlir" not in callee
            and callee not in self.module.functions
        ):
            name = readable(callee)
            hints = (hint for pattern, hint in _HINTS.items() if re.fullmatch(pattern, name))
            hint = next(hints, "define it in this file, or in a header that this file includes")
            raise Unsupported(f"cannot compile the call of '{name}': it has no definition", hint)
        else:
            return None
        return ()

    def _symbol(self, b: Builder, pointer: SSAValue) -> SSAValue:
        root, offset = split_constant(pointer)
        if root not in self.buffers.shadows:
            cause = "a symbol must be the very name of a __device__ or __constant__ variable"
            raise Unsupported(cause, "write it with no '&' and no quotes")
        if (
            variable := self.buffers.device.variable(self.buffers.shadows[root])
        ) not in self.variables:
            self.variables.append(variable)
        site = b.alloca("local", 0, variable.name)
        b.emit(RequestOp, [site], kind="symbol", detail=str(self.variables.index(variable)))
        return b.offset(site, offset)

    def _launch(self, b: Builder, kernel: Kernel, arguments: list[SSAValue]) -> None:
        if isinstance(refusal := kernel.refusal, AdlirError) and not (refusal.place or ("", 0))[1]:
            raise Unsupported(refusal.cause, refusal.hint)
        if refusal:
            raise refusal
        symbols = [known.launched.symbol for known in self.kernels] + [kernel.launched.symbol]
        number = symbols.index(kernel.launched.symbol)
        request = b.emit(RequestOp, arguments, kind="launch", detail=str(number))
        if number == len(self.kernels):
            call = tuple(place_of(request) or ()) if kernel.is_ours else ()
            self.kernels.append(kernel._replace(launched=kernel.launched._replace(call=call)))


def _allocate(b: Builder, size: SSAValue, space: str) -> SSAValue:
    site = b.alloca("local", 0, space)
    b.emit(RequestOp, [site, size], kind="allocate", detail=space)
    return site


def _intrinsic(b: Builder, parts: list[str], arguments: list[SSAValue]) -> Scalars | None:
    if parts[0] == "stacksave":
        return (b.zero(mem.ptr),)
    if parts[0] == "stackrestore":
        return ()
    if parts[:3] == ["umul", "with", "overflow"]:
        x, y = arguments
        limit = b.div(-1, b.op(arith.MaxUIOp, y, 1))
        return b.mul(x, y), b.compare("ugt", x, limit)
    if parts[:3] == ["uadd", "with", "overflow"]:
        return (total := b.add(*arguments)), b.compare("ult", total, arguments[0])
    if parts[0] == "fshl":
        high, low, width = *arguments[:2], bits(arguments[0].type)
        step = b.rem(arguments[2], width)
        rest = b.op(arith.ShRUIOp, b.op(arith.ShRUIOp, low, 1), b.sub(width - 1, step))
        return (b.or_(b.op(arith.ShLIOp, high, step), rest),)
    if parts[0] == "modf":
        whole = call(b, "trunc", x := arguments[0])
        is_finite = b.compare("one", call(b, "fabs", x), float("inf"))
        return b.select(is_finite, b.op(arith.SubfOp, x, whole), 0), whole
    if parts[0] == "frexp":
        size = call(b, "fabs", x := arguments[0])
        is_usual = b.and_(b.compare("ogt", size, 0), b.compare("olt", size, float("inf")))
        exponent = b.select(is_usual, b.add(call(b, "ilogb", x, to=IntegerType(32)), 1), 0)
        return call(b, "ldexp", x, b.sub(0, exponent)), exponent
    return None
