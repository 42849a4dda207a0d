"""Checkpoint schedules: which states of a long loop to keep, so as to reverse it in little memory.

State `k` is the one before step `k`. A step is *advanced* with nothing recorded, or *taped* so that
it can be reversed. State 0 and the tape of one step are always provided for; `free` counts the
slots for checkpoints beyond those. `ratio` is the size of a step's tape in slots: a stretch of
steps may be taped in the slots that hold no checkpoint. At infinity, one step is taped at a time.

`split` is the binomial rule of Griewank and Walther's Revolve. `Online` follows Wang, Moin and
Iaccarino's dynamic checkpointing.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from math import comb, inf
from typing import Literal, NamedTuple


def reach(free: int, repeats: int, ratio: float = inf) -> int:
    """How many steps can be reversed if none is advanced more than `repeats` times.

    With no repeats, that is the longest stretch that can be taped. Beyond that it is exact for an
    infinite ratio, and close otherwise.
    """
    plain = comb(free + 1 + repeats, repeats)
    return plain if free < ratio else plain + int(comb(free + repeats, repeats + 1) / ratio)


def repetitions(steps: int, free: int, ratio: float = inf) -> int:
    """The fewest repeats that reach `steps`."""
    bound = 1
    while reach(free, bound, ratio) < steps:
        bound *= 2
    return bisect_left(range(bound), steps, key=lambda repeats: reach(free, repeats, ratio))


def split(steps: int, free: int, ratio: float = inf) -> int:
    """How far to advance from a checkpoint that has `steps` left to reverse; 0 if all can be taped.

    The state that is reached takes a slot, unless the steps after it can be taped.
    """
    stretch = reach(free, 0, ratio)
    if steps <= stretch:
        return 0
    if free == 0:
        return steps - 1
    repeats = repetitions(steps, free, ratio)
    after = max(stretch, reach(free - 1, repeats - 1, ratio))
    return min(reach(free, repeats - 1, ratio), steps - after)


def cost(steps: int, free: int, ratio: float = inf) -> int:
    """The steps that `split` recomputes: those that are run beyond one run of each."""
    total = 0
    lengths = Counter({steps: 1})
    while lengths and free >= ratio:
        stretch = reach(free, 0, ratio)
        later: Counter[int] = Counter()
        while lengths:
            length = max(lengths)
            count = lengths.pop(length)
            if ahead := split(length, free, ratio):
                total += count * ahead
                lengths[ahead] += count
                if length - ahead > stretch:
                    later[length - ahead] += count
        lengths, free = later, free - 1
    for length, count in lengths.items():
        repeats = repetitions(length, free)
        total += count * (repeats * length - comb(free + 1 + repeats, free + 2))
    return total


class Action(NamedTuple):
    """One move of a reversal.

    - `restore`, `store`, `drop`: the checkpoint of state `start`.
    - `advance`: run the steps from `start` up to `stop`.
    - `reverse`: tape the steps from `start` up to `stop`, then reverse them.
    """

    kind: Literal["restore", "store", "drop", "advance", "reverse"]
    start: int
    stop: int


def reversal(
    steps: int, free: int, ratio: float = inf, held: Iterable[int] = ()
) -> Iterator[Action]:
    """The moves that reverse a loop, given checkpoints of state 0 and of the states in `held`.

    Those of `held` take up slots of `free`. Every checkpoint is dropped in the end, state 0 too.
    """
    stack = sorted({0, *held})
    while stack[-1] >= max(steps, 1):
        yield Action("drop", stack[-1], stack.pop())
    while stack:
        at = stack[-1]
        yield Action("restore", at, at)
        while ahead := split(steps - at, left := max(free + 1 - len(stack), 0), ratio):
            yield Action("advance", at, at + ahead)
            at += ahead
            if steps - at <= reach(left, 0, ratio):
                break
            yield Action("store", at, at)
            stack.append(at)
        if at == stack[-1]:
            yield Action("drop", at, stack.pop())
        yield Action("reverse", at, steps)
        steps = at


class Choice(NamedTuple):
    """Whether to store a state, and the checkpoint that gives up its slot for it, if one must."""

    store: bool
    drop: int | None = None


class Online:
    """Chooses checkpoints while a loop of unknown length runs; `reversal` takes over from `held`.

    Each checkpoint has a level: how many states in a row were passed over before it. One that a
    later one outranks can be given up. Wherever the loop stops, no step is then advanced more often
    than if the length had been known. `free` may be raised at any time, and `shed` lowers it.
    """

    def __init__(self, free: int) -> None:
        self.free = free
        self._firm: list[tuple[int, int]] = []
        self._spare: list[int] = []
        self._level = 0

    @property
    def held(self) -> list[int]:
        """The states that have a checkpoint, in order, without state 0."""
        return sorted([state for state, _ in self._firm] + self._spare)

    def visit(self, state: int) -> Choice:
        """Decide on a state that the loop has reached. Call it for states 1, 2, 3 and so on."""
        outranked = []
        while self._firm and self._firm[-1][1] < self._level:
            outranked.append(self._firm.pop()[0])
        self._spare += reversed(outranked)
        full = len(self._firm) + len(self._spare) >= self.free
        if full and not self._spare:
            self._level += 1
            return Choice(False)
        self._firm.append((state, self._level))
        self._level = 0
        return Choice(True, self._spare.pop() if full else None)

    def shed(self) -> int | None:
        """Do with one slot fewer than are in use. Gives the checkpoint to drop, if there is one."""
        dropped = self._spare.pop() if self._spare else self._firm.pop()[0] if self._firm else None
        self.free = len(self._firm) + len(self._spare)
        return dropped
