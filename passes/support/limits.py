"""How deep a kernel may nest, and how long it may compile. Every walk over the IR checks that."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from xdsl.dialects import scf
from xdsl.ir import Operation

from adlir.errors import AdlirError

MAX_LOOPS, MAX_DEPTH = 32, 1024
VARIABLE, DEFAULT_SECONDS = "ADLIR_COMPILE_SECONDS", 1200
_DEADLINE: ContextVar[tuple[float, float] | None] = ContextVar("deadline", default=None)


@contextmanager
def timed() -> Iterator[None]:
    given = os.environ.get(VARIABLE) or DEFAULT_SECONDS
    try:
        seconds = float(given)
    except ValueError:
        seconds = 0
    if not seconds > 0:
        raise AdlirError(f"{VARIABLE} must be a positive number, not {given!r}")
    token = _DEADLINE.set(_DEADLINE.get() or (time.monotonic() + seconds, seconds))
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def too_deep(kernel: Operation) -> tuple[Operation, str] | None:
    """An operation that is nested too deeply, and why."""
    pending = [(kernel, 0, 0)]
    while pending:
        op, depth, loops = pending.pop()
        if loops > MAX_LOOPS:
            return op, f"more than {MAX_LOOPS} loops are nested here"
        if depth > MAX_DEPTH:
            return op, f"more than {MAX_DEPTH} branches, loops and early exits are nested here"
        inner = (o for region in op.regions for block in region.blocks for o in block.ops)
        pending += [
            (o, depth + 1, loops + isinstance(o, scf.ForOp | scf.WhileOp))
            for o in inner
            if o.regions
        ]
    return None


def require_time() -> None:
    if (deadline := _DEADLINE.get()) and time.monotonic() > deadline[0]:
        hint = f"ADLIR_TIME_PASSES=1 shows which pass to disable, and {VARIABLE} raises the limit"
        raise AdlirError(f"compiling has taken more than {deadline[1]:g} s", hint=hint)
