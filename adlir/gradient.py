"""`vjp`, and the gradient function that it gives."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from adlir import report
from adlir.dialects.signature import SEED, Slot
from adlir.errors import AdlirError
from adlir.job import DEFAULT_GPU, NO_CODE, Derivative, Job
from adlir.module import Extents, Kernel
from adlir.parameters import select
from adlir.pipeline import disabled_passes
from adlir.runtime import dtypes
from adlir.runtime.arguments import Call
from adlir.runtime.arrays import CPU, Array, from_numpy, to_numpy
from adlir.runtime.program import Program
from adlir.runtime.runner import Runner, Shapes
from adlir.variants import Values, quoting

Names = str | Iterable[str] | None


class Gradient:
    """The vector-Jacobian product of a kernel. `wrt` and `of` hold the names that it is for."""

    def __init__(self, kernel: Kernel, derivative: Derivative) -> None:
        self._entry = entry = kernel._entry
        self._derivative = derivative
        self._inputs = select(entry.signature.slots, derivative.wrt, entry.place)
        self._outputs = select(entry.signature.slots, derivative.of, entry.place, are_outputs=True)
        self._changing = entry.signature.written | set(derivative.of)

    @property
    def wrt(self) -> tuple[str, ...]:
        return self._derivative.wrt

    @property
    def of(self) -> tuple[str, ...]:
        return self._derivative.of

    def __repr__(self) -> str:
        return f"<adlir gradient of {self._entry.name}: wrt={self.wrt}, of={self.of}>"

    def __call__(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any],
        *,
        seeds: Mapping[str, Any] | None = None,
        shared_mem: int = 0,
    ) -> dict[str, Any]:
        """Maps each name in `wrt` to a fresh array. `args` and `seeds` stay as they are.

        That is the gradient of the sum of `<seeds[k], final contents of k>` with respect to the
        argument's initial contents. A null pointer's is None.
        """
        return self._run(grid, block, args, seeds, shared_mem, check=False)

    def ptx(self, grid: Extents, block: Extents, args: Sequence[Any], shared_mem: int = 0) -> str:
        """The PTX that this call would run; for arrays on the CPU, that for an H100."""
        return str(self._inspect(grid, block, args, shared_mem, None).data["code"])

    def explain(
        self, grid: Extents, block: Extents, args: Sequence[Any], shared_mem: int = 0
    ) -> str:
        """For each source line, what became of its atomics and its tape in this call, and why."""
        program = self._inspect(grid, block, args, shared_mem, NO_CODE)
        return report.explain(program.data["remarks"], self._entry.source)

    def _run(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any],
        seeds: Any,
        shared_mem: int,
        check: bool,
    ) -> dict[str, Any]:
        entry = self._entry
        with quoting(entry.source):
            call = entry.signature.bind(grid, block, args, shared_mem)
            runner = entry.runner(call, check)
            job = self._job(call, runner.target)
            values = call.values | self._seeds(call, job, seeds)
            found = entry.run(
                self._for_alignment(job, values), call, values, runner, self._shapes(call, runner)
            )
        return {
            name: found[name].library.export(found[name]) if name in found else None
            for name in self.wrt
        }

    def _inspect(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any],
        shared_mem: int,
        target: str | None,
    ) -> Program:
        entry = self._entry
        with quoting(entry.source):
            call = entry.signature.bind(grid, block, args, shared_mem)
            runner = entry.runner(call)
            job = self._job(
                call, target or (DEFAULT_GPU if runner.device == CPU else runner.target)
            )
            values = call.values | {SEED + name: call.values[name] for name in self.of}
            return entry.program(self._for_alignment(job, values), call, values, runner)

    def _job(self, call: Call, target: str) -> Job:
        same, overlap = call.aliases(self._changing)
        for group in overlap:
            cause = f"{' and '.join(map(repr, group))} overlap in part, and the kernel writes there"
            raise self._entry.signature.error(cause, "pass the very same array, or separate ones")
        for group in same:
            if len({call.arrays[name].dtype for name in group}) > 1:
                raise self._entry.signature.error(
                    f"{' and '.join(map(repr, group))} view one array as different types"
                )
        return Job(target, call.geometry[3:6], self._derivative, same)

    def _for_alignment(self, job: Job, values: Values) -> Job:
        arrays = (value for value in values.values() if isinstance(value, Array))
        is_shifted = self._entry.uses_vectors and any(array.address % 16 for array in arrays)
        return job._replace(aligned=False) if is_shifted else job

    def _seeds(self, call: Call, job: Job, seeds: Any) -> dict[str, Array | None]:
        signature = self._entry.signature
        if not isinstance(seeds, Mapping):
            example = ", ".join(f'"{name}": ...' for name in self.of)
            raise signature.error(
                f"seeds must be a dict with an array for each output: {{{example}}}"
            )
        for name in seeds:
            if name not in self.of:
                raise signature.error(f"there is a seed for {name!r}, which is not in of={self.of}")
        found = {slot.name: self._seed(call, slot, seeds.get(slot.name)) for slot in self._outputs}
        for group in job.same:
            first, *others = [name for name in found if name in group] or [""]
            for other in others:
                found[first] = _sum([seed for name in (first, other) if (seed := found[name])])
        return {SEED + name: seed for name, seed in found.items()}

    def _seed(self, call: Call, slot: Slot, given: Any) -> Array | None:
        signature, what = self._entry.signature, f"the seed of '{slot.name}'"
        if (output := call.arrays.get(slot.name)) is None:
            return None
        if given is None:
            raise signature.error(f"{what} is missing")
        seed = signature.array(what, slot, given, output, output.dtype.alignment)
        if seed.shape != output.shape or seed.nbytes != output.nbytes:
            found, wanted = (f"{a.dtype}{list(a.shape)}" for a in (seed, output))
            raise signature.error(f"{what} is {found}, and '{slot.name}' is {wanted}")
        # A gradient that starts as a copy of the seed must have zeros in its integer fields.
        has_integers = seed.dtype.names and any(k.kind != "f" for _, k in dtypes.leaves(seed.dtype))
        return _sum([seed]) if has_integers else seed

    def _shapes(self, call: Call, runner: Runner) -> Shapes:
        shapes = {}
        for slot in self._inputs:
            if array := call.arrays.get(slot.name):
                shapes[slot.name] = array.library, array.shape, array.dtype
            elif slot.whole and not slot.pointee:
                given, slots = (
                    call.given[slot.parameter],
                    self._entry.signature.parameters[slot.parameter],
                )
                dtype = getattr(given, "dtype", None) or dtypes.struct_dtype(slots)
                shapes[slot.gradient] = runner.library, (), dtype
            elif not slot.pointee:
                shapes[slot.name] = runner.library, (), dtypes.dtype_of(slot.scalar)
        return shapes


def _sum(seeds: list[Array]) -> Array:
    """The sum of the floating-point fields, in fresh memory. So rare a need may use the host."""
    total = np.zeros(seeds[0].shape, seeds[0].dtype)
    for seed in seeds:
        for field, addend in zip(dtypes.reals(total), dtypes.reals(to_numpy(seed)), strict=True):
            field += addend
    return from_numpy(total, seeds[0])


def _names(what: str, given: Any) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(name, str) for name in names):
        raise AdlirError(f"{what} must be a name or a tuple of names, not {given!r}")
    return tuple(dict.fromkeys(names))


def jvp(f: Kernel, wrt: Names = None, of: Names = None) -> NoReturn:
    """Forward mode is not supported, so this refuses every kernel."""
    place = f._entry.place if isinstance(f, Kernel) else None
    raise AdlirError("forward mode is not supported", place, "adlir.vjp gives gradients")


def vjp(
    f: Kernel,
    wrt: Names = None,
    of: Names = None,
    *,
    disable: Names = None,
    deterministic: bool = False,
) -> Gradient:
    """The gradient of a kernel, in reverse mode.

    `wrt` defaults to every floating-point input that the kernel reads, and `of` to every
    floating-point buffer that it writes. `disable` leaves optimising passes out, and defaults to
    the comma-separated names in ADLIR_DISABLE. Code is generated at the first call.
    """
    if not isinstance(f, Kernel):
        raise AdlirError(f"expected a kernel, such as module['name'], not {type(f).__name__}")
    if disable is None:
        disable = os.environ.get("ADLIR_DISABLE", "").replace(",", " ").split()
    entry = f._entry
    with quoting(entry.source):
        defaults = entry.default_names() if wrt is None or of is None else [[], []]
        inputs = _names("wrt", defaults[0] if wrt is None else wrt)
        outputs = _names("of", defaults[1] if of is None else of)
        gradient = Gradient(
            f,
            Derivative(
                inputs, outputs, disabled_passes(_names("disable", disable)), bool(deterministic)
            ),
        )
        if not inputs or not outputs:
            empty = "of" if inputs else "wrt"
            raise AdlirError(f"there is nothing to differentiate: {empty} is empty", entry.place)
        return gradient
