"""The reverse sweep along the log, as far as host code asks for it."""

from __future__ import annotations

from adlir.machine.history import History
from adlir.machine.launches import Launch
from adlir.machine.operations import Download, Upload
from adlir.machine.sums import Found, Sums


class Reversal:
    def __init__(self, history: History, sums: Sums) -> None:
        self._history = history
        self._sums = sums
        self._has_begun = False

    def back_to(self, length: int) -> None:
        """Reverses entries until so many are left."""
        history = self._history
        if not self._has_begun:
            self._has_begun = True
            history.turn()
        log, adjoints = history.log, history.adjoints
        pinned = adjoints[0].pool.pinned
        while len(log) > length:
            op = log[-1]
            pinned.clear()
            if isinstance(op, Launch) and op.useful and (useful := op.seeded(adjoints)):
                if op.tape is None and op.footprint.shape.needs(op.varied, useful):
                    history.provide_tape(op)
                op.reverse_from(useful, adjoints, self._sums, len(log) - 1)
            op.reverse(adjoints)
            history.pop()
        pinned.clear()

    def sums_of(self, ticket: int) -> Found:
        """It goes on to the next entry that needs host code, so as to wait for the device once."""
        log = self._history.log
        if ticket < len(log):
            length = ticket
            while length and not (
                isinstance(op := log[length - 1], Download | Upload) and op.varied
            ):
                length -= 1
            self.back_to(length)
        return self._sums.pop(ticket)
