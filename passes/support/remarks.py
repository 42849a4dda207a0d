"""What the passes say of their work, which `explain` prints."""

from __future__ import annotations

from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.ir import Operation

from adlir.passes.support.values import from_attribute, place_of, to_attribute

REMARKS = "adlir.remarks"
"""On the module: `[file, line, pass, text]` for each thing that a pass did or could not do."""


class Unsuited(Exception):
    """A pass leaves the code as it is. The argument says why."""


def remark(op: Operation, source: str, message: str) -> None:
    module, place = op.get_toplevel_object(), place_of(op)
    assert isinstance(module, ModuleOp)
    known = module.attributes.get(REMARKS)
    remarks = known.data if isinstance(known, ArrayAttr) else ()
    entry = to_attribute([place.file if place else "", place.line if place else 0, source, message])
    if entry not in remarks:
        module.attributes[REMARKS] = ArrayAttr((*remarks, entry))


def withdraw(op: Operation, source: str, beginnings: tuple[str, ...]) -> None:
    """Takes back those remarks of a pass that begin so."""
    module = op.get_toplevel_object()
    assert isinstance(module, ModuleOp)
    remarks = from_attribute(module.attributes.get(REMARKS)) or []
    if stale := [r for r in remarks if r[2] == source and r[3].startswith(beginnings)]:
        module.attributes[REMARKS] = to_attribute([r for r in remarks if r not in stale])
