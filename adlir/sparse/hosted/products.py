"""Products with a host function's Jacobian or Hessian, between flat vectors on the host."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from adlir import cache
from adlir.dialects.hosted import RETURN
from adlir.dialects.signature import VECTOR_BYTES, is_real
from adlir.errors import AdlirError
from adlir.hosted.function import Function, Settings
from adlir.job import Derivative
from adlir.runtime import dtypes
from adlir.runtime.arrays import CPU, as_array, from_numpy, to_numpy
from adlir.runtime.devices import runner_for
from adlir.sparse.multiplier import Seeds
from adlir.sparse.problem import Problem


class Products:
    """For one call. `derivative` is of mode "jvp" or "hvp", and `seeds` are those of the latter."""

    def __init__(
        self, f: Function, derivative: Derivative, args: tuple[Any, ...], seeds: Seeds = None
    ) -> None:
        self._f, self._derivative, self._args = f, derivative, args
        self._request = request = f._request(args, derivative)
        wrt, of = derivative.wrt, derivative.of
        if RETURN in of and f._signature.element:
            cause = "a vector that is returned cannot be the rows of a matrix"
            raise AdlirError(cause, f._entry.place, "have the function fill a vector that it takes")
        there = next((a for a in request.call.arrays.values() if a.device != CPU), None)
        runner = runner_for(there.library, there.device, f._entry.place) if there else f._cpu
        self.problem = Problem(f._entry, request.call, runner, wrt, of, request.job.same)
        """Its runner is that of the results."""
        self.is_symmetric = derivative.mode == "hvp"
        self.rows = wrt if self.is_symmetric else of
        self.shape = self._count(self.rows), self._count(wrt)
        self._likes = request.likes(request.inputs) | request.likes(request.outputs)
        self._seeds = seeds
        if seeds is not None:
            request.take_seeds(seeds)
        elif self.is_symmetric:
            self._seeds = self._spread(of, np.ones(self._count(of)))

    def forward(self, vector: np.ndarray, is_structural: bool = False) -> np.ndarray:
        derivative = self._derivative._replace(is_structural=is_structural)
        tangents = self._spread(derivative.wrt, vector)
        found = self._f._run(self._args, derivative, self._seeds, tangents, Settings())
        return self._joined(self.rows, found.results)

    def reverse(self, vector: np.ndarray) -> np.ndarray:
        if self.is_symmetric:
            return self.forward(vector)
        derivative = self._derivative._replace(mode="vjp")
        seeds = self._spread(derivative.of, vector)
        found = self._f._run(self._args, derivative, seeds, None, Settings())
        return self._joined(derivative.wrt, found.results)

    def integers(self) -> Hashable:
        """All about the call that may index: code can read any array outside `wrt` as integers."""
        call, found = self.problem.call, list[Hashable]()
        named = {*self.problem.wrt, *self.problem.of}
        for slot in self._request.signature.slots:
            if array := call.arrays.get(slot.name):
                found.append(
                    (array.shape, array.nbytes, array.device, array.address % VECTOR_BYTES)
                )
                if slot.name not in named or not self.problem.layout(slot.name).is_all_real:
                    data = _bytes_of(to_numpy(array))
                    for view in self._fields(slot.name, data) if slot.name in named else ():
                        view[...] = 0
                    found.append(cache.digest(data.tobytes()))
            elif not slot.is_differentiable or slot.pointee:
                found.append(call.values[slot.name])
        firsts: dict[int, str] = {}
        return *found, *(firsts.setdefault(a.address, name) for name, a in call.arrays.items())

    def _count(self, names: tuple[str, ...]) -> int:
        return sum(map(self.problem.count, names))

    def _fields(self, name: str, data: np.ndarray) -> Iterator[np.ndarray]:
        layout = self.problem.layout(name)
        for scalar, offset, length in (f for f in layout.fields if is_real(f.scalar) and data.size):
            kind = dtypes.dtype_of(scalar)
            shape, strides = (data.size // layout.size, length), (layout.size, kind.itemsize)
            yield np.ndarray(shape, kind, data.data, offset, strides)

    def _parts(
        self, name: str, array: np.ndarray, numbers: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Views that hold the same numbers."""
        column = 0
        for view in self._fields(name, _bytes_of(array)):
            table = numbers.reshape(len(view), -1)
            yield view, table[:, column : (column := column + view.shape[1])]

    def _spread(self, names: tuple[str, ...], vector: np.ndarray) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, span in self.problem.spans(names).items():
            if like := self._likes[name]:
                array, given = np.zeros(like.shape, like.dtype), self.problem.call.arrays.get(name)
                for view, part in self._parts(name, array, vector[span.start : span.stop]):
                    view[...] = part
                found[name] = from_numpy(array, given) if given and given.device != CPU else array
        return found

    def _joined(self, names: tuple[str, ...], arrays: Mapping[str, Any]) -> np.ndarray:
        vector = np.zeros(self._count(names))
        for name, span in self.problem.spans(names).items():
            if span:
                array = to_numpy(as_array(arrays[name]))
                for view, part in self._parts(name, array, vector[span.start : span.stop]):
                    part[...] = view
        return vector


def _bytes_of(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)
