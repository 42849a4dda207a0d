"""Reads and writes MLIR text, with the custom syntax of `gpu` operations that xDSL lacks."""

from __future__ import annotations

import io
import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith, func, gpu, math, memref, scf
from xdsl.dialects.builtin import (
    Builtin,
    MemRefType,
    ModuleOp,
    StringAttr,
    TensorType,
    UnitAttr,
    UnknownLoc,
    i1,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError
from xdsl.utils.mlir_lexer import MLIRLexer

from adlir import plugins
from adlir.dialects import FORMAT, ad, host, mem, ptx, rt, simt
from adlir.errors import AdlirError, Place
from adlir.passes.import_upstream import ATOMIC_KINDS, NAMES, ShuffleOp
from adlir.passes.support.builder import INDEX
from adlir.passes.support.launch import SLOTS
from adlir.passes.support.values import ID_OPS, location, number, to_attribute
from adlir.passes.support.verification import verify

DIALECTS = [Builtin, arith.Arith, func.Func, gpu.GPU, math.Math, memref.MemRef, scf.Scf]
DIALECTS += [mem.Mem, simt.Simt, ad.Ad, host.Host, rt.Rt, ptx.Ptx]
# xDSL's pattern for a string takes exponential time on one that is not closed. This is the same
# pattern, but it never gives characters back.
MLIRLexer._unescaped_characters_regex = re.compile(
    MLIRLexer._unescaped_characters_regex.pattern.replace("]+|", "]++|")
)
_SPACES = {"global": "1", "workgroup": "3", "private": "5"}


def context() -> Context:
    ctx = Context()
    for dialect in DIALECTS:
        ctx.load_dialect(dialect)
    for name, load in plugins.dialects().items():
        if name not in ctx.registered_dialect_names:
            ctx.register_dialect(name, load)
    return ctx


def parse_mlir(text: str, name: str, ctx: Context | None = None) -> ModuleOp:
    """Operations with no location get their place in the text."""
    text = re.sub(
        r"#gpu\.address_space<(global|workgroup|private)>",
        lambda m: _SPACES[m[1]].ljust(len(m[0])),
        text,
    )
    parser = None
    try:
        parser = _Parser(ctx or context(), text, name)
        module = parser.parse_module()
    except ParseError as problem:
        undefined = "not defined" in problem.msg and re.search(r"%[\w$.-]+", problem.msg)
        use = undefined and re.search(rf"{re.escape(undefined[0])}(?![\w$.-])", text)
        raise AdlirError(
            problem.msg, _place(name, text, use.start() if use else problem.span.start)
        ) from None
    except Exception as problem:  # xDSL reports some faults of the text by whatever was raised
        cause = (str(problem).strip().splitlines() or [type(problem).__name__])[0]
        raise AdlirError(
            f"malformed IR: {cause}", _place(name, text, parser.pos if parser else 0)
        ) from None
    if number(module, "adlir.format", FORMAT) > FORMAT:
        raise AdlirError(
            "this IR was written by a later version of adlir", Place(name), "upgrade adlir"
        )
    verify(module)
    return module


def print_mlir(module: ModuleOp, **style: Any) -> str:
    """`style` holds options of xDSL's printer."""
    _Printer(stream := io.StringIO(), **style).print_op(module)
    return f"{stream.getvalue()}\n"


class _Printer(Printer):
    def print_operation_type(self, op: Operation) -> None:
        """xDSL would put the location of an `scf.while` before its regions, and reject that."""
        if type(op) is scf.WhileOp and not self.print_generic_format:
            self.print_function_type(op.operand_types, op.result_types)
        else:
            super().print_operation_type(op)


def _place(name: str, text: str, position: int) -> Place:
    return Place(name, text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position))


class _Parser(Parser):
    def __init__(self, ctx: Context, text: str, name: str) -> None:
        super().__init__(ctx, text, name)
        self.file = name
        self.line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self.text = text
        self.spellings: dict[SSAValue, str] = {}

    def parse_operation(self) -> Operation:
        line = bisect_right(self.line_starts, self.pos)
        place = Place(self.file, line, self.pos - self.line_starts[line - 1] + 1)
        op = super().parse_operation()
        if isinstance(op.location, UnknownLoc):
            op.location = location(place)
        if isinstance(op, gpu.FuncOp) and op.body.first_block and SLOTS not in op.attributes:
            arguments = op.body.first_block.args
            if any(isinstance(argument.type, MemRefType) for argument in arguments):
                op.attributes[NAMES] = to_attribute([self.spellings[a] for a in arguments])
        return op

    def _register_ssa_definition(self, name: str, values: Sequence[SSAValue], span: Any) -> None:
        self.spellings |= dict.fromkeys(values, name)  # a name hint loses a suffix like "_1"
        super()._register_ssa_definition(name, values, span)

    def _get_op_by_name(self, name: str) -> Any:
        is_generic = self.text[: self.pos].rstrip().endswith('"') if name in _SYNTAX else True
        if is_generic:
            return super()._get_op_by_name(name)
        return SimpleNamespace(parse=_SYNTAX[name], dialect_name=lambda: name.partition(".")[0])


