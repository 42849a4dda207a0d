"""One walk backwards along the log: what must be recomputed, what can go, and what steps cost."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from adlir.machine.intervals import Intervals
from adlir.machine.launches import Launch
from adlir.machine.operations import Adoption, Marks, Operation
from adlir.machine.planes import State


@dataclass
class Sizes:
    """In bytes, for one plane."""

    states: list[int] = field(default_factory=list)
    """What a checkpoint adds, before each step. It shares what no later step changes."""
    tapes: list[int] = field(default_factory=list)
    """What each step writes that a reverse will read."""
    written: int = 0
    """The most that one step's launches write."""
    varied: int = 0
    """The most that one step's launches have adjoints for."""


def analyse(
    log: Sequence[Operation],
    starts: Sequence[int],
    checkpoints: Mapping[int, State],
    live: Marks,
    useful: Marks | None,
) -> Sizes:
    """Sets `is_live`, `dies` and `needs` of each entry, and takes dead values from checkpoints.

    `live` and `useful` hold after the last entry. Without `useful`, any adjoint may be needed.
    """
    sizes, ends = Sizes(), [*starts[1:], len(log)]
    wanted: Marks = Intervals()
    stable: Marks | None = None
    for first, last in zip(reversed(starts), reversed(ends), strict=True):
        taped, written, varied = 0, set(), set()
        for index in range(last - 1, first - 1, -1):
            op = log[index]
            if useful is not None:
                op.trace_use(useful)
            needed = op.needed if isinstance(op, Launch) else []
            _step_back(op, needed, live)
            for start, end, _ in op.writes:
                if wanted.meets(start, end):
                    if not isinstance(op, Adoption):
                        taped += sum(b - a for a, b, _ in wanted.within(start, end))
                    wanted.remove(start, end)
                if stable is not None:
                    stable.remove(start, end)
            for start, end in needed:
                wanted.set(start, end, True)
            if isinstance(op, Launch):
                for access in op.footprint.accesses:
                    if access.written and op.is_live:
                        written.add((access.start, access.end))
                    if op.useful and (access.slot in op.varied or access.slot in op.useful):
                        varied.add((access.start, access.end))
            for plane in checkpoints.get(index, ()):
                for gap in live.gaps():
                    plane.pieces.remove_whole(*gap)
        if stable is None:
            stable = live.copy()
        sizes.states.append(live.total - stable.total)
        sizes.tapes.append(taped)
        sizes.written = max(sizes.written, sum(end - start for start, end in written))
        sizes.varied = max(sizes.varied, sum(end - start for start, end in varied))
    sizes.states.reverse()
    sizes.tapes.reverse()
    return sizes


def _step_back(op: Operation, needed: list[tuple[int, int]], live: Marks) -> None:
    writes, reads = op.writes, op.reads
    op.is_live = any(live.meets(start, end) for start, end, _ in writes)
    touched = [*reads, *needed, *((start, end) for start, end, _ in writes)]
    op.dies = tuple({live.gap(start) for start, end in touched if not live.meets(start, end)})
    for start, end, is_overwritten in writes:
        if is_overwritten:
            live.remove(start, end)
    for start, end in [*reads, *needed] if op.is_live else needed:
        live.set(start, end, True)
