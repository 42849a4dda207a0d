"""Shows how far a long call has come."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any

import numpy as np

from adlir.errors import AdlirError

Report = Callable[[int, int | None], object]
"""Takes the steps that are done and their total, or None while that is unknown."""

_INTERVAL = 0.1
_WIDTH = 30


def as_progress(given: Any) -> bool | Report:
    """Checks the argument `progress`."""
    if callable(given):
        return given
    if given is not None and not isinstance(given, bool | np.bool_):
        raise AdlirError(f"progress must be True, False or a function, not {given!r}")
    return bool(given)


class Progress:
    """Use it in a `with`. It reports ten times a second at most, and once more at a good end.

    `shown` is a `Report`, or True for a bar on stderr. `total` may change as the call goes on.
    """

    def __init__(self, shown: bool | Report | None = False) -> None:
        self.total: int | None = None
        self.done = 0
        shown = as_progress(shown)
        self._report = shown if callable(shown) else self._draw if shown else None
        self._start = monotonic()
        self._due = self._start if self._report else math.inf
        self._drawn = 0

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._report and not kind:
            self._report(self.done, self.done)
        if self._drawn:
            _show("\n")

    def advance(self, steps: int = 1) -> None:
        self.done += steps
        if self._report and monotonic() >= self._due:
            self._due = monotonic() + _INTERVAL
            self._report(self.done, None if self.total is None else max(self.total, self.done))

    def _draw(self, done: int, total: int | None) -> None:
        line = f"{done} steps"
        if total:
            bar = "#" * (_WIDTH * done // total)
            line = f"{100 * done // total:3}% |{bar:{_WIDTH}}| {done}/{total} steps"
        line = f"adlir: {line}, {monotonic() - self._start:.1f} s"
        _show(f"\r{line:{self._drawn}}")
        self._drawn = len(line)


def _show(text: str) -> None:
    with suppress(OSError, ValueError):  # a closed stderr must not cost the gradient
        print(text, end="", file=sys.stderr, flush=True)
