"""`jvp` and `hvp`, and the functions that they give."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from adlir import options, report
from adlir.adjoints import Adjoints
from adlir.derived import Arrays, Derived
from adlir.errors import AdlirError
from adlir.hosted.derivatives import HostCurvature, HostPushforward
from adlir.hosted.function import Function, Settings
from adlir.job import DEFAULT_GPU, NO_CODE, Derivative, Mode
from adlir.module import Extents, Kernel
from adlir.nesting import Nested
from adlir.options import Chosen, Names
from adlir.parameters import select
from adlir.runtime.arguments import Spread
from adlir.runtime.arrays import CPU, as_array
from adlir.runtime.program import Program
from adlir.runtime.runner import Runner, on_device
from adlir.runtime.tables import TableSignature
from adlir.runtime.work import Fresh
from adlir.sweeps import Launch, Parts, Sweeps
from adlir.tangents import Tangents, rows
from adlir.tape.budget import Budget
from adlir.tape.progress import Report
from adlir.variants import quoting

_MOST_DIRECTIONS = 16
_OPERATIONS = {"jvp": 1200, "hvp": 400}
"""How many floating-point operations the directions of one launch may have in all."""
_SHARED_BYTES, _LOCAL_BYTES, _POINTERS = 64 * 1024, 4096, 256


def launch_width(f: Kernel, geometry: Sequence[int], mode: str, count: int) -> int:
    """How many of `count` directions one launch takes. All are as wide, to share their code."""
    size, copies = f._entry.size, 2 if mode == "hvp" else 1
    limits = (
        _OPERATIONS[mode] // max(size["operations"], 1),
        _SHARED_BYTES // max(copies * (size["shared"] + geometry[6]), 1) - 1,
        _LOCAL_BYTES // max(copies * size["local"], 1),
        _POINTERS // (copies * len(f._entry.signature.slots)),
    )
    launches = -(-count // max(1, min(_MOST_DIRECTIONS, *limits)))
    return -(-count // launches)


class _Product(Derived):
    def __init__(
        self, f: Kernel, chosen: Chosen, disable: Names, mode: Mode, directions: int | None
    ) -> None:
        super().__init__(mode, f._entry.name, chosen.wrt, chosen.of)
        self._kernel, self._entry, self._chosen = f, f._entry, chosen
        self._derivative = derivative = Derivative(
            *chosen.slots, options.disabled(disable), mode=mode
        )
        self._directions = directions
        self._inputs = select(self._entry.signature.slots, derivative.wrt, self._entry.place)
        self._sweeps: dict[tuple[int, tuple[str, ...], bool], Sweeps] = {}
        self._latest: Sweeps | None = None
        """Those of the last call, if it had one direction and a value for each name."""

    def ptx(self, grid: Extents, block: Extents, args: Sequence[Any], shared_mem: int = 0) -> str:
        """The PTX that such a call would run; for arrays on the CPU, that for an H100."""
        return str(self._inspect((grid, block, args, shared_mem), None).data["code"])

    def explain(
        self, grid: Extents, block: Extents, args: Sequence[Any], shared_mem: int = 0
    ) -> str:
        """For each source line, what the passes did in such a call, and why."""
        program = self._inspect((grid, block, args, shared_mem), NO_CODE)
        return report.explain(program.data["remarks"], self._entry.source)

    def _sweeps_for(self, width: int, loaded: Sequence[str], is_placed: bool) -> Sweeps:
        if (key := (width, tuple(loaded), is_placed)) not in self._sweeps:
            derivative = self._derivative._replace(directions=width, loaded=key[1])
            self._sweeps[key] = Sweeps(self._entry, derivative, is_placed)
        return self._sweeps[key]

    def _width(self, geometry: Sequence[int]) -> int:
        return launch_width(self._kernel, geometry, self._derivative.mode, self._directions or 1)

    def _inspect(self, launch: Launch, target: str | None) -> Program:
        entry = self._entry
        with quoting(entry.source):
            call = entry.signature.bind(*launch)
            runner, width = entry.runner(call), self._width(call.geometry)
            sweeps = self._sweeps_for(width, (), False)
            arrays = {name: array.owner for name, array in call.arrays.items()}
            more = [arrays.get(slot.name) if slot.pointee else 0.0 for _, slot in sweeps.more]
            job, work = sweeps.prepare(
                call, runner, {name: call.arrays.get(name) for name in self._derivative.of}, more
            )
            target = target or (DEFAULT_GPU if runner.device == CPU else runner.target)
            return entry.program(job._replace(target=target), work, runner)

    def _sweep(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any],
        shared_mem: int,
        seeds: Any,
        tangents: Parts,
        results: Parts,
    ) -> None:
        """One launch. Each tangent and result is an array with as many bytes as its argument."""
        loaded = dict.fromkeys(slot.gradient for slot in self._inputs if not slot.pointee)
        sweeps = self._sweeps_for(len(tangents), tuple(loaded), True)
        sweeps.run((grid, block, args, shared_mem), seeds, tangents, results)

    def _run(self, launch: Launch, seeds: Any, given: Any) -> dict[str, Any]:
        latest, entry = self._latest, self._entry
        if latest and type(given) is dict and len(given) == len(latest.tangents):
            more = [given.get(slot.name, given) for slot in latest.tangents]
            if (found := latest.warm(launch, seeds, more)) is not None:
                return found
        if isinstance(entry.signature, TableSignature) and not isinstance(launch[2], Spread):
            return self._run_nested(launch, seeds, given)
        with quoting(entry.source):
            call = entry.signature.bind(*launch)
            runner = entry.runner(call)
            checks = Adjoints(entry.signature, call, runner, self._inputs)
            tangents = Tangents(checks, given, self._directions)
            if self._directions is not None:
                return self._run_many(launch, seeds, tangents, runner)
        sweeps = self._sweeps_for(1, tangents.loaded, False)
        is_plain = tuple(slot.name for slot in sweeps.tangents) == self._derivative.wrt
        self._latest = sweeps if is_plain else None
        return sweeps.run(launch, seeds, tangents.values, ())

    def _run_nested(self, launch: Launch, seeds: Any, given: Any) -> dict[str, Any]:
        (grid, block, args, shared_mem), chosen = launch, self._chosen
        with quoting(self._entry.source):
            nested = Nested(self._entry.signature, args, self._directions)
            given = nested.flatten(given, chosen.inputs, is_seed=False)
            if self._derivative.mode == "jvp":
                found = self._run((grid, block, nested.spread, shared_mem), None, given)
                return nested.nest(found, chosen.outputs, chosen.of, is_gradient=False)
            seeds = nested.flatten(seeds, chosen.outputs, is_seed=True)
            found = self._run((grid, block, nested.spread, shared_mem), seeds, given)
            return nested.nest(found, chosen.inputs, chosen.wrt, is_gradient=True)

    def _run_many(
        self, launch: Launch, seeds: Any, tangents: Tangents, runner: Runner
    ) -> dict[str, Any]:
        call, count = tangents.checks.call, len(tangents.values)
        width = self._width(call.geometry)
        sweeps = self._sweeps_for(width, tangents.loaded, True)
        named = sweeps.inputs if sweeps.is_second else sweeps.outputs
        likes = Adjoints(self._entry.signature, call, runner, named).results
        stacks = {name: _stack(like, count, runner) for name, like in likes.items()}
        parts = {
            n: [None] * count if s is None else rows(as_array(s), count) for n, s in stacks.items()
        }
        results = [{name: part[k] for name, part in parts.items()} for k in range(count)]
        for start in range(0, count, width):
            some = slice(start := min(start, count - width), start + width)
            sweeps.run(launch, seeds, tangents.values[some], results[some])
        return {
            name: like.library.export(stacks[name]) if isinstance(like, Fresh) else None
            for name, like in likes.items()
        }


def _stack(like: Any, count: int, runner: Runner) -> Any:
    if not isinstance(like, Fresh):
        return None
    try:
        with on_device(runner):
            return like.library.allocator((count, *like.shape), like.dtype, runner.device)()[0]
    except MemoryError:
        raise AdlirError(f"out of memory for {count} directions", runner.place) from None


class Pushforward(_Product):
    """The Jacobian-vector product of a kernel."""

    def __call__(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any],
        *,
        tangents: Arrays | None = None,
        shared_mem: int = 0,
    ) -> dict[str, Any]:
        """Maps each name in `of` to the fresh tangent of its final contents.

        `tangents` has that of the initial contents for each name in `wrt`. It and `args` stay as
        they are.
        """
        return self._run((grid, block, args, shared_mem), None, tangents)


class Curvature(_Product):
    """The Hessian-vector product of a kernel."""

    def __call__(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any],
        *,
        seeds: Arrays | None = None,
        tangents: Arrays | None = None,
        shared_mem: int = 0,
    ) -> dict[str, Any]:
        """Maps each name in `wrt` to the fresh tangent of its gradient for these `seeds`."""
        return self._run((grid, block, args, shared_mem), seeds, tangents)


def _count(directions: Any) -> int | None:
    is_integer = isinstance(directions, int | np.integer) and not isinstance(directions, bool)
    if directions is not None and not (is_integer and 0 < directions < 2**31):
        raise AdlirError(f"directions must be a positive integer or None, not {directions!r}")
    return directions and int(directions)


def _on_host(
    f: Function, chosen: Chosen, disable: Names, mode: Mode, directions: Any
) -> Derivative:
    options.require_unset(f, directions=directions)
    return Derivative(*chosen.slots, options.disabled(disable), mode=mode)


@overload
def jvp(
    f: Kernel,
    wrt: Names = None,
    of: Names = None,
    *,
    directions: int | None = None,
    disable: Names = None,
) -> Pushforward: ...
@overload
def jvp(
    f: Function, wrt: Names = None, of: Names = None, *, disable: Names = None
) -> HostPushforward: ...
def jvp(
    f: Kernel | Function,
    wrt: Names = None,
    of: Names = None,
    *,
    directions: int | None = None,
    disable: Names = None,
) -> Pushforward | HostPushforward:
    """The derivative of a kernel or a host function along given tangents, in forward mode.

    `wrt`, `of` and `disable` are as in `vjp`. With `directions`, each tangent and each result of a
    kernel has one more axis of that length, in front, and a launch computes several at once.
    """
    chosen = options.choose(f, wrt, of)
    if isinstance(f, Function):
        return HostPushforward(f, _on_host(f, chosen, disable, "jvp", directions), Settings())
    return Pushforward(f, chosen, disable, "jvp", _count(directions))


@overload
def hvp(
    f: Kernel,
    wrt: Names = None,
    of: Names = None,
    *,
    directions: int | None = None,
    disable: Names = None,
) -> Curvature: ...
@overload
def hvp(
    f: Function,
    wrt: Names = None,
    of: Names = None,
    *,
    disable: Names = None,
    memory: Budget | None = None,
    progress: bool | Report = False,
) -> HostCurvature: ...
def hvp(
    f: Kernel | Function,
    wrt: Names = None,
    of: Names = None,
    *,
    directions: int | None = None,
    disable: Names = None,
    memory: Budget | None = None,
    progress: bool | Report = False,
) -> Curvature | HostCurvature:
    """The derivative of a gradient along given tangents, with the options of `jvp`.

    For a host function, `memory` and `progress` are as in `vjp`.
    """
    chosen = options.choose(f, wrt, of)
    if isinstance(f, Function):
        derivative = _on_host(f, chosen, disable, "hvp", directions)
        return HostCurvature(f, derivative, options.settings(memory, progress))
    options.require_unset(f, memory=memory, progress=progress)
    return Curvature(f, chosen, disable, "hvp", _count(directions))
