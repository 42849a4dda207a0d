"""A host function, and the way of any call of it to its device."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import ExitStack
from functools import cached_property
from typing import Any, NamedTuple

from adlir.errors import AdlirError
from adlir.hosted import arena as arenas
from adlir.hosted.execution import Code, Execution
from adlir.hosted.naming import in_users_terms
from adlir.hosted.recording import Recording
from adlir.hosted.rehearsal import Rehearsal
from adlir.hosted.request import Arguments, Request
from adlir.hosted.session import Outcome, Session
from adlir.hosted.signature import HostSignature
from adlir.hosted.transfers import Transfers
from adlir.hosted.warm import WarmCalls
from adlir.job import Derivative
from adlir.launches.launcher import PLAIN, Launcher
from adlir.launches.surveys import SURVEYED
from adlir.machine.addresses import Kernels
from adlir.machine.machine import Machine
from adlir.machine.transfers import transfers_for
from adlir.runtime.arrays import CPU, CUPY, NUMPY, cupy, place_name
from adlir.runtime.devices import runner_for
from adlir.runtime.program import Plan, Program
from adlir.runtime.runner import KernelFault, Runner, on_device
from adlir.runtime.variables import Variables
from adlir.tape.budget import Budget
from adlir.tape.progress import Progress, Report
from adlir.tape.stack import Stack
from adlir.tape.store import Store
from adlir.variants import Entry, quoting


class Settings(NamedTuple):
    """What a call's result does not depend on."""

    memory: Budget | None = None
    progress: bool | Report = False
    is_on_cpu: bool = False
    """Whether kernels run there in spite of the module's `device`."""
    check: bool = False
    """Whether they then run in the checking mode."""


_USUAL = Settings()


