"""The operation of a kernel."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from adlir import options
from adlir.errors import AdlirError, Place
from adlir.gradient import Gradient
from adlir.job import NO_CODE, Derivative, Job
from adlir.launches.surveys import Findings
from adlir.module import Kernel
from adlir.ops.interface import Interface, Setup, Values
from adlir.ops.operation import Given, Names, Operation, Options, Task, Uses
from adlir.products import hvp, jvp
from adlir.runtime.work import Work
from adlir.tape.budget import as_budget
from adlir.variants import quoting

_MAX_SURVEYS = 1024


class KernelOperation(Operation):
    def __init__(self, f: Kernel, interface: Interface, settings: Options) -> None:
        super().__init__(f._entry, interface, settings, list(f._entry.signature.cells.values()))
        self._scalars = interface.scalars
        self._kernels: dict[tuple[Names, bool], Kernel] = {((), False): f}
        self._derivatives: dict[Hashable, Any] = {}
        self._surveys: dict[Hashable, Uses] = {}
        self._ticket: Place | None = None

    def _loaded(self, values: Values) -> Names:
        """The numbers that are in arrays. The kernel loads those itself, so that nothing waits."""
        return tuple([name for name in self._scalars if not isinstance(values[name], int | float)])

    def _kernel(self, loaded: Names, is_ordered: bool = False) -> Kernel:
        key = (loaded, is_ordered and bool(self.entry.size["atomics"]))
        if key not in self._kernels:
            self._kernels[key] = Kernel(self.entry.with_scalars_in_memory(loaded), key[1])
        return self._kernels[key]

    def _launch(self, setup: Setup, values: Values) -> tuple[Any, Any, list[Any]]:
        return setup.grid, setup.block, self.interface.arguments(setup, values)

    def _uses(self, setup: Setup, values: Values) -> Uses:
        facts = [
            (value.shape, value.dtype) if hasattr(value, "shape") else value
            for name, value in values.items()
            if name not in self._scalars
        ]
        if (uses := self._surveys.get(key := (setup, *facts))) is None:
            if len(self._surveys) >= _MAX_SURVEYS:
                self._surveys.clear()
            uses = self._surveys[key] = self._survey(setup, values)
        return uses

    def _survey(self, setup: Setup, values: Values) -> Uses:
        entry, values = self.entry, {**values, **dict.fromkeys(self._scalars, 0.0)}
        with quoting(entry.source):
            call = entry.signature.bind(*self._launch(setup, values), setup.shared_mem)
            runner, work = entry.runner(call), Work(call.geometry, call.values)
            program = entry.program(Job(NO_CODE, call.geometry[3:6], is_survey=True), work, runner)
        plan, slots = runner.plan(program, work.numbers(program)), entry.signature.slots
        assert plan is not None
        findings = Findings(program, slots)
        self._ticket = self._ticket or findings.ticket
        bounds = [plan.registers[register] for _, register in program.data["outputs"]]
        uses = {
            slot.name: use
            for k, slot in enumerate(slots)
            if slot.name in self.interface.outputs and (use := findings.use(k, bounds))
        }
        whole = (name for name, use in uses.items() if use.written == (0, work.number(name)))
        return Uses(
            tuple(name for name in whole if uses[name].is_overwritten),
            tuple(name for name, use in uses.items() if use.read),
        )

    def _forward(self, setup: Setup, values: Values, is_ordered: bool) -> None:
        kernel = self._kernel(self._loaded(values), is_ordered)
        kernel(setup.grid, setup.block, self.interface.arguments(setup, values), setup.shared_mem)

    def _function(self, task: Task, loaded: Names, is_placed: bool) -> Any:
        if self._ticket:
            cause = (
                "the kernel uses what this atomic returns, so its derivative may see other values"
            )
            hint = "store that in an array, and use it in a second kernel"
            raise AdlirError(cause, self._ticket, hint)
        if (key := (task, loaded, is_placed)) not in self._derivatives:
            f, wrt, settings = self._kernel(loaded), self._inputs_of(task), self.options
            if task.mode == "vjp":
                chosen = options.choose(f, wrt, task.of)
                kind = Derivative(*chosen.slots, options.disabled(None), settings.deterministic)
                found: Any = Gradient(f, chosen, kind, False, as_budget(settings.memory), is_placed)
            else:
                found = (jvp if task.mode == "jvp" else hvp)(f, wrt, task.of)
                found._derivative = found._derivative._replace(deterministic=settings.deterministic)
            self._derivatives[key] = found
        return self._derivatives[key]

    def _derivative(self, task: Task, setup: Setup, given: Given, results: Values | None) -> Values:
        named: dict[str, Any] = {"seeds": given.seeds} if task.seeded else {}
        named |= {"into": results} if task.mode == "vjp" else {"tangents": given.tangents}
        f = self._function(task, self._loaded(given.inputs), results is not None)
        found: Values = f(*self._launch(setup, given.inputs), shared_mem=setup.shared_mem, **named)
        return found

    def rehearse(
        self, task: Task, setup: Setup, arrays: Mapping[str, Any], results: Values
    ) -> None:
        self._require_same_variables()
        if 0 in setup.grid:
            return
        self._uses(setup, arrays)
        launch, loaded = (*self._launch(setup, arrays), setup.shared_mem), self._loaded(arrays)
        if task.mode == "forward":
            self._kernel(loaded, self.options.deterministic)._rehearse(launch)
        elif (f := self._function(task, loaded, True)) and task.mode == "vjp":
            f._rehearse(launch, results)