def _module(p: Parser) -> Operation:
    name = p.parse_symbol_name()
    p.parse_optional_attr_dict_with_keyword()
    region = p.parse_region()
    return gpu.ModuleOp.create(
        properties={"sym_name": name}, regions=[region if region.blocks else Region(Block())]
    )


def _function(p: Parser) -> Operation:
    def arguments() -> list[Parser.Argument]:
        return p.parse_comma_separated_list(p.Delimiter.PAREN, p.parse_argument)

    name, parameters, results, buffers = p.parse_symbol_name(), arguments(), [], []
    if p.parse_optional_punctuation("->"):
        results = p.parse_optional_comma_separated_list(p.Delimiter.PAREN, p.parse_type) or [
            p.parse_type()
        ]
    for keyword in ("workgroup", "private"):
        buffers += arguments() if p.parse_optional_keyword(keyword) else []
    is_kernel = p.parse_optional_keyword("kernel") is not None
    attributes = p.parse_optional_attr_dict_with_keyword()
    region = p.parse_region([*parameters, *buffers])
    block = region.blocks[0]
    for argument in block.args[len(parameters) :]:
        buffer = memref.AllocaOp.build(operands=[[], []], result_types=[argument.type])
        block.insert_op_before(buffer, block.first_op) if block.first_op else block.add_op(buffer)
        argument.replace_all_uses_with(buffer.memref)
        block.erase_arg(argument)
    op = gpu.FuncOp(name.data, (block.arg_types, results), region, is_kernel)
    op.attributes.update(attributes.data if attributes else {})
    return op


def _return(p: Parser) -> Operation:
    return gpu.ReturnOp(list(func.ReturnOp.parse(p).operands))


def _global(p: Parser) -> Operation:
    visibility = StringAttr(p.parse_optional_str_literal() or "public")
    flags = {"constant": UnitAttr()} if p.parse_optional_keyword("constant") else {}
    name, _, kind = p.parse_symbol_name(), p.parse_punctuation(":"), p.parse_type()
    initial: Attribute = UnitAttr()
    if p.parse_optional_punctuation("=") and not p.parse_optional_keyword("uninitialized"):
        if not isinstance(kind, MemRefType):
            p.raise_error("expected a memref type")
        p.parse_keyword("dense")
        initial = p.parse_dense_int_or_fp_elements_attr(TensorType(kind.element_type, kind.shape))
    p.parse_optional_attr_dict()
    properties = {
        "sym_name": name,
        "sym_visibility": visibility,
        "type": kind,
        "initial_value": initial,
    }
    return memref.GlobalOp.create(properties=properties | flags)


def _index(kind: Any, p: Parser) -> Operation:
    op: Operation = kind(gpu.DimensionAttr(p.parse_str_enum(gpu.DimensionEnum)))
    if p.parse_optional_keyword("upper_bound"):
        p.parse_integer()
    return op


def _shuffle(p: Parser) -> Operation:
    mode = p.parse_identifier()
    names = p.parse_comma_separated_list(p.Delimiter.NONE, p.parse_unresolved_operand)
    p.parse_punctuation(":")
    kind = p.parse_type()
    return ShuffleOp.create(
        operands=p.resolve_operands(names, [kind, i32, i32], p.pos),
        result_types=[kind, i1],
        properties={"mode": StringAttr(mode)},
    )


def _atomic(p: Parser) -> Operation:
    if (kind := p.parse_optional_identifier() or p.parse_str_literal()) not in ATOMIC_KINDS:
        p.raise_error(f"unknown kind of atomic '{kind}'")
    names = p.parse_comma_separated_list(p.Delimiter.NONE, p.parse_unresolved_operand)
    indices = p.parse_comma_separated_list(p.Delimiter.SQUARE, lambda: p.parse_operand(INDEX))
    p.parse_punctuation(":")
    signature = p.parse_function_type()
    return memref.AtomicRMWOp.create(
        operands=[*p.resolve_operands(names, signature.inputs.data, p.pos), *indices],
        result_types=signature.outputs.data,
        properties={"kind": to_attribute(list(ATOMIC_KINDS).index(kind))},
    )


_SYNTAX: dict[str, Callable[[Parser], Operation]] = {
    "gpu.module": _module,
    "gpu.func": _function,
    "gpu.return": _return,
    "gpu.barrier": lambda p: gpu.BarrierOp(),
    "gpu.lane_id": lambda p: gpu.LaneIdOp(),
    "gpu.shuffle": _shuffle,
    "memref.atomic_rmw": _atomic,
    "memref.global": _global,
    **{kind.name: partial(_index, kind) for kind in (*ID_OPS, gpu.GlobalIdOp)},
}
