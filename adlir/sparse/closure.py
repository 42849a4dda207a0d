"""From the graph that a traced kernel wrote to a pattern. c/closure.h describes the graph."""

from __future__ import annotations

import math
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from adlir.dialects.trace import COUNT_BITS, LEAF, SITES
from adlir.sparse.routines import routine

EMPTY_UPDATE = (SITES << COUNT_BITS | 1, 0)
"""The record of a node that the kernel reserves."""
MAX_ENTRIES = 2**31 - 1
_MAX_KNOWN = 2**22
_SAMPLE, _PARALLEL = 128, 2**16
_NO_MEMORY, _TOO_DENSE = -1, -2


class TooDense(Exception):
    """`site` numbers the source line that adds the most to a long row, if one is known."""

    def __init__(self, limit: int, site: int | None) -> None:
        self.limit = limit
        self.site = site


def usable_memory() -> int:
    """The bytes that one large array may take on the host."""
    total = 2**40
    with suppress(AttributeError, OSError, ValueError):
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total // 3


def _call(file: str, name: str, *arguments: Any) -> int:
    if (result := routine(file, name)(*arguments)) == _NO_MEMORY:
        raise MemoryError
    return result


def tie_cycles(log: np.ndarray) -> None:
    _call("closure.c", "adlir_tie_cycles", log, len(log))


def mirrored(log: np.ndarray, roots: np.ndarray, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The log and the roots whose closure is the Hessian's pattern."""
    file, state = "closure_crosses.c", np.zeros(16, np.int64)
    state[:3] = log.ctypes.data, len(log), columns
    try:
        size = _call(file, "adlir_plan_mirror", state, roots, len(roots))
        if size == _TOO_DENSE or 4 * size > usable_memory():
            raise TooDense(_limit(), None)
        grown, rows = np.zeros(size, np.uint32), np.empty(columns, np.uint32)
        grown[: len(log)] = log
        _call(file, "adlir_write_mirror", state, grown, rows)
    finally:
        _call(file, "adlir_drop_mirror", state)
    return grown, rows


def _limit() -> int:
    return min(MAX_ENTRIES, usable_memory() // 5)


class _Closure:
    """The struct of that name in c/closure.c."""

    def __init__(self, log: np.ndarray, columns: int) -> None:
        self._log, self._known = log, np.zeros(_MAX_KNOWN, np.int64)
        self.state = np.full(11, LEAF, np.int64)
        self.state[:3] = log.ctypes.data, len(log), columns
        self.state[8:10] = 0, self._known.ctypes.data

    def run(self, roots: np.ndarray, limit: int, starts: np.ndarray, indices: Any = 0) -> int:
        """Returns how many entries it has counted."""
        self.state[3:8] = roots.ctypes.data, len(roots), limit, 0, 0
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        is_small = len(self._log) + len(roots) + self.state[2] < _PARALLEL
        count = 1 if is_small else max(1, min(cores or 1, len(roots)))
        arguments = ("closure.c", "adlir_close", self.state, starts, indices)
        routine(*arguments[:2])  # so that only one thread compiles it
        with ThreadPoolExecutor(count) as pool:
            try:
                for job in [pool.submit(_call, *arguments) for _ in range(count)]:
                    job.result()
            finally:
                self.state[6] = len(roots)  # the threads must be gone before their memory is
        return int(self.state[7])

    def glance(self, roots: np.ndarray, limit: int, count: int) -> bool:
        """Refuses at once what a sample of rows shows to be too dense. True if it may be so.

        By Chernoff's bound, a pattern that fits is refused with a chance below exp(-40).
        """
        sample = roots[np.random.default_rng(0).integers(0, len(roots), count)]
        lengths, share = np.zeros(count + 1, np.int32), limit / len(roots)
        self.state[10] = long = math.ceil(4 * share)
        self.run(sample, 2**62, lengths)
        found, allowed = float(np.minimum(lengths, long).sum()) / long, count * share / long
        if found > allowed and found * math.log(found / allowed) - found + allowed > 40:
            self.state[10] = max(long, 2**16)
            raise TooDense(limit, self.blame(sample[lengths[1:].argmax()]))
        self.state[10] = LEAF
        return found > allowed

    def blame(self, root: int) -> int | None:
        counts = np.zeros(SITES, np.int64)
        _call("closure.c", "adlir_blame", self.state, root, counts)
        return int(counts.argmax()) if counts.any() else None


def close(log: np.ndarray, roots: np.ndarray, columns: int) -> Any:
    """A canonical CSR matrix whose row k has the leaves of `roots[k]`. Changes `log`."""
    from scipy.sparse import csr_matrix

    closure, limit = _Closure(log, columns), _limit()
    try:
        count = _SAMPLE if len(roots) * columns > limit else len(roots)
        while 2 * count < len(roots) and closure.glance(roots, limit, count):
            count *= 8
        starts = np.zeros(len(roots) + 1, np.int32)
        if (entries := closure.run(roots, limit, starts)) > limit:
            raise TooDense(limit, closure.blame(roots[starts[1:].argmax()]))
        np.cumsum(starts, out=starts)
        indices = np.empty(entries, np.int32)
        if entries:
            closure.run(roots, limit, starts, indices)
    finally:
        _call("closure.c", "adlir_forget", closure.state)
    pattern = (
        csr_matrix((len(roots), columns), dtype=bool)
        if not entries
        else csr_matrix((np.ones(entries, bool), indices, starts), (len(roots), columns))
    )
    pattern.has_canonical_format = True
    return pattern
