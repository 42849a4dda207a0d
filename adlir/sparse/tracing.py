"""Finds a pattern by running the kernel that `trace-dependences` makes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from adlir.dialects.signature import is_real
from adlir.dialects.trace import LEAF
from adlir.errors import AdlirError, Place
from adlir.runtime.arrays import CPU, NUMPY, Array, as_array, to_numpy
from adlir.runtime.runner import on_device
from adlir.runtime.work import Fresh, Work
from adlir.sparse import closure
from adlir.sparse.problem import Problem
from adlir.variants import quoting

_LOG, _STATUS = "trace log", "trace status"
_WORD = np.dtype(np.int32)
_HINT = "adlir.jvp, adlir.vjp and adlir.hvp need no pattern"


class Traced(NamedTuple):
    pattern: Any
    """A canonical `scipy.sparse.csr_matrix` of truth values."""
    watched: frozenset[str]
    """The slots whose integers it may depend on."""
    period: int
    """It may depend on the arrays' addresses modulo this."""
    reads_texels: bool


def trace(problem: Problem, order: int = 1) -> Traced:
    """The pattern of the Jacobian, or for order 2 that of the Hessian of `<any seeds, of>`."""
    place = problem.entry.place
    with quoting(problem.entry.source):
        rows, columns = (sum(map(problem.count, names)) for names in (problem.of, problem.wrt))
        if max(rows, columns) > closure.MAX_ENTRIES:
            raise AdlirError(
                f"a {rows} x {columns} matrix is too large for 32-bit indices", place, _HINT
            )
        try:
            log, cells, findings = _run(problem, order, rows)
            log[1 : findings["reserved"]].reshape(-1, 2)[:] = closure.EMPTY_UPDATE
            if findings["cycles"]:
                closure.tie_cycles(log)
            log, roots = _roots(problem, log, cells, findings["rows"])
            if order == 2:
                log, roots = closure.mirrored(log, roots, columns)
            pattern = closure.close(log, roots, columns)
            watched = frozenset(findings["watched"])
            return Traced(pattern, watched, findings["period"], "texels" in findings)
        except closure.TooDense as excess:
            cause = f"the pattern is too dense: it has more than {excess.limit:,} entries"
            if excess.site is not None and findings["sites"][excess.site][1]:
                place, cause = (
                    Place(*findings["sites"][excess.site]),
                    f"{cause}, most from this line",
                )
            raise AdlirError(cause, place, _HINT) from None
        except MemoryError:
            raise AdlirError("out of memory while tracing the pattern", place, _HINT) from None


def _on_host(array: Array, words: int | None = None) -> np.ndarray:
    if array.device == CPU:
        return np.asarray(array.owner[:words]).view(np.uint32)
    count = array.shape[0] if words is None else words
    return to_numpy(array._replace(shape=(count,), nbytes=4 * count)).view(np.uint32)


def _run(
    problem: Problem, order: int, rows: int
) -> tuple[np.ndarray, dict[str, np.ndarray], dict[str, Any]]:
    """The log and the cells of the outputs. A run whose log is too short tells what it needs."""
    call, runner, entry = problem.call, problem.runner, problem.entry
    job = problem.job("trace" if order == 1 else "trace-second")
    library = NUMPY if runner.device == CPU else getattr(runner.library, "inner", runner.library)
    most = min(LEAF - 1, closure.usable_memory() // 4)
    room = min(most, 2**18 + 12 * rows)
    while True:
        with on_device(runner):
            log = as_array(library.allocator((room,), _WORD, runner.device)()[0])
        work = Work(call.geometry, {**call.values, _LOG: log})
        program = entry.program(job, work, runner)
        findings = program.data["findings"]["trace"]
        sizes = {_STATUS: 4}
        for name, (output, grain, _) in findings["rows"].items():
            sizes[output] = -(-work.number(name) // grain)
        work.results = {name: Fresh(library, (size,), _WORD) for name, size in sizes.items()}
        results = {name: as_array(x) for name, x in entry.perform(job, work, runner)[0].items()}
        with on_device(runner):
            used, fault = map(int, _on_host(results.pop(_STATUS)).view(np.int64))
            if fault:
                place, cause, hint = findings["faults"][fault - 1]
                raise AdlirError(cause, Place(*place) if place[1] else entry.place, hint)
            if (used := used + findings["reserved"]) <= room:
                return _on_host(log, used), {n: _on_host(x) for n, x in results.items()}, findings
        if used > most:
            cause = f"the kernel does too much to trace: its dependences take {used >> 18:,} MiB"
            raise AdlirError(cause, entry.place, _HINT)
        room = min(most, used + used // 64)
        del log, work, results


def _roots(
    problem: Problem, log: np.ndarray, cells: dict[str, np.ndarray], outputs: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """The node of each row, and the log with any records that those need."""
    spans, parts = problem.spans(problem.wrt), []
    for name in problem.of:
        layout, count = problem.layout(name), problem.count(name)
        output, grain, anywhere = outputs.get(name, (None, 0, 0))
        if output is None or not count:
            nodes = np.zeros(count, np.uint32)
        else:
            nodes = cells[output]
            if len(nodes) != count:
                reals = [at // grain for at, scalar in layout.scalars() if is_real(scalar)]
                nodes = nodes.reshape(-1, layout.size // grain)[:, reals].ravel()
        names = next((group for group in problem.same if name in group), (name,))
        if first := next((other for other in problem.wrt if other in names), None):
            start = LEAF + spans[first].start
            nodes = nodes ^ np.arange(start, start + count, dtype=np.uint32)
        if anywhere:
            # One union for each distinct node, so that rows which are alike are closed once.
            distinct, places = np.unique(nodes, return_inverse=True)
            records = np.empty((len(distinct), 3), np.uint32)
            records[:] = 2, anywhere, 0
            records[:, 2] = distinct
            if len(log) + records.size >= LEAF:
                raise MemoryError
            nodes = (len(log) + 3 * places).astype(np.uint32)
            log = np.concatenate([log, records.ravel()])
        parts.append(nodes)
    return log, parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0, np.uint32), *parts])
