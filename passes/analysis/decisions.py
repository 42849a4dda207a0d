"""Where floating-point data or a texel turns into an integer or a truth value."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem, rt
from adlir.dialects.signature import SCALAR_BYTES, Layout, is_real
from adlir.passes.analysis.memory import Memory, Offsets, space_of
from adlir.passes.support.launch import Launch
from adlir.passes.support.values import (
    accessed_type,
    is_float,
    is_integer,
    is_pure,
    reads_texture,
    size_of,
    walk,
)


def decisions(launch: Launch) -> list[Operation]:
    """A real that follows from integers alone, as in `int(sqrt(n))`, decides nothing."""
    memory, exact, found = Memory(launch.body), set[SSAValue](), []
    for op in walk(launch.body):
        is_exact = all(value in exact for value in op.operands if is_float(value.type))
        is_exact &= not (reads_texture(op) or _reads_bits(launch, memory, op))
        if is_pure(op) and is_exact:
            exact.update(op.results)
        elif not (is_exact or op.regions or isinstance(op, rt.Request | ad.CallOp)):
            found += [op] if any(not is_float(result.type) for result in op.results) else []
    return found


def reals_of(layout: Layout) -> list[tuple[Offsets, int]]:
    """The footprint of each floating-point field of an array."""
    fields = (field for field in layout.fields if is_real(field.scalar))
    return [(Offsets(at, layout.size), SCALAR_BYTES[kind] * length) for kind, at, length in fields]


def _reads_bits(launch: Launch, memory: Memory, op: Operation) -> bool:
    """Whether `op` may load a float as an integer. Shared and heap memory serve both by turns."""
    if type(op) is not mem.LoadOp or not is_integer(accessed_type(op)):
        return False
    for root, at in memory.targets(op.operands[0]).items():
        if space_of(root) == "local":
            floats = (other for other in memory.by_root[root] if is_float(accessed_type(other)))
            if any(memory.may_meet(op, other) for other in floats):
                return True
        elif space_of(root) == "global":
            layouts = (s.pointee for s in launch.slots if s.name == launch.label(root))
            reals = (real for layout in layouts if layout for real in reals_of(layout))
            if any(at.meets(size_of(accessed_type(op)), *real) for real in reals):
                return True
    return False
