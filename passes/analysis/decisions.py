"""Where floating-point data turns into an integer or a truth value."""

from __future__ import annotations

from xdsl.ir import Block, Operation, SSAValue

from adlir.dialects import ad, rt
from adlir.passes.support.values import is_float, is_pure, walk


def decisions(body: Block) -> list[Operation]:
    """A real that follows from integers alone, as in `int(sqrt(n))`, decides nothing."""
    exact: set[SSAValue] = set()
    found = []
    for op in walk(body):
        is_exact = all(value in exact for value in op.operands if is_float(value.type))
        if is_pure(op) and is_exact:
            exact.update(op.results)
        elif not (is_exact or op.regions or isinstance(op, rt.Request | ad.CallOp)):
            found += [op] if any(not is_float(result.type) for result in op.results) else []
    return found
