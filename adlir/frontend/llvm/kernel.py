"""Imports the entry of an LLVM module, with all that it calls."""

from __future__ import annotations

import re
from math import prod
from typing import Any

from xdsl.dialects import gpu
from xdsl.dialects.builtin import FunctionType, ModuleOp

from adlir.dialects import mem
from adlir.dialects.signature import VARIABLES, Variable, layout_of
from adlir.errors import AdlirError, Place
from adlir.frontend.clang import ENTRY, entry_symbol
from adlir.frontend.llvm.buffers import Buffers
from adlir.frontend.llvm.copies import split_copies
from adlir.frontend.llvm.debug_info import DebugInfo, debug_of
from adlir.frontend.llvm.flatten import flatten
from adlir.frontend.llvm.flow_graph import build_graph
from adlir.frontend.llvm.instructions import Lowering, Variables
from adlir.frontend.llvm.layouts import Layouts, prove_alignments, widen_subscript_bounds
from adlir.frontend.llvm.markers import resolve_shadows
from adlir.frontend.llvm.moves import retype_moves
from adlir.frontend.llvm.slots import Slots
from adlir.frontend.llvm.structure import structure
from adlir.frontend.llvm.syntax import Instruction, ModuleText, Parser, Type, Unsupported
from adlir.frontend.llvm.tables import Tables
from adlir.frontend.llvm.uses import refine
from adlir.frontend.llvm.variables import Declaration, find_indexed, is_settable, keep_open
from adlir.frontend.source import Source
from adlir.passes.analysis.memory import Memory, writes
from adlir.passes.support.builder import Builder
from adlir.passes.support.launch import SLOTS, kernels, module_of
from adlir.passes.support.values import (
    accessed_type,
    base_of,
    from_attribute,
    is_pointer,
    location,
    producer,
    refusal,
    to_attribute,
)


def import_kernel(
    text: str, entry: str, source: Source, in_memory: bool = False, call: Place | None = None
) -> ModuleOp:
    """In `text`, clang's `ENTRY` points to the kernel. `in_memory` passes no variable by value.

    A library's kernel takes the place of the user's `call`.
    """
    symbol, original, file = entry_symbol(text), ModuleText(text), source.name
    if symbol not in original.functions:
        cause = f"'{entry}' is not a function that this file defines"
        raise AdlirError(
            cause, source.place_of_call(entry.partition("<")[0].rpartition(":")[2].strip())
        )
    debug = DebugInfo(original, file)
    place = debug.place(debug_of(original.functions[symbol][2])) or call or Place(file)
    if "ptx_kernel" not in original.functions[symbol][0].partition("@")[0]:
        raise AdlirError(
            f"'{entry}' is not a kernel", place, "only kernels and host functions can be called"
        )
    try:
        flat = flatten(keep_open(text, debug), original, symbol, entry)
        module = _import(flat, symbol, entry, place, file, set())
        names = {data["name"] for data in variables_of(module)}
        if indexed := names if in_memory else find_indexed(module, names):
            module = _import(flat, symbol, entry, place, file, indexed)
        return module
    except Unsupported as problem:
        raise AdlirError(problem.args[0], place, *problem.args[1:]) from None


def import_variable(text: str, name: str, source: Source) -> Variable:
    """`text` is clang's output, in which `ENTRY` points to the variable."""
    module, place = ModuleText(text), Place(source.name)
    debug = DebugInfo(module, source.name)
    found = re.search(r'@"[^"]*"|@[-\w.$]+', module.definitions.get(f"@{ENTRY}", ""))
    definition = module.definitions.get(found[0], "") if found else ""
    node = debug.variable(definition)
    place = debug.declared(node) or place
    if node and debug.is_const(node["type"]):
        raise AdlirError(f"'{name}' is const, so it is compiled into the kernels", place)
    if not found or not is_settable(debug, definition):
        raise AdlirError(f"'{name}' is not a __constant__ or __device__ variable", place)
    try:
        return Declaration(module, debug, found[0]).variable()
    except Unsupported as problem:
        raise AdlirError(problem.args[0], place, *problem.args[1:]) from None


def variables_of(module: ModuleOp) -> list[dict[str, Any]]:
    """The data of those that its kernels use."""
    found = []
    for kernel in kernels(module):
        for data in from_attribute(kernel.attributes.get(VARIABLES)) or ():
            if not _is_sound(data):
                raise refusal(kernel, f"'{VARIABLES}' does not describe a variable")
            found.append(data)
    return found


def _is_sound(data: Any) -> bool:
    """Text may have been edited."""
    try:
        variable = Variable.from_data(data)
        size = prod(variable.shape) * layout_of(variable.element).size
        return min((*variable.shape, 1)) > 0 and len(bytes.fromhex(variable.initial)) <= size
    except (KeyError, IndexError, TypeError, ValueError):
        return False


