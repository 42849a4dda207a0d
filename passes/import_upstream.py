"""Brings kernels written in upstream `gpu`, `scf` and `memref` into our normal form."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith, func, gpu, memref, scf
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    FunctionType,
    MemRefType,
    ModuleOp,
    NoneAttr,
    StringAttr,
    UnitAttr,
    i1,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, result_def
from xdsl.passes import ModulePass

from adlir.dialects import FORMAT, mem
from adlir.dialects.signature import SCALAR_BYTES, Layout, Slot
from adlir.passes.support.builder import INDEX, Builder, Renaming, Values
from adlir.passes.support.launch import SLOTS, find_launch, identifier, kernels
from adlir.passes.support.regions import body_ops, terminator
from adlir.passes.support.values import (
    ID_OPS,
    axis,
    bits,
    constant,
    deep_recursion,
    from_attribute,
    is_float,
    is_integer,
    is_pure,
    number,
    refusal,
    size_of,
    text,
    to_attribute,
    type_of,
    walk,
)

NAMES = "adlir.names"
"""On a kernel: how the text spelled its arguments."""
ATOMIC_KINDS = {"addf": "add", "addi": "add", "assign": "xchg", "maximumf": None, "maxs": "max"}
ATOMIC_KINDS |= {"maxu": "umax", "minimumf": None, "mins": "min", "minu": "umin", "mulf": None}
ATOMIC_KINDS |= {"muli": None, "ori": "or", "andi": "and"}
"""The kinds of `memref.atomic_rmw` in the order of their numbers, and ours for each."""


@irdl_op_definition
class ShuffleOp(IRDLOperation):
    """Upstream's `gpu.shuffle`, which xDSL lacks."""

    name = "gpu.shuffle"
    value = operand_def()
    offset = operand_def(i32)
    width = operand_def(i32)
    mode = prop_def(StringAttr)
    result = result_def()
    valid = result_def(i1)


@dataclass(frozen=True)
class ImportUpstreamPass(ModulePass):
    """Turn memrefs into pointers, inline calls, and put branches and loops into normal form.

    Before:  gpu.func @k(%x: memref<?x3xf32>) { %v = memref.load %x[%i, %j] }
    After:   gpu.func @k(%x: !mem.ptr, %x_rows: i64) { %v = mem.load %x + 4 * (3 * %i + %j) }

    A kernel that is in normal form already stays as it is.
    """

    name = "import-upstream"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.walk():
            if isinstance(function, gpu.FuncOp) and "gpu.kernel" in function.attributes:
                function.properties["kernel"] = UnitAttr()
        with deep_recursion():
            for kernel in kernels(op):
                if SLOTS not in kernel.attributes and not find_launch(kernel):
                    _Importer(op, kernel).run()
        op.attributes["adlir.format"] = to_attribute(FORMAT)


def _scalar(op: Operation, kind: Attribute) -> str:
    name = str(kind) if is_float(kind) else "bool" if kind == i1 else f"i{bits(kind)}"
    if name not in SCALAR_BYTES or not (is_float(kind) or is_integer(kind)):
        raise refusal(op, f"the type {kind} is not supported")
    return name


