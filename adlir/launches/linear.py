"""A kernel that is linear and runs its own transpose, as adlir/thrust/primitives/linear.h has it.

Its arguments say what it touches, and it is its own derivative, so no pass looks into it.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from adlir.dialects.signature import Slot, is_real
from adlir.job import Job
from adlir.launches.patterns import Slots
from adlir.launches.plans import Target, keep
from adlir.launches.runs import Binding, Queue, Run
from adlir.launches.windows import Pointer, Window, element
from adlir.runtime.runner import KernelFault

_ROLES = ("__input", "__output", "__given", "__zeros")
_TRANSPOSED = "__transposed"


def is_linear(slots: Sequence[Slot]) -> bool:
    return any(slot.path == _TRANSPOSED for slot in slots)


class LinearShape:
    """Answers as a `Shape` does. The slot after each pointer has its number of elements."""

    unrepeatable = None
    measured: Slots = frozenset()

    def __init__(
        self,
        target: Target,
        geometry: tuple[int, ...],
        words: Sequence[int],
        pointers: Mapping[int, Pointer | None],
    ) -> None:
        self._target, self._geometry = target, geometry
        self._slots = slots = target.entry.signature.slots
        self._sizes = {k: words[k + 1] * element(slots[k]).size for k in pointers}
        self._direction = next(k for k, slot in enumerate(slots) if slot.path == _TRANSPOSED)
        self._runs: dict[Hashable, Run] = {}
        inputs, outputs, given, zeros = (
            [k for k in pointers if slots[k].path == r] for r in _ROLES
        )
        self.windows = [
            self._window(k, pointer, k in outputs) for k, pointer in pointers.items() if pointer
        ]
        self.given = frozenset(given)
        self.zeros = [(k, self._sizes[k]) for k in zeros]
        """Each with its bytes."""
        self.feeds = {k: min(out for out in outputs if out > k) for k in inputs if pointers[k]}
        """The output that each input has a part in."""

    def _window(self, slot: int, pointer: Pointer, is_output: bool) -> Window:
        (_, nbytes, start), layout = pointer, element(self._slots[slot])
        span = (start, start + self._sizes[slot])
        if start < 0 or span[1] > nbytes:
            cause = f"this launch would access '{self._slots[slot].name}' out of bounds"
            raise KernelFault(cause, self._target.entry.place, "check the sizes that are passed")
        read, written = (None, span) if is_output else (span, None)
        return Window(slot, (slot,), *span, read, written, is_output, layout)

    def influenced(self, varied: Slots) -> Slots:
        return frozenset(out for k, out in self.feeds.items() if k in varied)

    def influencing(self, useful: Slots) -> Slots:
        return frozenset(k for k, out in self.feeds.items() if out in useful)

    def needs(self, varied: Slots, useful: Slots) -> Slots:
        return self.given if varied & self.influencing(useful) else frozenset()

    def run(
        self, words: Sequence[int], addresses: Mapping[int, int], queue: Queue, is_transposed: bool
    ) -> None:
        """A pointer that is not among the `addresses` is null."""
        given = [addresses.get(k, 0) if k in self._sizes else w for k, w in enumerate(words)]
        given[self._direction] = int(is_transposed)
        if (run := self._runs.get(key := frozenset(addresses))) is None:
            run = keep(self._runs, key, self._run_with(key))
        run(given, queue, None)

    def _run_with(self, present: Slots) -> Run:
        slots, target, geometry = self._slots, self._target, self._geometry
        positions = {slot.name: k for k, slot in enumerate(slots)}
        integers = {s.name: k for k, s in enumerate(slots) if not (s.pointee or is_real(s.scalar))}
        sizes = {slots[k].name: n if k in present else None for k, n in self._sizes.items()}
        job = Job(target.runner.target, geometry[3:6])
        return Run(target, job, geometry, integers, Binding(positions, sizes, len(slots)))
