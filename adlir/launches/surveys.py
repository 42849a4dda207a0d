"""Finds the windows of a launch from the footprints of its pointers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from adlir.dialects.signature import OFFSET, Slot, is_real
from adlir.errors import AdlirError, Place
from adlir.job import NO_CODE, Job
from adlir.launches.plans import Inputs, Plans, Target, keep
from adlir.launches.windows import (
    ANYWHERE,
    Pointer,
    Span,
    Use,
    Window,
    element,
    lead_first,
    merged,
    widened,
    window_of,
)
from adlir.runtime.program import Plan, Program
from adlir.runtime.runner import KernelFault

Group = tuple[int, ...]
Shift = tuple[int, int, int]
"""A slot, and the step and the further bytes by which it lies inside its buffer."""
SURVEYED = ("fold-arguments", "scalarize")
"""The optional passes that run before a survey. Without them, dead loads may leave a window."""
_MAX_PLANS = 1024


class Aliasing(NamedTuple):
    """How the pointers of a launch are passed. The steps of the `shifts` follow their words."""

    groups: tuple[Group, ...]
    """Those of two pointers or more that share a buffer."""
    shifts: tuple[Shift, ...]
    nulls: tuple[int, ...]

    def job(self, slots: Sequence[Slot], target: str, geometry: tuple[int, ...]) -> Job:
        tested = [k for k, slot in enumerate(slots) if slot.is_tested]
        return Job(
            target,
            geometry[3:6],
            same=tuple(tuple(slots[k].name for k in group) for group in self.groups),
            shifted=tuple(f"{slots[k].name}={step}+{more}" for k, step, more in self.shifts),
            null=tuple(slots[k].name for k in tested if k in self.nulls),
            present=tuple(slots[k].name for k in tested if k not in self.nulls),
        )

    def integers(self, slots: Sequence[Slot]) -> dict[str, int]:
        """Their positions among the words."""
        own = {s.name: k for k, s in enumerate(slots) if not (s.pointee or is_real(s.scalar))}
        shifts = enumerate(self.shifts, len(slots))
        return own | {OFFSET + slots[slot].name: k for k, (slot, _, _) in shifts}


class Findings:
    """What `find-footprints` says of one variant, by slot."""

    def __init__(self, program: Program, slots: Sequence[Slot]) -> None:
        found, numbers = program.data["findings"], {slot.name: k for k, slot in enumerate(slots)}
        marks = {numbers[n]: mark for n, mark in found["footprints"].items() if n in numbers}
        self.feeds = {k: frozenset(map(numbers.__getitem__, m["feeds"])) for k, m in marks.items()}
        """The windows into which the values of a window, or a real, may flow."""
        self.measured = frozenset(k for k, mark in marks.items() if mark.get("measured"))
        self.ticket, self.nonlinear_rule = (
            Place(*found[key]) if key in found else None for key in ("ticket", "nonlinear rule")
        )
        names = {name: k for k, (name, _) in enumerate(program.data["outputs"])}
        self._marks: dict[int, tuple[Any, ...]] = {
            k: (
                *(m[w] and names.get(f"start of {w} {slots[k].name}", -1) + 2 for w in _WAYS),
                bool(m["overwritten"]),
            )
            for k, m in marks.items()
            if slots[k].pointee
        }

    def use(self, slot: int, bounds: Sequence[int]) -> Use | None:
        if slot not in self._marks:
            return None
        read, written, is_overwritten = self._marks[slot]
        return Use(
            _span(read, bounds), _span(written, bounds), is_overwritten, slot in self.measured
        )


_WAYS = ("read", "written")


def _span(code: int, bounds: Sequence[int]) -> Span | None:
    """`code` is 0 for none, 1 for no bounds, or else 2 more than the index of the start."""
    return (bounds[code - 2], bounds[code - 1]) if code > 1 else ANYWHERE if code else None


def shifts_of(
    places: Sequence[tuple[int, int, int]],
) -> tuple[tuple[Shift, ...], list[int]]:
    """For each slot, its bytes into its buffer and the size of an element there."""
    moved = [place for place in places if place[1]]
    return tuple([(k, n, at % n) for k, at, n in moved]), [at // n for _, at, n in moved]


class Surveyor:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.slots = target.entry.signature.slots
        self.relevant: frozenset[int] = frozenset()
        """The slots of the integers on which the answers so far depend."""
        self._plans: dict[Hashable, Plans[Findings]] = {}
        self._findings: dict[Program, Findings] = {}

    def survey(
        self,
        geometry: tuple[int, ...],
        words: Sequence[int],
        pointers: Mapping[int, Pointer],
        nulls: tuple[int, ...],
    ) -> tuple[list[Window], Findings]:
        """Pointers that overlap are looked at again as one: each may change what another finds."""
        groups: list[Group] = [(k,) for k in pointers]
        while True:
            findings, bounds = self._look(geometry, words, groups, pointers, nulls)
            sharing: dict[Hashable, list[Window]] = defaultdict(list)
            for group in groups:
                if (use := findings.use(group[0], bounds)) is not None and (
                    window := self._window(group, use, pointers)
                ):
                    sharing[pointers[group[0]][0]].append(window)
            crowded = (found for found in sharing.values() if len(found) > 1)
            joined = [found for windows in crowded for found in merged(windows, findings.measured)]
            if not (joined := [s for s in joined if not any(s == set(g) for g in groups)]):
                break
            groups = [group for group in groups if not any(group[0] in found for found in joined)]
            groups = sorted([*groups, *(lead_first(found, self.slots) for found in joined)])
        windows = [
            widened(window, pointers[window.slot][1]) if len(found) == 1 else window
            for found in sharing.values()
            for window in found
        ]
        return sorted(windows), findings

    def _window(self, group: Group, use: Use, pointers: Mapping[int, Pointer]) -> Window | None:
        (_, nbytes, offset), place = pointers[group[0]], self.target.entry.place
        start, end = use.written if use.written and use.is_overwritten else (0, 0)
        if start < end and (offset + start < 0 or offset + end > nbytes):
            cause = f"this launch would access '{self.slots[group[0]].name}' out of bounds"
            raise KernelFault(cause, place, "check the sizes that are passed, and the grid")
        window = window_of(group, use, pointers, self.slots)
        if window and window.start < 0:
            names = " and ".join(f"'{self.slots[k].name}'" for k in group)
            cause = f"{names} may overlap, and their types do not line up"
            raise AdlirError(cause, place, "give each an allocation of its own")
        return window

    def _look(
        self,
        geometry: tuple[int, ...],
        words: Sequence[int],
        groups: Sequence[Group],
        pointers: Mapping[int, Pointer],
        nulls: tuple[int, ...],
    ) -> tuple[Findings, Sequence[int]]:
        slots, shared = self.slots, tuple([group for group in groups if len(group) > 1])
        shifts, steps = shifts_of(
            [
                (k, pointers[k][2] - pointers[lead][2], element(slots[lead]).size)
                for lead, *others in shared
                for k in others
            ]
        )
        aliasing = Aliasing(shared, shifts, nulls)
        if (plans := self._plans.get((geometry, aliasing))) is None:
            job = aliasing.job(slots, NO_CODE, geometry)._replace(is_survey=True)
            inputs = Inputs(geometry, {}, aliasing.integers(slots))
            plans = Plans(self.target, job, inputs, self._prepare)
            keep(self._plans, (geometry, aliasing), plans, _MAX_PLANS)
        found = plans([*words, *steps])
        if not plans.relevant <= self.relevant:
            self.relevant |= plans.relevant
        return found

    def _prepare(self, program: Program, _: Plan) -> tuple[Findings, Sequence[int]]:
        if program not in self._findings:
            self._findings[program] = Findings(program, self.slots)
        return self._findings[program], [register for _, register in program.data["outputs"]]
