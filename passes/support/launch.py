"""A kernel together with the host function that launches it."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func, gpu
from xdsl.dialects.builtin import (
    FunctionType,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from adlir.dialects import FORMAT, host, mem, simt
from adlir.dialects.hosted import HOST
from adlir.dialects.signature import GEOMETRY, Slot
from adlir.passes.support.builder import Builder
from adlir.passes.support.formulas import Formulas
from adlir.passes.support.regions import body_ops, erase, move_before, terminator
from adlir.passes.support.values import (
    constant,
    deep_recursion,
    from_attribute,
    refusal,
    text,
    to_attribute,
    walk,
)

SLOTS = "adlir.slots"
"""On a kernel, and later on its host function: the `Slot` of each argument."""
INPUTS = "adlir.inputs"
"""On a host function: the name of each argument."""
OUTPUTS = "adlir.outputs"
"""On a host function: the name of each gradient that it returns."""
GRADIENTS = "adlir.gradients"
"""Likewise for the gradient of host code, which leaves them in its inputs and returns none."""
SAME = "adlir.same"
"""On a host function: groups of parameters that are bound to one array."""
SCRATCH = "adlir.scratch"
"""On a host function: the inputs whose final contents the caller does not look at."""
CONVERGED = "adlir.converged"
"""On a kernel that has been through `converge`."""
POOLED = "adlir.pooled"
"""On a local variable of which only the sum over a block's threads matters."""
FINDINGS = "adlir.findings"
"""On a host function: a dictionary of what passes have found out for the caller."""

_FIRST_ARGUMENT = len(GEOMETRY)


def kernels(module: ModuleOp) -> list[gpu.FuncOp]:
    units = (op for op in module.ops if isinstance(op, gpu.ModuleOp))
    return [
        op for unit in units for op in unit.body.ops if isinstance(op, gpu.FuncOp) and op.kernel
    ]


def module_of(kernel: gpu.FuncOp) -> ModuleOp:
    unit = gpu.ModuleOp.create(
        properties={"sym_name": StringAttr("kernels")}, regions=[Region(Block([kernel]))]
    )
    return ModuleOp([unit], {"adlir.format": to_attribute(FORMAT)})


def find_launch(kernel: gpu.FuncOp) -> Launch | None:
    module = kernel.get_toplevel_object()
    assert isinstance(module, ModuleOp)
    for function in module.ops:
        if isinstance(function, func.FuncOp) and INPUTS in function.attributes:
            for op in function.body.ops:
                if isinstance(op, gpu.LaunchFuncOp) and callee(op) == text(kernel, "sym_name"):
                    return Launch(function, op, kernel)
    return None


def launch_of(body: Block) -> Launch:
    """That of a kernel which is known to have one, as those of `Launch.follow_with` do."""
    kernel = body.parent_op()
    assert isinstance(kernel, gpu.FuncOp)
    found = find_launch(kernel)
    assert found is not None
    return found


def launches(module: ModuleOp) -> list[Launch]:
    """The launch of each kernel. A kernel that has none gets a host function that just calls it."""
    return [find_launch(kernel) or _wrap(module, kernel) for kernel in kernels(module)]


def callee(op: gpu.LaunchFuncOp) -> str:
    return op.kernel.string_value().rpartition(".")[2]


def _wrap(module: ModuleOp, kernel: gpu.FuncOp) -> Launch:
    if SLOTS not in kernel.attributes:
        raise refusal(kernel, "this kernel has not been imported", "run import-upstream first")
    unit, name = kernel.parent_op(), text(kernel, "sym_name")
    assert unit is not None
    kinds = [*[i64] * 6, i32, *kernel.body.block.arg_types]
    block = Block(arg_types=kinds)
    slots = kernel.attributes.pop(SLOTS)
    names = [*GEOMETRY, *(slot["name"] for slot in from_attribute(slots))]
    for argument, label in zip(block.args, names, strict=True):
        argument.name_hint = identifier(label)
    op = gpu.LaunchFuncOp(
        SymbolRefAttr(text(unit, "sym_name"), [name]),
        block.args[:3],
        block.args[3:6],
        kernelOperands=block.args[_FIRST_ARGUMENT:],
        dynamicSharedMemorySize=block.args[6],
    )
    block.add_ops([op, func.ReturnOp()])
    is_taken = any(text(other, "sym_name") == name for other in module.ops)
    function = func.FuncOp(name + "_host" * is_taken, (kinds, ()), Region(block))
    function.location = op.location = kernel.location
    function.attributes |= {SLOTS: slots, INPUTS: to_attribute(names)}
    module.body.block.add_op(function)
    module.attributes["gpu.container_module"] = UnitAttr()
    return Launch(function, op, kernel)


