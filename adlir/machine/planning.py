"""Chooses checkpoints for the way to one step, from the sizes of steps and from measured times."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import ceil
from typing import NamedTuple

from adlir import schedules


class Stop(NamedTuple):
    """Run to this step with no tape, and there make a checkpoint if it `is_stored`."""

    step: int
    is_stored: bool
    is_spilled: bool = False


class Costs(NamedTuple):
    """Bytes and seconds."""

    room: int
    """On the device, for checkpoints and tapes."""
    lower_room: int
    state: int
    tape: float
    """Of one step, as is `seconds`."""
    seconds: float
    spill_seconds: Callable[[int], float]

    @property
    def free(self) -> int:
        return max(self.room, 0) // self.state

    @property
    def ratio(self) -> float:
        return self.tape / self.state

    def is_starved(self, steps: int, all_steps: int, all_slots: int) -> bool:
        """Whether some steps would be repeated far more often than all would with every slot."""
        fair = schedules.repetitions(all_steps, all_slots, self.ratio)
        return schedules.reach(self.free, 2 * fair + 1, self.ratio) < steps


def stops(first: int, end: int, costs: Costs) -> Iterator[Stop]:
    """From step `first`, so that the steps from the last stop up to `end` fit a tape.

    Checkpoints in the lower layers cut the way into equal parts, each for a binomial schedule.
    """
    if (end - first - 1) * costs.tape <= costs.room:
        return
    parts, start, steps = _parts(end - first, costs), first, end - first
    for k in range(1, parts):
        first = start + steps * k // parts
        yield Stop(first, True, True)
    actions = schedules.reversal(end - first, costs.free, costs.ratio)
    reached = None
    for action in actions:
        if reached is not None:
            yield Stop(reached, action.kind == "store")
        reached = first + action.stop if action.kind == "advance" else None
        if action.kind == "reverse":
            return


def _parts(steps: int, costs: Costs) -> int:
    """The number of parts for which spilling and recomputing together take least time."""
    most = min(costs.lower_room // costs.state + 1, steps)
    if most == 1 or not costs.seconds:
        return 1

    def seconds(parts: int) -> float:
        length = ceil(steps / parts)
        again = steps - length + parts * schedules.cost(length, costs.free, costs.ratio)
        moving = costs.spill_seconds((parts - 1) * costs.state) if parts > 1 else 0
        return again * costs.seconds + moving

    return min([*(2**k for k in range(most.bit_length())), most], key=seconds)
