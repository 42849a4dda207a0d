"""Whether a kernel's stores reach every element of an array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from adlir.passes.analysis.indices.algebra import Form, Poly
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.proofs import Footprint, Unproved
from adlir.passes.analysis.indices.ranges import Path, Range, Unbounded, path_to
from adlir.passes.support.regions import arms
from adlir.passes.support.values import base_of

_MOST_TRIES = 4


class _Store(NamedTuple):
    op: Operation
    offset: Form
    anchor: Operation
    """The store itself, or a branch that makes such a store in both arms."""


def covering(
    forms: Forms, root: SSAValue, stores: Sequence[Operation], span: Range | None = None
) -> list[Operation]:
    """Stores, or branches, that together write all of `root`, as the launch then assumes; or none.

    All `stores` are of one type. With a `span` of its bytes, only those need be written.
    """
    groups: dict[tuple[Block | None, Form], list[_Store]] = {}
    for store in _lifted(forms, [op for op in stores if base_of(op.operands[0]) is root]):
        groups.setdefault((store.anchor.parent, store.offset.varying), []).append(store)
    for group in list(groups.values())[:_MOST_TRIES]:
        conditions = _conditions(forms, root, group, span)
        if conditions is not None and forms.launch.decide(conditions) is None:
            return [store.anchor for store in group]
    return []


def _lifted(forms: Forms, stores: Sequence[Operation]) -> list[_Store]:
    """One for each address and block, as far out as it is sure to happen."""
    found: dict[tuple[Block | None, Form], _Store] = {}
    for op in stores:
        store = _Store(op, forms.address(op.operands[0])[1], op)
        while type(branch := store.anchor.parent_op()) is scf.IfOp:
            other_arm = arms(branch)[store.anchor.parent is arms(branch)[0]]
            if (twin := found.pop((other_arm, store.offset), None)) is None:
                break
            store = _Store(op, store.offset.needing(twin.offset.fits), branch)
        found[store.anchor.parent, store.offset] = store
    return list(found.values())


def _conditions(
    forms: Forms, root: SSAValue, group: list[_Store], span: Range | None
) -> list[str] | None:
    """So many different bytes, all inside a buffer of that size, are all that there are."""
    path = path_to(group[0].anchor, forms)
    start, end = span or (Poly(), Poly(forms.launch.bytes_in(root)))
    _choose_thread_zero(path, group[0].offset)
    offsets = {store.op: store.offset for store in group}
    try:
        part = Footprint(forms, root, list(offsets), offsets, dict.fromkeys(offsets, path))
        if (touched := part.surely_touched()) is None:
            return None
        path.ranges.require_fits(dict.fromkeys(fit for s in group for fit in s.offset.fits))
        apart = part.distinctness_conditions()
    except (Unbounded, Unproved):
        return None
    inside = [f"{start} <= {touched.start}", f"{touched.end} <= {end}"]
    inside.insert(0, f"{touched.total} == {end - start}")
    return [*inside, *apart, *touched.conditions, *path.ranges.conditions]


def _choose_thread_zero(path: Path, offset: Form) -> None:
    """Of the threads that differ only in indices which the address lacks, one will do."""
    busy = set(offset.all_digits)
    for fact in list(path.ranges.facts):
        if all(digit.kind == "index" and digit not in busy for digit in fact.form.digits):
            path.ranges.facts.remove(fact)
            path.uniform.append(f"{fact.bound} {'<=' if fact.is_lower else '>='} 0")