def identifier(label: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", label).strip("_")
    return name if name[:1].isalpha() else f"v{name}"


class Launch(Formulas):
    """Edits both sides of a launch."""

    def __init__(self, function: func.FuncOp, op: gpu.LaunchFuncOp, kernel: gpu.FuncOp) -> None:
        super().__init__(function, op)
        self.kernel = kernel

    @property
    def body(self) -> Block:
        return self.kernel.body.block

    @property
    def is_host(self) -> bool:
        """Whether the kernel is host code, which one thread of the CPU runs."""
        return HOST in self.kernel.attributes

    @property
    def slots(self) -> list[Slot]:
        return [Slot.from_data(data) for data in self.read(SLOTS)]

    @property
    def inputs(self) -> dict[str, SSAValue]:
        return dict(zip(self.read(INPUTS), self.function.body.block.args, strict=True))

    @property
    def returned(self) -> Sequence[SSAValue]:
        return terminator(self.function.body.block).operands

    @property
    def block_shape(self) -> tuple[int, ...] | None:
        shape = tuple(constant(self.op.operands[axis]) for axis in (3, 4, 5))
        return None if None in shape else shape

    @property
    def block_size(self) -> int | None:
        return prod(shape) if (shape := self.block_shape) else None

    def publish(self, key: str, data: Any) -> None:
        self.write(FINDINGS, (self.read(FINDINGS) or {}) | {key: data})

    def finding(self, key: str) -> Any:
        return (self.read(FINDINGS) or {}).get(key)

    def rename(self, name: str) -> None:
        self.kernel.attributes["sym_name"] = self.function.properties["sym_name"] = StringAttr(name)
        self.op.properties["kernel"] = SymbolRefAttr(self.op.kernel.root_reference, [name])

    def passed_as(self, argument: SSAValue) -> SSAValue:
        """The host value that an argument of the kernel receives."""
        assert isinstance(argument, BlockArgument)
        return self.op.operands[_FIRST_ARGUMENT + argument.index]

    def label(self, value: SSAValue) -> str:
        """The user's name for a host value, a kernel's argument or a buffer in the kernel."""
        if value.owner is self.body:
            value = self.passed_as(value)
        if isinstance(value, BlockArgument):
            return str(self.read(INPUTS)[value.index])
        assert isinstance(value.owner, Operation)
        return text(value.owner, "label")

    def _retype(self, arguments: Sequence[SSAValue]) -> None:
        op = self.op
        self.op = gpu.LaunchFuncOp(
            op.kernel,
            op.operands[:3],
            op.operands[3:6],
            kernelOperands=arguments,
            dynamicSharedMemorySize=op.operands[6],
        )
        self.op.location = op.location
        Builder.before(op).insert(self.op)
        op.detach()
        op.erase()
        self.kernel.properties["function_type"] = FunctionType.from_lists(self.body.arg_types, ())

    def add_argument(self, value: SSAValue, name: str) -> SSAValue:
        """Passes a host value to the kernel."""
        argument = self.body.insert_arg(value.type, len(self.body.args))
        argument.name_hint = identifier(name)
        self._retype([*self.op.kernelOperands, value])
        return argument

    def pass_instead(self, argument: BlockArgument, value: SSAValue) -> None:
        self.op.operands[_FIRST_ARGUMENT + argument.index] = value

    def drop_arguments(self, unused: Collection[BlockArgument]) -> None:
        kept = [self.passed_as(argument) for argument in self.body.args if argument not in unused]
        for argument in unused:
            self.body.erase_arg(argument)
        self._retype(kept)

    def is_visible(self, buffer: SSAValue) -> bool:
        """Whether the caller, or another kernel, gets to see this host buffer."""
        if isinstance(buffer, BlockArgument) and SCRATCH in self.function.attributes:
            return self.label(buffer) not in self.read(SCRATCH)
        is_temporary = isinstance(buffer.owner, host.Buffer)
        return not is_temporary or any(use.operation is not self.op for use in buffer.uses)

    def follow_with(
        self,
        suffix: str,
        blocks: SSAValue,
        threads: int,
        arguments: Sequence[SSAValue],
        is_earlier: bool = False,
    ) -> Block:
        """Launches a new kernel after this one, or else before it, and returns its body."""
        unit = self.kernel.parent
        assert unit is not None
        name = f"{text(self.kernel, 'sym_name')}_{suffix}{len(unit.ops)}"
        kernel = gpu.FuncOp(name, ([value.type for value in arguments], ()), kernel=True)
        kernel.body.block.add_op(gpu.ReturnOp([]))
        unit.add_op(kernel)
        one = self.formula("1")
        op = gpu.LaunchFuncOp(
            SymbolRefAttr(self.op.kernel.root_reference, [name]),
            [blocks, one, one],
            [self.formula(str(threads)), one, one],
            kernelOperands=arguments,
            dynamicSharedMemorySize=self.formula("0", i32),
        )
        kernel.location = op.location = self.kernel.location
        (self.host if is_earlier else Builder.after(self.op)).insert(op)
        return kernel.body.block

    def add_shared(self, b: Builder, size: str, label: str) -> SSAValue:
        """Declares at `b` that many more bytes of dynamic shared memory."""
        start = f"16 * ceil({self.name(self.op.operands[6])}, 16)"
        self.op.operands[6] = self.formula(f"{start} + {size}", i32)
        offset = self.add_argument(self.formula(start), "shared_start")
        return b.op(mem.DynamicSharedOp, offset, to=mem.ptr, label=label)

    def leave_unfilled(self, buffer: SSAValue) -> None:
        """For a buffer of the host function whose every element the kernel writes first."""
        assert isinstance(buffer.owner, host.Buffer)
        erase(
            buffer.owner,
            self.host.op(host.AllocOp, self.size(buffer), to=mem.ptr, label=buffer.owner.label),
        )

    def fill(self, buffer: SSAValue) -> None:
        """Undoes `leave_unfilled`."""
        if isinstance(old := buffer.owner, host.AllocOp):
            erase(old, Builder.before(old).op(host.ZerosOp, old.bytes, to=mem.ptr, label=old.label))

    def add_input(self, name: str, kind: Attribute = mem.ptr) -> SSAValue:
        """Takes one more value from the caller."""
        block = self.function.body.block
        argument = block.insert_arg(kind, len(block.args))
        argument.name_hint = identifier(name)
        self.write(INPUTS, [*self.read(INPUTS), name])
        self.function.update_function_type()
        return argument

    def set_outputs(self, outputs: dict[str, SSAValue]) -> None:
        terminator(self.function.body.block).operands = list(outputs.values())
        self.write(OUTPUTS, list(outputs))
        self.function.update_function_type()

    def size(self, buffer: SSAValue) -> SSAValue:
        """The bytes in a buffer on the host side."""
        if isinstance(buffer.owner, host.CloneOp):
            return self.size(buffer.owner.source)
        if isinstance(buffer.owner, host.AllocOp | host.ZerosOp):
            return buffer.owner.bytes
        if isinstance(buffer.owner, host.CapacityOp):
            return self.formula("8")
        for use in buffer.uses:
            if isinstance(use.operation, host.SizeOp) and use.operation.is_before_in_block(self.op):
                return use.operation.result
        size = self.host.op(host.SizeOp, buffer, to=i64)
        size.name_hint = f"size_of_{buffer.name_hint}"
        return size

    def bytes_in(self, argument: SSAValue) -> str:
        """What a formula calls the size of the buffer that the kernel receives there."""
        return self.name(self.size(self.passed_as(argument)))

    @property
    def blocks(self) -> simt.BlocksOp | None:
        return next((op for op in self.body.ops if isinstance(op, simt.BlocksOp)), None)

    @property
    def thread_body(self) -> Block:
        """The code that runs once for each thread of the kernel's own grid."""
        return blocks.body.block if (blocks := self.blocks) else self.body

    def grid(self, axis: int) -> SSAValue:
        """The host value of `gridDim` as `thread_body` sees it."""
        if blocks := self.blocks:
            extent = blocks.operands[axis]
            return self.passed_as(extent) if extent.owner is self.body else extent
        return self.op.operands[axis]

    def detach_grid(self) -> simt.BlocksOp:
        """Wraps the kernel in `simt.blocks`, after which any number of blocks may be launched."""
        if (blocks := self.blocks) is None:
            work = [op for op in body_ops(self.body) if not isinstance(op, mem.AllocaOp)]
            b = Builder.at_end(self.body)
            extents = [
                b.const(constant(extent), i32)
                if constant(extent := self.op.operands[axis]) is not None
                else self.add_argument(self.formula(self.name(extent), i32), GEOMETRY[axis])
                for axis in range(3)
            ]
            inner = b.nested()
            end = inner.emit(simt.EndOp)
            for op in work:
                move_before(op, end)
            created = b.emit(simt.BlocksOp, extents, (), [inner.block])
            assert isinstance(created, simt.BlocksOp)
            blocks = created
            if any(is_shared(op) for op in walk(self.body)):
                Builder.at_end(inner.block).barrier()  # the next block reuses shared memory
        return blocks

    def limit_blocks(self, limit: str) -> None:
        """Launches at most `limit` blocks, and at least one."""
        self.detach_grid()
        room = self.name(self.formula(limit))
        for axis in range(3):
            extent = self.name(self.op.operands[axis])
            if extent != "1":
                self.op.operands[axis] = self.formula(f"max(1, min({extent}, {room}))")
                room = f"floor({room}, {self.name(self.op.operands[axis])})"


def is_shared(op: Operation | Block) -> bool:
    """Whether `op` declares shared memory."""
    if isinstance(op, mem.AllocaOp):
        return op.space.data == "shared"
    return isinstance(op, mem.DynamicSharedOp)


@dataclass(frozen=True)
class KernelPass(ModulePass):
    """A pass that treats each kernel, with its host function, by itself."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with deep_recursion():
            for launch in launches(op):
                self.run(launch)

    @abstractmethod
    def run(self, launch: Launch) -> None: ...
