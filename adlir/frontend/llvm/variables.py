"""The `__constant__` and `__device__` variables that are not const, and so may be set."""

from __future__ import annotations

import re
from dataclasses import replace
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from adlir.dialects import mem
from adlir.dialects.signature import SCALAR_BYTES, Slot, Variable, layout_of
from adlir.frontend.llvm.calls import readable
from adlir.frontend.llvm.debug_info import DebugInfo, Node
from adlir.frontend.llvm.slots import Slots
from adlir.frontend.llvm.syntax import Instruction, ModuleText, Parser, Type, Unsupported, Value
from adlir.passes.analysis.memory import Memory
from adlir.passes.scalarize import ScalarizePass
from adlir.passes.support.launch import kernels
from adlir.passes.support.values import is_float, size_of, type_of

MAX_BYTES = 2**20
"""Of a buffer that a kernel declares, and of an initialiser."""
_MAX_ELEMENT_BYTES = 2**16
_ALIGNMENT = 16
_BY_VALUE = 64
"""The most numbers in a constant that is passed by value."""


def is_settable(debug: DebugInfo, definition: str) -> bool:
    head = re.match(r"[a-z_ ]*addrspace\([14]\)", definition)
    if head is None:
        return False
    node = debug.variable(definition)
    return not debug.is_const(node["type"]) if node else "external " in head[0]


def keep_open(text: str, debug: DebugInfo) -> str:
    """Stops LLVM from folding the initial values, as it would those of `static` variables."""

    def mark(line: re.Match[str]) -> str:
        if "externally_initialized" in line[0] or not is_settable(debug, line[2]):
            return line[0]
        return re.sub(r"addrspace\(\d\)", r"\g<0> externally_initialized", line[0], count=1)

    return re.sub(r'^(@"[^"]*"|@[-\w.$]+) = (.*)$', mark, text, flags=re.MULTILINE)


def contents_of(initial: Value, name: str) -> bytes:
    if initial.type.size > MAX_BYTES:
        raise Unsupported(f"'{name}' is larger than {MAX_BYTES} bytes")
    contents = bytearray(initial.type.size)
    _fill(contents, 0, initial, name)
    return bytes(contents)


def _fill(contents: bytearray, offset: int, value: Value, name: str) -> None:
    if isinstance(value.data, tuple):
        for k, member in enumerate(value.data):
            _fill(contents, offset + value.type.member(k)[0], member, name)
    elif isinstance(value.data, int | float):
        kind = type_of(value.type.scalar)
        size = size_of(kind)
        data = (
            kind.pack([value.data])
            if is_float(kind) and isinstance(value.data, float)
            else (int(value.data) % 256**size).to_bytes(size, "little")
        )
        contents[offset : offset + size] = data
    elif isinstance(value.data, Instruction) and value.data.opcode == "inttoptr":
        _fill(contents, offset, value.data.operands[0], name)  # a base's offset, in a vtable
    elif value.data is not None:
        raise Unsupported(
            f"'{name}' holds pointers to functions or variables, which is not supported"
        )


class Declaration:
    """What the module says of a settable variable."""

    def __init__(self, module: ModuleText, debug: DebugInfo, symbol: str) -> None:
        self.debug, self.symbol = debug, symbol
        self.definition = module.definitions[symbol]
        self.node = debug.variable(self.definition)
        name = self._qualified(self.node) if self.node else readable(symbol)
        self.name = re.sub(r"[.\[\]=]", "_", name)
        parser = Parser(module, self.definition)
        words, self.kind = parser.words(), parser.type()
        initial = None if "external" in words else parser.value(self.kind)
        is_zero = initial is None or initial.data is None
        self.initial = contents_of(initial, self.name) if initial and not is_zero else b""

    def _qualified(self, node: Node) -> str:
        scope = self.debug.node(node.get("scope", ""))
        name = node.get("name", "") if "language" not in node else ""
        if "<" not in name and (given := self.debug.members(node.get("templateParams", ""))):
            name += f"<{', '.join(self._argument(self.debug.node(each)) for each in given)}>"
        return "::".join(filter(None, (self._qualified(scope) if scope else "", name)))

    def _argument(self, node: Node) -> str:
        kind = self.debug.resolve(node.get("type", ""))
        return node["value"].split()[-1] if "value" in node else kind.get("name", "?")

    def variable(self) -> Variable:
        if self.node:
            slots = Slots(self.debug)
            shape, element = slots.array(self.debug.resolve(self.node["type"]))
            members = slots.of(self.name, element, _MAX_ELEMENT_BYTES)
        else:
            shape, members = self._external(self.kind)
        if not prod(shape):
            raise Unsupported(f"the size of '{self.name}' is not known here")
        initial = self.initial.rstrip(b"\0").hex()
        return Variable(self.name, self.symbol, shape, tuple(members), initial, bool(self.node))

    def _external(self, kind: Type) -> tuple[tuple[int, ...], list[Slot]]:
        """LLVM's type, which has no names, is all that is known of one that is only declared."""
        if kind.length is not None:
            shape, members = self._external(kind.members[0])
            return (kind.length, *shape), members
        scalars = list(kind.scalars())
        if not scalars or any(s == "ptr" or s not in SCALAR_BYTES for _, s in scalars):
            raise Unsupported(f"'{self.name}' is only declared", "define it in this file")
        if kind.scalar:
            return (), [Slot(self.name, kind.scalar)]
        return (), [
            Slot(f"{self.name}.f{k}", scalar, offset=offset, whole=kind.size)
            for k, (offset, scalar) in enumerate(scalars)
        ]

    def slots(self, variable: Variable, is_indexed: bool) -> list[Slot]:
        """Small constants are passed by value: they cost no loads, and proofs see them."""
        element, layout = variable.element, layout_of(variable.element)
        is_small = prod(variable.shape) * len(element) <= _BY_VALUE and not is_indexed
        is_constant = bool(re.match(r"[a-z_ ]*addrspace\(4\)", self.definition))
        is_plain = not element[0].overlays and all("f16" not in s.scalar for s in element)
        if any(s.pointee for s in element) or (is_constant and is_small and is_plain and self.node):
            found = Slots(self.debug).of(variable.name, self.debug.resolve(self.node["type"]))
        else:
            found = [Slot(variable.name, "ptr", layout, _ALIGNMENT)]
        return [replace(slot, is_variable=True, is_optional=True) for slot in found]


def find_indexed(module: ModuleOp, names: set[str]) -> set[str]:
    """Those of the variables passed by value whose copies would stay in a thread's memory."""

    def indexed(module: ModuleOp) -> set[str]:
        memory = Memory(kernels(module)[0].body.block)
        return names & {
            root.owner.label.data
            for op in memory.accesses
            for root, offsets in memory.targets(op.operands[0]).items()
            if isinstance(root.owner, mem.AllocaOp)
            if offsets.period or offsets.spread or not memory.only_root(op.operands[0])
        }

    if not (names and indexed(module)):
        return set()
    ScalarizePass().apply(Context(), module := module.clone())
    return indexed(module)