def empty_kernel(entry: str, place: Place) -> gpu.FuncOp:
    kernel = gpu.FuncOp(re.sub(r"\W+", "_", entry).strip("_"), ([], ()), kernel=True)
    kernel.location = location(place)
    return kernel


def parse_blocks(
    module: ModuleText, debug: DebugInfo, symbol: str, place: Place
) -> dict[str, list[Instruction]]:
    return {
        label: [_parse(module, debug, line, place) for line in lines]
        for label, lines in module.blocks(symbol).items()
    }


def _import(
    module: ModuleText, symbol: str, entry: str, place: Place, file: str, indexed: set[str]
) -> ModuleOp:
    debug, header = DebugInfo(module, file), module.functions[symbol][2]
    kernel = empty_kernel(entry, place)
    body = kernel.body.block
    b, buffers = Builder(body, None, kernel.location), Buffers(module, debug, body, indexed)
    variables: Variables = {}
    parameters = zip(_declared(module, header), debug.parameters(debug_of(header)), strict=True)
    for (variable, by_value), (name, kind) in parameters:
        slots = Slots(debug).of(name, debug.resolve(kind))
        variables[variable] = (buffers.parameter(b, by_value, slots),)
    blocks = parse_blocks(module, debug, symbol, place)
    structure(b, build_graph(blocks), Lowering(module, debug, buffers), variables)
    b.insert(gpu.ReturnOp([]))
    kernel.properties["function_type"] = FunctionType.from_lists(body.arg_types, ())
    tables = Tables(body, buffers.slots)
    tables.resolve()
    widen_subscript_bounds(body, buffers.layouts, Memory(body))
    split_copies(body, buffers.layouts, tables.resolve)
    tables.resolve()
    retype_moves(body, buffers.layouts, lambda: Layouts(Memory(body), buffers.layouts))
    tables.resolve()
    resolve_shadows(body)
    tables.check(memory := Memory(body))
    _check_memory(memory, buffers)
    prove_alignments(memory, buffers.layouts)
    slots = refine(body, buffers.slots, memory)
    kernel.attributes[SLOTS] = to_attribute([slot.to_data() for slot in slots])
    if buffers.variables:
        kernel.attributes[VARIABLES] = to_attribute([v.to_data() for v in buffers.variables])
    return module_of(kernel)


def _check_memory(memory: Memory, buffers: Buffers) -> None:
    for root, accesses in memory.by_root.items():
        if isinstance(table := root.owner, mem.TableOp) and any(map(writes, accesses)):
            cause = f"the variable '{table.label.data}' is const, and this writes to it"
            raise refusal(next(filter(writes, accesses)), cause)
        name, fills = buffers.frozen.get(root, ("", set()))
        if name and (write := next((a for a in accesses if writes(a) and a not in fills), None)):
            cause = f"cannot write to '{name}': it is __constant__ or holds pointers"
            raise refusal(write, cause)
        pointers = [op for op in accesses if is_pointer(accessed_type(op))]
        stored = [op for op in pointers if writes(op)]
        for op in accesses if pointers else ():
            users = [use.operation for result in op.results for use in result.uses]
            is_move = op not in pointers and users and all(type(u) is mem.StoreOp for u in users)
            if is_move and any(memory.may_meet(op, store) for store in stored):
                raise refusal(op, "a pointer that is copied as another type is not supported")
    for op in memory.accesses:
        if not memory.targets(op.operands[0]) and producer(base_of(op.operands[0]), mem.LoadOp):
            raise refusal(op, "this pointer is read from memory in which no pointer was stored")


def _declared(module: ModuleText, header: str) -> list[tuple[str, Type | None]]:
    """The name of each parameter, and the type of the struct if it is one passed by value."""
    parser, found = Parser(module, header), []
    parser.next()
    while not parser.accept(")"):
        if parser.type().length:
            cause = "a parameter of one of clang's vector types is not supported"
            raise Unsupported(cause, "use a struct, such as float4")
        by_value = None
        while not (word := parser.next()).startswith("%"):
            if word == "byval":
                by_value = (parser.next(), parser.type(), parser.next())[1]
            parser.skip_parentheses()
        found.append((word, by_value))
        parser.accept(",")
    return found


def _parse(module: ModuleText, debug: DebugInfo, line: str, fallback: Place) -> Instruction:
    try:
        instruction = Parser(module, line).instruction()
    except Unsupported as problem:
        raise AdlirError(
            problem.args[0], debug.place(debug_of(line)) or fallback, *problem.args[1:]
        ) from None
    instruction.debug = debug_of(line)
    return instruction
