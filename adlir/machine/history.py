"""The log of a call's device work, and the tapes and checkpoints from which it is reversed.

Operations run only when something needs their results. At first each launch whose reverse reads
values gets its tape at once, so the device works while host code goes on. If the tapes outgrow the
device they are spilled, as long as that is quicker than recomputing. After that the log only grows,
and so its length is known when it must be run: the checkpoints are binomial. Read-backs that come
sooner get online checkpoints.

Plans rest on estimates. Where they are wrong, `_relieve` gives up tapes and then checkpoints.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Hashable, Iterator

from adlir.machine import liveness, planning
from adlir.machine.intervals import END, Intervals
from adlir.machine.launches import Launch
from adlir.machine.operations import Marks, Operation
from adlir.machine.planes import Plane, State
from adlir.machine.pool import Block, Pool
from adlir.machine.stopwatch import Stopwatch
from adlir.schedules import Online
from adlir.tape.progress import Progress

_STEPS_AHEAD = 4
"""Spilling starts when the room left is that of so many steps' tapes."""
_TIMED_FROM = 4
"""Steps are timed once one part in so many of the device's budget is taken."""


def blocks_of(state: State) -> Iterator[Block]:
    return (block for plane in state for block, _ in plane.pieces.values)


def _is_spilled(blocks: Iterator[Block]) -> bool:
    return any(block.lease and block.lease.spilled for block in blocks)


