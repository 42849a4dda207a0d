"""Runs an operation and its derivatives on arrays. A subclass knows kernels, or host functions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, Literal, NamedTuple

from adlir.ops.interface import Interface, Setup, Values
from adlir.runtime.arrays import as_array, assign, clear, empty
from adlir.runtime.variables import Cell
from adlir.tape.budget import Budget
from adlir.variants import Entry

Names = tuple[str, ...]
_SERIALS = count()


class Task(NamedTuple):
    """The operation itself, or one of its derivatives."""

    mode: Literal["forward", "vjp", "jvp", "hvp"]
    wrt: Names = ()
    """The inputs whose derivatives "vjp" and "hvp" give."""
    of: Names = ()
    """The outputs that have seeds, or whose tangents "jvp" gives."""
    moving: Names = ()
    """The inputs that have tangents."""

    @property
    def seeded(self) -> Names:
        return self.of if self.mode in ("vjp", "hvp") else ()

    @property
    def results(self) -> Names:
        """Those of a derivative."""
        return self.of if self.mode == "jvp" else self.wrt


class Given(NamedTuple):
    """The arrays of a call. An input that is a real number may be a 0-d array."""

    inputs: Values
    seeds: Values
    tangents: Values


class Options(NamedTuple):
    deterministic: bool
    memory: Budget | None


def copy_of(array: Any) -> Any:
    like = as_array(array)
    assign(as_array(copy := empty(like, like.shape, like.dtype)), like)
    return copy


def zeros_like(array: Any) -> Any:
    like = as_array(array)
    clear(as_array(zeros := empty(like, like.shape, like.dtype)))
    return zeros


class Operation(ABC):
    """Arrays are contiguous, and all of NumPy, CuPy or PyTorch."""

    def __init__(
        self, entry: Entry, interface: Interface, options: Options, cells: Sequence[Cell]
    ) -> None:
        self.entry, self.interface, self.options = entry, interface, options
        self.error = interface.error
        self.serial = next(_SERIALS)
        self._cells = cells
        self._versions: list[int] | None = None
        if held := next((cell for cell in cells if cell.has_pointers), None):
            cause = f"'{held.variable.name}' holds pointers, whose arrays the framework cannot see"
            raise self.error(cause, "pass them as arguments")

    def run(self, setup: Setup, inputs: Values, outputs: Values, is_ordered: bool = False) -> None:
        """Fills the `outputs`, whatever they hold. With `is_ordered`, the bits repeat."""
        self._require_same_variables()
        values = {**inputs, **outputs}
        is_idle = 0 in setup.grid
        covered = () if is_idle else self._uses(setup, values).covered
        for name, array in outputs.items():
            if name in inputs:
                assign(as_array(array), as_array(inputs[name]))
            elif name not in covered:
                clear(as_array(array))
        if not is_idle:
            self._forward(setup, values, is_ordered or self.options.deterministic)

    def derive(
        self, task: Task, setup: Setup, given: Given, outputs: Values, results: Values | None = None
    ) -> list[Any]:
        """`outputs` are arrays to work in, for those that are no inputs. It fills any `results`."""
        self._require_same_variables()
        values = {**given.inputs, **outputs}
        found: Values
        if 0 in setup.grid:
            found = self._identity(task, given, values)
        else:
            for name in self._uses(setup, values).read:
                if name in outputs:
                    clear(as_array(outputs[name]))
            values |= self._kept_apart(given.inputs)
            if task.mode == "hvp":
                still = {n: zeros_like(values[n]) for n in task.wrt if n not in task.moving}
                given = given._replace(tangents={**given.tangents, **still})
            found = self._derivative(task, setup, given._replace(inputs=values), results)
        for name, array in (results or {}).items():
            if found[name] is not array:
                assign(as_array(array), as_array(found[name]))
        return [found[name] for name in task.results]

    def _kept_apart(self, inputs: Values) -> dict[str, Any]:
        """An input that is updated must not pass for another name of the same array."""
        updated = [name for name in self.interface.outputs if name in inputs]
        pointers = (name for name, slot in self.interface.inputs.items() if slot.pointee)
        arrays = {n: as_array(inputs[n]) for n in pointers if updated and inputs[n] is not None}
        return {
            name: copy_of(inputs[name])
            for name in updated
            if any(other != name and arrays[name].overlaps(a) for other, a in arrays.items())
        }

    def _identity(self, task: Task, given: Given, values: Values) -> dict[str, Any]:
        """With no block, an output is zero or its input."""
        passed = {"vjp": given.seeds, "jvp": given.tangents}.get(task.mode, {})
        return {
            name: copy_of(passed[name]) if name in passed else zeros_like(values[name])
            for name in task.results
        }

    def _require_same_variables(self) -> None:
        """A derivative runs the function again, and must find what the first run found."""
        versions = [cell.version for cell in self._cells]
        self._versions = self._versions or versions
        for cell, then, now in zip(self._cells, self._versions, versions, strict=True):
            if now != then:
                cause = f"'{cell.variable.name}' has been set since this operation first ran"
                raise self.error(cause, "pass it as an argument, or make a new operation")

    def _inputs_of(self, task: Task) -> Names:
        """What adlir calls `wrt`."""
        return tuple(name for name in self.interface.inputs if name in task.wrt + task.moving)

    @abstractmethod
    def rehearse(
        self, task: Task, setup: Setup, arrays: Mapping[str, Any], results: Values
    ) -> None:
        """Refuses what it can before a call. The arrays are `Array`s with nothing behind them."""

    @abstractmethod
    def _uses(self, setup: Setup, values: Values) -> Uses: ...

    @abstractmethod
    def _forward(self, setup: Setup, values: Values, is_ordered: bool) -> None: ...

    @abstractmethod
    def _derivative(
        self, task: Task, setup: Setup, given: Given, results: Values | None
    ) -> Values: ...


class Uses(NamedTuple):
    """What a call does with its outputs."""

    covered: Names
    """Those that it writes whole, and never reads before."""
    read: Names
    """Those whose initial contents it may read."""