def _kernel_share(budget: int, runner: Runner) -> int | None:
    """For the tapes inside one launch. It is a power of two, so that few sets of plans are kept."""
    share = 1 << (budget // 8).bit_length()
    return share if share < runner.limit("memory") else None


class Function:
    """A host function. Call it with its arguments: arrays for pointers, and numbers."""

    def __init__(self, entry: Entry, variables: Variables, device: str | None) -> None:
        assert entry.hosted is not None
        self._entry, self._hosted, self._device = entry, entry.hosted, device
        self._signature = HostSignature(entry.signature, self._hosted)
        self._cells = [variables.cell(variable.to_data()) for variable in self._hosted.variables]
        self._setters = variables.setters
        self._cpu = runner_for(NUMPY, CPU, entry.place)
        self._warm = WarmCalls()
        self._launchers: dict[Hashable, Kernels] = {}
        if table := next((slot for slot in entry.signature.slots if slot.members), None):
            cause = f"'{table.name}' points to pointers, which a host function cannot take"
            raise AdlirError(cause, entry.place, "call it from a function that takes the arrays")

    def __repr__(self) -> str:
        entry, names = self._entry, ", ".join(self._signature.names)
        return f"<adlir host function {entry.name}({names}) at {entry.place}>"

    def __call__(self, *args: Any) -> Any:
        """Gives what it returns; a vector as an array. Device work goes on the current stream."""
        value = self._run(args, None, None, None, _USUAL, self._warm).value
        for name in self._hosted.sets:
            self._setters[name] = self._entry.name
        return value

    def _request(self, args: Arguments, derivative: Derivative | None) -> Request:
        return Request(self._signature, self._hosted, self._cpu, args, derivative)

    def _run(
        self,
        args: Arguments,
        derivative: Derivative | None,
        seeds: Any,
        tangents: Any,
        settings: Settings,
        warm: WarmCalls | None = None,
    ) -> Outcome:
        """The calls that are `warm` must all be for this derivative, with the usual settings."""
        given: Any = (args, seeds, tangents)
        try:
            if type(ticket := warm and warm.run(given)) is Outcome:
                return ticket
        except AdlirError as refusal:
            self._entry.quote(refusal)
            raise
        with quoting(self._entry.source):
            request = self._request(args, derivative)
            if request.mode in ("vjp", "hvp"):
                request.take_seeds(seeds)
            if request.mode in ("jvp", "hvp"):
                request.take_tangents(tangents)
            self._require_fit(request)
            try:
                outcome = self._perform(request, *self._compiled(request), settings, ticket)
            except MemoryError:
                raise AdlirError("out of memory", self._entry.place) from None
        if warm and not ticket:
            warm.learn(given, request)
        return outcome

    def _require_fit(self, request: Request) -> None:
        error, arrays = self._signature.error, request.call.arrays
        on_gpu = {array.device: name for name, array in arrays.items() if array.device != CPU}
        places = [f"'{name}' is on {place_name(device)}" for device, name in on_gpu.items()]
        if len(places) > 1:
            raise error(" and ".join(places[:2]), "a call runs on one GPU")
        if places and self._device == "cpu":
            raise error(f'{places[0]}, and the file was loaded with device="cpu"')
        for name in filter(self._setters.__contains__, self._hosted.reads):
            cause = f"'{self._setters[name]}' has set '{name}', but host globals last only one call"
            raise error(cause, "call both from one function, or pass the value as an argument")
        request.require_true_addresses()
        for name in arrays if request.mode == "forward" else ():
            if name in self._signature.stored and not arrays[name].is_writable:
                raise error(f"'{name}' is read-only, and the function writes it")

    def _compiled(self, request: Request) -> tuple[Program, Plan]:
        work = request.work()
        program = self._entry.program(request.job, work, self._cpu)
        plan = self._cpu.plan(program, work.numbers(program))
        assert plan is not None and not plan.buffers
        if plan.fault:
            cause, place = plan.fault
            for name in (name for name in request.unreachable if f"'{name}'" in cause):
                cause = f"host code accesses '{name}', which is on a GPU"
                raise KernelFault(cause, place, "pass a NumPy array")
            cause = cause.replace("this launch", "this call", 1)
            raise KernelFault(cause, place, "check the sizes that are passed")
        return program, plan

    def _runner(self, request: Request, code: Code, settings: Settings) -> Runner | None:
        """That of the device, if the call has any use for one."""
        place = self._entry.place
        for array in request.call.arrays.values():
            if array.device != CPU:
                return runner_for(array.library, array.device, place)
        if not code.uses_device:
            return None
        if settings.is_on_cpu or self._device != "cuda":
            return runner_for(NUMPY, CPU, place, settings.check)
        runtime = cupy().cuda.runtime
        try:
            return runner_for(CUPY, runtime.getDevice(), place)
        except runtime.CUDARuntimeError as problem:
            raise AdlirError(
                f'device="cuda" needs a GPU, and CUDA reports {problem}', place
            ) from None

    @cached_property
    def _kernels(self) -> list[Entry]:
        return [self._entry.launched(kernel) for kernel in self._hosted.kernels]

    def _launchers_for(self, runner: Runner, derivative: Derivative | None) -> Kernels:
        like = PLAIN
        if derivative:
            like = like._replace(
                disabled=tuple(name for name in derivative.disabled if name not in SURVEYED),
                deterministic=derivative.deterministic or runner.library.wants_determinism(),
                is_structural=derivative.is_structural,
            )
        library = getattr(runner.library, "inner", runner.library)
        key = (runner.device, runner.target, runner.memory, library, like)
        if key not in self._launchers:
            found = [Launcher(entry, runner, like) for entry in self._kernels]
            self._launchers.setdefault(key, Kernels(found, like.is_structural))
        return self._launchers[key]

    def _perform(
        self, request: Request, program: Program, plan: Plan, settings: Settings, ticket: Any
    ) -> Outcome:
        code = Code.of(program)
        device = self._runner(request, code, settings)
        runner = device or self._cpu
        with ExitStack() as held:
            enter = held.enter_context
            held.callback(arenas.give_back, arena := arenas.take(request.mode))
            enter(on_device(runner))
            store, progress = (
                enter(Store(settings.memory, runner)),
                enter(Progress(settings.progress)),
            )
            execution = Execution(code, arena, lambda frame: Stack(store, frame, bool(device)))
            session, recording = Session(request, execution, runner), None
            if device:
                if store.budget.device is not None:
                    device.memory = _kernel_share(store.budget.device, device)
                kernels = self._launchers_for(device, request.derivative)
                transfers = transfers_for(device, store.stream)
                recording = Recording(ticket, session, transfers) if ticket else None
                transfers = recording.recorder if recording else transfers
                machine = enter(Machine(kernels, transfers, store, request.mode, progress))
                moves = (Rehearsal if recording else Transfers)(arena, machine)
                enter(in_users_terms(self._entry, self._kernels))
                session.connect(moves, kernels.launchers, self._cells)
                if isinstance(moves, Rehearsal):
                    moves.watch(execution, kernels.launchers)
            session.settle(program, plan)
            if recording:
                recording.begin()
            session.run()
            if recording:
                recording.end_requests()
            session.finish()
            outcome = Outcome(session.value(), session.results(), store.stats)
            if recording:
                recording.finish(outcome)
            return outcome
