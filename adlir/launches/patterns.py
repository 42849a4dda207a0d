"""What launches have in common whose windows differ only in where they lie."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from adlir.dialects.signature import Layout, is_real
from adlir.errors import AdlirError
from adlir.job import NO_CODE, Derivative, Job
from adlir.launches.plans import Inputs, Target
from adlir.launches.runs import Binding, Run
from adlir.launches.surveys import Aliasing, Findings
from adlir.pipeline import OPTIONAL_PASSES

Slots = frozenset[int]
"""Windows, and reals that are passed by value."""
_UNPROBED = tuple(sorted(set(OPTIONAL_PASSES) - {"scalarize", "activity-analysis"}))
"""No optimisation makes a gradient read an array that it did not."""


class Extent(NamedTuple):
    """A window, less its place."""

    slots: tuple[int, ...]
    size: int
    layout: Layout
    is_read: bool
    is_written: bool
    is_overwritten: bool


class Pattern:
    """`example` has the words of one such launch, and then the steps of its shifts."""

    def __init__(
        self,
        target: Target,
        geometry: tuple[int, ...],
        aliasing: Aliasing,
        findings: Findings,
        extents: Iterable[Extent],
        is_aligned: bool,
        example: Sequence[int],
    ) -> None:
        self.target = target
        self.slots = slots = target.entry.signature.slots
        self.geometry = geometry
        self.aliasing = aliasing
        self.findings = findings
        self.extents = {extent.slots[0]: extent for extent in extents}
        self.is_aligned = is_aligned
        self.example = example
        self.integers = aliasing.integers(slots)
        self.read = frozenset(k for k, extent in self.extents.items() if extent.is_read)
        self.written = frozenset(k for k, extent in self.extents.items() if extent.is_written)
        self.overwritten = frozenset(k for k in self.written if self.extents[k].is_overwritten)
        self.reals = frozenset(k for k, slot in enumerate(slots) if is_real(slot.scalar))
        self.opaque = frozenset(k for k, e in self.extents.items() if not e.layout.has_reals)
        """The windows whose type has no reals."""
        self.feeds = {
            k: findings.feeds.get(k, frozenset()) & self.written for k in self.read | self.reals
        }
        self.made: dict[Any, Any] = {}
        """The derivatives, by what was asked for."""
        self._needs: dict[tuple[Slots, Slots], Slots] = {}
        self._influenced: dict[Slots, Slots] = {}
        self._influencing: dict[Slots, Slots] = {}
        self.forward = self.run(None, self.binding())

    def influenced(self, varied: Slots) -> Slots:
        if (found := self._influenced.get(varied)) is None:
            found = frozenset().union(*(self.feeds.get(k, ()) for k in varied))
            self._influenced[varied] = found
        return found

    def influencing(self, useful: Slots) -> Slots:
        if (found := self._influencing.get(useful)) is None:
            found = frozenset(k for k, fed in self.feeds.items() if not useful.isdisjoint(fed))
            self._influencing[useful] = found
        return found

    def active(self, varied: Slots, useful: Slots) -> tuple[Slots, Slots]:
        """The inputs and the outputs between which there is a derivative.

        A window that is written in part is both, since the rest of it stays.
        """
        useful &= self.written
        kept = varied & useful - self.overwritten
        inputs = varied & self.influencing(useful) | kept
        outputs = useful & self.influenced(varied) | kept
        for k in sorted((inputs | outputs) & self.opaque):
            name = self.slots[k].name
            cause = f"cannot differentiate '{name}': it holds floating-point values at this launch"
            hint = "its type has none: declare it as a pointer to what it holds"
            raise AdlirError(cause, self.target.entry.place, hint)
        return inputs, outputs

    def needs(self, varied: Slots, useful: Slots) -> Slots:
        if (found := self._needs.get((varied, useful))) is None:
            inputs, outputs = self.active(varied - self.opaque, useful - self.opaque)
            found = self._needs[varied, useful] = self._probe(inputs, outputs)
        return found

    def _probe(self, inputs: Slots, outputs: Slots) -> Slots:
        """From the plainest gradient, which is quick to make."""
        if not inputs:
            return frozenset()
        derivative = Derivative(self.names(inputs), self.names(outputs), _UNPROBED)
        job = self.job(derivative)._replace(target=NO_CODE)
        work = Inputs(self.geometry, self.binding().sizes, self.integers).work(self.example)
        try:
            program = self.target.entry.program(job, work, self.target.runner)
        except AdlirError as refusal:
            for group in self.aliasing.groups[:1] if not refusal.hint else ():
                which = ", ".join(f"'{self.slots[k].name}'" for k in group)
                refusal.hint = f"{which} may overlap at this launch: give each its own allocation"
            raise
        steps = program.data["steps"]
        used = {
            r for name, _, operands, _ in steps if name in ("launch", "clone") for r in operands
        }
        names = {name for register, name in enumerate(program.inputs) if register in used}
        candidates = self.read | self.findings.measured & self.extents.keys()
        return frozenset(k for k in candidates if self.slots[k].name in names)

    def unkept(self, varied: Slots, useful: Slots) -> Slots:
        """The windows that the answers of `needs` have allowed the caller to lose."""
        answers = [n for (v, u), n in [*self._needs.items()] if varied <= v and useful <= u]
        return frozenset(k for k in self.extents if any(k not in needed for needed in answers))

    def names(self, slots: Slots) -> tuple[str, ...]:
        """As `wrt` has them."""
        return tuple(dict.fromkeys(self.slots[k].gradient for k in sorted(slots)))

    def binding(self) -> Binding:
        """For the kernel's own inputs."""
        positions = self.integers | {self.slots[k].name: k for k in self.reals}
        sizes: dict[str, int | None] = {
            slot.name: None if k in self.aliasing.nulls else 0
            for k, slot in enumerate(self.slots)
            if slot.pointee
        }
        for lead, extent in self.extents.items():
            for name in (self.slots[k].name for k in extent.slots):
                positions[name], sizes[name] = lead, extent.size
        unread = {self.slots[k].name for k in self.extents.keys() - self.read}
        return Binding(positions, sizes, len(self.example), unread=unread)

    def derivative(self, inputs: Slots, outputs: Slots, **options: Any) -> Derivative:
        return self.target.like._replace(wrt=self.names(inputs), of=self.names(outputs), **options)

    def job(self, derivative: Derivative | None) -> Job:
        job = self.aliasing.job(self.slots, self.target.runner.target, self.geometry)
        is_aligned, is_ours = self.is_aligned or not derivative, bool(self.target.entry.call)
        return job._replace(derivative=derivative, aligned=is_aligned, is_ours=is_ours)

    def run(self, derivative: Derivative | None, binding: Binding) -> Run:
        return Run(self.target, self.job(derivative), self.geometry, self.integers, binding)
