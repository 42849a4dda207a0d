"""How long the device takes for a step."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from time import perf_counter

from adlir.machine.operations import Operation
from adlir.machine.planes import State
from adlir.machine.transfers import Transfers

_SAMPLES = 3
"""For each site. The least counts, since a first run may compile."""


class Stopwatch:
    def __init__(self, transfers: Transfers) -> None:
        self._transfers = transfers
        self._samples: dict[Hashable, list[float]] = {}

    def run(self, op: Operation, state: State) -> None:
        """Runs an operation, and waits for it if it has not been timed often enough."""
        samples = self._samples.setdefault(op.site, [])
        if len(samples) >= _SAMPLES:
            op.run(state)
            return
        self._transfers.wait()
        start = perf_counter()
        op.run(state)
        self._transfers.wait()
        samples.append(perf_counter() - start)

    def seconds(self, step: Iterable[Operation]) -> float:
        """What has not been timed counts for nothing."""
        return sum(min(self._samples.get(op.site, ()), default=0.0) for op in step)
