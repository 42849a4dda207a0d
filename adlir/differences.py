"""Sets a gradient against central differences, on copies of a call's arguments."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from adlir.dialects.signature import Layout
from adlir.runtime import dtypes
from adlir.runtime.arguments import Call, Signature, Spread
from adlir.runtime.arrays import Array, to_numpy
from adlir.runtime.runner import KernelFault

ELEMENTS = 12
"""How many elements of each input are moved alone. All are also moved at once, twice."""


class Precision(NamedTuple):
    steps: tuple[float, ...]
    tolerance: float
    noise: float
    """The relative error that rounding may leave in an output."""


PRECISIONS = {
    "bf16": Precision((0.25, 0.16, 0.1), 4e-2, 2**-7),
    "f16": Precision((0.1, 0.05, 0.025), 1e-2, 2**-9),
    "f32": Precision((1e-2, 2e-3, 4e-4), 5e-3, 2**-20),
    "f64": Precision((1e-4, 1e-5, 1e-6), 1e-6, 2**-49),
}
"""The coarsest comes first."""


class HostCopy:
    """A call's arguments as NumPy arrays. Names bound to one array stay so."""

    def __init__(self, signature: Signature, call: Call) -> None:
        self.signature = signature
        self.arrays: dict[str, np.ndarray | None] = {}
        copies: dict[tuple[Any, ...], np.ndarray] = {}
        same = {name for group in call.aliases(signature.written)[0] for name in group}
        for slot in signature.slots:
            value = call.values[slot.name]
            if isinstance(value, int):
                kind = dtypes.dtype_of(slot.scalar)
                raw = (value % 256**kind.itemsize).to_bytes(kind.itemsize, "little")
                self.arrays[slot.name] = np.frombuffer(raw, kind).reshape(()).copy()
            else:
                key = (value.address if value and slot.name in same else slot.name,)
                self.arrays[slot.name] = value and copies.setdefault(
                    key, copied(value, slot.pointee)
                )

    def arguments(self, arrays: Mapping[str, Any]) -> Spread:
        values = [arrays[slot.name] for slot in self.signature.slots]
        return Spread(values, [None] * len(self.signature.declared))

    def fresh(self) -> dict[str, Any]:
        copies = {id(array): array.copy() for array in self.arrays.values() if array is not None}
        return {name: copies.get(id(array)) for name, array in self.arrays.items()}


def copied(array: Array, layout: Layout | None) -> np.ndarray:
    return dtypes.marked(to_numpy(array), layout) if layout else to_numpy(array)


def flat(*arrays: Any) -> np.ndarray:
    fields = [view for array in arrays if array is not None for view in dtypes.reals(array)]
    return np.concatenate([np.zeros(0), *fields])


@dataclass
class Tally:
    """The probes of one input, whose slots are `names`. `forward` gives the seeded outputs."""

    host: HostCopy
    names: list[str]
    forward: Callable[[dict[str, Any]], np.ndarray]
    precision: Precision
    agreed: int = 0
    skipped: int = 0
    failures: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.failures and (self.agreed > 0 or not self.skipped)

    def __str__(self) -> str:
        text = f"{self.agreed} of {self.agreed + len(self.failures)} probes agree"
        text += f"; {self.skipped} more lie at a kink or are not finite" if self.skipped else ""
        return "\n    ".join([text, *self.failures[:3]])

    def probe(self, gradient: np.ndarray, rng: np.random.Generator) -> None:
        point = flat(*(self.host.arrays[name] for name in self.names))
        scale = np.where(np.isfinite(point), np.maximum(np.abs(point), 0.1), 0)
        largest = np.argsort(-np.abs(np.nan_to_num(gradient, nan=np.inf)))[: ELEMENTS // 2]
        for k in dict.fromkeys([*largest, *rng.permutation(point.size)[: ELEMENTS // 2]]):
            self.compare(f"element {k}", point, np.arange(point.size) == k, scale, gradient)
        for _ in range(2 if point.size > 1 else 0):
            self.compare(
                "a random direction", point, rng.uniform(-1, 1, point.size), scale, gradient
            )

    def outputs(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The seeded outputs near `point`, and the point as rounding left it."""
        arrays, start = self.host.fresh(), 0
        for view in (view for name in self.names for view in dtypes.reals(arrays[name])):
            view[:], start = point[start : start + view.size], start + view.size
        rounded = flat(*(arrays[name] for name in self.names))
        return self.forward(arrays), rounded

    def compare(
        self,
        label: str,
        point: np.ndarray,
        direction: np.ndarray,
        scale: np.ndarray,
        gradient: np.ndarray,
    ) -> None:
        """A mismatch counts only where two step sizes agree, and no kink can account for it."""
        tolerance, estimates = self.precision.tolerance, []
        centre = self.outputs(point)[0]
        for step in self.precision.steps:
            try:
                (up, high), (down, low) = (
                    self.outputs(point + s * step * scale * direction) for s in (1, -1)
                )
            except KernelFault:
                continue
            with np.errstate(all="ignore"):
                moved, changed = high != low, (up != down) & ~(np.isnan(up) & np.isnan(centre))
                moved &= scale > 0
                terms = gradient[moved] * (high - low)[moved]
                found, wanted = terms.sum(), (up - down)[changed].sum()
                noise = self.precision.noise * np.linalg.norm(up[changed])
                slack = tolerance * max(np.linalg.norm(terms), abs(wanted)) + noise
                bend = np.abs(up + down - 2 * centre)[changed].sum()
            if np.isfinite(slack) and abs(found - wanted) <= slack:
                self.agreed += 1
                return
            if np.isfinite(wanted) and not abs(found - wanted) <= bend + slack:
                length = (high - low)[moved].sum() if moved.sum() == 1 else 2 * step
                estimates.append((found / length, wanted / length))
        if len(estimates) > 1 and np.isclose(
            estimates[-1][1], estimates[-2][1], rtol=min(10 * tolerance, 0.1), atol=0
        ):
            found, wanted = estimates[-1]
            self.failures.append(
                f"{label}: the gradient gives {found:.6g}, finite differences {wanted:.6g}"
            )
        else:
            self.skipped += 1
