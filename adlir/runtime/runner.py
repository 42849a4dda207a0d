"""Carries out a plan. A subclass knows one kind of device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from adlir.errors import AdlirError, Place
from adlir.runtime.arrays import Array, Library, to_numpy
from adlir.runtime.dtypes import DType
from adlir.runtime.program import KernelLaunch, Plan, Program

Shapes = Mapping[str, tuple[Library, tuple[int, ...], DType]]
"""The kind of array in which to return each output."""
_BYTE = np.dtype(np.uint8)
_SMALLEST_SHARE = 1 / 64


class KernelFault(AdlirError):
    """The kernel went wrong as it ran, or would have."""


class Runner(ABC):
    """Serves one call."""

    def __init__(self, device: int, library: Library, place: Place) -> None:
        self.device = device
        self.library = library
        self.place = place
        self.share = 1.0
        """Of the usual memory for tapes. It shrinks when an allocation fails."""

    @property
    @abstractmethod
    def target(self) -> str:
        """What to compile for: "sm_90", say, or "cpu"."""

    @abstractmethod
    def limit(self, key: str) -> int:
        """The answer to a `host.device`."""

    @abstractmethod
    def fill(self, array: Array) -> None: ...

    @abstractmethod
    def copy(self, target: Array, source: int) -> None: ...

    @abstractmethod
    def launch(self, program: Program, launch: KernelLaunch, values: list[int]) -> None: ...

    def plan(self, program: Program, numbers: Sequence[int]) -> Plan | None:
        def ask(key: str) -> int:
            return int(self.limit(key) * (self.share if key == "memory" else 1))

        return program.plan(numbers, self.device, ask)

    def run(
        self, program: Program, numbers: Sequence[int], inputs: Sequence[int], shapes: Shapes
    ) -> dict[str, Array]:
        """`inputs` is like `numbers`, but has the address of each buffer."""
        while True:
            plan = self.plan(program, numbers)
            assert plan is not None
            if plan.fault:
                raise KernelFault(*plan.fault, "check the sizes that are passed, and the grid")
            try:
                arrays = self._attempt(program, plan, inputs, shapes)
            except MemoryError:
                if self.share <= _SMALLEST_SHARE:
                    needed = sum(buffer.nbytes for buffer in plan.buffers) >> 20
                    raise AdlirError(
                        f"out of memory: the call needs {needed} MiB", self.place
                    ) from None
                self.share /= 2
                program.forget_plans()
                continue
            needs = {r: int(to_numpy(arrays[r]).view(np.int64)[0]) for r in plan.reports}
            if not any(needs.values()):
                return {name: arrays[r] for r, name in program.outputs.items() if r in arrays}
            for report, needed in needs.items():
                if needed:
                    program.grow(report, needed)
            del arrays

    def _attempt(
        self, program: Program, plan: Plan, inputs: Sequence[int], shapes: Shapes
    ) -> dict[int, Array]:
        registers, arrays = [*inputs, *plan.registers[len(inputs) :]], {}
        for kind, register, nbytes, source in plan.buffers:
            output = shapes.get(program.outputs.get(register, ""))
            if output is None and not nbytes:  # so that a null pointer stays null
                registers[register] = registers[source] if kind == "clone" else 0
                continue
            if nbytes >= 2**62:
                raise MemoryError
            library, shape, dtype = output or (self.library, (nbytes,), _BYTE)
            array = arrays[register] = library.empty(shape, dtype, self.device)
            registers[register] = array.address
            if kind == "zeros" and nbytes:
                self.fill(array)
            elif kind == "clone" and nbytes:
                self.copy(array, registers[source])
        for launch in plan.launches:
            self.launch(program, launch, [registers[r] % 256**size for r, size in launch.arguments])
        return arrays
