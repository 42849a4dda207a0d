"""A Jacobian or a Hessian as a `LinearOperator`, which needs no pattern."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from adlir.errors import AdlirError
from adlir.runtime.arrays import TORCH
from adlir.runtime.dtypes import DType
from adlir.sparse.device import Buffer, Device, working
from adlir.sparse.multiplier import Derivatives, Multiplier, Seeds
from adlir.sparse.planes import Planes
from adlir.sparse.problem import Problem

Product = Callable[[Any], Any]


def without_tensors(problem: Problem, device: Device) -> Problem:
    """The same call with CuPy's views of its tensors, so that it runs on the solver's stream."""
    tensors = {id(a.owner): a for a in problem.call.arrays.values() if a.library is TORCH}

    def convert(value: Any) -> Any:
        if array := tensors.get(id(value)):
            return device.viewer(array)(0, array.shape, array.dtype)
        if isinstance(value, Mapping):
            return {key: convert(member) for key, member in value.items()}
        return [*map(convert, value)] if isinstance(value, tuple | list) else value

    geometry, args = problem.call.geometry, convert([*problem.call.given.values()])
    launch = geometry[:3], geometry[3:6], args, geometry[6]
    return Problem.bind(problem.entry, problem.wrt, problem.of, *launch)


def linear_operator(
    device: Device, shape: tuple[int, int], dtype: DType, matvec: Product, rmatvec: Product
) -> Any:
    """The two products get only real arrays of the device's own library."""

    def checked(product: Product, vector: Any) -> Any:
        if not isinstance(vector, device.xp.ndarray) or vector.dtype.kind not in "biufc":
            cause = f"the vector must be a {device.xp.__name__} array of numbers"
            raise AdlirError(cause, device.runner.place)
        if vector.dtype.kind == "c":
            return product(vector.real) + 1j * product(vector.imag)
        return product(vector)

    return device.sparse(".linalg").LinearOperator(
        shape, matvec=partial(checked, matvec), rmatvec=partial(checked, rmatvec), dtype=dtype
    )


class Operator:
    """Each product reads the arguments and the seeds as they are then."""

    def __init__(
        self, problem: Problem, derivatives: Derivatives, seeds: Seeds, dtype: DType
    ) -> None:
        self._problem = problem = without_tensors(problem, Device(problem.runner))
        self._device = device = Device(problem.runner)
        self._dtype = dtype
        inputs, outputs = (Planes(problem, device, n, n) for n in (problem.wrt, problem.of))
        self._multiplier = Multiplier(derivatives, inputs, outputs)
        ones = outputs.seeded(None, 0, 1) if derivatives.order == 2 and seeds is None else None
        self._weights = self._multiplier.weights(problem, seeds, ones)
        device.wait()

    def export(self) -> Any:
        inputs, results = self._multiplier.inputs, self._multiplier.results
        matvec = partial(self._multiply, self._forward, inputs, results)
        rmatvec = partial(self._multiply, self._reverse, results, inputs)
        shape = results.numbers, inputs.numbers
        transposed = matvec if results is inputs else rmatvec
        return linear_operator(self._device, shape, self._dtype, matvec, transposed)

    def _forward(self, given: Buffer, found: Buffer) -> None:
        multiplier = self._multiplier
        arrays = multiplier.inputs.arrays(given, 0, 1), multiplier.results.arrays(found, 0, 1)
        multiplier.forward(self._problem, self._weights, *arrays)

    def _reverse(self, given: Buffer, found: Buffer) -> None:
        seeds = self._multiplier.outputs.like_arguments(self._problem, given)
        self._multiplier.reverse(self._problem, seeds, found)

    def _multiply(
        self, sweep: Callable[[Buffer, Buffer], None], source: Planes, target: Planes, vector: Any
    ) -> Any:
        device, xp = self._device, self._device.xp
        with working(self._problem):
            product = xp.zeros(target.numbers, self._dtype)
            if source.names and self._multiplier.outputs.names and target.names:
                given, found = device.zeros(source.stride), device.empty(target.stride)
                for field, part in source.fields(given, xp.asarray(vector).ravel()):
                    field[...] = part
                sweep(given, found)
                for field, part in target.fields(found, product):
                    part[...] = field
            return product
