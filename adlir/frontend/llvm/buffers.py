"""The buffers that a kernel declares: local arrays, shared arrays and constant tables."""

from __future__ import annotations

import re

from xdsl.dialects.builtin import i64
from xdsl.ir import Block, SSAValue

from adlir.dialects import mem
from adlir.dialects.signature import SCALAR_BYTES, Layout
from adlir.frontend.llvm.calls import readable
from adlir.frontend.llvm.debug_info import DebugInfo
from adlir.frontend.llvm.syntax import ModuleText, Parser, Type, Unsupported, Value
from adlir.passes.support.builder import Builder
from adlir.passes.support.values import is_float, size_of, to_attribute, type_of

MAX_BYTES = 2**20
_INDICES = ("@threadIdx", "@blockIdx", "@blockDim", "@gridDim")


class Buffers:
    def __init__(self, module: ModuleText, debug: DebugInfo, body: Block) -> None:
        self.module = module
        self.debug = debug
        self.body = body
        self.layouts: dict[SSAValue, Layout] = {}
        """Of one element of each buffer."""
        self._variables: dict[str, SSAValue] = {}

    def _declarer(self, b: Builder) -> Builder:
        return Builder(self.body, self.body.first_op, b.location)

    def _typed(self, root: SSAValue, kind: Type, name: str) -> SSAValue:
        if kind.size > MAX_BYTES:
            raise Unsupported(f"'{name}' is larger than {MAX_BYTES} bytes")
        while kind.length is not None:
            kind = kind.members[0]
        scalars = [(at, s) for at, s in kind.scalars() if s in SCALAR_BYTES]
        self.layouts[root] = Layout.from_scalars(max(1, kind.size), scalars)
        return root

    def local(self, b: Builder, kind: Type, name: str) -> SSAValue:
        name = name.strip('%"').partition(".")[0]
        return self._typed(self._declarer(b).alloca("local", kind.size, name), kind, name)

    def variable(self, b: Builder, symbol: str) -> SSAValue:
        if symbol in _INDICES:  # empty objects, whose address only their methods get
            return b.zero(mem.ptr)
        if symbol not in self.module.definitions:
            cause = f"a pointer to the function '{readable(symbol)}' is not supported"
            raise Unsupported(
                cause, "call the function directly, or pass it as a template argument"
            )
        if symbol not in self._variables:
            self._variables[symbol] = self._declare(self._declarer(b), symbol)
        return self._variables[symbol]

    def _declare(self, b: Builder, symbol: str) -> SSAValue:
        definition = self.module.definitions[symbol]
        described = re.search(r"!dbg (!\d+)", definition)
        variable = self.debug.node(self.debug.node(described[1])["var"]) if described else {}
        name = variable.get("name") or readable(symbol).rpartition(".")[2]
        parser = Parser(self.module, definition)
        words, kind = parser.words(), parser.type()
        if "addrspace(3)" in definition and "external" in words:
            if "" not in self._variables:  # all of them begin at the same address
                start = b.const(0, i64)
                self._variables[""] = b.op(mem.DynamicSharedOp, start, to=mem.ptr, label=name)
            root = self._variables[""]
            is_typed = root in self.layouts and self.layouts[root].has_reals
            return root if is_typed else self._typed(root, kind, name)
        if "addrspace(3)" in definition:
            return self._typed(b.alloca("shared", kind.size, name), kind, name)
        initial = None if "external" in words else parser.value(kind)
        if initial is None or (initial.data is None and "externally_initialized" in words):
            cause = f"the variable '{name}' has no initial value, and cannot be set from Python"
            raise Unsupported(cause, "pass it to the kernel as a parameter")
        root = self._typed(b.op(mem.TableOp, to=mem.ptr, label=name, data=""), kind, name)
        contents = bytearray(kind.size)
        _fill(contents, 0, initial, name)
        assert isinstance(root.owner, mem.TableOp)
        root.owner.properties["data"] = to_attribute(contents.hex())
        return root


def _fill(contents: bytearray, offset: int, value: Value, name: str) -> None:
    if isinstance(value.data, tuple):
        for k, member in enumerate(value.data):
            _fill(contents, offset + value.type.member(k)[0], member, name)
    elif isinstance(value.data, int | float):
        kind = type_of(value.type.scalar)
        size = size_of(kind)
        data = (
            kind.pack([value.data])
            if is_float(kind)
            else (int(value.data) % 256**size).to_bytes(size, "little")
        )
        contents[offset : offset + size] = data
    elif value.data is not None:
        raise Unsupported(
            f"'{name}' holds pointers to functions or variables, which is not supported"
        )