class _Importer:
    def __init__(self, module: ModuleOp, kernel: gpu.FuncOp) -> None:
        self.kernel = kernel
        self.symbols = {text(op, "sym_name"): op for op in walk(module) if text(op, "sym_name")}
        self.body = Block()
        self.shapes: dict[SSAValue, list[SSAValue]] = {}
        """The extents of the memref that a pointer stands for."""
        self.globals: dict[Operation, SSAValue] = {}
        self.calling: list[Operation] = []

    def run(self) -> None:
        kernel, old = self.kernel, self.only_block(self.kernel)
        b = Builder(self.body, None, kernel.location)
        names = from_attribute(kernel.attributes.pop(NAMES, None))
        names = names or [argument.name_hint or f"arg{argument.index}" for argument in old.args]
        slots: list[Slot] = []

        def add(slot: Slot) -> SSAValue:
            slots.append(slot)
            argument = self.body.insert_arg(type_of(slot.scalar), len(self.body.args))
            argument.name_hint = identifier(slot.name)
            return argument

        renaming: Renaming = {}
        for argument, name in zip(
            old.args, (name.replace(".", "_") for name in names), strict=True
        ):
            if not isinstance(kind := argument.type, MemRefType):
                renaming[argument] = b.resize(add(Slot(name, _scalar(kernel, kind))), kind)
                continue
            layout = Layout.of(_scalar(kernel, self.element(kernel, kind)))
            shape = tuple(max(extent, -1) for extent in kind.get_shape())
            pointer = renaming[argument] = add(Slot(name, "ptr", layout, layout.size, shape))
            self.shapes[pointer] = [
                b.resize(add(Slot(f"{name}.shape{k}", "i64", axis=k)), INDEX)
                if n < 0
                else b.const(n, INDEX)
                for k, n in enumerate(shape)
            ]
        self.block(b, old, renaming)
        b.insert(gpu.ReturnOp([]))
        kernel.body.detach_block(old).drop_all_references()
        kernel.body.add_block(self.body)
        kernel.properties["function_type"] = FunctionType.from_lists(self.body.arg_types, ())
        kernel.attributes[SLOTS] = to_attribute([slot.to_data() for slot in slots])

    @staticmethod
    def only_block(op: Operation) -> Block:
        if len(op.regions[0].blocks) != 1:
            raise refusal(
                op, "a function must have a body of one block", "use scf for control flow"
            )
        return op.regions[0].block

    @staticmethod
    def element(op: Operation, kind: Attribute) -> Attribute:
        if not isinstance(kind, MemRefType) or not isinstance(kind.layout, NoneAttr):
            raise refusal(
                op, f"the type {kind} is not supported: a memref must be ranked and contiguous"
            )
        _scalar(op, kind.element_type)
        return kind.element_type

    def block(self, b: Builder, block: Block, renaming: Renaming, arguments: Values = ()) -> Values:
        renaming.update(zip(block.args, arguments, strict=False))
        for op in body_ops(block):
            operands = [renaming[operand] for operand in op.operands]
            if op.name.startswith("memref."):
                results = self.memory(b.at(op), op, operands)
            else:
                for kind in (
                    (*op.operand_types, *op.result_types) if type(op) is not func.CallOp else ()
                ):
                    _scalar(op, kind)
                results = self.other(b.at(op), op, operands, renaming)
            renaming.update(zip(op.results, results, strict=True))
        return [renaming[value] for value in terminator(block).operands]

    def other(self, b: Builder, op: Operation, operands: Values, renaming: Renaming) -> Values:
        blocks = [region.first_block or Block([scf.YieldOp()]) for region in op.regions]
        if type(op) is scf.IfOp:
            then, otherwise = (
                partial(self.block, block=block, renaming=renaming) for block in blocks
            )
            return b.branch(operands[0], then, otherwise)
        if type(op) is scf.ForOp:
            start, end, step, *inits = operands
            if constant(step) is not None and constant(step) <= 0:
                raise refusal(op, "the step of scf.for must be positive")
            return b.loop(
                (start, end, step),
                inits,
                lambda b, k, vs: self.block(b, blocks[0], renaming, [k, *vs]),
            ).results
        if type(op) is scf.WhileOp:
            inits = [*operands, *map(b.zero, op.result_types)]
            body = b.nested(value.type for value in inits)
            state = body.block.args[: len(operands)]
            again, *results = self.block(body, blocks[0], renaming, state)
            nexts = body.branch(
                again, lambda b: self.block(b, blocks[1], renaming, results), lambda _: state
            )
            return b.repeat_of(inits, body, again, [*nexts, *results]).results[len(operands) :]
        if isinstance(op, func.CallOp):
            callee = self.symbols.get(op.callee.string_value())
            if callee is None or callee in self.calling or not callee.regions[0].blocks:
                raise refusal(op, f"'{op.callee.string_value()}' is recursive or has no definition")
            self.calling.append(callee)
            returned = self.block(b, self.only_block(callee), {}, operands)
            self.calling.pop()
            return returned
        if type(op) is gpu.GlobalIdOp:
            ids = [b.resize(b.id(kind, axis(op)), INDEX) for kind in ID_OPS]
            return [b.add(b.mul(ids[1], ids[2]), ids[0])]
        if type(op) is gpu.LaneIdOp:
            return [b.resize(b.lane(), INDEX)]
        if type(op) is ShuffleOp:
            return _shuffle(b, op, *operands)
        if type(op) is not gpu.BarrierOp and not (is_pure(op) and len(op.results) == 1):
            raise refusal(op, f"'{op.name}' is not supported")
        b.copy(op, renaming)
        return [renaming[result] for result in op.results]

    def memory(self, b: Builder, op: Operation, operands: Values) -> Values:
        if type(op) is memref.AllocaOp:
            return [self.declare(b, op, op.results[0].type, op.results[0].name_hint or "buffer")]
        if isinstance(op, memref.GetGlobalOp):
            if (variable := self.symbols.get(name := op.name_.string_value())) is None:
                raise refusal(op, f"there is no global '{name}'")
            if variable not in self.globals:
                self.globals[variable] = self.declare(b, variable, op.results[0].type, name)
            return [self.globals[variable]]
        if type(op) is memref.DimOp:
            if constant(operands[1]) not in range(len(self.shapes[operands[0]])):
                raise refusal(op, "the axis must be a constant below the memref's rank")
            return [self.shapes[operands[0]][constant(operands[1])]]
        if type(op) not in (memref.LoadOp, memref.StoreOp, memref.AtomicRMWOp):
            raise refusal(op, f"'{op.name}' is not supported")
        first = type(op) is not memref.LoadOp
        buffer, kind, index = (
            operands[first],
            self.element(op, op.operands[first].type),
            b.zero(INDEX),
        )
        if len(operands[first + 1 :]) != len(self.shapes[buffer]):
            raise refusal(op, "there must be one index for each axis")
        for subscript, extent in zip(operands[first + 1 :], self.shapes[buffer], strict=True):
            index = b.add(b.mul(index, extent), subscript)
        pointer = b.offset(buffer, index, size_of(kind))
        if type(op) is memref.LoadOp:
            return [b.load(pointer, kind)]
        if type(op) is memref.StoreOp:
            return b.store(operands[0], pointer).results
        update = dict(enumerate(ATOMIC_KINDS.values())).get(number(op, "kind"))
        if update is None or (is_float(kind) and update not in ("add", "xchg")):
            raise refusal(op, "this kind of atomic is not supported")
        return b.emit(mem.AtomicOp, [pointer, operands[0]], [kind], kind=update).results

    def declare(self, b: Builder, op: Operation, kind: Any, label: str) -> SSAValue:
        size, shape = size_of(self.element(op, kind)), kind.get_shape()
        if min(shape, default=0) < 0:
            raise refusal(op, "a buffer in a kernel must have a static shape")
        top = Builder(self.body, self.body.first_op, b.location)
        initial = op.properties.get("initial_value")
        if from_attribute(kind.memory_space) == 3:
            pointer = top.alloca("shared", size * prod(shape), label)
        elif type(op) is memref.AllocaOp:
            pointer = top.alloca("local", size * prod(shape), label)
        elif "constant" in op.properties and isinstance(initial, DenseIntOrFPElementsAttr):
            data = initial.data.data * (size * prod(shape) // len(initial.data.data))
            pointer = top.op(mem.TableOp, to=mem.ptr, label=label, data=data.hex())
        else:
            raise refusal(op, "a global must be constant, or in workgroup memory")
        self.shapes[pointer] = [top.const(extent, INDEX) for extent in shape]
        return pointer


def _shuffle(
    b: Builder, op: Operation, value: SSAValue, offset: SSAValue, width: SSAValue
) -> Values:
    """Upstream's `width` is how many of the first lanes take part."""
    mode, lane = text(op, "mode"), b.lane()
    moves = {"xor": arith.XOrIOp, "up": arith.SubiOp, "down": arith.AddiOp}
    if mode not in (*moves, "idx") or bits(value.type) not in (32, 64):
        raise refusal(op, "this shuffle is not supported")
    source = offset if mode == "idx" else b.op(moves[mode], lane, offset)
    mask, is_valid = b.op(arith.ShRUIOp, -1, b.sub(32, width)), b.compare("ult", source, width)
    return [b.select(is_valid, b.shuffle(mode, mask, value, offset), value), is_valid]
