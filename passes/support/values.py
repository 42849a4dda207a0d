"""Questions about single values, types and operations."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeGuard, TypeVar, cast

from xdsl.dialects import arith, gpu, scf
from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    DictionaryAttr,
    FileLineColLoc,
    FloatAttr,
    IndexType,
    IntAttr,
    IntegerAttr,
    IntegerType,
    StringAttr,
    bf16,
    f16,
    f32,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue

from adlir.dialects import ad, mem, ptx, simt
from adlir.errors import AdlirError, Place
from adlir.passes.support import limits

Op = TypeVar("Op", bound=Operation)

REALS: dict[str, AnyFloat] = {"f16": f16, "bf16": bf16, "f32": f32, "f64": f64}
_REAL_TYPES = frozenset(type(real) for real in REALS.values())
ID_OPS = (gpu.ThreadIdOp, gpu.BlockIdOp, gpu.BlockDimOp, gpu.GridDimOp)
LOOPS = (scf.ForOp, scf.WhileOp)
BARRIERS = (gpu.BarrierOp, simt.BarrierCountOp)
WAITS = (*BARRIERS, simt.WarpBarrierOp, simt.FenceOp, mem.ClearOp)
"""No access to shared memory may be moved past one of these."""
DIVISIONS = (arith.DivSIOp, arith.DivUIOp, arith.RemSIOp, arith.RemUIOp)
_PURE = {*ID_OPS, simt.MathOp, ad.UnlessZeroOp, ad.TripsOp}
_PURE |= {ad.StopOp, ad.AttachOp, ad.OpaqueOp, ptx.AsmOp}
_PURE |= {mem.TableOp, mem.NullOp, mem.OffsetOp, mem.AddressOp}


def is_float(kind: Attribute) -> TypeGuard[AnyFloat]:
    return type(kind) in _REAL_TYPES


def is_pointer(kind: Attribute) -> bool:
    return type(kind) is mem.PtrType


def is_integer(kind: Attribute) -> bool:
    return type(kind) in (IntegerType, IndexType)


def bits(kind: Attribute) -> int:
    if type(kind) is IntegerType:
        return kind.width.data
    return kind.bitwidth if is_float(kind) else 64


def size_of(kind: Attribute) -> int:
    return (bits(kind) + 7) // 8


def type_of(scalar: str) -> Attribute:
    """The IR type of a scalar of a `Layout`."""
    named: dict[str, Attribute] = {**REALS, "bool": i1, "ptr": mem.ptr}
    return named.get(scalar) or IntegerType(int(scalar[1:]))


def is_pure(op: Operation) -> bool:
    """The results depend on the operands and the thread alone, and there is no effect."""
    return type(op) in _PURE or op.name.startswith(("arith.", "math."))


def reads_texture(op: Operation) -> bool:
    return type(op) is ptx.AsmOp and op.reads_texture


def is_speculatable(op: Operation) -> bool:
    """Pure, and defined whatever the operands are."""
    if type(op) in DIVISIONS:
        return constant(op.operands[1]) not in (None, 0, -1)
    return is_pure(op) and not reads_texture(op)


def is_computable(value: SSAValue, *banned: type[Operation]) -> bool:
    """Whether `value` follows from the kernel's arguments by arithmetic that is safe anywhere."""
    seen, pending = set(), [value]
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if isinstance(op := value.owner, Block):
            if type(op.parent_op()) is not gpu.FuncOp:
                return False
        elif type(op) in banned or not is_speculatable(op):
            return False
        else:
            pending += op.operands
    return True


def constant(value: SSAValue) -> Any:
    """The number that `value` is, or None. Integers are signed, so true is -1."""
    if type(value) is OpResult and type(value.op) is arith.ConstantOp:
        number = value.op.properties["value"]
        if type(number) is IntegerAttr or type(number) is FloatAttr:
            return number.value.data
    return None


def producer(value: SSAValue, *kinds: type[Operation]) -> Operation | None:
    """The operation that defines `value`, if it is of one of these kinds."""
    return value.op if type(value) is OpResult and type(value.op) in kinds else None


def offsets_of(pointer: SSAValue) -> tuple[SSAValue, list[SSAValue]]:
    """The pointer that `pointer` is an offset from, and the amounts added to it, in order."""
    amounts = []
    while step := producer(pointer, mem.OffsetOp):
        pointer = step.operands[0]
        amounts.append(step.operands[1])
    return pointer, amounts[::-1]


def base_of(pointer: SSAValue) -> SSAValue:
    return offsets_of(pointer)[0]


def split_constant(pointer: SSAValue) -> tuple[SSAValue, int]:
    """`pointer` as another one plus as many constant bytes as its last offsets add."""
    total = 0
    while (step := producer(pointer, mem.OffsetOp)) and constant(step.operands[1]) is not None:
        pointer, total = step.operands[0], total + constant(step.operands[1])
    return pointer, total


