"""The buffers that a kernel declares, and the headers of functions."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from xdsl.ir import Operation

from adlir.dialects import mem
from adlir.dialects.signature import padded
from adlir.export import syntax
from adlir.export.syntax import UNARY, Expr, binary, c_type
from adlir.passes.analysis.memory import declared_size
from adlir.passes.support.launch import is_shared
from adlir.passes.support.values import size_of, text

if TYPE_CHECKING:
    from adlir.export.kernels import KernelWriter

_TABLES = {"float": "f4", "double": "f8", "int": "i4", "long long": "i8", "short": "i2"}
_WIDTH = 100


def wrapped(items: Sequence[str]) -> list[str]:
    """Lines of a list, in which no item is split."""
    joined = ", ".join(item.replace(" ", "\0") for item in items)
    lines = textwrap.wrap(joined, _WIDTH - 8, break_long_words=False, break_on_hyphens=False)
    return ["    " + line.replace("\0", " ") for line in lines]


def header(start: str, parameters: Sequence[str]) -> str:
    line = f"{start}({', '.join(parameters)})"
    return line if len(line) < _WIDTH - 2 else "\n".join([f"{start}(", *wrapped(parameters)]) + ")"


def declare(writer: KernelWriter, op: Operation, operands: Sequence[Expr]) -> Expr:
    """Gives a pointer to it."""
    buffer, accesses = op.results[0], writer.accesses
    name, kind = writer.names.new(derived_name(text(op, "label"))), accesses.element(buffer)
    own, size = (c_type(kind), size_of(kind)) if kind else ("char", 1)
    if type(op) is mem.DynamicSharedOp:
        start = binary(Expr("adlir::dynamic_shared", "char*"), "+", operands[0]).to(f"{own}*")
        writer.line(f"{own}* {name} = {start.text};")
    elif isinstance(op, mem.TableOp):
        return _table(writer, name, own, op.contents).to(accesses.type_of(buffer))
    elif kind and declared_size(op) == size:
        writer.line(f"{'__shared__ ' * is_shared(op)}{own} {name};")
        return Expr(f"&{name}", f"{own}*", UNARY, place=name)
    else:
        count = -(-padded(declared_size(op), 4) // size)
        writer.line(f"{'__shared__ ' * is_shared(op)}__align__(16) {own} {name}[{count or 1}];")
    return Expr(name, f"{own}*", place=f"{name}[0]")


def _table(writer: KernelWriter, name: str, own: str, contents: bytes) -> Expr:
    dtype = np.dtype(_TABLES.get(own, "u1"))
    if own not in _TABLES or len(contents) % dtype.itemsize:
        own, dtype = "unsigned char", np.dtype("u1")
    items = [
        syntax.real(n, own) if dtype.kind == "f" else syntax.integer(n, max(32, 8 * dtype.itemsize))
        for n in np.frombuffer(contents or bytes(dtype.itemsize), dtype).tolist()
    ]
    writer.line(f"static const __align__(16) {own} {name}[] = {{")
    for line in wrapped([item.text for item in items]):
        writer.line(line)
    writer.line("};")
    return Expr(name, f"const {own}*", place=f"{name}[0]")


def derived_name(label: str) -> str:
    """`gradient of x` is `d_x`."""
    return label.replace("gradient of ", "d_").replace("seed of ", "seed_") or "buffer"
