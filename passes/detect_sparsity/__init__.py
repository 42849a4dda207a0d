"""Marks the structure of a kernel's Jacobian that its index expressions show."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xdsl.ir import Operation, SSAValue

from adlir.dialects import mem
from adlir.dialects.signature import Slot
from adlir.passes.analysis.activity import Request
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.custom import check_for_matrix
from adlir.passes.detect_sparsity import marks
from adlir.passes.detect_sparsity.bands import DIAGONAL, Band, Bands, Found, Irregular, plain_type
from adlir.passes.detect_sparsity.cover import covering
from adlir.passes.detect_sparsity.flow import Flow, Source
from adlir.passes.support.launch import OUTPUTS, KernelPass, Launch
from adlir.passes.support.remarks import remark
from adlir.passes.support.values import accessed_type, text

NAME = "detect-sparsity"
Mark = dict[str, Any]


@dataclass(frozen=True)
class DetectSparsityPass(KernelPass):
    """Mark each block of the Jacobian "zero", "banded", "column" or "unknown".

    Before:  if %i < %n { store (%b * (load %x[%i + 1] - load %x[%i])), %y[%i] }
    After:   the same, and on the host function, which assumes that %y has %n elements:
             y by x is banded with offsets 0 and 1;  y by b is a column;  y by y is zero

    No mark hides an entry, whatever the floating-point values are, since both arms of each branch
    count. An `exact` block has an entry in every row for each offset. With `bands` false the pass
    finds only what lets a derivative skip work, and assumes only that outputs are overwritten.
    """

    name = NAME

    wrt: tuple[str, ...] | None = None
    of: tuple[str, ...] | None = None
    bands: bool = True

    def run(self, launch: Launch) -> None:
        if launch.read(OUTPUTS) is not None or launch.blocks:
            remark(launch.kernel, NAME, "nothing is marked: this kernel is a derivative")
            return
        request = Request.resolve(launch, self.wrt, self.of)
        check_for_matrix(launch, request, self.bands)
        _Detection(launch, request, self.bands).publish()


class _Detection:
    def __init__(self, launch: Launch, request: Request, wants_bands: bool) -> None:
        self.launch = launch
        self.request = request
        self.wants_bands = wants_bands
        self.flow = Flow(launch.body, tells_reads_apart=wants_bands)
        self.forms = Forms(launch)
        self.bands = Bands(self.forms, self.flow)
        self.variables: dict[str, str] = {}
        self.covers = {slot.name: self._cover(slot) for slot in request.of}

    def publish(self) -> None:
        launch, inputs, blocks = self.launch, dict[str, list[Slot]](), []
        for slot in self.request.wrt:
            inputs.setdefault(slot.gradient, []).append(slot)
        for output in self.request.of:
            writes = self.flow.writes_to(self._root(output))
            for name, slots in inputs.items():
                where = writes[0] if writes else launch.kernel
                try:
                    mark = self._block(output, slots)
                except Irregular as problem:
                    where, reason = problem.args
                    mark = {"kind": "unknown", "reason": reason}
                blocks.append({"of": output.name, "wrt": name, "exact": False} | mark)
                if self.wants_bands or mark["kind"] == "zero":
                    remark(where, NAME, f"{output.name} by {name} is {_describe(mark)}")
        overwritten = [
            s.name for s in self.request.of if self.covers[s.name] and not self._is_read(s)
        ]
        for name in overwritten:
            remark(self.covers[name][0], NAME, f"all of {name} is overwritten without being read")
        launch.publish(marks.KERNEL, text(launch.kernel, "sym_name"))
        launch.publish(marks.NAMES, [list(inputs), list(self.covers)])
        launch.publish(marks.STRUCTURE, blocks)
        launch.publish(marks.OVERWRITTEN, overwritten)
        launch.publish(marks.VARIABLES, self.variables)

    def _root(self, slot: Slot) -> SSAValue | None:
        return self.request.arguments.get(slot.name)

    def _accesses(self, slot: Slot) -> list[Operation]:
        root = self._root(slot)
        return self.flow.memory.by_root.get(root, []) if root else []

    def _is_read(self, slot: Slot) -> bool:
        return any(map(self.flow.may_read_initial, self._accesses(slot)))

    def _is_plain(self, slot: Slot) -> bool:
        """Whether its rows or columns are numbered like the elements that the kernel accesses."""
        kind = plain_type(slot.pointee)
        return kind is not None and all(accessed_type(op) == kind for op in self._accesses(slot))

    def _cover(self, output: Slot) -> list[Operation]:
        root = self._root(output)
        if (
            not root
            or not self._is_plain(output)
            or (self._is_read(output) and not self.wants_bands)
        ):
            return []
        stores = [op for op in self._accesses(output) if type(op) is mem.StoreOp]
        return covering(self.forms, root, stores)

    def _block(self, output: Slot, inputs: list[Slot]) -> Mark:
        first, storage, root = inputs[0], self.request.storage, self._root(output)
        # Of several names for one array, the first gets the whole derivative.
        if next(slot for slot in self.request.wrt if storage(slot) == storage(first)) != first:
            return {"kind": "zero", "exact": True}
        is_kept = storage(first) == storage(output) and not self.covers[output.name]
        is_fed = root is not None and any(self._root(s) in self.flow.inputs[root] for s in inputs)
        if not is_kept and not is_fed:
            return {"kind": "zero", "exact": True}
        writes, origin = self.flow.writes_to(root), self._root(first)
        # Then each element is the work of one store, whichever way the branches go.
        is_simple = set(writes) == set(self.covers[output.name])
        if not first.pointee:
            is_sure = origin and all(Source(origin) in self.flow.sources(op) for op in writes)
            return {"kind": "column", "exact": bool(is_simple and is_sure and len(inputs) == 1)}
        where = writes[0] if writes else self.launch.kernel
        if not self.wants_bands:
            raise Irregular(where, "bands were not asked for")
        for slot in (output, first) if is_fed or first.pointee != output.pointee else ():
            if not self._is_plain(slot):
                raise Irregular(where, f"'{slot.name}' is not an array of floats of one type")
        if is_kept and plain_type(first.pointee) != plain_type(output.pointee):
            raise Irregular(where, f"'{first.name}' and '{output.name}' are one array of two types")
        found = self.bands.between(root, origin) if root and origin and is_fed else Found({}, {})
        if self.launch.decide(found.conditions) is not None:
            raise Irregular(where, "the index arithmetic may wrap around")
        bands = dict.fromkeys([DIAGONAL] * is_kept) | found.bands
        is_exact = is_simple and self._has_all(writes, origin, set(bands))
        return {"kind": "banded", "exact": is_exact, "offsets": [*map(self._formulas, bands)]}

    def _has_all(self, writes: list[Operation], origin: SSAValue | None, bands: set[Band]) -> bool:
        sure = [self.bands.sure(op, origin) for op in writes if origin]
        conditions = [condition for found in sure for condition in found.conditions]
        return all(set(f.bands) == bands for f in sure) and self.launch.decide(conditions) is None

    def _formulas(self, band: Band) -> list[str]:
        parts = [band.start.base, *(part for window in band.windows for part in window)]
        return [marks.in_inputs(self.launch, part, self.variables) for part in parts]


def _describe(mark: Mark) -> str:
    if mark["kind"] in ("zero", "unknown"):
        return "zero" if mark["kind"] == "zero" else f"unknown: {mark['reason']}"
    if mark["kind"] == "column":
        return "a full column" if mark["exact"] else "within a column"
    offsets = [
        start
        + "".join(
            f" + ({step}) * [0, {count})" for step, count in zip(w[::2], w[1::2], strict=True)
        )
        for start, *w in mark["offsets"]
    ]
    shape = "diagonal" if offsets == ["0"] else f"banded, with offsets {', '.join(offsets)}"
    return f"{'exactly' if mark['exact'] else 'at most'} {shape}"
