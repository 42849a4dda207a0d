"""Runs forward mode in a fixed number of directions, from the caller's arrays into others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from adlir.adjoints import Adjoints
from adlir.dialects.signature import TANGENT, in_direction
from adlir.job import Derivative, Job
from adlir.parameters import select
from adlir.runtime.arguments import Call, Groups, Spread
from adlir.runtime.arrays import as_array
from adlir.runtime.runner import Runner
from adlir.runtime.shortcuts import Shortcuts
from adlir.runtime.work import Operands, Placed, Work
from adlir.variants import Entry, quoting

Launch = tuple[Any, Any, Sequence[Any] | Spread, int]
"""The grid, the block, the arguments and the dynamic shared memory."""
Parts = Sequence[Mapping[str, Any]]
"""For each direction, values by name."""
_RESULT = "result of "


class Sweeps:
    """The tangents and the results count as further arguments, so that warm calls are thin.

    It trusts that they have the right sizes, and that no result overlaps anything.
    """

    def __init__(self, entry: Entry, derivative: Derivative, is_placed: bool) -> None:
        self.entry = entry
        self.derivative = derivative
        self.is_second = derivative.mode == "hvp"
        signature = entry.signature
        self.inputs = select(signature.slots, derivative.wrt, entry.place)
        self.outputs = select(signature.slots, derivative.of, entry.place, are_outputs=True)
        self.names = derivative.wrt if self.is_second else derivative.of
        """Those of the results."""
        self.changing = signature.written | set(derivative.of)
        slots = [
            signature.buffer(slot.gradient) if slot.gradient in derivative.loaded else slot
            for slot in self.inputs
        ]
        self.tangents = list({slot.name: slot for slot in slots}.values())
        self.placed = [signature.buffer(name) for name in self.names] if is_placed else []
        self.more = [
            (in_direction(prefix + slot.name, k), slot)
            for prefix, slots in ((TANGENT, self.tangents), (_RESULT, self.placed))
            for k in range(derivative.directions)
            for slot in slots
        ]
        further = [
            replace(slot, name=f" {k}", whole=0, overlays=(), is_variable=False)
            for k, (_, slot) in enumerate(self.more)
        ]
        self.shortcuts = Shortcuts(signature.extended(further), entry.quote)

    def warm(self, launch: Launch, seeds: Any, more: Sequence[Any]) -> dict[str, Any] | None:
        grid, block, args, shared_mem = launch
        if not isinstance(args, tuple | list):
            return None
        return self.shortcuts.run((grid, block, (*args, *more), shared_mem, seeds, None, False))

    def run(self, launch: Launch, seeds: Any, tangents: Parts, results: Parts) -> dict[str, Any]:
        """With no `results`, it gives fresh ones."""
        more = [part[slot.name] for part in tangents for slot in self.tangents]
        more += [part[slot.name] for part in results for slot in self.placed]
        if (found := self.warm(launch, seeds, more)) is not None:
            return found
        entry, (grid, block, args, shared_mem) = self.entry, launch
        with quoting(entry.source):
            call = entry.signature.bind(*launch)
            runner = entry.runner(call)
            job, work = self.prepare(call, runner, seeds, more)
            found, routine = entry.perform(job, work, runner)
        if not isinstance(args, Spread):
            given = (grid, block, (*args, *more), shared_mem, seeds, None, False)
            self.shortcuts.learn(given, work, routine, self.changing)
        return found

    def prepare(
        self, call: Call, runner: Runner, seeds: Any, more: Sequence[Any]
    ) -> tuple[Job, Work]:
        signature = self.entry.signature
        same = signature.same(call, self.changing)
        adjoints = Adjoints(
            signature, call, runner, self.inputs if self.is_second else self.outputs
        )
        work = adjoints.work
        for (name, slot), given in zip(self.more, more, strict=True):
            if not slot.pointee:
                work.values[name] = signature.number(slot, given)
            else:
                work.values[name] = None if given is None else as_array(given)
        if self.is_second:
            adjoints.take_seeds(seeds, self.outputs, same)
        fresh = dict(adjoints.results)
        for k in range(self.derivative.directions):
            for name, result in fresh.items():
                is_placed = result and self.placed
                place = Placed(in_direction(_RESULT + name, k))
                adjoints.results[in_direction(name, k)] = place if is_placed else result
            if not self.is_second:
                self._mind_outputs(adjoints, same, k)
        deterministic = self.derivative.deterministic or runner.library.wants_determinism()
        derivative = self.derivative._replace(deterministic=deterministic)
        aligned = self.entry.is_aligned(work.values)
        return Job(runner.target, call.geometry[3:6], derivative, same, aligned=aligned), work

    def _mind_outputs(self, adjoints: Adjoints, same: Groups, k: int) -> None:
        """Names for one array get copies of one tangent, whose integer fields are zero."""
        for slot in self.outputs:
            group = next((group for group in same if slot.name in group), (slot.name,))
            first = next(name for name in self.names if name in group)
            if first != slot.name:
                adjoints.work.echoes[in_direction(slot.name, k)] = in_direction(first, k)
            assert slot.pointee is not None
            for name in group if not slot.pointee.is_all_real else ():
                tangent = in_direction(TANGENT + name, k)
                adjoints.sums[tangent] = Operands((tangent,), slot.pointee)
