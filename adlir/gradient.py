"""`vjp`, and the gradient function that it gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, overload

from adlir import options, report
from adlir.adjoints import Adjoints
from adlir.derived import Arrays, Derived
from adlir.dialects.hosted import RETURN
from adlir.dialects.signature import INTO, SEED, is_real
from adlir.errors import AdlirError
from adlir.hosted.derivatives import Grad, HostGradient, ValueAndGrad
from adlir.hosted.function import Function
from adlir.job import DEFAULT_GPU, NO_CODE, Derivative, Job
from adlir.module import Extents, Kernel
from adlir.nesting import Nested
from adlir.options import Chosen, Names
from adlir.parameters import select
from adlir.runtime.arguments import Call, Spread
from adlir.runtime.arrays import CPU
from adlir.runtime.cuda import CudaRunner
from adlir.runtime.program import Program
from adlir.runtime.runner import Runner
from adlir.runtime.shortcuts import Shortcuts
from adlir.runtime.tables import TableSignature
from adlir.runtime.work import Work
from adlir.tape.budget import Budget, Stats, as_budget
from adlir.tape.progress import Report
from adlir.tuning import Choice, Tuner
from adlir.variants import quoting

_LIKE_OUTPUTS = object()
"""The seeds of a call that is only looked at."""


class Gradient(Derived):
    """The vector-Jacobian product of a kernel. `wrt` and `of` hold the names that it is for."""

    def __init__(
        self,
        kernel: Kernel,
        chosen: Chosen,
        derivative: Derivative,
        tune: bool,
        memory: Budget,
        is_placed: bool = False,
    ) -> None:
        """With `is_placed`, a call overwrites the arrays of `into`."""
        super().__init__("gradient", kernel._entry.name, chosen.wrt, chosen.of)
        self._is_placed = is_placed
        self._entry = entry = kernel._entry
        self._budget = memory.device
        self._chosen, self._derivative = chosen, derivative
        self._inputs = select(entry.signature.slots, derivative.wrt, entry.place)
        self._outputs = select(entry.signature.slots, derivative.of, entry.place, are_outputs=True)
        self._changing = entry.signature.written | set(derivative.of)
        self._shortcuts = Shortcuts(entry.signature, entry.quote)
        self._tuner = Tuner(entry) if tune else None

    @property
    def stats(self) -> Stats:
        """What this thread's latest call used. A kernel's tapes stay on the device."""
        routine = getattr(self._shortcuts.latest, "routine", None)
        return Stats(routine.scratch_bytes if routine else 0)

    def __call__(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any],
        *,
        seeds: Arrays | None = None,
        shared_mem: int = 0,
        into: Arrays | None = None,
        primal: bool = False,
    ) -> dict[str, Any]:
        """Maps each name in `wrt` to a fresh array. `args` and `seeds` stay as they are.

        That is the gradient of the sum of `<seeds[k], final contents of k>` with respect to the
        argument's initial contents. A null pointer's is None. A gradient that has an array in
        `into` is added to that array, which is then the result. With `primal`, the call also
        leaves in `args` what the kernel would.
        """
        grads = self._shortcuts.run((grid, block, args, shared_mem, seeds, into, primal))
        if grads is None:
            run = (
                self._run_nested if isinstance(self._entry.signature, TableSignature) else self._run
            )
            grads = run(grid, block, args, shared_mem, seeds, into, primal)
        if into:
            for name, array in into.items():
                if array is not None:
                    grads[name] = array
        return grads

    def ptx(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any],
        shared_mem: int = 0,
        *,
        into: Arrays | None = None,
        primal: bool = False,
    ) -> str:
        """The PTX that this call would run; for arrays on the CPU, that for an H100."""
        program, _ = self._inspect((grid, block, args, shared_mem), into, primal, None)
        return str(program.data["code"])

    def explain(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any],
        shared_mem: int = 0,
        *,
        into: Arrays | None = None,
        primal: bool = False,
    ) -> str:
        """For each source line, what became of its atomics and its tape in this call, and why."""
        program, choice = self._inspect((grid, block, args, shared_mem), into, primal, NO_CODE)
        remarks = program.data["remarks"]
        if choice is not None:
            remarks = [[*self._entry.place[:2], "tune", f"it is fastest {choice}"], *remarks]
        return report.explain(remarks, self._entry.source)

    def _run_nested(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any],
        shared_mem: int,
        seeds: Any,
        into: Any,
        primal: Any,
    ) -> dict[str, Any]:
        chosen, signature = self._chosen, self._entry.signature
        with quoting(self._entry.source):
            for name in chosen.inputs:
                if isinstance(into, Mapping) and name in into:
                    raise signature.error(f"'{name}' points to pointers, so it cannot be in into")
            nested = Nested(signature, args)
            if primal := options.flag("primal", primal, signature.place):
                nested.require_writable()
            seeds = nested.flatten(seeds, chosen.outputs, is_seed=True)
            grads = self._run(grid, block, nested.spread, shared_mem, seeds, into, primal)
            if primal:
                nested.write_back()
            return nested.nest(grads, chosen.inputs, chosen.wrt, is_gradient=True)

    def _run(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any] | Spread,
        shared_mem: int,
        seeds: Any,
        into: Any = None,
        primal: Any = False,
        check: bool = False,
    ) -> dict[str, Any]:
        entry = self._entry
        with quoting(entry.source):
            call = entry.signature.bind(grid, block, args, shared_mem)
            runner = entry.runner(call, check)
            job, work = self._prepare(call, runner, seeds, into, primal)
            if (tuner := self._tuner_for(job)) and isinstance(runner, CudaRunner):
                job, runner = tuner.winner(job, work, runner).apply(job, runner)
            grads, routine = entry.perform(job, work, runner, self._budget)
        if not check:
            changing = self._changing | {INTO + name for name in into or ()}
            given = (grid, block, args, shared_mem, seeds, into, primal)
            self._shortcuts.learn(given, work, routine, changing)
        return grads

    def _inspect(
        self, launch: tuple[Any, ...], into: Any, primal: Any, target: str | None
    ) -> tuple[Program, Choice | None]:
        """Also gives what tuning has chosen, if it has been done."""
        entry, choice = self._entry, None
        with quoting(entry.source):
            call = entry.signature.bind(*launch)
            runner = entry.runner(call)
            job, work = self._prepare(call, runner, _LIKE_OUTPUTS, into, primal)
            if (tuner := self._tuner_for(job)) and isinstance(runner, CudaRunner):
                choice = tuner.known(job, work, runner)
            target = target or (DEFAULT_GPU if runner.device == CPU else runner.target)
            job, runner = (choice or Choice()).apply(job._replace(target=target), runner)
            return entry.program(job, work, runner), choice

    def _rehearse(self, launch: tuple[Any, ...], into: Arrays) -> None:
        entry = self._entry
        with quoting(entry.source):
            runner = entry.runner(call := entry.signature.bind(*launch))
            entry.rehearse(*self._prepare(call, runner, _LIKE_OUTPUTS, into, False), runner)

    def _tuner_for(self, job: Job) -> Tuner | None:
        return None if job.derivative and job.derivative.deterministic else self._tuner

    def _prepare(
        self, call: Call, runner: Runner, seeds: Any, into: Any, primal: Any
    ) -> tuple[Job, Work]:
        signature, runner.memory = self._entry.signature, self._budget
        same = signature.same(call, self._changing)
        adjoints = Adjoints(signature, call, runner, self._inputs)
        if seeds is _LIKE_OUTPUTS:
            adjoints.work.values |= {SEED + name: call.values[name] for name in self._derivative.of}
        else:
            adjoints.take_seeds(seeds, self._outputs, same)
        derivative = self._derivative._replace(
            deterministic=self._derivative.deterministic or runner.library.wants_determinism(),
            into=() if into is None else adjoints.take_into(into, self._is_placed),
            primal=options.flag("primal", primal, self._entry.place),
        )
        if primal:
            adjoints.let_write(signature.written)
        aligned = self._entry.is_aligned(adjoints.work.values)
        job = Job(runner.target, call.geometry[3:6], derivative, same, aligned=aligned)
        return job, adjoints.work


@overload
def vjp(
    f: Kernel,
    wrt: Names = None,
    of: Names = None,
    *,
    disable: Names = None,
    deterministic: bool = False,
    tune: bool = False,
    memory: Budget | None = None,
    after: Mapping[str, str] | None = None,
) -> Gradient: ...
@overload
def vjp(
    f: Function,
    wrt: Names = None,
    of: Names = None,
    *,
    disable: Names = None,
    deterministic: bool = False,
    memory: Budget | None = None,
    progress: bool | Report = False,
) -> HostGradient: ...
def vjp(
    f: Kernel | Function,
    wrt: Names = None,
    of: Names = None,
    *,
    disable: Names = None,
    deterministic: bool = False,
    tune: bool = False,
    memory: Budget | None = None,
    progress: bool | Report = False,
    after: Mapping[str, str] | None = None,
) -> Gradient | HostGradient:
    """The gradient of a kernel or a host function, in reverse mode.

    `wrt` defaults to every floating-point input that the kernel reads, and `of` to every
    floating-point buffer that it writes. `disable` leaves optimising passes out, and defaults to
    the comma-separated names in ADLIR_DISABLE. With `deterministic`, a call gives the same bits
    on every run. With `tune`, the first call on a GPU times some candidates, and keeps the fastest.
    `after` maps names of passes to pipelines that follow them. Code is generated at the first call.

    `memory` bounds what a call keeps for its reverse sweep. For a host function, `of` also defaults
    to "return", and `progress` shows a bar, or is called with the steps done and their total.
    """
    chosen = options.choose(f, wrt, of)
    disabled, deterministic = (
        options.disabled(disable),
        options.flag("deterministic", deterministic),
    )
    if (tune := options.flag("tune", tune)) and deterministic:
        cause = "tune and deterministic exclude each other: timings would decide how sums round"
        raise AdlirError(cause, hint="tune once, and pass what explain shows as disable")
    derivative = Derivative(*chosen.slots, disabled, deterministic)
    if isinstance(f, Function):
        options.require_unset(f, tune=tune, after=after)
        return HostGradient(f, derivative, options.settings(memory, progress))
    options.require_unset(f, progress=progress)
    if tune and as_budget(memory).device is not None:
        cause = "tune and memory exclude each other: the timed candidates would not keep to it"
        raise AdlirError(cause, hint="tune once, and pass what explain shows as disable")
    return Gradient(f, chosen, options.following(after, derivative), tune, as_budget(memory))


def _of_return(f: Function, wrt: Names, disable: Names, deterministic: bool) -> Derivative:
    if isinstance(f, Kernel | Function) and not (
        isinstance(f, Function) and is_real(f._signature.returned or "")
    ):
        cause = f"'{f._entry.name}' returns no floating-point number"
        raise AdlirError(cause, f._entry.place, "use vjp, and give seeds for the arrays it writes")
    names = options.choose(f, wrt, RETURN).slots
    return Derivative(
        *names, options.disabled(disable), options.flag("deterministic", deterministic)
    )


def grad(
    f: Function,
    wrt: Names = None,
    *,
    disable: Names = None,
    deterministic: bool = False,
    memory: Budget | None = None,
    progress: bool | Report = False,
) -> Grad:
    """The gradient of the number that a host function returns, with the options of `vjp`."""
    return Grad(f, _of_return(f, wrt, disable, deterministic), options.settings(memory, progress))


def value_and_grad(
    f: Function,
    wrt: Names = None,
    *,
    disable: Names = None,
    deterministic: bool = False,
    memory: Budget | None = None,
    progress: bool | Report = False,
) -> ValueAndGrad:
    """Like `grad`, but a call gives that number too, as a Python float. It runs `f` only once."""
    derivative = _of_return(f, wrt, disable, deterministic)._replace(primal=True)
    return ValueAndGrad(f, derivative, options.settings(memory, progress))