def number(op: Operation, name: str, default: int = 0) -> int:
    attribute = op.get_attr_or_prop(name)
    return attribute.value.data if isinstance(attribute, IntegerAttr) else default


def text(op: Operation, name: str) -> str:
    attribute = op.get_attr_or_prop(name)
    return attribute.data if isinstance(attribute, StringAttr) else ""


def predicate(op: Operation) -> str:
    is_real = type(op) is arith.CmpfOp
    names = arith.CMPF_COMPARISON_OPERATIONS if is_real else arith.CMPI_COMPARISON_OPERATIONS
    return names[number(op, "predicate")]


def axis(op: Operation) -> int:
    dimension = op.properties["dimension"]
    assert isinstance(dimension, gpu.DimensionAttr)
    return "xyz".index(dimension.data.value)


def accessed_type(op: Operation) -> Attribute:
    return op.results[0].type if op.results else op.operands[1].type


def home(value: SSAValue) -> Block:
    """The block in which `value` is defined."""
    block = value.owner if isinstance(value.owner, Block) else value.owner.parent
    assert block is not None
    return block


def ancestors(op: Operation) -> Iterator[Operation]:
    parent = op.parent_op()
    while parent is not None:
        yield parent
        parent = parent.parent_op()


def loops_around(op: Operation) -> list[Operation]:
    """Innermost first."""
    return [parent for parent in ancestors(op) if type(parent) in LOOPS]


def is_within(value: SSAValue, region_op: Operation) -> bool:
    """Whether `value` is defined in a region of `region_op`."""
    parent = home(value).parent_op()
    while parent is not None and parent is not region_op:
        parent = parent.parent_op()
    return parent is not None


def walk(root: Operation | Block) -> list[Operation]:
    """The operations nested in `root`, in program order. They may be edited meanwhile."""
    found: list[Operation] = []
    limits.require_time()

    def visit(block: Block) -> None:
        op = block.first_op
        while op is not None:
            found.append(op)
            for region in op.regions:
                for inner in region.blocks:
                    visit(inner)
            op = op.next_op

    for block in [root] if isinstance(root, Block) else (b for r in root.regions for b in r.blocks):
        visit(block)
    return found


def of_kind(ops: Sequence[Operation], *kinds: type[Op]) -> list[Op]:
    """It asks once for each type, since `isinstance` is slow on xDSL's abstract classes."""
    wanted = {kind for kind in set(map(type, ops)) if issubclass(kind, kinds)}
    return cast(list[Op], [op for op in ops if type(op) in wanted])


def contains(op: Operation, *kinds: type[Operation]) -> bool:
    """Whether `op` is, or holds, an operation of one of these kinds."""
    return isinstance(op, kinds) or bool(of_kind(walk(op), *kinds))


def captured(op: Operation) -> list[SSAValue]:
    """The values from outside that the regions of `op` use."""
    inner = walk(op)
    blocks = {nested.parent for nested in inner}
    return list({v: None for nested in inner for v in nested.operands if home(v) not in blocks})


def place_at(where: Attribute) -> Place | None:
    if not isinstance(where, FileLineColLoc):
        return None
    return Place(where.filename.data, where.line.data, where.column.data)


def place_of(op: Operation) -> Place | None:
    places = (place_at(candidate.location) for candidate in (op, *ancestors(op)))
    return next(filter(None, places), None)


def location(place: Place) -> FileLineColLoc:
    return FileLineColLoc(StringAttr(place.file), IntAttr(place.line), IntAttr(place.column))


def refusal(op: Operation, cause: str, hint: str = "") -> AdlirError:
    return AdlirError(cause, place_of(op), hint)


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Analyses follow chains of values, which are as long as the kernel is."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, 50_000))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def to_attribute(data: Any) -> Attribute:
    """Strings, integers, lists and dictionaries as the builtin attributes of the same kind."""
    if isinstance(data, Attribute):
        return data
    if isinstance(data, dict):
        return DictionaryAttr({key: to_attribute(item) for key, item in data.items()})
    if isinstance(data, list | tuple):
        return ArrayAttr([to_attribute(item) for item in data])
    return StringAttr(data) if isinstance(data, str) else IntegerAttr(int(data), i64)


def from_attribute(attribute: Attribute | None) -> Any:
    if isinstance(attribute, DictionaryAttr):
        return {key: from_attribute(item) for key, item in attribute.data.items()}
    if isinstance(attribute, ArrayAttr):
        return [from_attribute(item) for item in attribute.data]
    if isinstance(attribute, IntegerAttr):
        return attribute.value.data
    return attribute.data if isinstance(attribute, StringAttr) else None