class History:
    def __init__(self, pool: Pool, planes: int, progress: Progress) -> None:
        self.log: list[Operation] = []
        self.starts = [0]
        """The first entry of each step."""
        self.state: State = tuple(Plane(pool) for _ in range(planes))
        """Before the entry `_at`."""
        self.adjoints: State = tuple(Plane(pool) for _ in range(planes))
        self._pool, self._progress = pool, progress
        self._stopwatch = Stopwatch(pool.transfers)
        self._at = self._frontier = 0
        """The second is as far as the first has ever been."""
        self._sites: set[Hashable] = set()
        self._checkpoints: dict[int, State] = {0: self._snapshot()}
        self._taped: deque[Launch] = deque()
        self._is_taping, self._is_spilling, self._is_timing = True, False, False
        self._has_layers: bool | None = None
        """Below the device. It is not asked before they may be needed."""
        self._held_before = self._step_bytes = 0
        self._online: Online | None = None
        self._online_from = 0
        self._sizes: liveness.Sizes | None = None
        self._is_reversing = False
        pool.relieve = self._relieve

    def close(self) -> None:
        vars(self._pool).clear()
        vars(self).clear()

    def append(self, op: Operation) -> int:
        index = len(self.log)
        if op.site is not None:
            if op.site in self._sites:
                self._sites.clear()
                self.starts.append(index)
                if self._is_taping:
                    self._progress.advance()
                    self._review()
            self._sites.add(op.site)
        self.log.append(op)
        if op.needs and self._is_taping:
            assert isinstance(op, Launch)
            if self._at < index:
                self._execute(index, is_taping=False)
            self._record(op)
        return index

    def catch_up(self) -> State:
        """The state after the last entry."""
        stop = len(self.log)
        if self._is_taping:
            self._execute(stop, is_taping=False)
        elif self._sizes is None and stop > 2 * self._at:
            everything: Marks = Intervals()
            everything.set(0, END, True)
            self._analyse(everything, None)
            self._store()
            self._approach(stop)
        else:
            self._run_online(stop)
        return self.state

    def provide_tape(self, op: Launch) -> None:
        """For the last entry."""
        index = len(self.log) - 1
        if not self._is_reversing:
            self._begin_replays()
        base = max(self._checkpoints)
        self._at = base
        self.state = tuple(plane.snapshot() for plane in self._checkpoints[base])
        self._approach(index)
        self._record(op)
        self._forget_state()

    def turn(self) -> None:
        """Ends the forward sweep."""
        if self._at < len(self.log) and not self._is_taping:
            self._store()
        self._forget_state()
        self._online = None
        if len(self.starts) > 1:
            self._progress.total = self._progress.done + len(self.starts)

    def pop(self) -> None:
        """Drops the last entry, once it is reversed."""
        op = self.log.pop()
        index = len(self.log)
        if self._taped and self._taped[-1] is op:
            self._taped.pop()
        if index:
            self._checkpoints.pop(index, None)
        if index == self.starts[-1]:
            self.starts.pop()
            self._progress.advance()
            if self._pool.has_spilled or self._is_spilling:
                self._pool.prefetch(self._reserve() if self._is_reversing else self._step_bytes)

    def _run(self, stop: int, is_taping: bool) -> None:
        """Executes entries, and counts their steps."""
        first, last = self._step_of(self._at - 1), self._step_of(stop - 1)
        again = min(last, self._step_of(self._frontier - 1)) - first
        self._execute(stop, is_taping)
        self._pool.store.stats.recomputed_steps += max(again, 0)
        self._progress.advance(0 if self._progress.total else last - first)

    def _execute(self, stop: int, is_taping: bool) -> None:
        state, pinned = self.state, self._pool.pinned
        for op in self.log[self._at : stop]:
            pinned.clear()
            if is_taping and op.needs:
                assert isinstance(op, Launch)
                self._record(op)
            if op.is_live and self._is_timing and op.site is not None:
                self._stopwatch.run(op, state)
            elif op.is_live:
                op.run(state)
            for gap in op.dies:
                for plane in state:
                    plane.pieces.remove_whole(*gap)
        pinned.clear()
        if stop > self._at:
            self._at = stop
        if stop > self._frontier:
            self._frontier = stop

    def _record(self, op: Launch) -> None:
        if op.tape is None:
            op.record(self.state)
            self._taped.append(op)

    def _step_of(self, index: int) -> int:
        return bisect_right(self.starts, index) - 1

    def _snapshot(self) -> State:
        return tuple(plane.snapshot() for plane in self.state)

    def _store(self) -> None:
        self._checkpoints[self._at] = self._snapshot()

    def _forget_state(self) -> None:
        self.state = tuple(Plane(self._pool) for _ in self.state)

    def _step_seconds(self, step: int) -> float:
        """Of the step before this one."""
        return self._stopwatch.seconds(self.log[self.starts[max(step - 1, 0)] : self.starts[step]])

    def _review(self) -> None:
        """Between two steps: whether to go on taping, and to spill for it."""
        pool, store = self._pool, self._pool.store
        if not (held := pool.held):
            return
        limit, growth = pool.limit, max(held - self._held_before, 0)
        self._step_bytes, self._held_before = growth, held
        if _TIMED_FROM * held <= limit:
            return
        if self._has_layers is None:
            self._is_timing = self._has_layers = store.lower_room > 0
        if not self._has_layers:
            return
        most = limit - min(_STEPS_AHEAD * growth, limit // 2)
        if held > most and len(self.starts) > 2 and store.lower_room >= growth:
            seconds = self._step_seconds(len(self.starts) - 1)
            self._is_spilling = store.spill_seconds(growth) <= seconds
            while self._is_spilling and pool.held > most:
                self._is_spilling = pool.evict()
            self._held_before = pool.held

    def _analyse(self, live: Marks, useful: Marks | None) -> None:
        self._sizes = liveness.analyse(self.log, self.starts, self._checkpoints, live, useful)

    def _begin_replays(self) -> None:
        useful: Marks = Intervals()
        for plane in self.adjoints:
            for start, end in zip(plane.pieces.starts, plane.pieces.ends, strict=True):
                useful.set(start, end, True)
        self._analyse(Intervals(), useful)
        self._is_reversing, self._is_spilling = True, False
        self._is_timing = self._pool.store.lower_room > 0

    def _reserve(self) -> int:
        """The bytes that running and reversing one step take, beyond the present adjoints."""
        assert self._sizes
        planes, sizes = len(self.state), self._sizes
        coming = planes * sizes.varied - self._pool.bytes_of(blocks_of(self.adjoints))
        return planes * 2 * sizes.written + max(coming, 0)

    def _bytes_in_states(self) -> int:
        held = (self.adjoints, self.state, *self._checkpoints.values())
        return self._pool.bytes_of(block for state in held for block in blocks_of(state))

    def _approach(self, stop: int) -> None:
        """Runs up to an entry. The last steps get their tapes, and earlier ones checkpoints."""
        assert self._sizes
        pool, planes = self._pool, len(self.state)
        first, end = self._step_of(self._at), self._step_of(stop) + 1
        costs = planning.Costs(
            pool.limit - self._bytes_in_states() - self._reserve(),
            pool.store.lower_room,
            max(planes * max(self._sizes.states[first + 1 : end], default=0), 1),
            max(planes * sum(self._sizes.tapes[first:end]) / (end - first), 1),
            self._step_seconds(end - 1),
            pool.store.spill_seconds,
        )
        slots = costs.free + len(self._checkpoints)
        while costs.is_starved(end - first, len(self.starts), slots) and self._drop_checkpoint():
            costs = costs._replace(room=costs.room + costs.state)
        for step, is_stored, is_spilled in planning.stops(first, end, costs):
            self._run(self.starts[step], is_taping=False)
            if is_stored:
                self._store()
            if is_spilled:
                self._spill_earlier_checkpoints()
        self._run(stop, is_taping=True)

    def _spill_earlier_checkpoints(self) -> None:
        current = set(blocks_of(self.state))
        for index in sorted(self._checkpoints)[-2:-1]:
            for block in set(blocks_of(self._checkpoints[index])) - current:
                self._pool.spill(block)

    def _run_online(self, stop: int) -> None:
        """Runs up to an entry, and lets `Online` choose among the steps on the way."""
        for step in range(self._step_of(self._at - 1) + 1, self._step_of(stop - 1) + 1):
            self._run(self.starts[step], is_taping=False)
            if self._online is None:  # it learns how many slots there are when they run out
                self._online, self._online_from = Online(END), step - 1
            online = self._online
            if len(self._checkpoints) > online.free and self._is_worth_a_lower_slot():
                online.free += 1
            is_stored, dropped = online.visit(step - self._online_from)
            if dropped is not None:
                self._checkpoints.pop(self.starts[dropped + self._online_from], None)
            if is_stored:
                self._store()
        self._run(stop, is_taping=False)

    def _is_worth_a_lower_slot(self) -> bool:
        """Whether a checkpoint goes out and back sooner than the steps between two would run."""
        store, step = self._pool.store, self._step_of(self._at)
        state = self._pool.bytes_of(blocks_of(self.state))
        if not self._is_timing or store.lower_room < state:
            return False
        return store.spill_seconds(state) * len(self._checkpoints) < step * self._step_seconds(step)

    def _relieve(self) -> bool:
        evict = self._pool.evict
        if self._is_spilling and evict():
            return True
        self._is_taping = self._is_spilling = False
        if self._drop_tape():
            return True
        if self._online:
            if self._is_worth_a_lower_slot() and evict():
                return True
            if (dropped := self._online.shed()) is not None:
                self._checkpoints.pop(self.starts[dropped + self._online_from], None)
                return True
        return evict() or self._drop_checkpoint() or self._drop_checkpoint(is_any=True)

    def _drop_tape(self) -> bool:
        """The earliest, but not one that is spilled or in use."""
        while self._taped and self._taped[0] is not self.log[-1]:
            op = self._taped.popleft()
            if not _is_spilled(op.taped_blocks):
                op.tape = None
                return True
        return False

    def _drop_checkpoint(self, is_any: bool = False) -> bool:
        """The one with the nearest neighbours: of any, or of the earlier ones on the device."""
        held = [*sorted(self._checkpoints), *([len(self.log)] if is_any else [])]
        choices = [
            (after - before, index)
            for before, index, after in zip(held, held[1:], held[2:], strict=False)
            if is_any or not _is_spilled(blocks_of(self._checkpoints[index]))
        ]
        if choices:
            del self._checkpoints[min(choices)[1]]
        return bool(choices)
