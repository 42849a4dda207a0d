"""What is computed once for a pattern, and the test of whether a later call has the same."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from math import lcm
from typing import Any, TypeVar

import numpy as np

from adlir.dialects.signature import SCALAR_BYTES, VECTOR_BYTES, Layout, is_real
from adlir.runtime.arrays import Array, cupy
from adlir.runtime.dtypes import DType
from adlir.sparse import colouring, picture
from adlir.sparse.detection import detect
from adlir.sparse.device import Device
from adlir.sparse.entries import Entries
from adlir.sparse.evaluation import Evaluation
from adlir.sparse.multiplier import Derivatives, Multiplier, Seeds
from adlir.sparse.planes import Planes
from adlir.sparse.problem import Problem

T = TypeVar("T")
MAX_PLANS = 4
_WORDS = {1: "unsigned char", 4: "unsigned"}


class _Witness:
    """A copy of an array, to tell whether its integers have changed."""

    def __init__(self, device: Device, array: Array, layout: Layout) -> None:
        self._copy = device.clone(array)
        mask = np.zeros(layout.size, np.uint8)
        for offset, scalar in layout.scalars():
            mask[offset : offset + SCALAR_BYTES[scalar]] = 0 if is_real(scalar) else 0xFF
        if not mask.any():  # any byte of untyped memory may be part of an integer
            mask[:] = 0xFF
        self._mask = device.upload(np.resize(mask, lcm(layout.size, 4)))

    def compare(self, device: Device, array: Array, changed: Any) -> None:
        size = 1 if (array.address | array.nbytes) % 4 else 4
        words, now = array.nbytes // size, device.viewer(array)(0, (array.nbytes,))
        arguments = (changed, now, self._copy, words, self._mask, self._mask.nbytes // size)
        device.launch(f"compare<{_WORDS[size]}>", words, *arguments)


def _sizes(problem: Problem, device: Device, period: int) -> Hashable:
    """A kernel may also branch on whether two pointers are equal, or one is aligned."""
    call, firsts, period = problem.call, dict[int, str](), lcm(period, VECTOR_BYTES)
    arrays = tuple(
        (name, a.shape, a.nbytes, a.address % period, firsts.setdefault(a.address, name))
        for name, a in call.arrays.items()
    )
    return problem.runner.device, device.library, call.geometry, arrays, problem.same


class Plan:
    """It holds none of the caller's arrays. Colours and device arrays are made when first used."""

    def __init__(self, problem: Problem, device: Device, derivatives: Derivatives) -> None:
        self._device, self._derivatives = device, derivatives
        self._streams = {device.runner.stream()}
        self._lock = threading.RLock()
        self.detected = detect(problem, derivatives.order)
        self.entries = Entries(device, self.detected.pattern)
        self._sizes = _sizes(problem, device, self.detected.period)
        values = {name: problem.call.values[name] for name in self.detected.watched}
        self._integers = {name: value for name, value in values.items() if isinstance(value, int)}
        self._witnesses = {
            name: _Witness(device, array, problem.layout(name))
            for name, array in values.items()
            if isinstance(array, Array) and array.nbytes
        }
        self._compression: colouring.Compression | None = None
        self._evaluation: Evaluation | None = None

    def __del__(self) -> None:
        """A pool hands memory out again as soon as the stream that took it is done with it."""
        if len(self._streams) > 1:
            with suppress(Exception), cupy().cuda.Device(self._device.runner.device) as gpu:
                gpu.synchronize()

    def may_serve(self, problem: Problem, device: Device) -> bool:
        """As far as the host can tell."""
        if self.detected.reads_texels:
            return False
        values = problem.call.values
        return self._sizes == _sizes(problem, device, self.detected.period) and all(
            values[name] == value for name, value in self._integers.items()
        )

    def has_same_indices(self, problem: Problem, device: Device) -> bool:
        self._streams.add(stream := device.runner.stream())
        if not self._witnesses:
            return True
        changed = device.zeros(8)
        for name, witness in self._witnesses.items():
            witness.compare(device, problem.call.arrays[name], changed)
        return not device.runner.read(changed.address, stream)

    @property
    def compression(self) -> colouring.Compression:
        with self._lock:
            if self._compression is None:
                found, is_symmetric = self.detected, self._derivatives.order == 2
                self._compression = colouring.compress(found.pattern, is_symmetric, found.offsets)
            return self._compression

    def picture(self, problem: Problem) -> str:
        is_first = self._derivatives.order == 1
        title = f"{'Jacobian' if is_first else 'Hessian'} of {problem.entry.name}"
        spans = map(problem.spans, (problem.of if is_first else problem.wrt, problem.wrt))
        return picture.draw(self.detected.pattern, self.compression, title, *spans)

    def explain(self) -> str:
        found, colours = self.detected, self.compression
        way = "tracing" if found.is_traced else "the index expressions"
        return colours.explain(found.pattern, way, ", ".join(sorted(found.watched)))

    def evaluate(self, problem: Problem, seeds: Seeds, dtype: DType) -> Any:
        device, found = self._device, self.detected
        if not self.entries.count:
            return self.entries.ones(dtype)
        with self._lock:
            if self._evaluation is None:
                inputs = Planes(problem, device, problem.wrt, found.wrt)
                outputs = Planes(problem, device, problem.of, found.of)
                multiplier = Multiplier(self._derivatives, inputs, outputs)
                evaluation = Evaluation(problem, multiplier, self.entries, self.compression, dtype)
                device.wait()  # another stream may be the next to read it
                self._evaluation = evaluation
        return self._evaluation(problem, seeds)


class Plans:
    """The few that were used last. Threads may share them."""

    def __init__(self, derivatives: Derivatives) -> None:
        self._derivatives = derivatives
        self._plans: list[Plan] = []
        self._lock = threading.Lock()

    def _candidates(self, problem: Problem, device: Device) -> list[Plan]:
        return [plan for plan in self._plans if plan.may_serve(problem, device)]

    def _find(self, problem: Problem, device: Device) -> Plan:
        tried = self._candidates(problem, device)
        plan = next((p for p in tried if p.has_same_indices(problem, device)), None)
        if plan and plan in self._plans[:1]:
            return plan
        with self._lock:
            newer = (p for p in self._candidates(problem, device) if p not in tried)
            plan = plan or next((p for p in newer if p.has_same_indices(problem, device)), None)
            plan = plan or Plan(problem, device, self._derivatives)
            self._plans = [plan, *(p for p in self._plans if p is not plan)][:MAX_PLANS]
        return plan

    def use(self, problem: Problem, device: Device, action: Callable[[Plan], T]) -> T:
        """If memory runs out, the other plans give way."""
        plan = None
        try:
            return action(plan := self._find(problem, device))
        except MemoryError:
            with self._lock:
                if all(other is plan for other in self._plans):
                    raise
                self._plans = [plan] if plan else []
        return action(self._find(problem, device))
