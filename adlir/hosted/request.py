"""One call of a host function or of a derivative, with all that it was given checked."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from adlir.dialects.hosted import PLANES, Hosted
from adlir.dialects.signature import SEED, TANGENT, Slot
from adlir.hosted.signature import HostAdjoints, HostSignature
from adlir.job import Derivative, Job
from adlir.parameters import select
from adlir.runtime.arguments import Groups, Spread
from adlir.runtime.arrays import CPU, Array, as_array
from adlir.runtime.runner import Runner
from adlir.runtime.work import Fresh, Work
from adlir.tangents import Tangents

Arguments = tuple[Any, ...] | Spread


class Request:
    """`runner` is the CPU's, where the function itself runs."""

    def __init__(
        self,
        signature: HostSignature,
        hosted: Hosted,
        runner: Runner,
        args: Arguments,
        derivative: Derivative | None,
    ) -> None:
        self.signature, self.derivative = signature, derivative
        self.call = call = signature.call(args)
        self.written = signature.written
        self.inputs: list[Slot] = []
        self.outputs: list[Slot] = []
        overlap: Groups = ()
        if derivative:
            self.inputs = select(signature.slots, derivative.wrt, signature.place)
            self.outputs = select(signature.slots, derivative.of, signature.place, are_outputs=True)
            same = signature.same(call, self.written | {*derivative.of})
        else:
            same, overlap = call.aliases(self.written)
        self.job = Job("cpu", (1, 1, 1), derivative, same, overlap)
        self.hosted = hosted.sharing((*same, *overlap))
        shared = {name: group for group in (*same, *overlap) for name in group}
        self.groups = list(dict.fromkeys(shared.get(name, (name,)) for name in call.arrays))
        """The names of each piece of memory."""
        self._checks = HostAdjoints(signature, call, runner, self.inputs)
        self.seeds: dict[str, Array] = {}
        self.tangents: dict[str, Array] = {}
        self.numbers = {name: v for name, v in call.values.items() if isinstance(v, int)}
        """The inputs that are no arrays."""
        self.unreachable = [
            name
            for name, array in call.arrays.items()
            if array.device != CPU and not self.hosted.placement(name)
        ]

    @property
    def mode(self) -> Any:
        return self.derivative.mode if self.derivative else "forward"

    def require_true_addresses(self) -> None:
        """A placed array moves, and only the names of one group keep their distances."""
        error, placed, arrays = self.signature.error, self.hosted.placement, self.call.arrays
        self.signature.refuse_overlap([g for g in self.job.overlap if not placed(g[0])])
        for group in self.groups:
            for name in filter(self.hosted.copied.__contains__, group if group[1:] else ()):
                cause = f"{' and '.join(map(repr, group))} share memory"
                hint = "pass separate arrays"
                raise error(f"{cause}, and the function may resize or replace '{name}'", hint)
        for one, other in combinations(filter(arrays.__contains__, self.hosted.compared), 2):
            a, b = arrays[one], arrays[other]
            touch = a.address <= b.address + b.nbytes and b.address <= a.address + a.nbytes
            is_kept = any(one in group and other in group for group in self.groups)
            if touch and not is_kept and (placed(one) or placed(other)):
                cause = f"'{one}' and '{other}' lie in one piece of memory"
                hint = "pass separate arrays, or one pointer and an integer"
                raise error(f"{cause}, and the function may compare their addresses", hint)

    def take_seeds(self, seeds: Any) -> None:
        checks = self._checks
        checks.take_seeds(self.signature.on_host(seeds, True), self.outputs, self.job.same)
        given = {slot.name: checks.work.values.get(SEED + slot.name) for slot in self.outputs}
        self.seeds = {name: seed for name, seed in given.items() if isinstance(seed, Array)}

    def take_tangents(self, tangents: Any) -> None:
        (found,) = Tangents(self._checks, self.signature.on_host(tangents, False), None).values
        for slot in self.inputs:
            if not slot.pointee:
                self.numbers[TANGENT + slot.name] = self.signature.number(slot, found[slot.name])
            elif found[slot.name] is not None:
                self.tangents[slot.name] = as_array(found[slot.name])

    def likes(self, slots: Sequence[Slot]) -> dict[str, Fresh | None]:
        """What the results for these slots look like, by name."""
        checks = self._checks
        if slots is not self.inputs:
            checks = HostAdjoints(self.signature, self.call, checks.runner, slots)
        return {
            name: like if isinstance(like, Fresh) else None for name, like in checks.results.items()
        }

    def varied(self, group: Collection[str]) -> Slot | None:
        """The first of these names in `wrt`."""
        return next((slot for slot in self.inputs if slot.name in group), None)

    def span(self, group: Sequence[str]) -> Array:
        """One array that covers those of a group."""
        arrays = [self.call.arrays[name] for name in group]
        if tuple(group) not in self.job.overlap:
            return arrays[0]
        start = min(array.address for array in arrays)
        nbytes = max(array.address + array.nbytes for array in arrays) - start
        written = (a for name, a in zip(group, arrays, strict=True) if name in self.written)
        return arrays[0]._replace(
            address=start,
            nbytes=nbytes,
            shape=(nbytes,),
            dtype=np.dtype(np.uint8),
            is_writable=all(array.is_mutable for array in written),
        )

    def work(self) -> Work:
        """For the choice of a variant. An array that host code cannot reach counts as empty."""
        values = {**self.call.values, **self.numbers}
        for name, array in self.call.arrays.items():
            nbytes = 0 if name in self.unreachable else array.nbytes
            values[name] = array._replace(nbytes=nbytes)
            values |= {prefix + name: nbytes for prefix in PLANES[1:] if self.derivative}
        for name, like in self.likes(self.inputs).items():
            if like and name not in self.call.arrays:
                values |= {prefix + name: like.dtype.itemsize for prefix in PLANES[2:]}
        return Work(self.call.geometry, values)
